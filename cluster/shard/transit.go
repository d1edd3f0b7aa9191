package shard

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/locks"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// inheritedWatchLifetime ends the watches that came with slots, whose clients
// tell only the shard at which they began them.
const inheritedWatchLifetime = time.Minute

// longestVouch is how long changes may pile up at a source while it waits for the target's voters.
const longestVouch = time.Second

// transit is a sequencer's part in the hand-over of slots.
type transit struct {
	// fence is the claim on the slots that are leaving, once it is held.
	fence locks.Claim
	// watches came with an attempt, and count if its slots are adopted in this reign.
	attempt fsm.Attempt
	watches []protocol.NodeWatch
	// decided is the last move of which this leader has told the other nodes where its slots went.
	decided atomic.Uint64
}

func (s *sequencer) ownsItsShare() bool {
	return s.host.Meta.State().Slots.Share(s.replica.shard) == s.machine.Share()
}

// followLayout takes the slots that the layout gives the shard, unless a move is
// still undecided or this node's layout is older than the log's.
func (s *sequencer) followLayout() {
	t := s.machine.Transit()
	if t.Stage == fsm.Ended && s.ownsItsShare() || s.cramped {
		return
	}
	state := s.host.Meta.State()
	move, _ := state.MoveOf(s.replica.shard)
	if state.Placements < t.Move || state.Epoch < t.Epoch || t.Stage != fsm.Ended && move.ID == t.Move {
		return
	}
	shard, _ := state.Shard(s.replica.shard)
	dropsKeys := t.Stage == fsm.Released && slots.SetOf(t.Slots...).Without(slots.SetOf(shard.Ranges...)).Len() > 0
	if dropsKeys && s.transit.decided.Load() != t.Move {
		return
	}
	s.entry.Own(state.Epoch, shard.Ranges)
	if t.Stage == fsm.Receiving && t.Attempt == s.transit.attempt {
		s.inherit(s.transit.watches, slots.SetOf(shard.Ranges...))
	}
	s.transit.watches = nil
}

func (s *sequencer) inherit(watches []protocol.NodeWatch, owned *slots.Set) {
	for _, w := range watches {
		if !owned.Has(w.Keys[0].Slot()) {
			return // the move was called off
		}
		s.watches.add(nodeLocalID{w.Node, w.ID}, w.Keys, s.exists)
	}
	if len(watches) == 0 {
		return
	}
	time.AfterFunc(inheritedWatchLifetime, func() {
		s.inbox.put(call{task: func() {
			for _, w := range watches {
				s.watches.forget(nodeLocalID{w.Node, w.ID}, w.Keys)
			}
		}})
	})
}

// receive logs a parcel. A flush that holds the shard may already have happened at
// the source, and would wipe out keys that were written there since.
func (s *sequencer) receive(c call) {
	in := wire.NewReader(c.body)
	switch d := protocol.ReadDelivery(&in); {
	case in.Err() != nil:
		s.answerNow(c, protocol.Unknown, nil)
	case s.locks.held.RefusesWhole(), s.cramped:
		s.answerNow(c, protocol.Conflict, nil)
	default:
		s.entry.Receive(&d.Parcel)
		s.answerLater(c, nil)
		answer := len(s.late) - 1
		s.afterwards = append(s.afterwards, func() {
			if !s.machine.Received(&d.Parcel) {
				s.late[answer].status = protocol.Unknown
			} else if len(d.Watches) > 0 {
				s.transit.attempt, s.transit.watches = d.Attempt, d.Watches
			}
		})
	}
}

// vouchForVoters answers a call of the kind Replicated, off the sequencer's goroutine.
func (s *sequencer) vouchForVoters(c call) {
	ctx, cancel := context.WithTimeout(s.replica.ctx, min(s.patience(), longestVouch))
	defer cancel()
	status := protocol.OK
	if s.reign.AwaitVoters(ctx) != nil {
		status = protocol.Stalled
	}
	c.Reply([]byte{byte(status)})
}

// raiseFence lines up for the slots, and closes raised once it has them and all
// that was let through before has applied.
func (s *sequencer) raiseFence(leaving *slots.Set, raised chan<- struct{}) {
	claim := locks.Claim{Slots: leaving}
	s.line = append(s.line, &claimant{claim: claim, grant: func() {
		s.locks.extend(&s.transit.fence, claim)
		s.afterwards = append(s.afterwards, func() { close(raised) })
	}})
}

// noteFenceProgress starts the time again for those that wait behind the fence.
func (s *sequencer) noteFenceProgress() { s.locks.live.Add(s.transit.fence) }

func (s *sequencer) lowerFence() {
	s.line = slices.DeleteFunc(s.line, func(c *claimant) bool { return c.grant != nil })
	s.unlock(s.transit.fence)
	s.transit.fence = locks.Claim{}
}

// release gives the fenced slots up, if the target has all that happened to them.
func (s *sequencer) release(move uint64, departure *fsm.Departure) bool {
	if !departure.Done() || s.cramped {
		return false
	}
	leaving := s.transit.fence.Slots
	s.entry.Release(move, leaving.Ranges())
	s.afterwards = append(s.afterwards, func() {
		// Should the slots come back, no watch may have missed a write.
		for id, w := range s.watches.byID {
			s.watches.forget(id, w.within(leaving))
		}
		for id, w := range s.waiters.byID {
			if slices.ContainsFunc(w.queues, func(q *queue) bool { return leaving.Has(q.key.Slot()) }) {
				s.waiters.drop(id)
			}
		}
	})
	return true
}

func (w *watch) within(set *slots.Set) (keys []protocol.Key) {
	for key := range w.keys {
		if set.Has(key.Slot()) {
			keys = append(keys, key)
		}
	}
	return keys
}

// within returns the watches on some slots that still hold.
func (ws *watches) within(set *slots.Set) (found []protocol.NodeWatch) {
	for id, w := range ws.byID {
		if keys := w.within(set); len(keys) > 0 && !w.changed {
			found = append(found, protocol.NodeWatch{Node: id.node, Watch: protocol.Watch{ID: id.id, Keys: keys}})
		}
	}
	return found
}
