// Package vm turns gopher-lua into a Lua 5.1 that strangers' code may run on.
//
// It uses the library's parser, compiler and interpreter, and none of its
// standard library. Compile rewrites each program so that the operations which
// the interpreter gets wrong, or cannot bound, call the operators of this
// package. A Machine runs such programs under limits of time, memory and
// nesting, and words their errors as Lua 5.1 does.
package vm

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	lua "github.com/yuin/gopher-lua"
)

// The reasons for which a Machine abandons a program. Lua cannot catch them.
var (
	ErrTimeLimit   = errors.New("time limit passed")
	ErrMemoryLimit = errors.New("memory limit passed")
	ErrKilled      = errors.New("killed")
)

// Fault is a Go panic, other than a Lua error, that ended a program.
type Fault struct {
	Message string
	Stack   []byte
}

func (f *Fault) Error() string { return "internal error in the Lua interpreter: " + f.Message }

// Limits bound one program, from Begin to End.
type Limits struct {
	// Time is the program's own running time: what Discount reports is not counted.
	Time time.Duration
	// WallTime counts everything.
	WallTime time.Duration
	// MemoryBytes bounds what the program keeps reachable.
	MemoryBytes int
	// Progress, if set, is told the wall time of a program every few milliseconds.
	Progress func(elapsed time.Duration)
}

const (
	// maxFrames is Lua's limit on nested calls. Each level of pcall halves it,
	// down to minFrames, because metamethods recurse on the Go stack.
	maxFrames = 20_000
	minFrames = 500
	// maxNativeDepth is Lua's limit on nested calls from native code.
	maxNativeDepth = 200
	// maxStackSlots bounds the values on one thread's stack.
	maxStackSlots = 1 << 18
	// keptThreads is how many threads stay allocated between programs.
	keptThreads = 3
	// heavyBytes is how much of a program's data may stay until the next one runs.
	heavyBytes    = 64 << 10
	checkInterval = 5 * time.Millisecond
)

// Machine runs one program at a time. Only Kill is safe from other goroutines.
type Machine struct {
	limits Limits
	global *lua.Global
	// threads holds the thread of each level of protected call; the first
	// level of them are in use.
	threads     []*lua.LState
	level       int
	nativeDepth int
	trampoline  *lua.LFunction
	caught      *Error
	aborted     error

	frozen     map[*lua.LTable]struct{}
	stringMeta *lua.LTable

	coroutines map[*Coroutine]struct{}
	running    *Coroutine

	memory memory

	// due is set by timer and Kill, and asks the program to call check. The
	// timer is left to run out after a program, so short ones never touch it.
	due      atomic.Bool
	killed   atomic.Bool
	timer    *time.Timer
	epoch    time.Time
	started  time.Duration
	discount time.Duration
}

// New returns a Machine with no globals. It needs no closing.
func New(limits Limits) *Machine {
	m := &Machine{
		limits:     limits,
		frozen:     map[*lua.LTable]struct{}{},
		coroutines: map[*Coroutine]struct{}{},
		epoch:      time.Now(),
	}
	m.timer = time.AfterFunc(checkInterval, func() { m.due.Store(true) })
	m.trampoline = &lua.LFunction{IsG: true, GFunction: m.guard}
	m.threads = []*lua.LState{m.newThread(maxFrames)}
	m.installMetatables(m.threads[0])
	return m
}

// hook is the context of a Machine's threads. The interpreter has no other
// hook, but calls Done before each instruction.
type hook struct {
	context.Context
	m *Machine
}

func (h *hook) Done() <-chan struct{} {
	h.m.Tick()
	return nil
}

func machineOf(thread *lua.LState) *Machine { return thread.Context().(*hook).m }

func (m *Machine) newThread(frames int) *lua.LState {
	thread := lua.NewState(lua.Options{
		SkipOpenLibs:        true,
		CallStackSize:       frames,
		MinimizeStackMemory: true,
		RegistrySize:        256,
		RegistryGrowStep:    4096,
		RegistryMaxSize:     maxStackSlots,
	})
	if m.global == nil {
		m.global = thread.G
	}
	thread.G = m.global
	thread.SetContext(&hook{context.Background(), m})
	return thread
}

// Begin starts the clock and the memory account of a program.
func (m *Machine) Begin() {
	m.killed.Store(false)
	m.aborted = nil
	m.started, m.discount = m.Now(), 0
	m.memory = memory{headroom: m.limits.MemoryBytes}
}

// End drops all that the program left behind. It reports whether the program
// used so much memory that the caller should let go of its values too.
func (m *Machine) End() (heavy bool) {
	if len(m.coroutines) > 0 {
		m.stopCoroutines()
	}
	if len(m.threads) > keptThreads {
		clear(m.threads[keptThreads:])
		m.threads = m.threads[:keptThreads]
	}
	if heavy = m.memory.spent > heavyBytes; heavy {
		for _, thread := range m.threads {
			overwriteFrames(thread, lua.FramesPerSegment)
		}
	}
	return heavy
}

