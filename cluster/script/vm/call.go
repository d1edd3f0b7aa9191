package vm

import (
	"fmt"
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// MaxResults is Lua's limit on the values that a native function may return.
const MaxResults = 8000

// Func is a native function. It returns how many of the values on top of its
// stack are results, and fails by calling Errorf or the like.
type Func func(c Call) int

// Call is a running native function. Its stack starts with its arguments,
// which count from 1.
type Call struct {
	*Machine
	thread *lua.LState
	// operator is set when the function stands for an instruction.
	operator bool
}

// Function wraps fn as a Lua value, which all Machines may share. What fn keeps
// in Go variables counts as the program's memory only if listed in holds.
func Function(fn Func, holds ...lua.LValue) *lua.LFunction {
	wrapped := native(fn, false)
	for _, value := range holds {
		upvalue := &lua.Upvalue{}
		upvalue.SetValue(value)
		wrapped.Upvalues = append(wrapped.Upvalues, upvalue)
	}
	return wrapped
}

func native(fn Func, operator bool) *lua.LFunction {
	return &lua.LFunction{IsG: true, GFunction: func(thread *lua.LState) int {
		m := machineOf(thread)
		unseen := m.memory.unseen
		results := fn(Call{Machine: m, thread: thread, operator: operator})
		m.memory.unseen = unseen
		return results
	}}
}

// Count returns the height of the stack: at first, the number of arguments.
func (c Call) Count() int { return c.thread.GetTop() }

// SetTop cuts the stack to n values, or fills it with nils.
func (c Call) SetTop(n int) { c.thread.SetTop(n) }

// Push puts a value on the stack.
func (c Call) Push(value lua.LValue) { c.thread.Push(value) }

// Replace overwrites position i of the stack.
func (c Call) Replace(i int, value lua.LValue) { c.thread.Replace(i, value) }

// Prepend puts a value under all others on the stack.
func (c Call) Prepend(value lua.LValue) { c.thread.Insert(value, 1) }

// Shift removes the value under all others on the stack.
func (c Call) Shift() { c.thread.Remove(1) }

// Return pushes results and counts them.
func (c Call) Return(results ...lua.LValue) int {
	for _, result := range results {
		c.thread.Push(result)
	}
	return len(results)
}

// ReturnNumber pushes one number.
func (c Call) ReturnNumber(n float64) int { return c.Return(lua.LNumber(n)) }

// ReturnString pushes one string.
func (c Call) ReturnString(text string) int { return c.Return(lua.LString(text)) }

// Invoke calls fn and returns its first result.
func (c Call) Invoke(fn lua.LValue, args ...lua.LValue) lua.LValue {
	if c.nativeDepth >= maxNativeDepth {
		c.fail("C stack overflow")
	}
	c.Push(fn)
	c.Return(args...)
	c.nativeDepth++
	c.thread.Call(len(args), 1)
	c.nativeDepth--
	result := c.thread.Get(-1)
	c.thread.Pop(1)
	return result
}

// Arg returns position i of the stack, or nil beyond its top.
func (c Call) Arg(i int) lua.LValue { return c.thread.Get(i) }

// Absent reports whether argument i is missing or nil.
func (c Call) Absent(i int) bool { return c.Arg(i) == lua.LNil }

// Any returns argument i, which must be present.
func (c Call) Any(i int) lua.LValue {
	if i > c.Count() {
		c.ArgError(i, "value expected")
	}
	return c.Arg(i)
}

// String returns argument i, which must be a string or a number.
func (c Call) String(i int) string {
	text, ok := ToString(c.Arg(i))
	if !ok {
		c.TypeError(i, "string")
	}
	return text
}

// OptString is String with a default.
func (c Call) OptString(i int, otherwise string) string {
	if c.Absent(i) {
		return otherwise
	}
	return c.String(i)
}

// Number returns argument i, which must be a number or spell one.
func (c Call) Number(i int) float64 {
	n, ok := ToNumber(c.Arg(i))
	if !ok {
		c.TypeError(i, "number")
	}
	return n
}

// Int returns argument i without its fraction. It is clamped to a range in
// which sums and differences of arguments cannot overflow.
func (c Call) Int(i int) int {
	n := c.Number(i)
	if math.IsNaN(n) {
		return 0
	}
	return int(max(-1<<53, min(n, 1<<53)))
}

// OptInt is Int with a default.
func (c Call) OptInt(i, otherwise int) int {
	if c.Absent(i) {
		return otherwise
	}
	return c.Int(i)
}

// Table returns argument i, which must be a table.
func (c Call) Table(i int) *lua.LTable {
	table, ok := c.Arg(i).(*lua.LTable)
	if !ok {
		c.TypeError(i, "table")
	}
	return table
}

// Callback returns argument i, which must be a function.
func (c Call) Callback(i int) *lua.LFunction {
	fn, ok := c.Arg(i).(*lua.LFunction)
	if !ok {
		c.TypeError(i, "function")
	}
	return fn
}

// TypeError fails because argument i is not of the wanted type.
func (c Call) TypeError(i int, wanted string) {
	got := "no value"
	if i <= c.Count() {
		got = c.Arg(i).Type().String()
	}
	c.ArgError(i, wanted+" expected, got "+got)
}

// ArgError fails because of argument i, naming the function as its caller did.
func (c Call) ArgError(i int, problem string) {
	callee := c.frame(1).operand(0)
	if callee.kind == "method" {
		if i--; i == 0 {
			c.Errorf("calling '%s' on bad self (%s)", callee.name, problem)
		}
	}
	if callee.name == "" {
		callee.name = "?"
	}
	c.Errorf("bad argument #%d to '%s' (%s)", i, callee.name, problem)
}

// Errorf fails with a message that starts with the caller's position.
func (c Call) Errorf(format string, args ...any) {
	c.Raise(lua.LString(c.Where(1) + fmt.Sprintf(format, args...)))
}

// Raise fails with any value.
func (c Call) Raise(value lua.LValue) { panic(&Error{Value: value}) }

// Substring returns part of a string as a value that does not keep the whole
// alive, which the memory account would miss.
func (m *Machine) Substring(whole string, from, to int) lua.LValue {
	if to-from == len(whole) {
		return lua.LString(whole)
	}
	m.Reserve(to - from)
	return lua.LString(strings.Clone(whole[from:to]))
}
