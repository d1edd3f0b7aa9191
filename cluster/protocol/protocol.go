// Package protocol defines the calls that a proxy's node makes to a shard's
// leader, and their encodings. A request starts with the shard's number, and a
// reply with a Status.
package protocol

import (
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// The calls to a shard's leader, each with its request and its reply.
const (
	// Read takes fsm.Runs and gives an fsm.Result for each.
	Read peer.Kind = 32 + iota
	// Write is Read through the log, behind a Batch.
	Write
	// Evaluate takes a Batch and Programs, and gives an Outcome for each.
	Evaluate
	// OpenSession gives a new fsm.SessionID.
	OpenSession
	// Probe only shows that the shard has a leader.
	Probe

	// TxnStep takes a Step and gives a StepReply.
	TxnStep
	// TxnConfirm releases a transaction's locks, and fails unless they were
	// held all along. It and the other Txn calls take a Conclusion.
	TxnConfirm
	// TxnPrepare logs a shard's part. Shards holds the deciding shard.
	TxnPrepare
	// TxnCommit logs the decision. Shards holds those that have prepared.
	TxnCommit
	// TxnResolve gives one byte: whether the transaction committed. If it has
	// not, it never will.
	TxnResolve
	// TxnFinish applies a prepared part.
	TxnFinish
	// TxnAbort drops a part, prepared or not.
	TxnAbort
	// TxnForget drops the record of a decision. It has no reply.
	TxnForget

	// WatchKeys takes a Watch, and adds its keys to the watch with its id.
	WatchKeys
	// Unwatch takes a Watch and drops it. It has no reply.
	Unwatch

	// WaiterSleep takes a Waiter, lines it up if it is new, and answers when it
	// should try again.
	WaiterSleep
	// WaiterLeave takes a Waiter and drops it. It has no reply.
	WaiterLeave

	// Deliver takes a Delivery and logs its parcel. It gives Conflict if that must
	// wait, and Unknown if its attempt is over.
	Deliver
	// Replicated gives Stalled unless every voter soon holds all that is committed.
	Replicated

	// The calls from here on go to a node, and name no shard.

	// Coordinating takes an fsm.TxnID and gives one byte: whether it still runs.
	Coordinating
	// MemoryUse is a leader's message of what its shard uses. It names the shard.
	MemoryUse
	// Recency is a leader's message of which keys reads have used. It names the shard.
	Recency
	// Willing gives one byte: whether the node would take a leadership.
	Willing
	// Poll takes a question of package poll, and gives its answer.
	Poll
	// ReadStale takes a shard and an fsm.Run, and gives the fsm.Result of that
	// node's replica, leader or not.
	ReadStale
)

// Status is the first byte of a leader's reply.
type Status byte

// The statuses. With any but OK and Deposed, the call certainly had no effect.
const (
	OK Status = iota
	// NotLeader is followed by the id of the leader, or zero.
	NotLeader
	// Deposed means that the leadership ended while the call was in the log.
	Deposed
	// Unknown means that the session, transaction or waiter is not there.
	Unknown
	// Conflict means that a lock was asked for without waiting, and is taken.
	Conflict
	// Stalled means that a lock's holder, or a replica, made no progress in time.
	Stalled
	// NotOwned means that the shard does not own a key of the call.
	NotOwned
)

// NewRequest starts a request in dst.
func NewRequest(dst []byte, shard slots.Shard) []byte {
	return binary.AppendUvarint(dst[:0], uint64(shard))
}

// OpenRequest returns a request's shard and the rest.
func OpenRequest(request []byte) (slots.Shard, []byte) {
	in := wire.NewReader(request)
	return slots.Shard(in.Uvarint()), in.Rest()
}

// Batch heads the runs of a Write or the programs of an Evaluate.
type Batch struct {
	ID fsm.BatchID
	// Repeated is set once a copy may be on its way to a leader. Until then, a
	// batch that changes nothing needs no retry record.
	Repeated bool
	// Patient asks that the batch's one program wait its turn for locked keys.
	Patient bool
}

// AppendTo appends the header's encoding, which has a fixed size so that a
// retry can rewrite it in place.
func (b Batch) AppendTo(dst []byte) []byte {
	dst = wire.AppendUint64(wire.AppendUint64(dst, uint64(b.ID.Session)), b.ID.Sequence)
	return wire.AppendBool(wire.AppendBool(dst, b.Repeated), b.Patient)
}

// ReadBatch reads what AppendTo wrote.
func ReadBatch(in *wire.Reader) Batch {
	return Batch{fsm.BatchID{Session: fsm.SessionID(in.Uint64()), Sequence: in.Uint64()}, in.Bool(), in.Bool()}
}
