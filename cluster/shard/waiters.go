package shard

import (
	"cmp"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// waiters holds blocked commands. They are only hints: a woken waiter runs its
// ordinary command, so a lost or needless wake-up can delay but never misplace
// an element.
//
// Waiters that take from the same place stand in one queue, oldest first. Each
// write to the key wakes one more, and so does each that leaves, as a write may
// bring many elements. Those awake give way to the oldest of them, so they take in
// order and can share a log entry. A consumer group has one awake at a time, and
// a command across shards, which would only wait for locks, wakes when no other is.
type waiters struct {
	s      *sequencer
	byID   map[nodeLocalID]*waiter
	queues map[protocol.Key][]*queue
	// stirred holds the queues that may have somebody to wake.
	stirred []*queue
	// keys counts those that have a queue, and groupKeys those that have one of a
	// consumer group. Any goroutine may read them.
	keys, groupKeys atomic.Int64
}

// BlockingKeys returns how many keys of the shards that this node leads have
// waiters, and how many have one that the key's removal would wake.
func (h *Host) BlockingKeys() (keys, groupKeys int) {
	for shard := range h.all() {
		if s := h.sequencer(shard); s != nil {
			keys, groupKeys = keys+int(s.waiters.keys.Load()), groupKeys+int(s.waiters.groupKeys.Load())
		}
	}
	return keys, groupKeys
}

// recount follows the addition (1) or the removal (-1) of a queue.
func (ws *waiters) recount(q *queue, change int64) {
	ws.keys.Store(int64(len(ws.queues)))
	if q.group != "" && !slices.ContainsFunc(ws.queues[q.key], func(other *queue) bool { return other != q && other.group != "" }) {
		ws.groupKeys.Add(change)
	}
}

type queue struct {
	key protocol.Key
	kindOfWait
	waiters []*waiter
	// owed counts the wake-ups that the queue has yet to give.
	owed int
	// awake are the waiters that it has woken, oldest first.
	awake []*waiter
}

// settle takes w off the list of those awake, and reports whether it was there.
func (q *queue) settle(w *waiter) bool {
	at := slices.Index(q.awake, w)
	if at >= 0 {
		q.awake = slices.Delete(q.awake, at, at+1)
	}
	return at >= 0
}

type kindOfWait struct {
	valueType keyspace.Type
	takes     bool
	group     string
}

type waiter struct {
	id      nodeLocalID
	client  uint64
	since   int64
	crosses bool
	queues  []*queue
	// sleep is the call to answer, or nil while the waiter is awake.
	sleep   *call
	wokenAt time.Time
	// again says that it was woken while awake, perhaps after it had looked.
	again bool
}

func (ws *waiters) init(s *sequencer) {
	ws.s, ws.byID, ws.queues = s, map[nodeLocalID]*waiter{}, map[protocol.Key][]*queue{}
}

func (ws *waiters) wanted() keyspace.EventKind {
	if len(ws.byID) == 0 {
		return 0
	}
	return keyspace.KeyReady | keyspace.Flushed | keyspace.Swapped
}

func (s *sequencer) changeWaiter(c call) {
	in := wire.NewReader(c.body)
	asked, ws := protocol.ReadWaiter(&in), &s.waiters
	id := nodeLocalID{c.From, asked.ID}
	switch {
	case c.kind == protocol.WaiterLeave:
		ws.drop(id)
		s.answerNow(c, protocol.OK, nil)
	case !s.ownsAll(asked.Keys):
		ws.drop(id)
		s.answerNow(c, protocol.NotOwned, nil)
	default:
		w := ws.byID[id]
		if w == nil {
			w = ws.join(id, &asked)
		}
		ws.putToSleep(w, c)
	}
}

// join lines a waiter up. A write may have come since it looked.
func (ws *waiters) join(id nodeLocalID, asked *protocol.Waiter) *waiter {
	w := &waiter{id: id, client: asked.Client, since: asked.Since, crosses: asked.Crosses, again: !asked.Takes}
	ws.byID[id] = w
	for _, key := range asked.Keys {
		q := ws.queue(key, kindOfWait{asked.Type, asked.Takes, asked.Group})
		at, _ := slices.BinarySearchFunc(q.waiters, w.since+1, func(w *waiter, since int64) int { return cmp.Compare(w.since, since) })
		if at > 0 && q.waiters[at-1] == w {
			continue
		}
		q.waiters, w.queues = slices.Insert(q.waiters, at, w), append(w.queues, q)
		if asked.Takes {
			ws.stir(q)
		}
	}
	return w
}

func (ws *waiters) queue(key protocol.Key, kind kindOfWait) *queue {
	for _, q := range ws.queues[key] {
		if q.kindOfWait == kind {
			return q
		}
	}
	q := &queue{key: key, kindOfWait: kind}
	ws.queues[key] = append(ws.queues[key], q)
	ws.recount(q, 1)
	return q
}

func (ws *waiters) putToSleep(w *waiter, c call) {
	ws.answer(w)
	if w.sleep = &c; w.again {
		w.again = false
		ws.answer(w)
		return
	}
	for _, q := range w.queues {
		if !q.settle(w) {
			continue
		}
		if ws.stirred = append(ws.stirred, q); len(q.awake) > 0 {
			q.owed++ // or a younger one could take what has come since it looked
		}
	}
}

func (ws *waiters) answer(w *waiter) {
	if w.sleep != nil {
		ws.s.answerNow(*w.sleep, protocol.OK, nil)
		w.sleep, w.wokenAt = nil, ws.s.began
	}
}

func (ws *waiters) wake(w *waiter) {
	w.again = w.sleep == nil
	ws.answer(w)
}

func (ws *waiters) drop(id nodeLocalID) {
	w := ws.byID[id]
	if w == nil {
		return
	}
	ws.answer(w)
	delete(ws.byID, id)
	for _, q := range w.queues {
		at := slices.Index(q.waiters, w)
		if q.waiters = slices.Delete(q.waiters, at, at+1); q.settle(w) {
			ws.stir(q)
		}
		if len(q.waiters) > 0 {
			continue
		}
		if ws.queues[q.key] = slices.DeleteFunc(ws.queues[q.key], func(other *queue) bool { return other == q }); len(ws.queues[q.key]) == 0 {
			delete(ws.queues, q.key)
		}
		ws.recount(q, -1)
	}
}

func (ws *waiters) dropNode(node peer.NodeID) {
	for id := range ws.byID {
		if id.node == node {
			ws.drop(id)
		}
	}
}

// dropAbsent drops waiters that were woken and hold their queue up. One that
// comes back after all gets its old place.
func (ws *waiters) dropAbsent() {
	for id, w := range ws.byID {
		if w.sleep == nil && ws.s.began.Sub(w.wokenAt) > ws.s.host.Router.Timeout() {
			ws.drop(id)
		}
	}
}

func (ws *waiters) stir(q *queue) { q.owed, ws.stirred = q.owed+1, append(ws.stirred, q) }

func (ws *waiters) observe(events []keyspace.Event) {
	for i := 0; i < len(events) && len(ws.queues) > 0; i++ {
		switch e := &events[i]; e.Kind {
		case keyspace.KeyReady:
			for _, q := range ws.queues[protocol.Key{DB: e.DB, Name: string(e.Key)}] {
				ws.stir(q)
			}
		case keyspace.Flushed, keyspace.Swapped:
			for key, queues := range ws.queues {
				for i := 0; i < len(queues) && key.DB == e.DB; i++ {
					ws.stir(queues[i])
				}
			}
		default:
		}
	}
}

// serve wakes whoever's turn it is.
func (ws *waiters) serve() {
	for _, q := range ws.stirred {
		if q.owed == 0 || len(q.waiters) == len(q.awake) || q.group != "" && len(q.awake) > 0 {
			continue
		}
		// A consumer group's reader must also learn that its stream is gone.
		if t, _ := ws.s.peek(q.key); t != q.valueType && q.group == "" {
			q.owed = 0
		} else {
			ws.wakeOwed(q)
		}
	}
	clear(ws.stirred)
	ws.stirred = ws.stirred[:0]
}

func (ws *waiters) wakeOwed(q *queue) {
	if !q.takes {
		q.owed = 0
		for _, w := range q.waiters {
			ws.wake(w)
		}
		return
	}
	if q.group != "" {
		q.owed = 1
	}
	// Both lists are in one order, so a single pass finds those that sleep.
	for at, w := range q.waiters {
		if q.owed == 0 {
			return
		}
		if at < len(q.awake) && q.awake[at] == w {
			continue
		}
		if w.crosses && at > 0 {
			return
		}
		q.owed, q.awake = q.owed-1, slices.Insert(q.awake, at, w)
		ws.wake(w)
	}
}

// nextInTurn returns the oldest of the waiters that are on their way to the key and
// of the client's own, or nil if none is on its way. One that is owed a wake-up is.
func (q *queue) nextInTurn(client uint64) *waiter {
	switch {
	case !q.takes || q.group != "" || len(q.awake) == 0 && q.owed == 0:
		return nil
	case len(q.awake) == 0:
		return q.waiters[0]
	}
	return q.waiters[slices.IndexFunc(q.waiters, func(w *waiter) bool { return w == q.awake[0] || w.client == client })]
}

// nextInTurn yields the next of each queue that a program would take from.
func (ws *waiters) nextInTurn(p *protocol.Program) iter.Seq[*waiter] {
	return func(yield func(*waiter) bool) {
		for i := 0; i < len(p.Commands) && len(ws.queues) > 0; i++ {
			for k, key := range p.Commands[i].Keys {
				if key.Mode == command.KeyWrite {
					continue // the target of a move
				}
				for _, q := range ws.queues[protocol.Key{DB: p.DB, Name: string(p.Commands[i].Key(k))}] {
					if w := q.nextInTurn(p.Client); w != nil && !yield(w) {
						return
					}
				}
			}
		}
	}
}

// areTaking reports whether an older waiter is on its way to a key that a program
// would take from. The oldest of all gives way to none.
func (ws *waiters) areTaking(p *protocol.Program) bool {
	for w := range ws.nextInTurn(p) {
		if w.client != p.Client {
			return true
		}
	}
	return false
}

// served drops the waiter whose program has just got its reply, so that the next
// may follow it in the same round.
func (ws *waiters) served(p *protocol.Program) {
	for w := range ws.nextInTurn(p) {
		if w.client == p.Client {
			ws.drop(w.id)
			return
		}
	}
}

// sleeping returns the calls that wait for an answer.
func (ws *waiters) sleeping() (calls []call) {
	for _, w := range ws.byID {
		if w.sleep != nil {
			calls = append(calls, *w.sleep)
		}
	}
	return calls
}
