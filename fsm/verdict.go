package fsm

import (
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// The replies of commands that a Verdict refuses.
const (
	ErrOutOfMemory        command.Error = "OOM command not allowed when used memory > 'maxmemory'."
	ErrSequencesSuspended command.Error = "SUSPENDED sequences may be behind ids that were issued before a recovery or restore: lift each with ID.RAISE, then run ID.RESUME"
	ErrSequencesVolatile  command.Error = "ERR sequences need --durability disk, since a cluster kept in memory can forget ids that it has issued: use ID.SNOWFLAKE"
)

// SequencesWhenFull is how many sequences a shard takes beyond its budget. Those
// that exist work whatever their number.
const SequencesWhenFull = 50_000

// Sequences says whether a cluster can vouch for its sequences.
type Sequences uint8

// The states of sequences. The numbers are part of the log's format.
const (
	SequencesSound Sequences = iota
	// SequencesSuspended issue nothing, and may be raised.
	SequencesSuspended
	// SequencesVolatile are those of a cluster that writes nothing to disk.
	SequencesVolatile
)

// Verdict is what a leader concludes from budgets and settings, which replicas
// may see differently and so cannot consult. The zero value refuses nothing.
type Verdict struct {
	// Full refuses the commands that need memory.
	Full bool
	// RoomBytes, if not zero, is the growth after which those commands wait for
	// the next entry and its verdict. Short commands can make large values, so
	// an entry's size is no bound on its growth.
	RoomBytes int64
	Sequences Sequences
}

func (v Verdict) appendTo(dst []byte) []byte {
	return append(binary.AppendVarint(wire.AppendBool(dst, v.Full), v.RoomBytes), byte(v.Sequences))
}

func readVerdict(in *wire.Reader) Verdict {
	return Verdict{in.Bool(), in.Varint(), Sequences(in.Byte())}
}

// Refusal returns the error with which c is answered in place of running, or nil.
func (v Verdict) Refusal(c *Command, store *keyspace.Store) error {
	switch {
	case !v.Full && v.Sequences == SequencesSound:
		return nil
	case v.Full && c.Spec.Is(command.DenyOOM):
		return ErrOutOfMemory
	case c.Spec.Group != command.GroupIDs || !c.Spec.Is(command.Write):
		return nil
	case v.Sequences == SequencesVolatile:
		return ErrSequencesVolatile
	case v.Sequences == SequencesSuspended && c.Spec.Name == command.NextID:
		return ErrSequencesSuspended
	case v.Full && store.Len(keyspace.HiddenDB) >= SequencesWhenFull &&
		!store.Has(keyspace.KeyRef{DB: keyspace.HiddenDB, Slot: c.Slot, Key: c.Key(0)}):
		return ErrOutOfMemory
	}
	return nil
}

// restriction is a Verdict while its entry applies.
type restriction struct {
	Verdict
	// The store's Growth when the verdict was read, and when the current run began.
	atStart, atRun int
}

// defers reports whether the verdict is out of date for c: the room is used up,
// or c's own connection has just freed memory, as in DEL and then SET.
func (r *restriction) defers(c *Command, store *keyspace.Store) bool {
	switch {
	case !c.Spec.Is(command.DenyOOM):
		return false
	case r.Full:
		return store.Growth() < r.atRun
	default:
		return r.RoomBytes > 0 && int64(store.Growth()-r.atStart) > r.RoomBytes
	}
}
