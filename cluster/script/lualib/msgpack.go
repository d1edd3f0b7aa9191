package lualib

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

const (
	// maxPackDepth is the depth at which cmsgpack writes nil for a table.
	maxPackDepth = 16
	// maxCodecDepth bounds the recursion of the codecs, whatever their settings.
	maxCodecDepth = 4000
)

// MessagePack's type bytes. Those of wider forms follow the one named.
const (
	packFixMap    = 0x80
	packFixArray  = 0x90
	packFixString = 0xa0
	packNil       = 0xc0
	packFalse     = 0xc2
	packTrue      = 0xc3
	packFloat32   = 0xca
	packFloat64   = 0xcb
	packUint8     = 0xcc
	packInt8      = 0xd0
	packString8   = 0xd9
	packArray16   = 0xdc
	packMap16     = 0xde
	packNegative  = 0xe0
)

func msgpackModule() *lua.LTable {
	module := Module(map[string]vm.Func{
		"pack":         packMessages,
		"unpack":       func(c vm.Call) int { return unpackMessages(c, 0, 0) },
		"unpack_one":   func(c vm.Call) int { return unpackMessages(c, 1, c.OptInt(2, 0)) },
		"unpack_limit": func(c vm.Call) int { return unpackMessages(c, c.Int(2), c.OptInt(3, 0)) },
	})
	module.RawSetString("_NAME", lua.LString("cmsgpack"))
	module.RawSetString("_VERSION", lua.LString("lua-cmsgpack 0.4.0"))
	return module
}

type packer struct {
	c   vm.Call
	out vm.Buffer
}

func packMessages(c vm.Call) int {
	if c.Count() == 0 {
		c.ArgError(0, "MessagePack pack needs input.")
	}
	p := packer{c, c.NewBuffer()}
	for i := range c.Count() {
		p.value(c.Arg(i+1), 0)
	}
	return c.Return(p.out.Value())
}

func (p *packer) value(value lua.LValue, depth int) {
	p.c.Tick()
	switch value := value.(type) {
	case lua.LBool:
		if value {
			p.out.AddBytes(packTrue)
		} else {
			p.out.AddBytes(packFalse)
		}
	case lua.LNumber:
		p.number(float64(value))
	case lua.LString:
		if len(value) < 32 {
			p.out.AddBytes(packFixString | byte(len(value)))
		} else {
			p.unsigned(packString8, 1, uint64(len(value)))
		}
		p.out.Add(string(value))
	case *lua.LTable:
		p.table(value, depth)
	default:
		p.out.AddBytes(packNil)
	}
}

func (p *packer) fixed(kind byte, size int, bits uint64) {
	p.out.AddBytes(kind)
	for i := size - 1; i >= 0; i-- {
		p.out.AddBytes(byte(bits >> (8 * i)))
	}
}

// unsigned writes n in the narrowest form that holds it, from a first one.
func (p *packer) unsigned(kind byte, size int, n uint64) {
	for n>>(8*size) != 0 {
		kind, size = kind+1, size*2
	}
	p.fixed(kind, size, n)
}

func (p *packer) number(n float64) {
	switch whole := vm.Truncate(n); {
	case float64(whole) != n && float64(float32(n)) == n:
		p.fixed(packFloat32, 4, uint64(math.Float32bits(float32(n))))
	case float64(whole) != n:
		p.fixed(packFloat64, 8, math.Float64bits(n))
	case whole >= -32 && whole <= math.MaxInt8:
		p.out.AddBytes(byte(whole))
	case whole > 0:
		p.unsigned(packUint8, 1, uint64(whole))
	default:
		kind, size := byte(packInt8), 1
		for whole>>(8*size-1) != -1 {
			kind, size = kind+1, size*2
		}
		p.fixed(kind, size, uint64(whole))
	}
}

func (p *packer) table(table *lua.LTable, depth int) {
	if depth == maxPackDepth {
		p.out.AddBytes(packNil)
		return
	}
	count, largest := shapeOf(table)
	if largest == count {
		p.header(packFixArray, packArray16, count)
		for i := range count {
			p.value(vm.GetInt(table, i+1), depth+1)
		}
		return
	}
	p.header(packFixMap, packMap16, count)
	for key, value := range vm.Fields(table) {
		p.value(key, depth+1)
		p.value(value, depth+1)
	}
}

func (p *packer) header(short, long byte, count int) {
	if count < 16 {
		p.out.AddBytes(short | byte(count))
	} else {
		p.unsigned(long, 2, uint64(count))
	}
}