// overwriteFrames makes nested calls on an idle thread. gopher-lua does not clear
// a frame that returns, whose closure would keep the program's data alive.
func overwriteFrames(thread *lua.LState, depth int) {
	if depth == 0 {
		return
	}
	thread.Push(&lua.LFunction{IsG: true, GFunction: func(*lua.LState) int {
		overwriteFrames(thread, depth-1)
		return 0
	}})
	thread.Call(0, 0)
}

// Kill ends the current program with ErrKilled. It does nothing between programs.
func (m *Machine) Kill() {
	m.killed.Store(true)
	m.due.Store(true)
}

// Now reads the Machine's monotonic clock.
func (m *Machine) Now() time.Duration { return time.Since(m.epoch) }

// Discount exempts time that the program spent waiting from Limits.Time.
func (m *Machine) Discount(waited time.Duration) { m.discount += waited }

// Tick enforces the limits. Native code calls it in every loop that could run long.
func (m *Machine) Tick() {
	if m.due.Load() {
		m.checkClock()
		m.checkHeap()
	}
}

func (m *Machine) checkClock() {
	m.due.Store(false)
	m.timer.Reset(checkInterval)
	elapsed := m.Now() - m.started
	switch {
	case m.killed.Load():
		m.Abort(ErrKilled)
	case elapsed-m.discount > m.limits.Time || elapsed > m.limits.WallTime:
		m.Abort(ErrTimeLimit)
	case m.limits.Progress != nil:
		m.limits.Progress(elapsed)
	}
}

// aborting is the panic that unwinds a program for Machine.aborted.
type aborting struct{}

// Abort ends the program at once, past any pcall, and makes Run return err.
func (m *Machine) Abort(err error) {
	m.aborted = err
	panic(aborting{})
}

// Run calls fn, a native function, between Begin and End. The error is an
// *Error if Lua raised it, and otherwise says why the program was abandoned.
func (m *Machine) Run(fn *lua.LFunction) error {
	thread := m.threads[0]
	thread.Push(m.trampoline)
	thread.Push(fn)
	m.level = 1
	failure := m.protect(thread)
	thread.SetTop(0)
	switch {
	case m.aborted != nil:
		return m.aborted
	case failure != nil:
		return failure
	}
	return nil
}

// Protected calls the function at stack position first with the values above
// it, and replaces them all with its results, or with nothing if it fails.
//
// The call runs on a thread of its own, because on an error gopher-lua closes
// the upvalues of the whole thread: the caller's locals would part from the
// closures that share them.
func (c Call) Protected(first int) *Error {
	if c.nativeDepth >= maxNativeDepth {
		c.SetTop(first - 1)
		return &Error{Value: lua.LString("C stack overflow")}
	}
	if c.level == len(c.threads) {
		c.threads = append(c.threads, c.newThread(max(maxFrames>>c.level, minFrames)))
	}
	thread := c.threads[c.level]
	thread.Push(c.trampoline)
	c.thread.XMoveTo(thread, c.Count()-first+1)
	c.level++
	c.nativeDepth++
	failure := c.protect(thread)
	c.nativeDepth--
	c.level--
	if c.aborted != nil {
		panic(aborting{})
	}
	c.takeAll(thread)
	return failure
}

// takeAll moves the values on an idle thread to the top of the call's stack.
func (c Call) takeAll(thread *lua.LState) {
	defer thread.SetTop(0)
	thread.XMoveTo(c.thread, thread.GetTop())
}

// protect runs a thread that holds the trampoline, a function and its
// arguments, and leaves the results on it.
func (m *Machine) protect(thread *lua.LState) *Error {
	depth, unseen := m.nativeDepth, m.memory.unseen
	if thread.PCall(thread.GetTop()-1, lua.MultRet, nil) == nil {
		return nil
	}
	m.nativeDepth, m.memory.unseen = depth, unseen
	failure := m.caught
	m.caught = nil
	return failure
}

// guard is the trampoline: it sees each panic while the Lua stack still stands.
func (m *Machine) guard(thread *lua.LState) int {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		m.caught = explain(Call{Machine: m, thread: thread}, cause)
		if m.caught == nil && m.aborted == nil {
			m.aborted = &Fault{Message: fmt.Sprint(cause), Stack: debug.Stack()}
		}
		// Raising closes the upvalues. Given no trace PCall would build one, with
		// a line for every tail call ever made.
		thread.Panic = func(*lua.LState) { panic(&lua.ApiError{Object: lua.LNil, StackTrace: "-"}) }
		thread.Error(lua.LNil, 0)
	}()
	thread.Call(thread.GetTop()-1, lua.MultRet)
	return thread.GetTop()
}
