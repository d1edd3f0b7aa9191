package shard

import (
	"math/rand/v2"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// sessionUse says when this leader last heard of a session.
type sessionUse struct {
	round uint64
	at    time.Time
}

func (s *sequencer) openSession(c call) {
	id := fsm.SessionID(rand.Uint64() | 1)
	s.entry.OpenSession(id)
	s.answerLater(c, wire.AppendUint64(nil, uint64(id)))
}

// admission is what becomes of a batch in this round.
type admission int

const (
	admitted admission = iota
	answered
	// postponed means that a copy of the batch, or its predecessor, is in this round.
	postponed
)

// admit opens a batch, and answers it if it has run or never may.
func (s *sequencer) admit(c call) (protocol.Batch, []byte, admission) {
	in := wire.NewReader(c.body)
	batch, body := protocol.ReadBatch(&in), in.Rest()
	session, open := s.machine.Session(batch.ID.Session)
	switch {
	case in.Err() != nil || !open || batch.ID.Sequence < session.Sequence:
		// A leader that has been deposed unawares knows no new session.
		s.needsLease = true
		s.late = append(s.late, answer{Request: c.Request, status: protocol.Unknown})
	case s.sessions[batch.ID.Session].round == s.number:
		s.again = true
		return batch, nil, postponed
	case batch.ID.Sequence == session.Sequence:
		s.answerNow(c, protocol.OK, session.Outcome)
	default:
		s.sessions[batch.ID.Session] = sessionUse{s.number, s.began}
		return batch, body, admitted
	}
	return batch, nil, answered
}

// serveQueue passes new batches to add, until they have put a record's worth in
// the entry. It returns those that must wait.
func (s *sequencer) serveQueue(queue []call, add func(call, protocol.Batch, []byte)) []call {
	left, start := queue[:0], s.entry.Size()
	for _, c := range queue {
		if s.entry.Size()-start >= fsm.RecordBytes || s.evaluator.late() {
			left, s.again = append(left, c), true
			continue
		}
		switch batch, body, admission := s.admit(c); admission {
		case admitted:
			add(c, batch, body)
		case postponed:
			left = append(left, c)
		case answered:
		}
	}
	clear(queue[len(left):])
	return left
}

func (s *sequencer) addBatches() {
	if s.cramped {
		s.batches = s.serveQueue(s.batches, s.deferBatch)
	} else if len(s.batches) > 0 {
		s.entry.Restrict(s.memory.verdict)
		s.batches = s.serveQueue(s.batches, s.addBatch)
	}
}

// addBatch logs runs as they came. It decodes them only while keys are locked.
func (s *sequencer) addBatch(c call, batch protocol.Batch, runs []byte) {
	var limits []int
	for in := wire.NewReader(runs); s.locks.inUse.Load() && in.Len() > 0 && in.Err() == nil; {
		limits = append(limits, s.locks.limit(s.decoder.Run(&in).Commands, true))
	}
	s.entry.Batch(batch.ID, limits, runs)
	s.answerFromRecord(c, batch)
}

func (s *sequencer) answerFromRecord(c call, batch protocol.Batch) {
	s.late = append(s.late, answer{Request: c.Request, session: batch.ID.Session})
}

func (s *sequencer) closeIdleSessions() {
	for id := range s.machine.Sessions() {
		switch use, seen := s.sessions[id]; {
		case !seen:
			s.sessions[id] = sessionUse{at: s.began}
		case s.began.Sub(use.at) > protocol.RecordLifetime:
			s.entry.CloseSession(id)
			delete(s.sessions, id)
		}
	}
}