// shapeOf counts a table's fields and finds its largest key, which is -1 unless
// all keys are positive integers.
func shapeOf(table *lua.LTable) (count, largest int) {
	for key := range vm.Fields(table) {
		count++
		if n, ok := key.(lua.LNumber); !ok || n < 1 || float64(n) != math.Floor(float64(n)) {
			largest = -1
		} else if largest >= 0 {
			largest = max(largest, int(min(n, 1<<53)))
		}
	}
	return count, largest
}

type unpacker struct {
	c      vm.Call
	data   string
	offset int
}

// unpackMessages decodes all values if limit and offset are 0. Otherwise its
// first result is the offset of the next value, or -1 at the end.
func unpackMessages(c vm.Call, limit, offset int) int {
	u := unpacker{c, c.String(1), offset}
	if offset < 0 || limit < 0 {
		c.Errorf("Invalid request to unpack with offset of %d and limit of %d.", offset, len(u.data))
	}
	if offset > len(u.data) {
		c.Errorf("Start offset %d greater than input length %d.", offset, len(u.data))
	}
	all := limit == 0 && offset == 0
	c.SetTop(0)
	for u.offset < len(u.data) && (all || c.Count() < limit) {
		if c.Count() == vm.MaxResults {
			c.Errorf("stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)")
		}
		c.Push(u.value(0))
	}
	if u.offset == len(u.data) {
		u.offset = -1
	}
	if !all {
		c.Prepend(lua.LNumber(u.offset))
	}
	return c.Count()
}

func (u *unpacker) skip(size int) (from int) {
	if size > len(u.data)-u.offset {
		u.c.Errorf("Missing bytes in input.")
	}
	u.offset += size
	return u.offset - size
}

func (u *unpacker) bits(size int) (bits uint64) {
	for i := u.skip(size); i < u.offset; i++ {
		bits = bits<<8 | uint64(u.data[i])
	}
	return bits
}

func (u *unpacker) value(depth int) lua.LValue {
	if depth > maxCodecDepth {
		u.c.Errorf("stack overflow (input is nested too deeply)")
	}
	u.c.Reserve(vm.SlotBytes)
	switch kind := byte(u.bits(1)); {
	case kind < packFixMap || kind >= packNegative:
		return lua.LNumber(int8(kind))
	case kind < packFixArray:
		return u.fields(int(kind-packFixMap), depth)
	case kind < packFixString:
		return u.items(int(kind-packFixArray), depth)
	case kind < packNil:
		return u.text(int(kind - packFixString))
	case kind == packNil:
		return lua.LNil
	case kind == packFalse || kind == packTrue:
		return lua.LBool(kind == packTrue)
	case kind == packFloat32:
		return lua.LNumber(math.Float32frombits(uint32(u.bits(4))))
	case kind == packFloat64:
		return lua.LNumber(math.Float64frombits(u.bits(8)))
	case kind-packUint8 < 4:
		// Redis reads even the widest as signed.
		return lua.LNumber(int64(u.bits(1 << (kind - packUint8))))
	case kind-packInt8 < 4:
		size := 1 << (kind - packInt8)
		return lua.LNumber(int64(u.bits(size)) << (64 - 8*size) >> (64 - 8*size))
	case kind-packString8 < 3:
		return u.text(int(u.bits(1 << (kind - packString8))))
	case kind-packArray16 < 2:
		return u.items(int(u.bits(2<<(kind-packArray16))), depth)
	case kind-packMap16 < 2:
		return u.fields(int(u.bits(2<<(kind-packMap16))), depth)
	}
	u.c.Errorf("Bad data format in input.")
	return nil
}

func (u *unpacker) text(size int) lua.LValue {
	from := u.skip(size)
	return u.c.Substring(u.data, from, from+size)
}

// sizeHint is the room made at first in a decoded table. A count from the input
// is not trusted, and with no hint gopher-lua makes room for 32.
const sizeHint = 4

func (u *unpacker) items(count, depth int) lua.LValue {
	u.c.Reserve(vm.TableBytes)
	table := vm.NewTable(min(count, sizeHint), 0)
	for i := range count {
		item := u.value(depth + 1)
		if i > 0 && item != lua.LNil && table.RawGetInt(i) == lua.LNil {
			// After a nil the items are hashed.
			u.c.Reserve(vm.HashBytes)
		}
		vm.SetInt(table, i+1, item)
	}
	return table
}

func (u *unpacker) fields(count, depth int) lua.LValue {
	u.c.Reserve(vm.TableBytes + vm.HashBytes)
	table := vm.NewTable(0, sizeHint)
	for range count {
		u.c.Reserve(vm.FieldBytes)
		u.c.Set(table, u.value(depth+1), u.value(depth+1))
	}
	return table
}
