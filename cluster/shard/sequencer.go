package shard

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Rounds
//
// A sequencer serves one reign, in rounds that each log at most one entry.
//
//  1. Build, under the read lock, from all that has queued. Transactions get
//     their locks first, so that nothing later in the entry touches their keys.
//     Programs are tried out next, and precede the plain batches, whose changes
//     they have not seen.
//  2. Propose the entry and wait until it has applied here. It is void in any
//     other term, so it follows the very state from which it was built.
//  3. Conclude: pass on the events, free locks, wake waiters, answer.
//
// An answer that rests on this leader's state alone waits for step 3 too, and
// forces an empty entry if there is no lease to vouch for that state.
type sequencer struct {
	host    *Host
	replica *replica
	reign   *group.Reign
	machine *fsm.Machine

	inbox   inbox
	applied chan struct{}
	// wanted holds the kinds of event that watches and waiters need.
	wanted atomic.Uint32

	// calls is reused. batches and programs are what waits for room in an entry.
	calls, batches, programs []call
	sessions                 map[fsm.SessionID]sessionUse
	locks                    lockTable
	line                     []*claimant
	parts                    map[fsm.TxnID]*part
	watches                  watches
	waiters                  waiters
	evaluator                evaluator
	upkeep                   upkeep
	memory                   memory
	transit                  transit

	round
	decoder fsm.Decoder
	// gate looks at keys, and changes none.
	gate  keyspace.Gate
	reply []byte
}

// round is the state of one round.
type round struct {
	number uint64
	began  time.Time
	now    int64
	entry  fsm.Entry
	// early answers go out before the entry, and late ones after it.
	early, late []answer
	// afterwards holds what to do, under the read lock, once the entry has applied.
	afterwards []func()
	needsLease bool
	// cramped says that the disks are full, and unlogged that they did not take the entry.
	cramped, unlogged bool
	// again starts the next round without waiting for a call.
	again bool
}

type answer struct {
	peer.Request
	status protocol.Status
	body   []byte
	// session, if set, has the body as its outcome once the entry has applied.
	session fsm.SessionID
}

