package fsm

import (
	"encoding/binary"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// A log record is a version byte, a term, a recordKind, and an entry or a piece
// of one. An entry is a time, a seed and items, each an itemKind and its fields.
const (
	entryVersion = 1
	// RecordBytes is the size near which entries are kept, and the size of the
	// pieces in which a much larger one travels.
	RecordBytes = 1 << 20
)

type recordKind byte

const (
	wholeEntry recordKind = iota
	firstPiece
	middlePiece
	lastPiece
)

type itemKind byte

const (
	itemOpenSession itemKind = iota + 1
	itemCloseSession
	itemBatch
	itemEvaluated
	itemExpire
	itemPrepare
	itemCommit
	itemFinish
	itemForget
	itemEvict
	itemVerdict
	itemReceive
	itemRelease
	itemOwn
)

// Header holds all that an entry's commands would otherwise read locally.
type Header struct {
	// Term is that in which the entry was built. It is void in any other, so an
	// entry always follows the very state that its leader saw.
	Term uint64
	// Now is the leader's clock in Unix milliseconds. It may go back.
	Now  int64
	Seed uint64
}

// Entry builds a log entry. Items apply in the order in which they are added.
type Entry struct {
	buf []byte
	// The record's kind is at kindAt, and the items start at itemsAt.
	kindAt, itemsAt int
}

// Begin starts an entry, in memory that it reuses.
func (e *Entry) Begin(h Header) {
	if cap(e.buf) > 4*RecordBytes {
		e.buf = nil
	}
	e.buf = binary.AppendUvarint(append(e.buf[:0], entryVersion), h.Term)
	e.kindAt = len(e.buf)
	e.buf = wire.AppendUint64(binary.AppendVarint(append(e.buf, byte(wholeEntry)), h.Now), h.Seed)
	e.itemsAt = len(e.buf)
}

// Size returns the bytes that the items take.
func (e *Entry) Size() int { return len(e.buf) - e.itemsAt }

// Records yields the log records that carry the entry, which the caller owns.
func (e *Entry) Records(yield func([]byte) bool) {
	if len(e.buf) <= 2*RecordBytes {
		yield(slices.Clone(e.buf))
		return
	}
	for kind, rest := firstPiece, e.buf[e.kindAt+1:]; len(rest) > 0; kind = middlePiece {
		size := min(len(rest), RecordBytes)
		if size == len(rest) {
			kind = lastPiece
		}
		if !yield(slices.Concat(e.buf[:e.kindAt], []byte{byte(kind)}, rest[:size])) {
			return
		}
		rest = rest[size:]
	}
}

func (e *Entry) add(kind itemKind) { e.buf = append(e.buf, byte(kind)) }

// OpenSession starts a session.
func (e *Entry) OpenSession(id SessionID) {
	e.add(itemOpenSession)
	e.buf = wire.AppendUint64(e.buf, uint64(id))
}

// CloseSession drops a session, whose batches are refused from then on.
func (e *Entry) CloseSession(id SessionID) {
	e.add(itemCloseSession)
	e.buf = wire.AppendUint64(e.buf, uint64(id))
}

// Batch runs encoded runs, and keeps their results as the session's outcome.
// limits is nil, or gives for each run how many commands precede a locked key.
func (e *Entry) Batch(id BatchID, limits []int, runs []byte) {
	e.add(itemBatch)
	e.buf = wire.AppendLarge(wire.AppendNumbers(id.AppendTo(e.buf), limits), runs)
}

// Evaluated is Batch for work that the leader has already tried out. It must
// precede every item whose changes that trial did not see.
func (e *Entry) Evaluated(id BatchID, effects Effects, outcome []byte) {
	e.add(itemEvaluated)
	e.buf = wire.AppendLarge(wire.AppendLarge(id.AppendTo(e.buf), effects), outcome)
}

// Expire removes what is due of a key.
func (e *Entry) Expire(db int, key []byte) {
	e.add(itemExpire)
	e.buf = wire.AppendBytes(append(e.buf, byte(db)), key)
}

// Evict removes a key to make room, if the policy still covers it.
func (e *Entry) Evict(db int, key []byte, under keyspace.Policy) {
	e.add(itemEvict)
	e.buf = append(wire.AppendBytes(append(e.buf, byte(db)), key), byte(under))
}

// Restrict puts the entry's later batches under a verdict.
func (e *Entry) Restrict(v Verdict) {
	e.add(itemVerdict)
	e.buf = v.appendTo(e.buf)
}

// Prepare keeps a transaction's part until Finish.
func (e *Entry) Prepare(id TxnID, part Prepared) {
	e.add(itemPrepare)
	e.buf = part.appendTo(id.AppendTo(e.buf))
}

// Commit applies the deciding shard's part, and records the decision for the
// shards that have prepared.
func (e *Entry) Commit(id TxnID, prepared []slots.Shard, now int64, effects Effects) {
	e.add(itemCommit)
	e.buf = wire.AppendNumbers(id.AppendTo(e.buf), prepared)
	e.buf = wire.AppendLarge(binary.AppendVarint(e.buf, now), effects)
}

// Finish applies or drops a prepared part.
func (e *Entry) Finish(id TxnID, committed bool) {
	e.add(itemFinish)
	e.buf = wire.AppendBool(id.AppendTo(e.buf), committed)
}

// Forget drops the record of a decision.
func (e *Entry) Forget(id TxnID) {
	e.add(itemForget)
	e.buf = id.AppendTo(e.buf)
}
