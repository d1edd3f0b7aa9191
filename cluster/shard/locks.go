package shard

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/locks"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/slots"
)

// lockTable holds the locks of transactions. The sequencer changes it, and looks
// at held freely; readers on other goroutines use limit.
type lockTable struct {
	inUse atomic.Bool
	mu    sync.RWMutex
	held  locks.Table
	// live holds the locks that, since the line last moved, were released or were
	// found to belong to a transaction that still runs.
	live locks.Table
}

func (t *lockTable) extend(claim *locks.Claim, more locks.Claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held.Extend(claim, more)
	t.inUse.Store(!t.held.Empty())
}

func (t *lockTable) release(claim locks.Claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held.Remove(claim)
	t.inUse.Store(!t.held.Empty())
}

// limit returns the number of commands before the first that a lock holds back.
// In the log even a read may write, by removing a key that is due.
func (t *lockTable) limit(commands []fsm.Command, logged bool) int {
	if !t.inUse.Load() {
		return len(commands)
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	for i := range commands {
		c := &commands[i]
		if spread.Sweeps(c) && (logged || t.held.RefusesWhole()) {
			return i
		}
		for k := range c.Keys {
			if t.held.Refuses(c.Key(k), !logged) {
				return i
			}
		}
	}
	return len(commands)
}

// claimant is a call that waits for keys: a transaction's step, or a patient
// batch. The line is served in order, so none starves.
type claimant struct {
	call
	claim    locks.Claim
	deadline time.Time
	step     *protocol.Step
	// grant, if set, takes the claim of a fence, which has no call.
	grant func()
	// clear says that a batch's keys are free in this round, and overdue that it
	// has waited too long.
	clear, overdue bool
}

func (s *sequencer) joinLine(c call, claim locks.Claim, step *protocol.Step) {
	s.line = append(s.line, &claimant{call: c, claim: claim, step: step, deadline: s.began.Add(s.host.Router.Timeout())})
}

// advanceLine runs the steps whose keys are free, and marks such batches. A
// claimant's time runs only while the locks in its way show no sign of life.
func (s *sequencer) advanceLine() {
	var ahead locks.Table
	left := s.line[:0]
	for _, c := range s.line {
		held := s.locks.held.Conflicts(c.claim)
		if !held || s.locks.live.Conflicts(c.claim) {
			c.deadline = s.began.Add(s.host.Router.Timeout())
		}
		c.clear, c.overdue = !held && !ahead.Conflicts(c.claim), c.grant == nil && s.began.After(c.deadline)
		switch {
		case c.grant != nil && c.clear:
			c.grant()
		case c.step != nil && c.clear:
			s.runStep(c.call, c.step)
		case c.step != nil && !c.step.Queue:
			s.answerNow(c.call, protocol.Conflict, nil)
		case c.step != nil && c.overdue:
			s.answerNow(c.call, protocol.Stalled, nil)
			s.again = true
		default:
			ahead.Add(c.claim)
			left = append(left, c)
		}
	}
	clear(s.line[len(left):])
	s.line, s.locks.live = left, locks.Table{}
}

func (s *sequencer) unlock(claim locks.Claim) {
	s.locks.release(claim)
	if len(s.line) > 0 {
		s.locks.live.Add(claim)
		s.again = true
	}
}

func (s *sequencer) owns(key []byte) bool { return s.machine.Owned().Has(slots.Of(key)) }
