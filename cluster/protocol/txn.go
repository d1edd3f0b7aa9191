package protocol

import (
	"time"

	"github.com/flotilla-cache/flotilla/cluster/locks"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// Action is what a Step does once it holds its locks.
type Action byte

// The actions.
const (
	// Execute runs the program's commands tentatively.
	Execute Action = iota
	// Rehearse is Execute that leaves no change behind.
	Rehearse
	// Fetch gives each value's exported form, or nothing, in place of a reply.
	Fetch
	// Put stores each value tentatively, or deletes its key if it is empty.
	Put
)

// RecordLifetime is how long a shard keeps an idle session, or a decision that
// its coordinator has not told it to forget.
const RecordLifetime = 10 * time.Minute

// Step is a transaction's next piece of work in one shard.
type Step struct {
	Txn fsm.TxnID
	// First starts the transaction's part. Without it the part must exist.
	First bool
	// Claim holds the locks to add. The step waits for them only if Queue is
	// set, which a coordinator does in order of shard.
	Claim  locks.Claim
	Queue  bool
	Action Action
	Values []fsm.Value
	// Program comes last, so that a queued step's commands stay undecoded.
	Program []byte
}

// AppendTo appends the step's encoding, up to its program.
func (s *Step) AppendTo(dst []byte) []byte {
	dst = wire.AppendStrings(wire.AppendBool(s.Txn.AppendTo(dst), s.First), s.Claim.Keys)
	dst = wire.AppendBool(wire.AppendBool(wire.AppendBool(dst, s.Claim.All), s.Claim.Shared), s.Queue)
	dst = wire.AppendCount(append(dst, byte(s.Action)), len(s.Values))
	for i := range s.Values {
		dst = s.Values[i].AppendTo(dst)
	}
	return dst
}

// ReadStep reads what AppendTo wrote, and the program after it.
func ReadStep(in *wire.Reader) Step {
	return Step{
		Txn: fsm.ReadTxnID(in), First: in.Bool(),
		Claim: locks.Claim{Keys: in.Strings(), All: in.Bool(), Shared: in.Bool()}, Queue: in.Bool(),
		Action:  Action(in.Byte()),
		Values:  wire.ReadList(in, fsm.ReadValue),
		Program: in.Rest(),
	}
}

// StepReply answers a Step.
type StepReply struct {
	// Wrote says that the part has changes to commit.
	Wrote bool
	Outcome
}

// AppendTo appends the reply's encoding.
func (r *StepReply) AppendTo(dst []byte) []byte {
	return r.Outcome.AppendTo(wire.AppendBool(dst, r.Wrote))
}

// Decode reads what AppendTo wrote.
func (r *StepReply) Decode(in *wire.Reader) {
	r.Wrote = in.Bool()
	r.Outcome.Decode(in)
}

// Conclusion is the request of the calls that end a transaction.
type Conclusion struct {
	Txn    fsm.TxnID
	Shards []slots.Shard
}

// Request returns the conclusion as a request to shard.
func (c Conclusion) Request(shard slots.Shard) []byte {
	return wire.AppendNumbers(c.Txn.AppendTo(NewRequest(nil, shard)), c.Shards)
}

// ReadConclusion reads the rest of a Request.
func ReadConclusion(in *wire.Reader) Conclusion {
	return Conclusion{fsm.ReadTxnID(in), wire.ReadNumbers[slots.Shard](in)}
}
