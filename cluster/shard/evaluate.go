package shard

import (
	"errors"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/locks"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// roundTime is how long a round runs programs before it leaves the rest for the
// next, so that slow scripts do not hold back every other write.
const roundTime = 20 * time.Millisecond

// evaluator tries programs out, inside one shard. Each unit runs on an overlay of
// its own, which is dropped or folded into that of the round.
type evaluator struct {
	s           *sequencer
	interpreter program.Interpreter
	executor    command.Executor
	round       *keyspace.Overlay
	unit        trial
	readOnly    bool
	// blocked is what the last unit found locked.
	blocked locks.Claim

	outcome protocol.Outcome
	encoded []byte
	used    bool
}

func (e *evaluator) init(s *sequencer) {
	e.s, e.interpreter.Environment = s, s.host.Environment
	e.round = keyspace.NewOverlay(s.machine.Store())
	e.unit.overlay = keyspace.NewOverlay(e.round)
	e.unit.overlay.Admit = e.admit
}

func (e *evaluator) admit(db int, key []byte) error {
	switch {
	case !e.s.owns(key):
		return program.Stopped(fsm.Elsewhere)
	case e.s.locks.inUse.Load() && e.s.locks.held.Refuses(key, e.onlyReads(db, key)):
		e.blocked = locks.Claim{Keys: []string{string(key)}, Shared: e.onlyReads(db, key)}
		return program.Stopped(fsm.Locked)
	}
	return nil
}

// onlyReads reports whether the unit leaves a key as it is. A read removes one that is due.
func (e *evaluator) onlyReads(db int, key []byte) bool {
	if !e.readOnly {
		return false
	}
	_, due := e.s.peek(protocol.Key{DB: db, Name: string(key)})
	return !due
}

// Now implements program.Space.
func (e *evaluator) Now() int64 { return e.unit.now }

// Run implements program.Space.
func (e *evaluator) Run(c *fsm.Command, db int, out *resp.Writer) (*command.Wait, error) {
	if spread.Sweeps(c) {
		e.blocked = locks.Claim{All: true, Shared: e.readOnly}
		if !e.s.machine.OwnsAll() {
			return nil, program.Stopped(fsm.Elsewhere)
		} else if e.s.locks.held.Conflicts(e.blocked) {
			return nil, program.Stopped(fsm.Locked)
		}
	}
	return e.unit.run(e.s, c, db, out)
}

func (s *sequencer) queuePrograms(c call) {
	in := wire.NewReader(c.body)
	if !protocol.ReadBatch(&in).Patient || in.Len() == 0 {
		s.programs = append(s.programs, c)
		return
	}
	var claim locks.Claim
	if p := protocol.ReadProgram(&in, &s.decoder); len(p.Commands) > 0 || p.Atomic {
		claim = program.ClaimOf(program.Unit(&p, 0, p.Commands), p.Watch.Keys)
	}
	s.joinLine(c, claim, nil)
}

func (s *sequencer) evaluatePrograms() {
	e := &s.evaluator
	s.line = slices.DeleteFunc(s.line, func(c *claimant) bool {
		if !c.clear && !c.overdue {
			return false
		}
		if s.again = true; e.late() {
			return false
		}
		batch, programs, admission := s.admit(c.call)
		if admission != admitted {
			return admission == answered
		}
		return e.evaluate(c.call, batch, programs, c)
	})
	s.programs = s.serveQueue(s.programs, func(c call, batch protocol.Batch, programs []byte) { e.evaluate(c, batch, programs, nil) })
	if e.used {
		e.release()
	}
}

// late reports whether programs have had their share of the round.
func (e *evaluator) late() bool { return e.used && time.Since(e.s.began) > roundTime }

// release drops the round's changes, which the entry will make for real.
func (e *evaluator) release() {
	e.round.Reset(e.s.machine.Store())
	e.executor.Gate().RecordEvents(0)
	e.outcome.Reset(0)
	e.unit.program = nil
	if e.used = false; cap(e.encoded)+cap(e.unit.effects) > 2*fsm.RecordBytes {
		e.encoded, e.unit.effects = nil, nil
	}
}

// evaluate runs a batch of programs. It reports false if the batch is that of
// a claimant which must go on waiting, now for another key too.
func (e *evaluator) evaluate(c call, batch protocol.Batch, programs []byte, waiting *claimant) bool {
	s, out := e.s, &e.outcome
	e.used, e.encoded, e.unit.effects = true, e.encoded[:0], e.unit.effects[:0]
	e.executor.Gate().RecordEvents(s.watches.wanted())
	for in := wire.NewReader(programs); in.Len() > 0; e.encoded = out.AppendTo(e.encoded) {
		p := protocol.ReadProgram(&in, &s.decoder)
		if in.Err() != nil {
			break
		}
		out.Reset(p.Version)
		out.Stop = e.runProgram(c.From, &p)
		if waiting == nil || out.Stop != fsm.Locked || out.Len() > 0 {
			continue
		}
		if out.Stop = fsm.Unavailable; !waiting.overdue {
			waiting.claim.Keys = append(waiting.claim.Keys, e.blocked.Keys...)
			waiting.claim.All, waiting.claim.Shared = waiting.claim.All || e.blocked.All, waiting.claim.Shared && e.blocked.Shared
			return false
		}
	}
	if len(e.unit.effects) == 0 && !batch.Repeated {
		s.answerUnderLease(c, wire.Append(nil, e.encoded))
		return true
	}
	s.entry.Evaluated(batch.ID, e.unit.effects, e.encoded)
	s.answerFromRecord(c, batch)
	return true
}

func (e *evaluator) runProgram(from peer.NodeID, p *protocol.Program) fsm.Stop {
	if p.Polite && e.s.waiters.areTaking(p) {
		return fsm.Yielded
	}
	growth := e.round.Growth()
	for n, left := 0, p.Commands; len(e.outcome.Refusal) == 0 && (len(left) > 0 || n == 0 && p.Atomic); n++ {
		// A refusal is out of date once the program itself has freed memory.
		if (n > 0 || len(e.encoded) > 0) && e.full() || e.s.memory.verdict.Full && e.round.Growth() < growth {
			return fsm.Full
		}
		unit := program.Unit(p, n, left)
		if stopped, isStopped := errors.AsType[program.Stopped](e.runUnit(from, p, unit)); isStopped {
			return fsm.Stop(stopped)
		}
		left = left[len(unit):]
	}
	if p.Polite && e.outcome.Wait == nil {
		e.s.waiters.served(p)
	}
	return fsm.Done
}

func (e *evaluator) full() bool {
	return len(e.outcome.Replies.Buf) >= fsm.RoundReplyBytes || len(e.encoded) >= fsm.RoundOutcomeBytes ||
		len(e.unit.effects) >= fsm.RecordBytes || int64(e.round.Growth()) > e.s.memory.verdict.RoomBytes || e.late()
}

func (e *evaluator) runUnit(from peer.NodeID, p *protocol.Program, unit []fsm.Command) error {
	e.readOnly, e.unit.now, e.unit.client = program.ReadOnly(unit), e.s.now, p.Client
	e.unit.program = p
	for _, key := range p.Watch.Keys {
		if err := e.admit(key.DB, []byte(key.Name)); err != nil {
			return err
		}
	}
	if !e.s.watchHolds(from, p.Watch) {
		e.outcome.RefuseWatched()
		return nil
	}
	gate, kept := e.executor.Gate(), len(e.unit.effects)
	gate.ClearEvents()
	if err := e.interpreter.Run(e, p, unit, &e.outcome); err != nil {
		e.unit.effects = e.unit.effects[:kept]
		e.unit.overlay.Reset(e.round)
		return err
	}
	e.unit.overlay.Fold()
	// A later unit of this round must see the write, though it has yet to apply.
	e.s.watches.observe(gate.Events(), func(protocol.Key) bool { return true })
	return nil
}
