package fsm

import (
	"cmp"
	"encoding/binary"
	"iter"
	"maps"
	"slices"

	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// Retry records
//
// A proxy cannot tell a batch that was lost from one whose reply was lost, so
// it sends both again, and the shard must apply each once.
//
//  1. The leader mints a session's id and logs it. A proxy never chooses one,
//     so no late frame can bring a closed session back.
//  2. A session has one batch in flight, numbered one above the last.
//  3. Every replica keeps the number and the outcome of the session's last
//     batch. That number again gets the same outcome; a lower one gets nothing.
//  4. A higher number confirms the outcome before it, or gives it up: once a
//     proxy has reported UNCERTAIN and moved on, the older batch cannot land
//     after the newer.
//  5. The leader closes idle sessions by a logged entry.

// SessionID names a session.
type SessionID uint64

// BatchID names a batch.
type BatchID struct {
	Session  SessionID
	Sequence uint64
}

// AppendTo appends the id's encoding.
func (id BatchID) AppendTo(dst []byte) []byte {
	return binary.AppendUvarint(wire.AppendUint64(dst, uint64(id.Session)), id.Sequence)
}

// ReadBatchID reads what AppendTo wrote.
func ReadBatchID(in *wire.Reader) BatchID { return BatchID{SessionID(in.Uint64()), in.Uvarint()} }

// Session is the record of a session's last batch.
type Session struct {
	Sequence uint64
	// Outcome never changes once stored.
	Outcome []byte
}

// TxnID names one attempt at a transaction.
type TxnID struct {
	// Node is the coordinator.
	Node uint64
	// Number counts up from a random start at each of the node's boots.
	Number uint64
}

// AppendTo appends the id's encoding.
func (id TxnID) AppendTo(dst []byte) []byte {
	return wire.AppendUint64(wire.AppendUint64(dst, id.Node), id.Number)
}

// ReadTxnID reads what AppendTo wrote.
func ReadTxnID(in *wire.Reader) TxnID { return TxnID{in.Uint64(), in.Uint64()} }

// Prepared is a shard's part of a transaction that another shard decides. Each
// leader holds its locks until it is finished.
type Prepared struct {
	Decider slots.Shard
	Keys    []string
	// AllKeys locks the whole shard.
	AllKeys bool
	Now     int64
	Effects Effects
}

func (p *Prepared) appendTo(dst []byte) []byte {
	dst = wire.AppendStrings(binary.AppendUvarint(dst, uint64(p.Decider)), p.Keys)
	return wire.AppendLarge(binary.AppendVarint(wire.AppendBool(dst, p.AllKeys), p.Now), p.Effects)
}

func readPrepared(in *wire.Reader) Prepared {
	return Prepared{slots.Shard(in.Uvarint()), in.Strings(), in.Bool(), in.Varint(), wire.Append(nil, in.Bytes())}
}

// ledger is the replicated state beside the keys. What its maps and slices
// point to never changes, so a shallow copy is a snapshot.
type ledger struct {
	// Entries counts the entries applied, from 1.
	Entries  uint64
	Owned    []slots.Range
	Sessions map[SessionID]Session
	Prepared map[TxnID]Prepared
	// Committed lists, for each decision, the shards that must learn of it.
	Committed map[TxnID][]slots.Shard
	// Pieces are those of an entry that has not arrived whole.
	Pieces  [][]byte
	Transit Transit
}

func newLedger(owned []slots.Range) ledger {
	return ledger{
		Entries: 1, Owned: owned,
		Sessions: map[SessionID]Session{}, Prepared: map[TxnID]Prepared{}, Committed: map[TxnID][]slots.Shard{},
	}
}

func (l ledger) clone() ledger {
	l.Sessions, l.Prepared, l.Committed = maps.Clone(l.Sessions), maps.Clone(l.Prepared), maps.Clone(l.Committed)
	l.Pieces = slices.Clone(l.Pieces)
	return l
}

// replaceBlobs passes each of the byte strings that clients may have made huge
// through replace, in a fixed order.
func (l *ledger) replaceBlobs(replace func([]byte) []byte) {
	for i, piece := range l.Pieces {
		l.Pieces[i] = replace(piece)
	}
	for _, id := range slices.Sorted(maps.Keys(l.Sessions)) {
		l.Sessions[id] = Session{l.Sessions[id].Sequence, replace(l.Sessions[id].Outcome)}
	}
	for _, id := range slices.SortedFunc(maps.Keys(l.Prepared), func(a, b TxnID) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Number, b.Number))
	}) {
		part := l.Prepared[id]
		part.Effects = replace(part.Effects)
		l.Prepared[id] = part
	}
}

// isNew reports whether a batch belongs to an open session and has not run.
func (l *ledger) isNew(id BatchID) bool {
	session, open := l.Sessions[id.Session]
	return open && id.Sequence > session.Sequence
}

func (l *ledger) record(id BatchID, outcome []byte) {
	l.Sessions[id.Session] = Session{id.Sequence, wire.Append(nil, outcome)}
}

// Session returns the record of a session, if it is open.
func (m *Machine) Session(id SessionID) (Session, bool) {
	session, open := m.ledger.Sessions[id]
	return session, open
}

// Sessions yields the open sessions, in no fixed order.
func (m *Machine) Sessions() iter.Seq[SessionID] { return maps.Keys(m.ledger.Sessions) }

// Prepared yields the prepared transactions, in no fixed order.
func (m *Machine) Prepared() iter.Seq2[TxnID, Prepared] { return maps.All(m.ledger.Prepared) }

// Committed reports whether this shard has decided to commit a transaction.
func (m *Machine) Committed(id TxnID) bool {
	_, decided := m.ledger.Committed[id]
	return decided
}

// Decisions yields the transactions that Committed knows, in no fixed order,
// each with the shards that prepared it.
func (m *Machine) Decisions() iter.Seq2[TxnID, []slots.Shard] { return maps.All(m.ledger.Committed) }
