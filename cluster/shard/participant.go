package shard

import (
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/locks"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// part is a shard's share of a transaction. Package txn describes the protocol.
type part struct {
	trial
	claim   locks.Claim
	stage   stage
	decider slots.Shard
	// checkAt is when to ask whether the transaction still has a coordinator.
	// It is zero while the question is out.
	checkAt time.Time
}

type stage int

const (
	// open parts are in this leader's memory alone.
	open stage = iota
	// prepared parts are in the log, and end only as the deciding shard says.
	prepared
	// ending parts have their last item in this round's entry.
	ending
)

// recoverPrepared takes the locks that earlier leaders have promised.
func (s *sequencer) recoverPrepared() {
	for id, stored := range s.machine.Prepared() {
		p := &part{stage: prepared, decider: stored.Decider, checkAt: time.Now()}
		s.locks.extend(&p.claim, locks.Claim{Keys: stored.Keys, All: stored.AllKeys})
		s.parts[id] = p
	}
}

func (s *sequencer) queueStep(c call) {
	in := wire.NewReader(c.body)
	switch step := protocol.ReadStep(&in); {
	case in.Err() != nil:
		s.answerNow(c, protocol.Unknown, nil)
	case step.Claim.Empty():
		s.runStep(c, &step)
	default:
		s.joinLine(c, step.Claim, &step)
	}
}

// runStep runs a step whose keys are free.
func (s *sequencer) runStep(c call, step *protocol.Step) {
	p := s.parts[step.Txn]
	in := wire.NewReader(step.Program)
	work := protocol.ReadProgram(&in, &s.decoder)
	switch {
	case in.Err() != nil, step.First != (p == nil), p != nil && p.stage != open:
		s.answerNow(c, protocol.Unknown, nil)
		return
	case slices.ContainsFunc(step.Claim.Keys, func(key string) bool { return !s.owns([]byte(key)) }),
		step.Claim.All && work.Share != s.machine.Share():
		s.answerNow(c, protocol.NotOwned, nil)
		return
	case step.First:
		p = &part{trial: trial{overlay: keyspace.NewOverlay(s.machine.Store()), now: s.now}, checkAt: s.began.Add(orphanCheckInterval)}
		s.parts[step.Txn] = p
	}
	s.locks.extend(&p.claim, step.Claim)
	p.client = work.Client
	var reply protocol.StepReply
	reply.Reset(work.Version)
	if err := s.act(c.From, p, step, &work, &reply.Outcome); err != nil {
		reply.Reset(work.Version)
		reply.Replies.Error(err.Error())
		reply.Refusal, reply.Replies.Buf = reply.Replies.Buf, nil
	}
	reply.Wrote = len(p.effects) > 0
	s.answerNow(c, protocol.OK, reply.AppendTo(nil))
}

func (s *sequencer) act(from peer.NodeID, p *part, step *protocol.Step, work *protocol.Program, out *protocol.Outcome) error {
	switch {
	case !s.watchHolds(from, work.Watch):
		out.RefuseWatched()
		return nil
	case work.Polite && s.waiters.areTaking(work):
		out.Stop = fsm.Yielded
		return nil
	}
	switch step.Action {
	case protocol.Fetch:
		return s.fetch(p, step.Values, out)
	case protocol.Put:
		if s.memory.verdict.Full && !work.Exempt {
			return fsm.ErrOutOfMemory
		}
		return s.put(p, step.Values)
	case protocol.Rehearse:
		return s.execute(&trial{overlay: keyspace.NewOverlay(p.overlay), now: p.now}, work, out)
	default:
		return s.execute(&p.trial, work, out)
	}
}

func (s *sequencer) execute(t *trial, work *protocol.Program, out *protocol.Outcome) (err error) {
	t.program = work
	for i := range work.Commands {
		if out.Wait, err = t.run(s, &work.Commands[i], work.DB, &out.Replies); err != nil {
			return err
		}
		if out.EndReply(); len(out.Replies.Buf) > fsm.MaxReplyBytes {
			return program.ErrTooLarge
		}
	}
	return nil
}

func (s *sequencer) fetch(p *part, values []fsm.Value, out *protocol.Outcome) error {
	for _, v := range values {
		gate := p.begin(s, v.DB)
		if entry := gate.ReadAny(v.Key); entry.Exists() {
			out.Replies.Buf = keyspace.Export(out.Replies.Buf, entry)
		}
		if gate.Report().Changed {
			p.effects = p.effects.Expire(v.DB, v.Key)
		}
		if len(out.Replies.Buf) > fsm.MaxReplyBytes {
			return program.ErrTooLarge
		}
		out.EndReply()
	}
	return nil
}

func (s *sequencer) put(p *part, values []fsm.Value) error {
	if s.cramped {
		return program.ErrDiskFull
	}
	for i := range values {
		if p.effects = p.effects.Put(p.client, &values[i]); len(p.effects) > fsm.MaxReplyBytes {
			return program.ErrTooLarge
		}
		if err := values[i].Store(p.begin(s, values[i].DB), s.machine.Config()); err != nil {
			return err
		}
	}
	return nil
}

// concludeTxn serves the calls that end a transaction.
func (s *sequencer) concludeTxn(c call) {
	in := wire.NewReader(c.body)
	conclusion := protocol.ReadConclusion(&in)
	id, p := conclusion.Txn, s.parts[conclusion.Txn]
	switch isOpen := p != nil && p.stage == open; {
	case c.kind == protocol.TxnResolve:
		s.dropIfOpen(id)
		s.answerUnderLease(c, wire.AppendBool(nil, s.machine.Committed(id) || p != nil && p.stage == ending))
	case c.kind == protocol.TxnFinish, c.kind == protocol.TxnAbort:
		s.finish(id, c.kind == protocol.TxnFinish)
		s.answerUnderLease(c, nil)
	case c.kind == protocol.TxnForget:
		s.upkeep.forgettable = append(s.upkeep.forgettable, id)
		s.answerNow(c, protocol.OK, nil)
	case isOpen && c.kind == protocol.TxnConfirm:
		s.dropIfOpen(id)
		s.answerUnderLease(c, nil)
	case isOpen && c.kind == protocol.TxnPrepare && len(conclusion.Shards) == 1:
		p.stage, p.decider = prepared, conclusion.Shards[0]
		s.entry.Prepare(id, fsm.Prepared{Decider: p.decider, Keys: p.claim.Keys, AllKeys: p.claim.All, Now: p.now, Effects: p.effects})
		p.trial = trial{}
		s.answerLater(c, nil)
	case isOpen && c.kind == protocol.TxnCommit:
		s.entry.Commit(id, conclusion.Shards, p.now, p.effects)
		s.end(id, p)
		s.answerLater(c, nil)
	default:
		s.answerNow(c, protocol.Unknown, nil)
	}
}

// finish ends a part, if it is there, as its transaction has been decided.
func (s *sequencer) finish(id fsm.TxnID, committed bool) {
	s.dropIfOpen(id)
	if p := s.parts[id]; p != nil && p.stage == prepared {
		s.entry.Finish(id, committed)
		s.end(id, p)
	}
}

func (s *sequencer) dropIfOpen(id fsm.TxnID) {
	if p := s.parts[id]; p != nil && p.stage == open {
		delete(s.parts, id)
		s.unlock(p.claim)
	}
}

// end keeps a part's locks until the entry has applied, so that no read sees the
// state before it.
func (s *sequencer) end(id fsm.TxnID, p *part) {
	p.stage = ending
	s.afterwards = append(s.afterwards, func() {
		delete(s.parts, id)
		s.unlock(p.claim)
	})
}
