package vm

import (
	"fmt"
	"regexp"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Error is a Lua error, which pcall can catch.
type Error struct {
	Value lua.LValue
	// Source and Line tell which Lua code was running. Source is a chunk's name.
	Source string
	Line   int
}

func (e *Error) Error() string { return Display(e.Value) }

// operand says where an operation got a value from, as in "local 'x'". It is
// empty for a value that has no name.
type operand struct{ kind, name string }

// gopher-lua's errors do not name operands, and it shows a running function's
// line but not its instruction. So the rewriter gives each operation that can
// fail a line number of its own: the true one below siteShift, and above it an
// index into chunk.sites.
const (
	siteShift = 32
	lineMask  = 1<<siteShift - 1
)

// chunk describes a compiled source. It is the last constant of each of its
// functions.
type chunk struct {
	name, shortName string
	sites           [][]operand
}

func (*chunk) String() string       { return "chunk" }
func (*chunk) Type() lua.LValueType { return lua.LTUserData }

// frame is a function on the call stack. A native one has no chunk.
type frame struct {
	function *lua.LFunction
	chunk    *chunk
	line     int
	operands []operand
}

func (c Call) frame(level int) frame {
	info, ok := c.thread.GetStack(level)
	if !ok {
		return frame{}
	}
	value, _ := c.thread.GetInfo("fl", info, lua.LNil)
	fn := value.(*lua.LFunction)
	if fn.IsG {
		return frame{function: fn}
	}
	source := fn.Proto.Constants[len(fn.Proto.Constants)-1].(*chunk)
	return frame{fn, source, info.CurrentLine & lineMask, source.sites[info.CurrentLine>>siteShift]}
}

func (f frame) operand(i int) operand {
	if i < len(f.operands) {
		return f.operands[i]
	}
	return operand{}
}

func (f frame) where() string {
	if f.chunk == nil {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", f.chunk.shortName, f.line)
}

// misuse words an operation on a value of the wrong type.
func (f frame) misuse(verb string, position int, typeName string) string {
	if o := f.operand(position); o.kind != "" {
		return fmt.Sprintf("attempt to %s %s '%s' (a %s value)", verb, o.kind, o.name, typeName)
	}
	return fmt.Sprintf("attempt to %s a %s value", verb, typeName)
}

// Where returns "chunk:line: " for the function that is level calls up the
// stack, or nothing if that is native.
func (c Call) Where(level int) string { return c.frame(level).where() }

// Caller returns the function that is level calls up the stack, if any.
func (c Call) Caller(level int) *lua.LFunction { return c.frame(level).function }

// fail raises an error of the language itself, which has a position only if an
// instruction caused it.
func (c Call) fail(message string) {
	if c.operator {
		message = c.Where(1) + message
	}
	c.Raise(lua.LString(message))
}

// failOn raises an error about the operand at a position of the current site.
func (c Call) failOn(verb string, position int, value lua.LValue) {
	var site frame
	if c.operator {
		site = c.frame(1)
	}
	c.fail(site.misuse(verb, position, value.Type().String()))
}

// explain turns a panic into a Lua error, or returns nil if it is not one.
func explain(c Call, cause any) *Error {
	top := c.frame(0)
	var failure *Error
	switch cause := cause.(type) {
	case *Error:
		failure = cause
	case *lua.ApiError:
		failure = &Error{Value: lua.LString(top.where() + top.reword(cause.Object.String()))}
	case string:
		if cause != "lua callstack overflow" {
			return nil
		}
		failure = &Error{Value: lua.LString(top.where() + "stack overflow")}
	default:
		return nil
	}
	if top.chunk == nil {
		top = c.frame(1)
	}
	failure.Source, failure.Line = "=[C]", -1
	if top.chunk != nil {
		failure.Source, failure.Line = top.chunk.name, top.line
	}
	return failure
}

// interpreterError takes apart gopher-lua's messages, which follow a position.
var interpreterError = regexp.MustCompile(`(?s)^(?:` + interpreterChunkName + `:\d+:)? (?:` +
	`attempt to index a non-table object\((\w+)\).*|` +
	`cannot perform \w+ operation between (\w+) and (\w+)|` +
	`attempt to compare (\w+) with (\w+)|` +
	`(.*))$`)

// reword gives Lua 5.1's text for one of gopher-lua's.
func (f frame) reword(message string) string {
	parts := interpreterError.FindStringSubmatch(message[:min(len(message), 200)])
	if parts == nil {
		return message
	}
	indexed, left, right, lesser, greater, other := parts[1], parts[2], parts[3], parts[4], parts[5], parts[6]
	switch {
	case indexed != "":
		return f.misuse("index", indexedOperand, indexed)
	case left == "number":
		return f.misuse(arithmeticVerb, 1, right)
	case left != "":
		return f.misuse(arithmeticVerb, 0, left)
	case lesser != "" && lesser == greater:
		return "attempt to compare two " + lesser + " values"
	case lesser != "":
		return "attempt to compare " + lesser + " with " + greater
	case other == "attempt to call a non-function object":
		// Every other type has a __call that reports it.
		return f.misuse("call", 0, "table")
	}
	return strings.NewReplacer("registry overflow", "stack overflow", "too many recursions", "loop").Replace(other)
}
