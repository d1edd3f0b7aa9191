package shard

import (
	"math/rand/v2"

	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// trial is tentative work: its changes, and the effects that will redo them.
type trial struct {
	overlay *keyspace.Overlay
	effects fsm.Effects
	now     int64
	client  uint64
	// program is the one that is running.
	program *protocol.Program
}

// run runs a command, and keeps it as an effect if it changed anything.
func (t *trial) run(s *sequencer, c *fsm.Command, db int, out *resp.Writer) (*command.Wait, error) {
	verdict := s.memory.verdict
	verdict.Full = verdict.Full && !t.program.Exempt
	if err := verdict.Refusal(c, s.machine.Store()); err != nil {
		return nil, err
	}
	executor := &s.evaluator.executor
	executor.Bind(t.overlay, false)
	request := c.Request(db, t.now, rand.Uint64())
	result := executor.Run(&request, out)
	if err := t.overlay.Err(); err != nil {
		return nil, err
	}
	if !result.Changed {
		s.host.count(result.Hits, result.Misses)
		return result.Wait, nil
	}
	if s.cramped && c.Spec.Is(command.Write) {
		return nil, program.ErrDiskFull
	}
	if t.effects = t.effects.Command(t.client, db, request.Seed, c); len(t.effects) > fsm.MaxReplyBytes {
		return nil, program.ErrTooLarge
	}
	return result.Wait, nil
}

// begin returns a gate on the trial, for work that is no command.
func (t *trial) begin(s *sequencer, db int) *keyspace.Gate {
	gate := s.evaluator.executor.Gate()
	gate.Bind(t.overlay, false)
	gate.Begin(db, t.now)
	return gate
}
