package vm

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// operator names a native function that the rewriter puts in place of an
// instruction. Each is compiled in as a constant.
type operator string

const (
	opIndex     operator = "index"
	opStore     operator = "store"
	opSetGlobal operator = "setGlobal"
	opConcat    operator = "concat"
	opLength    operator = "length"
	opNegate    operator = "negate"
	opForNumber operator = "forNumber"
	opFieldKey  operator = "fieldKey"
	opSettle    operator = "settle"
	opExtend    operator = "extend"
	// opNil is no function but the constant nil.
	opNil operator = "nil"
)

var operators = map[operator]lua.LValue{
	opIndex:     native(func(c Call) int { return c.Return(c.Index(c.Arg(1), c.Arg(2))) }, true),
	opStore:     native(func(c Call) int { return c.store(c.Arg(1), c.Arg(2), c.Arg(3)) }, true),
	opSetGlobal: native(func(c Call) int { return c.store(c.Caller(1).Env, c.Arg(1), c.Arg(2)) }, true),
	opConcat:    native(concat, true),
	opLength:    native(length, true),
	opNegate:    native(negate, true),
	opForNumber: native(forNumber, true),
	opFieldKey:  native(fieldKey, true),
	opSettle:    native(settle, true),
	opExtend:    native(extend, true),
	opNil:       lua.LNil,
}

const (
	// indexedOperand is the position of the indexed value among a site's
	// operands. The first belongs to the callee, as a method call has both.
	indexedOperand = 1
	// maxMetaChain is Lua's limit on a chain of __index or __newindex tables.
	maxMetaChain   = 100
	arithmeticVerb = "perform arithmetic on"
)

// Index reads object[key], with metamethods.
func (c Call) Index(object, key lua.LValue) lua.LValue {
	for range maxMetaChain {
		table, isTable := object.(*lua.LTable)
		if isTable {
			if value := Get(table, key); value != lua.LNil {
				return value
			}
		}
		handler := c.Metamethod(object, "__index")
		switch {
		case handler == lua.LNil && isTable:
			return lua.LNil
		case handler == lua.LNil:
			c.failOn("index", indexedOperand, object)
		case handler.Type() == lua.LTFunction:
			return c.Invoke(handler, object, key)
		}
		object = handler
	}
	c.fail("loop in gettable")
	return nil
}

func (c Call) store(object, key, value lua.LValue) int {
	for range maxMetaChain {
		handler := c.Metamethod(object, "__newindex")
		table, isTable := object.(*lua.LTable)
		switch {
		case isTable && (handler == lua.LNil || Get(table, key) != lua.LNil):
			c.Set(table, key, value)
			return 0
		case handler == lua.LNil:
			c.failOn("index", indexedOperand, object)
		case handler.Type() == lua.LTFunction:
			c.Invoke(handler, object, key, value)
			return 0
		}
		object = handler
	}
	c.fail("loop in settable")
	return 0
}

func (c Call) binaryMetamethod(left, right lua.LValue, event string) lua.LValue {
	if handler := c.Metamethod(left, event); handler != lua.LNil {
		return handler
	}
	return c.Metamethod(right, event)
}

// concat joins its arguments from the right, as a chain of .. does.
func concat(c Call) int {
	for last := c.Count(); last > 1; last = c.Count() {
		first := last + 1
		for first > 1 && lua.LVCanConvToString(c.Arg(first-1)) {
			first--
		}
		if first < last {
			c.Replace(first, c.join(first, last))
			c.SetTop(first)
			continue
		}
		handler := c.binaryMetamethod(c.Arg(last-1), c.Arg(last), "__concat")
		if handler == lua.LNil {
			culprit := last - 1
			if lua.LVCanConvToString(c.Arg(culprit)) {
				culprit = last
			}
			c.failOn("concatenate", culprit-1, c.Arg(culprit))
		}
		c.Replace(last-1, c.Invoke(handler, c.Arg(last-1), c.Arg(last)))
		c.SetTop(last - 1)
	}
	return 1
}

func (c Call) join(first, last int) lua.LValue {
	parts := make([]string, 0, 8)
	size := 0
	for i := first; i <= last; i++ {
		part, _ := ToString(c.Arg(i))
		parts = append(parts, part)
		size += len(part)
	}
	c.Reserve(size)
	return lua.LString(strings.Join(parts, ""))
}

