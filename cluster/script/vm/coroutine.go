package vm

import (
	"fmt"
	"iter"
	"runtime"

	lua "github.com/yuin/gopher-lua"
)

const (
	coroutineFrames = 2000
	// coroutineBytes is charged for the goroutine and call frames of a coroutine
	// that has started and not finished.
	coroutineBytes = 64 << 10
	// maxYieldGoFrames is above the Go frames under a plain yield. With more,
	// the yield is inside nested metamethods, whose stack nothing accounts for.
	maxYieldGoFrames = 48
)

// The states of a Coroutine, as coroutine.status names them.
const (
	suspended = "suspended"
	running   = "running"
	normal    = "normal"
	dead      = "dead"
)

// Coroutine is a Lua coroutine. It runs as a Go iterator, on a thread of its
// own: gopher-lua's coroutines bypass the context and mishandle errors.
type Coroutine struct {
	body   *lua.LFunction
	status string
	thread *lua.LState
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	// nativeDepth is the Machine's while the coroutine's own Lua code runs.
	nativeDepth int
	// transfer carries values into resume and out of yield.
	transfer []lua.LValue
	failure  *Error
}

// NewCoroutine returns a coroutine that has not started.
func NewCoroutine(body *lua.LFunction) *Coroutine { return &Coroutine{body: body, status: suspended} }

func (co *Coroutine) String() string { return fmt.Sprintf("thread: %p", co) }

// Type implements lua.LValue.
func (*Coroutine) Type() lua.LValueType { return lua.LTThread }

// Status is coroutine.status.
func (co *Coroutine) Status() string { return co.status }

// Running returns the running coroutine, or nil outside any.
func (m *Machine) Running() *Coroutine { return m.running }

// Resume runs co with the whole stack as arguments, and replaces the stack
// with what it yields or returns.
func (c Call) Resume(co *Coroutine) *Error {
	if co.status != suspended {
		return &Error{Value: lua.LString("cannot resume " + co.status + " coroutine")}
	}
	if c.Count() > MaxResults {
		c.Errorf("too many arguments to resume")
	}
	if c.nativeDepth >= maxNativeDepth {
		return &Error{Value: lua.LString("C stack overflow")}
	}
	if co.thread == nil {
		c.Reserve(coroutineBytes)
		c.start(co)
	}
	co.transfer = c.popAll()
	resumer := c.running
	if resumer != nil {
		resumer.status = normal
	}
	c.nativeDepth++
	c.running, co.status, co.nativeDepth = co, running, c.nativeDepth
	_, yielded := co.resume()
	c.running, c.nativeDepth = resumer, co.nativeDepth-1
	if resumer != nil {
		resumer.status = running
	}
	results, failure := co.transfer, co.failure
	if co.status, co.transfer = suspended, nil; !yielded {
		c.bury(co)
	}
	if c.aborted != nil {
		panic(aborting{})
	}
	c.Return(results...)
	return failure
}

func (m *Machine) start(co *Coroutine) {
	co.thread = m.newThread(coroutineFrames)
	m.coroutines[co] = struct{}{}
	co.resume, co.stop = iter.Pull(func(yield func(struct{}) bool) {
		co.yield = yield
		base := Call{Machine: m, thread: co.thread}
		base.Return(m.trampoline, co.body)
		base.Return(co.transfer...)
		co.failure = m.protect(co.thread)
		co.transfer = base.popAll()
	})
}

func (m *Machine) bury(co *Coroutine) {
	delete(m.coroutines, co)
	*co = Coroutine{status: dead}
}

// Yield suspends the running coroutine with the whole stack as results, and
// replaces the stack with the arguments of the next Resume.
func (c Call) Yield() {
	co := c.running
	var beyond [1]uintptr
	if co == nil || co.nativeDepth != c.nativeDepth || runtime.Callers(maxYieldGoFrames, beyond[:]) > 0 {
		c.fail("attempt to yield across metamethod/C-call boundary")
	}
	co.transfer = c.popAll()
	if !co.yield(struct{}{}) {
		c.Abort(ErrKilled)
	}
	c.Return(co.transfer...)
}

func (c Call) popAll() []lua.LValue {
	values := make([]lua.LValue, c.Count())
	for i := range values {
		values[i] = c.Arg(i + 1)
	}
	c.SetTop(0)
	return values
}

// stopCoroutines unwinds the suspended coroutines, whose goroutines would leak.
func (m *Machine) stopCoroutines() {
	for co := range m.coroutines {
		co.stop()
		m.bury(co)
	}
	m.nativeDepth = 0
}
