package shard

import (
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Full disks
//
// While its reign is cramped, a sequencer logs only what reads depend on: sessions,
// the expiry of keys that are read, and the ends of transactions that hold locks.
// Every command is tried out first, and a unit that would write is refused whole.
// An entry that the log refuses all the same ends the sequencer, as a lost
// leadership would, and another takes over the reign.

// deferBatch answers that no run of a batch could start, so that each comes back
// as a program.
func (s *sequencer) deferBatch(c call, batch protocol.Batch, runs []byte) {
	var outcome []byte
	for in := wire.NewReader(runs); in.Len() > 0 && in.Err() == nil; {
		s.decoder.Run(&in)
		outcome = (&fsm.Result{Stop: fsm.Locked}).AppendTo(outcome)
	}
	if !batch.Repeated {
		s.answerUnderLease(c, outcome)
		return
	}
	s.entry.Evaluated(batch.ID, nil, outcome) // a copy that is still on its way must not run
	s.answerFromRecord(c, batch)
}
