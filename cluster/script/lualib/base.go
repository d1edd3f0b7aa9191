package lualib

import (
	"errors"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

func (l *Library) baseModule() *lua.LTable {
	step, stepItem := vm.Function(next), vm.Function(nextItem)
	return Module(map[string]vm.Func{
		"assert":         assert,
		"collectgarbage": collectGarbage,
		"error":          raise,
		"gcinfo":         func(c vm.Call) int { return c.ReturnNumber(float64(c.LiveBytes() >> 10)) },
		"getmetatable":   getMetatable,
		"ipairs":         func(c vm.Call) int { return c.Return(stepItem, c.Table(1), lua.LNumber(0)) },
		"load":           l.load,
		"loadstring":     func(c vm.Call) int { return l.compile(c, c.String(1), c.OptString(2, c.String(1))) },
		"next":           next,
		"pairs":          func(c vm.Call) int { return c.Return(step, c.Table(1), lua.LNil) },
		"pcall":          pcall,
		"rawequal":       func(c vm.Call) int { return c.Return(lua.LBool(c.Any(1) == c.Any(2))) },
		"rawget":         func(c vm.Call) int { return c.Return(vm.Get(c.Table(1), c.Any(2))) },
		"rawset":         rawSet,
		"select":         selectArgs,
		"setmetatable":   setMetatable,
		"tonumber":       toNumber,
		"tostring":       toString,
		"type":           func(c vm.Call) int { return c.ReturnString(c.Any(1).Type().String()) },
		"unpack":         unpack,
		"xpcall":         xpcall,
	})
}

func assert(c vm.Call) int {
	if lua.LVIsFalse(c.Any(1)) {
		c.Errorf("%s", c.OptString(2, "assertion failed!"))
	}
	return c.Count()
}

// collectGarbage only measures: the heap is the whole process's.
func collectGarbage(c vm.Call) int {
	switch option := c.OptString(1, "collect"); option {
	case "count":
		return c.ReturnNumber(float64(c.LiveBytes()) / 1024)
	case "step":
		return c.Return(lua.LTrue)
	case "collect", "stop", "restart", "setpause", "setstepmul":
	default:
		c.ArgError(1, "invalid option '"+option+"'")
	}
	return c.ReturnNumber(0)
}

func raise(c vm.Call) int {
	raiseAt(c, c.Arg(1), c.OptInt(2, 1))
	return 0
}

func raiseAt(c vm.Call, value lua.LValue, level int) {
	if text, ok := vm.ToString(value); ok && level > 0 {
		c.Reserve(len(text))
		value = lua.LString(c.Where(level) + text)
	}
	c.Raise(value)
}

func getMetatable(c vm.Call) int {
	meta := c.Metatable(c.Any(1))
	if meta == nil {
		return c.Return(lua.LNil)
	}
	if disguise := meta.RawGetString("__metatable"); disguise != lua.LNil {
		return c.Return(disguise)
	}
	return c.Return(meta)
}

func setMetatable(c vm.Call) int {
	table, meta := c.Table(1), c.Arg(2)
	if c.Count() < 2 || (meta != lua.LNil && meta.Type() != lua.LTTable) {
		c.ArgError(2, "nil or table expected")
	}
	if c.Metamethod(table, "__metatable") != lua.LNil {
		c.Errorf("cannot change a protected metatable")
	}
	c.CheckWritable(table)
	table.Metatable = meta
	return c.Return(table)
}

func next(c vm.Call) int {
	key, value := vm.Next(c.Table(1), c.Arg(2))
	if key == lua.LNil {
		return c.Return(key)
	}
	return c.Return(key, value)
}

func nextItem(c vm.Call) int {
	i := c.Int(2) + 1
	value := vm.GetInt(c.Table(1), i)
	if value == lua.LNil {
		return 0
	}
	return c.Return(lua.LNumber(i), value)
}

func (l *Library) load(c vm.Call) int {
	reader, name := c.Callback(1), c.OptString(2, "=(load)")
	source := c.NewBuffer()
	for {
		c.SetTop(0)
		c.Push(reader)
		if failure := c.Protected(1); failure != nil {
			return c.Return(lua.LNil, failure.Value)
		}
		piece, ok := vm.ToString(c.Arg(1))
		if !ok && !c.Absent(1) {
			return c.Return(lua.LNil, lua.LString(c.Where(1)+"reader function must return a string"))
		}
		if piece == "" {
			return l.compile(c, string(source.Bytes), name)
		}
		source.Add(piece)
	}
}

func (l *Library) compile(c vm.Call, source, name string) int {
	c.Reserve(len(source))
	program, err := vm.Compile(source, name)
	if err != nil {
		return c.Return(lua.LNil, lua.LString(err.Error()))
	}
	return c.Return(program.Closure(l.globals))
}

// pcall is Redis's, which reduces a command's error table to its text.
func pcall(c vm.Call) int {
	c.Any(1)
	failure := c.Protected(1)
	if failure == nil {
		c.Prepend(lua.LTrue)
		return c.Count()
	}
	if table, ok := failure.Value.(*lua.LTable); ok {
		if text := c.Index(table, lua.LString("err")); lua.LVCanConvToString(text) {
			return c.Return(lua.LFalse, text)
		}
	}
	return c.Return(lua.LFalse, failure.Value)
}

// xpcall runs its handler after the stack has unwound. Only the debug library,
// which is absent, could tell.
func xpcall(c vm.Call) int {
	body, handler := c.Arg(1), c.Any(2)
	c.SetTop(0)
	c.Push(body)
	failure := c.Protected(1)
	if failure != nil {
		c.Return(handler, failure.Value)
		if c.Protected(1) != nil {
			c.Push(lua.LString("error in error handling"))
		}
		c.SetTop(1)
	}
	c.Prepend(lua.LBool(failure == nil))
	return c.Count()
}

func rawSet(c vm.Call) int {
	c.Set(c.Table(1), c.Any(2), c.Any(3))
	return c.Return(c.Arg(1))
}

func selectArgs(c vm.Call) int {
	count := c.Count()
	if text, ok := c.Arg(1).(lua.LString); ok && strings.HasPrefix(string(text), "#") {
		return c.ReturnNumber(float64(count - 1))
	}
	i := c.Int(1)
	if i < 0 {
		i += count
	}
	if i < 1 {
		c.ArgError(1, "index out of range")
	}
	return max(count-i, 0)
}

func toNumber(c vm.Call) int {
	base := c.OptInt(2, 10)
	if base == 10 {
		if n, ok := vm.ToNumber(c.Any(1)); ok {
			return c.ReturnNumber(n)
		}
		return c.Return(lua.LNil)
	}
	text := strings.ToLower(strings.Trim(c.String(1), vm.Spaces))
	if base < 2 || base > 36 {
		c.ArgError(2, "base out of range")
	}
	text, negative := strings.CutPrefix(text, "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	if base == 16 {
		text = strings.TrimPrefix(text, "0x")
	}
	n, err := strconv.ParseUint(text, base, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return c.Return(lua.LNil)
	}
	if negative && err == nil {
		n = -n
	}
	return c.ReturnNumber(float64(n))
}

func toString(c vm.Call) int {
	value := c.Any(1)
	if handler := c.Metamethod(value, "__tostring"); handler != lua.LNil {
		return c.Return(c.Invoke(handler, value))
	}
	return c.ReturnString(vm.Display(value))
}

func unpack(c vm.Call) int {
	table := c.Table(1)
	first, last := c.OptInt(2, 1), c.OptInt(3, vm.Len(table))
	if last-first+1+c.Count() > vm.MaxResults {
		c.Errorf("too many results to unpack")
	}
	for i := first; i <= last; i++ {
		c.Push(vm.GetInt(table, i))
	}
	return max(last-first+1, 0)
}
