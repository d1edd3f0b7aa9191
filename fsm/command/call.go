package command

import (
	"math/rand/v2"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
)

// scratchSize is room for any packed value and a good deal more.
const scratchSize = 32 << 10

// Call is a command as its handler sees it.
type Call struct {
	keyspace.Gate
	Spec *Spec
	// Args start with the command's name. A handler must not change or keep them.
	Args  [][]byte
	Reply *resp.Writer

	seed    uint64
	seeded  bool
	source  rand.PCG
	random  *rand.Rand
	scratch []byte
	counts  *recentCounts
	wait    Wait
	blocked bool
}

// Rand returns the call's random numbers, which are the same on every replica.
func (c *Call) Rand() *rand.Rand {
	if c.random == nil {
		c.random = rand.New(&c.source)
	}
	if !c.seeded {
		// Callers may count seeds up, so spread them over the whole state.
		c.source.Seed(c.seed*0x9e3779b97f4a7c15, c.seed)
		c.seeded = true
	}
	return c.random
}

// Scratch returns an empty buffer in which to build a value for Put without
// allocating. Every call returns the same memory.
func (c *Call) Scratch() []byte {
	if c.scratch == nil {
		c.scratch = make([]byte, 0, scratchSize)
	}
	return c.scratch
}

// Wait is what a blocking command that found nothing would wait for.
type Wait struct {
	// TimeoutMillis is 0 for no limit.
	TimeoutMillis int64
	// Type is the type of key that can serve the command.
	Type keyspace.Type
	// RetryArgs replace the command's arguments in later tries, unless nil.
	RetryArgs [][]byte
	// Group is the consumer group that a stream's reader takes from.
	Group string
}

// Block says that the command found nothing and would wait. The handler still
// writes the reply that Redis gives inside MULTI.
func (c *Call) Block(timeoutMillis int64, want keyspace.Type, retryArgs [][]byte) {
	c.wait, c.blocked = Wait{TimeoutMillis: timeoutMillis, Type: want, RetryArgs: retryArgs}, true
}

// Request is a command for an Executor.
type Request struct {
	// Spec is what Table.Lookup gave for Args, and has a handler.
	Spec *Spec
	Args [][]byte
	DB   int
	// Now is in Unix milliseconds.
	Now int64
	// Seed decides the command's random picks. Give each command its own.
	Seed uint64
	// Slot is the slot of Args[KeyIndex]. Both are optional: a KeyIndex of 0
	// leaves the work to the executor.
	KeyIndex int
	Slot     slots.Slot
	// NoTouch is CLIENT NO-TOUCH.
	NoTouch bool
}

// Result says how a command went.
type Result struct {
	// If the report has NeedsLog, no reply was written.
	keyspace.Report
	// Failed is set if the reply is an error.
	Failed bool
	// Wait is set if the command would block. It is valid until the next Run.
	Wait *Wait
}

// Executor runs commands one after another, without allocating. The zero value
// is ready for Bind. It must not be copied or shared between goroutines.
type Executor struct {
	call Call
}

// Bind chooses what the next commands run on. In read-only mode they change
// nothing, and those that would have report NeedsLog.
func (x *Executor) Bind(space keyspace.Space, readOnly bool) { x.call.Bind(space, readOnly) }

// Gate returns the executor's gate, for its events and for work that is not a
// command, such as expiring a key.
func (x *Executor) Gate() *keyspace.Gate { return &x.call.Gate }

// Run runs one command and appends its reply to w.
func (x *Executor) Run(r *Request, w *resp.Writer) Result {
	c := &x.call
	c.Begin(r.DB, r.Now)
	c.Unnoticed = r.NoTouch
	c.Spec, c.Args, c.Reply, c.seed, c.seeded, c.blocked = r.Spec, r.Args, w, r.Seed, false, false
	if r.KeyIndex > 0 {
		c.Hint(r.Args[r.KeyIndex], r.Slot)
	} else if len(r.Spec.KeyAt) > 0 && r.Spec.KeyAt[0].First == 1 && len(r.Args) > 1 {
		c.Hint(r.Args[1], slots.Of(r.Args[1]))
	}
	start, events := w.Mark(), len(c.Events())
	err := r.Spec.Run(c)
	result := Result{Report: c.Report()}
	switch {
	case result.NeedsLog:
		w.Rewind(start)
		c.TruncateEvents(events)
		return Result{Report: keyspace.Report{NeedsLog: true}}
	case err != nil:
		w.Rewind(start)
		w.Error(err.Error())
		result.Failed = true
	case c.blocked:
		result.Wait = &c.wait
	}
	return result
}
