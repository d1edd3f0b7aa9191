// Package fsm is the replicated state machine of one shard: the formats of its
// log entries and snapshots, and how they apply to the engine.
//
// Replicas that are fed one log end in one state, for nothing here reads a
// clock, a setting, the network or unseeded randomness. Nothing here locks
// either: the owner holds a write lock around Apply and a read lock around the
// methods that only look.
package fsm

import (
	"fmt"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// Machine is the state of one replica.
type Machine struct {
	config keyspace.Config
	store  *keyspace.Store
	ledger ledger
	owned  *slots.Set
	share  slots.Share
	// arrival is set while the shard is Receiving, and departure while its leader sends slots.
	arrival   *keyspace.Arrival
	departure *Departure

	// changedAt holds, for each slot, an entry count at or after its last
	// change. allChangedAt is the same for changes that name no key.
	changedAt    [slots.Count]uint64
	allChangedAt uint64

	runner  Runner
	result  Result
	outcome []byte
	origins []Origin
}

// Origin says which connection caused the events up to an index.
type Origin struct {
	Client uint64
	End    int
}

// New returns an empty machine that owns the given slots. seed is the cluster's
// secret hash seed.
func New(table *command.Table, seed uint64, owned []slots.Range) *Machine {
	m := newMachine(table, seed, newLedger(owned))
	m.bind(keyspace.NewStore(m.config, m.owned))
	return m
}

func newMachine(table *command.Table, seed uint64, l ledger) *Machine {
	m := &Machine{
		config: keyspace.Config{Seed: seed, Codecs: command.Codecs()},
		ledger: l, owned: slots.SetOf(l.Owned...), allChangedAt: l.Entries,
	}
	m.share, m.runner.Decoder.Table = m.owned.Share(), table
	return m
}

func (m *Machine) bind(store *keyspace.Store) {
	m.store = store
	m.runner.executor.Bind(store, false)
}

// Close frees the machine's memory.
func (m *Machine) Close() {
	m.spoilDeparture()
	m.store.Close()
}

// Store returns the keys, for looking and for upkeep that changes no content.
func (m *Machine) Store() *keyspace.Store { return m.store }

// Config returns what values are imported with.
func (m *Machine) Config() *keyspace.Config { return &m.config }

// Owned returns the slots that the shard owns.
func (m *Machine) Owned() *slots.Set { return m.owned }

// OwnsAll reports whether the shard is the only one.
func (m *Machine) OwnsAll() bool { return m.share == slots.Whole }

// Events returns what the last Apply did, of the kinds that it was to record,
// and who caused it. Both are valid until the next Apply.
func (m *Machine) Events() ([]keyspace.Event, []Origin) {
	return m.runner.executor.Gate().Events(), m.origins
}

// Apply applies a record that was logged in term, and may keep it. It reports
// false for a void one. After an error the replica must stop, as it cannot
// follow the log.
func (m *Machine) Apply(term uint64, record []byte, events keyspace.EventKind) (bool, error) {
	gate := m.runner.executor.Gate()
	gate.ClearEvents()
	gate.RecordEvents(events)
	m.origins = m.origins[:0]

	in := wire.NewReader(record)
	if version := in.Byte(); version != entryVersion {
		return false, fmt.Errorf("a log entry has format %d, and this release reads format %d", version, entryVersion)
	}
	if in.Uvarint() != term {
		return false, in.Err()
	}
	entry := m.assemble(recordKind(in.Byte()), in.Rest())
	if entry == nil {
		return true, in.Err()
	}
	defer m.runner.Decoder.Reset()
	if err := m.applyEntry(entry); err != nil {
		return false, fmt.Errorf("log entry %d: %w", m.ledger.Entries, err)
	}
	return true, nil
}

// assemble returns the entry that a record completes, or nil. Pieces that a
// deposed leader left behind are dropped by the next entry's first record.
func (m *Machine) assemble(kind recordKind, data []byte) []byte {
	pieces := m.ledger.Pieces
	m.ledger.Pieces = nil
	switch {
	case kind == wholeEntry:
		return data
	case kind == firstPiece:
		m.ledger.Pieces = [][]byte{data}
	case len(pieces) == 0:
	case kind == middlePiece:
		m.ledger.Pieces = append(pieces, data) //nolint:gocritic // the field was cleared above
	case kind == lastPiece:
		return wire.Join(append(pieces, data))
	}
	return nil
}

func (m *Machine) applyEntry(entry []byte) error {
	in := wire.NewReader(entry)
	now := in.Varint()
	m.ledger.Entries++
	m.runner.seed, m.runner.restriction = in.Uint64(), restriction{}
	for in.Len() > 0 {
		if err := m.applyItem(&in, now); err != nil {
			return err
		}
	}
	return in.Err()
}

func (m *Machine) applyItem(in *wire.Reader, now int64) error {
	switch kind := itemKind(in.Byte()); kind {
	case itemOpenSession:
		m.ledger.Sessions[SessionID(in.Uint64())] = Session{}
	case itemCloseSession:
		delete(m.ledger.Sessions, SessionID(in.Uint64()))
	case itemBatch:
		id, limits, runs := ReadBatchID(in), wire.ReadNumbers[uint64](in), in.Bytes()
		if m.ledger.isNew(id) {
			return m.applyBatch(id, limits, runs, now)
		}
	case itemEvaluated:
		id, effects, outcome := ReadBatchID(in), in.Bytes(), in.Bytes()
		if m.ledger.isNew(id) {
			m.ledger.record(id, outcome)
			return m.replay(effects, now)
		}
	case itemExpire, itemEvict:
		m.remove(kind, in, now)
	case itemVerdict:
		m.runner.restriction = restriction{Verdict: readVerdict(in), atStart: m.store.Growth()}
	case itemPrepare:
		id := ReadTxnID(in)
		m.ledger.Prepared[id] = readPrepared(in)
	case itemCommit:
		id, prepared, triedAt, effects := ReadTxnID(in), wire.ReadNumbers[slots.Shard](in), in.Varint(), in.Bytes()
		m.ledger.Committed[id] = prepared
		return m.replay(effects, triedAt)
	case itemFinish:
		id, committed := ReadTxnID(in), in.Bool()
		part := m.ledger.Prepared[id]
		delete(m.ledger.Prepared, id)
		if committed {
			return m.replay(part.Effects, part.Now)
		}
	case itemForget:
		delete(m.ledger.Committed, ReadTxnID(in))
	case itemReceive:
		return m.receive(ReadParcel(in))
	case itemRelease:
		m.release(in.Uvarint(), readRanges(in))
	case itemOwn:
		m.own(in.Uvarint(), readRanges(in))
	default:
		in.Fail()
	}
	return nil
}

func (m *Machine) applyBatch(id BatchID, limits []uint64, runs []byte, now int64) error {
	outcome := m.outcome[:0]
	for in := wire.NewReader(runs); in.Len() > 0; {
		run := m.runner.Decoder.Run(&in)
		if err := in.Err(); err != nil {
			return err
		}
		limit := len(run.Commands)
		if len(limits) > 0 {
			limit, limits = int(min(limits[0], uint64(limit))), limits[1:]
		}
		m.result.Reset(run.Version)
		if len(outcome) >= RoundOutcomeBytes {
			m.result.Stop = Full
		} else {
			m.execute(&m.runner, &run, limit, now, &m.result)
		}
		m.attribute(run.Client)
		outcome = m.result.AppendTo(outcome)
	}
	m.ledger.record(id, outcome)
	if m.result.Reset(0); cap(outcome) <= RecordBytes {
		m.outcome = outcome
	}
	return nil
}

// gateFor begins a change of one key that no command makes.
func (m *Machine) gateFor(db int, key []byte, now int64) *keyspace.Gate {
	m.changedAt[slots.Of(key)] = m.ledger.Entries
	gate := m.runner.executor.Gate()
	gate.Begin(db, now)
	return gate
}

// attribute names the connection that caused the events since the last call.
func (m *Machine) attribute(client uint64) {
	if end := len(m.runner.executor.Gate().Events()); end > 0 {
		m.origins = append(m.origins, Origin{client, end})
	}
}

// stamp notes that a command has changed something.
func (m *Machine) stamp(c *Command) {
	if len(c.Keys) == 0 {
		m.allChangedAt = m.ledger.Entries
		m.spoilMoves(c)
	}
	for i := range c.Keys {
		m.changedAt[c.KeySlot(i)] = m.ledger.Entries
	}
}