func newSequencer(r *replica, reign *group.Reign) *sequencer {
	s := &sequencer{
		host: r.host, replica: r, reign: reign,
		inbox: inbox{arrived: make(chan struct{}, 1)}, applied: make(chan struct{}, 1),
		sessions: map[fsm.SessionID]sessionUse{}, parts: map[fsm.TxnID]*part{},
		decoder: fsm.Decoder{Table: r.host.Table},
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	s.machine = r.machine
	s.gate.Bind(s.machine.Store(), true)
	s.watches.init()
	s.waiters.init(s)
	s.evaluator.init(s)
	s.recoverPrepared()
	return s
}

func (s *sequencer) run() {
	s.replica.leader.Store(s)
	defer s.resign()
	ctx, cancel := context.WithCancel(s.replica.ctx)
	defer cancel()
	s.replica.workers.Go(func() { s.moveSlots(ctx) })
	s.host.Listener.Interrupted()
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	for {
		if s.again {
			signal(s.inbox.arrived)
		}
		select {
		case <-s.inbox.arrived:
		case <-ticker.C:
		case <-s.reign.Done():
			return
		case <-s.replica.ctx.Done():
			return
		}
		if !s.underLock(s.build) {
			return
		}
		s.early = s.send(s.early)
		logged := s.entry.Size() > 0 || s.needsLease && !s.reign.HasLease()
		if logged && !s.propose() || !s.underLock(func() { s.conclude(logged) }) {
			return
		}
		s.late, s.early = s.send(s.late), s.send(s.early)
	}
}

// underLock runs a step unless the state is no longer that of this reign.
func (s *sequencer) underLock(step func()) bool {
	r := s.replica
	r.mu.RLock()
	defer r.mu.RUnlock()
	current := r.machine == s.machine && r.appliedTerm <= s.reign.Term() && !r.broken
	if current {
		step()
	}
	return current
}

func (s *sequencer) build() {
	s.number++
	s.began, s.now, s.needsLease, s.again = time.Now(), clock.Now().UnixMilli(), false, false
	s.cramped = s.reign.Cramped()
	s.entry.Begin(fsm.Header{Term: s.reign.Term(), Now: s.now, Seed: rand.Uint64()})
	s.judge()
	s.followLayout()
	s.calls = s.inbox.take(s.calls)
	for _, c := range s.calls {
		s.dispatch(c)
	}
	s.waiters.serve()
	if s.holdsWrites() {
		s.evict()
		s.again = true
	} else {
		s.advanceLine()
		s.evaluatePrograms()
		s.evict()
		s.addBatches()
	}
	s.keepUp()
	s.decoder.Reset()
	s.wanted.Store(uint32(s.watches.wanted() | s.waiters.wanted()))
}

func (s *sequencer) dispatch(c call) {
	switch c.kind {
	case 0:
		c.task()
	case protocol.Write:
		s.batches = append(s.batches, c)
	case protocol.Evaluate:
		s.queuePrograms(c)
	case protocol.OpenSession:
		s.openSession(c)
	case protocol.Probe:
		s.answerUnderLease(c, nil)
	case protocol.Deliver:
		s.receive(c)
	case protocol.Replicated:
		s.replica.workers.Go(func() { s.vouchForVoters(c) })
	case protocol.TxnStep:
		s.queueStep(c)
	case protocol.WatchKeys, protocol.Unwatch:
		s.changeWatch(c)
	case protocol.WaiterSleep, protocol.WaiterLeave:
		s.changeWaiter(c)
	default:
		s.concludeTxn(c)
	}
}

// propose logs the entry, and reports whether it has applied.
func (s *sequencer) propose() bool {
	for record := range s.entry.Records {
		if err := s.reign.Propose(record); err != nil {
			s.unlogged = errors.Is(err, group.ErrDiskFull)
			return false
		}
		select {
		case <-s.applied:
		case <-s.reign.Done():
			return false
		}
	}
	return true
}

func (s *sequencer) conclude(logged bool) {
	s.tellUse()
	if events, origins := s.machine.Events(); logged && len(events) > 0 {
		s.watches.observe(events, s.exists)
		s.waiters.observe(events)
		s.host.Listener.Happened(events, origins, s.machine.Owned().Has(0))
	}
	for _, step := range s.afterwards {
		step()
	}
	clear(s.afterwards)
	s.afterwards = s.afterwards[:0]
	for i := range s.late {
		if a := &s.late[i]; a.session != 0 {
			session, _ := s.machine.Session(a.session)
			a.body = session.Outcome
		}
	}
	s.waiters.serve()
}

// answerNow is for answers that no entry or lease needs to back.
func (s *sequencer) answerNow(c call, status protocol.Status, body []byte) {
	s.early = append(s.early, answer{Request: c.Request, status: status, body: body})
}

// answerLater is for answers that hold once the entry has applied.
func (s *sequencer) answerLater(c call, body []byte) {
	s.late = append(s.late, answer{Request: c.Request, body: body})
}

// answerUnderLease is for answers that hold only if this is still the leader.
func (s *sequencer) answerUnderLease(c call, body []byte) {
	s.needsLease = true
	s.answerLater(c, body)
}

// send sends answers, outside the lock, and returns the list emptied.
func (s *sequencer) send(answers []answer) []answer {
	for _, a := range answers {
		s.reply = wire.Append(append(s.reply[:0], byte(a.status)), a.body)
		a.Reply(s.reply)
	}
	if cap(s.reply) > fsm.RecordBytes {
		s.reply = nil
	}
	clear(answers)
	return answers[:0]
}

// resign answers every call that is still open.
func (s *sequencer) resign() {
	s.replica.leader.Store(nil)
	untouched := slices.Concat(s.inbox.close(), s.batches, s.programs, s.waiters.sleeping())
	for _, c := range s.line {
		untouched = append(untouched, c.call)
	}
	for i := range s.late {
		if s.late[i].status, s.late[i].body = protocol.Deposed, nil; s.unlogged {
			s.late[i].status, s.late[i].body = protocol.NotLeader, wire.AppendUint64(nil, 0)
		}
	}
	s.send(s.early)
	s.send(s.late)
	for _, c := range untouched {
		s.host.redirect(s.replica.shard, c.Request)
	}
}

// dropNode forgets what a node had asked for, when its link goes down.
func (s *sequencer) dropNode(node peer.NodeID) {
	s.watches.dropNode(node)
	s.waiters.dropNode(node)
	s.line = slices.DeleteFunc(s.line, func(c *claimant) bool { return c.From == node })
	for id, p := range s.parts {
		if peer.NodeID(id.Node) == node {
			p.checkAt = s.began
		}
	}
}

// peek looks at a key. If it is due, it seems to be missing.
func (s *sequencer) peek(key protocol.Key) (t keyspace.Type, due bool) {
	s.gate.Begin(key.DB, s.now)
	t = s.gate.Peek([]byte(key.Name)).Type
	return t, s.gate.Report().NeedsLog
}

func (s *sequencer) exists(key protocol.Key) bool {
	t, due := s.peek(key)
	return due || t != keyspace.None
}

// ownsAll takes slots that are fenced for gone.
func (s *sequencer) ownsAll(keys []protocol.Key) bool {
	leaving := s.transit.fence.Slots
	return !slices.ContainsFunc(keys, func(key protocol.Key) bool {
		return !s.machine.Owned().Has(key.Slot()) || leaving != nil && leaving.Has(key.Slot())
	})
}
