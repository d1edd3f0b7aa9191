// Package txn runs a command, a transaction or a script across shards, atomically.
//
// # The protocol
//
// The node of the client's connection coordinates.
//
//  1. Lock. It locks the keys that it knows of at each shard's leader, in order of
//     shard, and may wait for them. A key that a script reveals later is only
//     tried; if it is taken, all is released and the next attempt knows the key.
//     So nothing deadlocks.
//  2. Execute. Commands run at the leaders against overlays, which keep them as
//     effects. Until here, all is in the leaders' memory and ends with their terms.
//  3. Prepare. The first shard that was written decides. Each other such shard logs
//     its effects and locks, and each that was only read confirms under its lease
//     that it held its locks all along.
//  4. Commit. The deciding shard logs its effects with the decision.
//  5. Finish. The others apply their effects, and the decision is forgotten.
//
// A shard whose coordinator has gone drops an open part, and asks the deciding
// shard about a prepared one. That answers from its log, and if it finds no
// decision it drops its own part, without which no commit is possible. So the
// first of "commit" and "is it committed?" to reach it wins, and an abort needs no
// record. A coordinator that lost the answer to its commit asks in the same way.
package txn

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/route"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// conflictsBeforeAll is how often a script may meet new, taken keys before it
// locks whole shards, which always ends its restarts.
const conflictsBeforeAll = 3

// Config describes a Coordinator.
type Config struct {
	program.Environment
	Links  *peer.Links
	Router *route.Router
	// Values returns what values are imported with, once the node is a member.
	Values func() keyspace.Config
}

// Coordinator runs a node's transactions. It is safe for concurrent use.
type Coordinator struct {
	Config
	interpreters sync.Pool
	numbers      atomic.Uint64
	lines        lines

	mu      sync.Mutex
	running map[uint64]struct{}
}

// New returns a coordinator. The links must not have started yet.
func New(config Config) *Coordinator {
	c := &Coordinator{Config: config, running: map[uint64]struct{}{}}
	c.numbers.Store(rand.Uint64())
	c.interpreters.New = func() any { return &program.Interpreter{Environment: config.Environment} }
	config.Links.Handle(protocol.Coordinating, func(request peer.Request) {
		in := wire.NewReader(request.Payload)
		c.mu.Lock()
		_, running := c.running[fsm.ReadTxnID(&in).Number]
		c.mu.Unlock()
		request.Reply(wire.AppendBool(nil, running))
	})
	return c
}

// Reasons for another attempt.
var (
	errConflict = errors.New("a lock is taken, or is of the wrong kind")
	errMoved    = errors.New("a slot has moved")
)

// errLeaderless ends an attempt that lost a shard's leader before it committed.
type errLeaderless slots.Shard

func (errLeaderless) Error() string { return "a shard lost its leader" }

// Run runs p, which is one unit, and sets out. Its Stop is Done, Yielded,
// Unavailable or Uncertain. With the last two it returns the shard at fault.
func (c *Coordinator) Run(p *protocol.Program, serve program.Service, out *protocol.Outcome) slots.Shard {
	if out.Reset(p.Version); c.readUnlocked(p, out) {
		return 0
	}
	u := &unit{program: p, serve: serve, out: out}
	if c.runInConvoy(u); !u.settled {
		c.runAlone(u)
	}
	return u.faulty
}

// unit is one client's command, transaction or script.
type unit struct {
	program *protocol.Program
	serve   program.Service
	out     *protocol.Outcome
	// settled says that out is final.
	settled bool
	faulty  slots.Shard
}

func (u *unit) fail(stop program.Stopped, faulty slots.Shard) {
	u.out.Reset(u.program.Version)
	u.out.Stop, u.faulty, u.settled = fsm.Stop(stop), faulty, true
}

// runAlone makes attempts until one ends, or a shard has made no progress in time.
func (c *Coordinator) runAlone(u *unit) {
	t := transaction{Coordinator: c, shared: program.ReadOnly(u.program.Commands)}
	var deadline time.Time
	for {
		began := time.Now()
		_, err := t.try([]*unit{u})
		var stopped program.Stopped
		var leaderless errLeaderless
		if deadline.IsZero() && !errors.Is(err, errConflict) {
			deadline = c.Router.Deadline(began)
		}
		switch {
		case u.settled:
			return
		case errors.Is(err, errConflict):
			continue
		case errors.Is(err, errMoved) && c.Router.AwaitMove(deadline):
			continue
		case errors.As(err, &leaderless) && c.Router.To(slots.Shard(leaderless)).AwaitLeader(deadline):
			continue
		case !errors.As(err, &stopped):
			stopped = program.Stopped(fsm.Unavailable)
		}
		u.fail(stopped, t.lastShard)
		return
	}
}

// transaction is what lasts over all attempts.
type transaction struct {
	*Coordinator
	shared bool

	// keys are those that attempts have needed, and swept the shards needed whole.
	keys      map[string]struct{}
	swept     map[slots.Shard]bool
	conflicts int
	lastShard slots.Shard
}

// try makes one attempt, and leaves no lock behind that it can reach. It runs
// the first unit and as many of the others as fit, and returns those. They are
// settled if it succeeds. With program.ErrDropped only the last of them is.
func (t *transaction) try(units []*unit) (ran []*unit, err error) {
	a := t.begin()
	defer a.end()
	if ran, err = a.executeAll(units); err != nil {
		a.abort()
		if errors.Is(err, errConflict) {
			t.conflicts++
		}
		return ran, a.settleIfDropped(err)
	}
	err = a.commit()
	for _, u := range ran {
		u.settled = err == nil
	}
	return ran, err
}

// settleIfDropped returns program.ErrDropped if err is the unit's whole outcome, and else err.
func (u *unit) settleIfDropped(err error) error {
	if refusal, refused := errors.AsType[refusal](err); refused {
		u.out.Reset(u.program.Version)
		if u.out.Refusal = []byte(refusal); !u.program.Atomic {
			u.out.Replies.Raw(u.out.Refusal)
			u.out.EndReply()
			u.out.Refusal = nil
		}
		err = program.ErrDropped
	}
	u.settled = errors.Is(err, program.ErrDropped)
	return err
}

// refusal is a shard's whole reply to a unit that must change nothing.
type refusal string

func (r refusal) Error() string { return string(r) }

// begin starts an attempt, of which shards that ask are told that it runs, until its end.
func (t *transaction) begin() *attempt {
	id := fsm.TxnID{Node: uint64(t.Links.Self()), Number: t.numbers.Add(1)}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running[id.Number] = struct{}{}
	return &attempt{transaction: t, slots: t.Router.Slots(), id: id}
}

func (a *attempt) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.running, a.id.Number)
}
