package lualib

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

const (
	maxIntegerBytes  = 32
	defaultAlignment = 8
)

func structModule() *lua.LTable {
	return Module(map[string]vm.Func{"pack": packStruct, "unpack": unpackStruct, "size": sizeStruct})
}

// layout reads a format of the struct library, field by field.
type layout struct {
	c         vm.Call
	format    string
	bigEndian bool
	alignment int
	// option and size describe the current field.
	option byte
	size   int
}

func newLayout(c vm.Call) layout { return layout{c: c, format: untilZero(c.String(1)), alignment: 1} }

// next moves to the next field, obeying the settings on the way.
func (l *layout) next() bool {
	for l.format != "" {
		l.c.Tick()
		l.option, l.format = l.format[0], l.format[1:]
		switch l.option {
		case ' ':
		case '<', '>':
			l.bigEndian = l.option == '>'
		case '!':
			if l.alignment = l.number(defaultAlignment); l.alignment == 0 || l.alignment&(l.alignment-1) != 0 {
				l.c.Errorf("alignment %d is not a power of 2", l.alignment)
			}
		default:
			l.size = l.fieldSize()
			return true
		}
	}
	return false
}

func (l *layout) fieldSize() int {
	switch l.option {
	case 's':
		return 0
	case 'b', 'B', 'x':
		return 1
	case 'h', 'H':
		return 2
	case 'f':
		return 4
	case 'l', 'L', 'T', 'd':
		return 8
	case 'c':
		return l.number(1)
	case 'i', 'I':
		size := l.number(4)
		if size > maxIntegerBytes {
			l.c.Errorf("integral size %d is larger than limit of %d", size, maxIntegerBytes)
		}
		return size
	}
	l.c.ArgError(1, "invalid format option '"+string([]byte{l.option})+"'")
	return 0
}

func (l *layout) number(otherwise int) int {
	if l.format == "" || !isDigit(l.format[0]) {
		return otherwise
	}
	n := 0
	for ; l.format != "" && isDigit(l.format[0]); l.format = l.format[1:] {
		if n = n*10 + int(l.format[0]-'0'); n > math.MaxInt32 {
			l.c.Errorf("integral size overflow")
		}
	}
	return n
}

// padding is how many bytes align the field, if it would start at offset.
func (l *layout) padding(offset int) int {
	if l.size == 0 || l.option == 'c' {
		return 0
	}
	unit := min(l.size, l.alignment)
	return (unit - offset&(unit-1)) & (unit - 1)
}

// shift is the place, in a number, of byte i of the field.
func (l *layout) shift(i int) int {
	if l.bigEndian {
		return 8 * (l.size - 1 - i)
	}
	return 8 * i
}

func packStruct(c vm.Call) int {
	l, out := newLayout(c), c.NewBuffer()
	// A missing value is reported as nil.
	c.Push(lua.LNil)
	for arg := 2; l.next(); {
		out.AddBytes(make([]byte, l.padding(len(out.Bytes)))...)
		switch l.option {
		case 'x':
			out.AddBytes(0)
			continue
		case 's':
			out.Add(c.String(arg))
			out.AddBytes(0)
		case 'c':
			text := c.String(arg)
			if len(text) < l.size {
				c.ArgError(arg+1, "string too short")
			}
			if l.size > 0 {
				text = text[:l.size]
			}
			out.Add(text)
		default:
			bits := l.encode(c.Number(arg))
			for i := range l.size {
				out.AddBytes(byte(bits >> l.shift(i)))
			}
		}
		arg++
	}
	return c.Return(out.Value())
}

func (l *layout) encode(n float64) uint64 {
	switch l.option {
	case 'f':
		return uint64(math.Float32bits(float32(n)))
	case 'd':
		return math.Float64bits(n)
	}
	return toUnsigned(n)
}

func (l *layout) decode(field string) float64 {
	var bits uint64
	for i := range l.size {
		bits |= uint64(field[i]) << l.shift(i)
	}
	switch {
	case l.option == 'f':
		return float64(math.Float32frombits(uint32(bits)))
	case l.option == 'd':
		return math.Float64frombits(bits)
	case l.option < 'a':
		return float64(bits)
	}
	unused := 8 * max(8-l.size, 0)
	return float64(int64(bits) << unused >> unused)
}

func unpackStruct(c vm.Call) int {
	l, data, offset := newLayout(c), c.String(2), c.OptInt(3, 1)-1
	if offset < 0 {
		c.ArgError(3, "offset must be 1 or greater")
	}
	c.SetTop(0)
	for l.next() {
		if c.Count() >= vm.MaxResults {
			c.Errorf("stack overflow (too many results)")
		}
		if l.option == 'c' && l.size == 0 {
			l.size = takeSize(c)
		}
		if offset += l.padding(offset); l.size < 0 || l.size > len(data)-offset {
			c.ArgError(2, "data string too short")
		}
		switch l.option {
		case 'x':
		case 'c':
			c.Push(c.Substring(data, offset, offset+l.size))
		case 's':
			if l.size = strings.IndexByte(data[offset:], 0) + 1; l.size == 0 {
				c.Errorf("unfinished string in data")
			}
			c.Push(c.Substring(data, offset, offset+l.size-1))
		default:
			c.Push(lua.LNumber(l.decode(data[offset:])))
		}
		offset += l.size
	}
	c.Push(lua.LNumber(offset + 1))
	return c.Count()
}

// takeSize pops the last result, which gives the size of a c0 field.
func takeSize(c vm.Call) int {
	last := c.Count()
	if _, ok := vm.ToNumber(c.Arg(last)); !ok {
		c.Errorf("format 'c0' needs a previous size")
	}
	size := c.Int(last)
	c.SetTop(last - 1)
	return size
}

func sizeStruct(c vm.Call) int {
	size := 0
	for l := newLayout(c); l.next(); size += l.padding(size) + l.size {
		if l.option == 's' {
			c.ArgError(1, "option 's' has no fixed size")
		}
		if l.option == 'c' && l.size == 0 {
			c.ArgError(1, "option 'c0' has no fixed size")
		}
	}
	return c.ReturnNumber(float64(size))
}
