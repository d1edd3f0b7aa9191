package shard

import (
	"context"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/slots"
)

const (
	upkeepInterval = 50 * time.Millisecond
	recordInterval = time.Minute
	// orphanCheckInterval is how long a transaction may hold locks before its
	// coordinator is asked whether it still runs.
	orphanCheckInterval = 250 * time.Millisecond

	// A round looks at up to sweepSteps times sweepBudget keys, and expires up to
	// about expiriesPerRound.
	sweepBudget      = 1024
	sweepSteps       = 32
	expiriesPerRound = 2048
	// While many keys are due, the replicas of a node sweep once in sweepInterval between
	// them, or they would do little but delete. Beside busyBytes of writes each round does.
	sweepInterval = 6 * time.Millisecond
	busyBytes     = 16 << 10
)

// upkeep is the state of what a sequencer does unasked.
type upkeep struct {
	nextAt, recordsAt time.Time
	// sweeping says that so many keys are due that the next sweep comes at sweepAt.
	sweeping bool
	sweepAt  time.Time
	// expirable holds due keys that should not wait for the sweep.
	expirable   []protocol.Key
	forgettable []fsm.TxnID
	// decidedAt says when this leader first noticed each decision.
	decidedAt map[fsm.TxnID]time.Time
}

func (s *sequencer) keepUp() {
	u := &s.upkeep
	due := !s.began.Before(u.nextAt)
	for _, key := range u.expirable {
		s.expire(key.DB, []byte(key.Name))
	}
	u.expirable = nil
	if (due || u.sweeping && (!s.began.Before(u.sweepAt) || s.entry.Size() >= busyBytes)) && !s.cramped {
		s.sweep()
	}
	if due || s.entry.Size() > 0 {
		for _, id := range u.forgettable {
			s.entry.Forget(id)
		}
		u.forgettable = u.forgettable[:0]
	}
	if !due {
		return
	}
	u.nextAt = s.began.Add(upkeepInterval / 2)
	s.checkOrphans()
	s.waiters.dropAbsent()
	if s.began.After(u.recordsAt) {
		u.recordsAt = s.began.Add(recordInterval)
		s.closeIdleSessions()
		s.retireDecisions()
	}
}

// sweep logs the expiry of keys that nobody asks for.
func (s *sequencer) sweep() {
	expired, more := 0, true
	for step := 0; more && step < sweepSteps && expired < expiriesPerRound; step++ {
		more = s.machine.Store().Sweep(s.now, sweepBudget, func(db int, key []byte) {
			if s.expire(db, key) {
				expired++
			}
		})
	}
	if s.upkeep.sweeping = more && expired >= expiriesPerRound/4; s.upkeep.sweeping {
		s.upkeep.sweepAt = s.began.Add(sweepInterval * time.Duration(len(s.host.all())))
		time.AfterFunc(time.Until(s.upkeep.sweepAt), func() { signal(s.inbox.arrived) })
	}
}

// expire logs a due key's expiry, unless a transaction holds it.
func (s *sequencer) expire(db int, key []byte) bool {
	free := !s.locks.held.Refuses(key, false)
	if free {
		s.entry.Expire(db, key)
	}
	return free
}

func (s *sequencer) checkOrphans() {
	for id, p := range s.parts {
		if p.checkAt.IsZero() || s.began.Before(p.checkAt) || p.stage == ending {
			continue
		}
		p.checkAt = time.Time{}
		stage, decider := p.stage, p.decider
		s.replica.workers.Go(func() {
			conclude := s.inquire(id, stage, decider)
			s.inbox.put(call{task: func() {
				conclude()
				p.checkAt = s.began.Add(orphanCheckInterval)
			}})
		})
	}
}

// inquire finds out, off the sequencer's goroutine, what is to become of a part.
func (s *sequencer) inquire(id fsm.TxnID, stage stage, decider slots.Shard) (conclude func()) {
	ctx, cancel := context.WithTimeout(s.replica.ctx, s.host.Router.Timeout())
	defer cancel()
	reply, _ := s.host.links.Call(ctx, peer.NodeID(id.Node), protocol.Coordinating, id.AppendTo(nil))
	if len(reply) == 1 && reply[0] != 0 {
		return func() {
			if p := s.parts[id]; p != nil {
				s.locks.live.Add(p.claim)
			}
		}
	}
	if stage == prepared {
		if committed, err := s.host.Router.To(decider).Resolve(id, s.host.Router.Deadline(time.Now())); err == nil {
			return func() { s.finish(id, committed) }
		}
	}
	return func() { s.dropIfOpen(id) }
}

// retireDecisions forgets old decisions whose coordinators never said to, once
// every shard that prepared has finished.
func (s *sequencer) retireDecisions() {
	decidedAt := map[fsm.TxnID]time.Time{}
	for id, shards := range s.machine.Decisions() {
		at, seen := s.upkeep.decidedAt[id]
		if !seen {
			at = s.began
		}
		if decidedAt[id] = at; s.began.Sub(at) > protocol.RecordLifetime {
			s.replica.workers.Go(func() { s.retire(id, shards) })
		}
	}
	s.upkeep.decidedAt = decidedAt
}

func (s *sequencer) retire(id fsm.TxnID, shards []slots.Shard) {
	deadline := s.host.Router.Deadline(time.Now())
	for _, shard := range shards {
		if _, err := s.host.Router.To(shard).Call(protocol.TxnFinish, protocol.Conclusion{Txn: id}.Request(shard), deadline); err != nil {
			return
		}
	}
	s.inbox.put(call{task: func() { s.upkeep.forgettable = append(s.upkeep.forgettable, id) }})
}