func length(c Call) int {
	switch value := c.Arg(1).(type) {
	case lua.LString:
		return c.ReturnNumber(float64(len(value)))
	case *lua.LTable:
		return c.ReturnNumber(float64(Len(value)))
	}
	c.failOn("get length of", 0, c.Arg(1))
	return 0
}

func negate(c Call) int {
	value := c.Arg(1)
	if n, ok := ToNumber(value); ok {
		return c.ReturnNumber(-n)
	}
	handler := c.Metamethod(value, "__unm")
	if handler == lua.LNil {
		c.failOn(arithmeticVerb, 0, value)
	}
	return c.Return(c.Invoke(handler, value, value))
}

// forNumber converts a bound of a numeric loop, which Lua lets be a string.
func forNumber(c Call) int {
	n, ok := ToNumber(c.Arg(1))
	if !ok {
		c.fail("'for' " + c.String(2) + " must be a number")
	}
	return c.ReturnNumber(n)
}

// fieldKey keeps a constructor's [key] out of the array, until settle.
func fieldKey(c Call) int {
	c.checkKey(c.Arg(1))
	if i, ok := asIndex(c.Arg(1)); ok {
		return c.Return(sparseKey(i))
	}
	return 1
}

// settle finishes a constructor that used fieldKey. Positional items win.
func settle(c Call) int {
	table := c.Table(1)
	size := arrayLen(table)
	for i := 1; i <= size; i++ {
		setHashed(table, sparseKey(i), lua.LNil)
	}
	absorb(table, size+1)
	return 1
}

// extend appends its other arguments to a constructor's items.
func extend(c Call) int {
	table := c.Table(1)
	size := arrayLen(table)
	for i := 2; i <= c.Count(); i++ {
		table.RawSetInt(size+i-1, c.Arg(i))
	}
	c.SetTop(1)
	return 1
}

// LessThan is the < operator.
func (c Call) LessThan(left, right lua.LValue) bool { return c.thread.LessThan(left, right) }

// modulo is the % operator as Lua 5.1 defines it.
func modulo(a, b float64) float64 { return a - float64(math.Floor(a/b)*b) }

// installMetatables gives the basic types metatables that Lua code cannot see.
// Through them the interpreter hands over arithmetic on strings, which it would
// parse wrongly, and calls of values that are no functions.
func (m *Machine) installMetatables(thread *lua.LState) {
	notCallable := native(func(c Call) int {
		c.Raise(lua.LString(c.Where(1) + c.frame(1).misuse("call", 0, c.Arg(1).Type().String())))
		return 0
	}, true)
	for _, sample := range []lua.LValue{lua.LNil, lua.LTrue, lua.LNumber(0), lua.LString(""), Null{}, &Coroutine{}} {
		meta := NewTable(0, 8)
		meta.RawSetString("__call", notCallable)
		thread.SetMetatable(sample, meta)
	}
	meta := thread.GetMetatable(lua.LString("")).(*lua.LTable)
	for event, apply := range map[string]func(a, b float64) float64{
		"__add": func(a, b float64) float64 { return a + b },
		"__sub": func(a, b float64) float64 { return a - b },
		"__mul": func(a, b float64) float64 { return a * b },
		"__div": func(a, b float64) float64 { return a / b },
		"__mod": modulo,
		"__pow": math.Pow,
	} {
		meta.RawSetString(event, native(func(c Call) int { return c.coerce(event, apply) }, true))
	}
}

func (c Call) coerce(event string, apply func(a, b float64) float64) int {
	left, right := c.Arg(1), c.Arg(2)
	a, leftOK := ToNumber(left)
	b, rightOK := ToNumber(right)
	if leftOK && rightOK {
		return c.ReturnNumber(apply(a, b))
	}
	handler := c.binaryMetamethod(left, right, event)
	switch {
	case handler == lua.LNil && leftOK:
		c.failOn(arithmeticVerb, 1, right)
	case handler == lua.LNil:
		c.failOn(arithmeticVerb, 0, left)
	}
	return c.Return(c.Invoke(handler, left, right))
}

// SetStringMethods makes a table's fields the methods of all strings.
func (m *Machine) SetStringMethods(methods *lua.LTable) {
	m.threads[0].GetMetatable(lua.LString("")).(*lua.LTable).RawSetString("__index", methods)
	m.stringMeta = NewTable(0, 1)
	m.stringMeta.RawSetString("__index", methods)
	m.Freeze(m.stringMeta)
}
