package fsm

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"io"
	"sync"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// A snapshot is a version byte, the ledger in gob, the keyspace's stream, and in
// gob the frames of any value that has half arrived, up to an empty one.
const snapshotVersion = 1

// Snapshot is the state at one entry, while later ones apply.
type Snapshot struct {
	ledger ledger
	keys   *keyspace.Snapshot
	// unfinished is the arrival's. It may be huge, so it is streamed piece by piece.
	unfinished [][]byte
}

// Snapshot begins a snapshot. The caller holds lock, its write lock, which the
// snapshot later takes in short steps.
func (m *Machine) Snapshot(lock sync.Locker) (*Snapshot, error) {
	keys, err := m.store.BeginSnapshot(lock)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{ledger: m.ledger.clone(), keys: keys}
	if m.arrival != nil {
		s.unfinished = m.arrival.Unfinished()
	}
	return s, nil
}

// Stream writes the snapshot. The caller does not hold the lock.
func (s *Snapshot) Stream(w io.Writer) error {
	if _, err := w.Write([]byte{snapshotVersion}); err != nil {
		return err
	}
	encoder := gob.NewEncoder(w)
	if err := encoder.Encode(&s.ledger); err != nil {
		return err
	}
	if err := s.keys.Stream(w); err != nil {
		return err
	}
	for _, frames := range append(s.unfinished, nil) {
		if err := encoder.Encode(frames); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the snapshot, streamed or not. The caller does not hold the lock.
func (s *Snapshot) Close() { s.keys.Close() }

// Load builds a machine from a snapshot. Its keys count as last used at now.
func Load(table *command.Table, seed uint64, r io.Reader, now int64) (*Machine, error) {
	in := bufio.NewReaderSize(r, 1<<20)
	version, err := in.ReadByte()
	if err != nil {
		return nil, fmt.Errorf("read snapshot: %w", err)
	}
	if version != snapshotVersion {
		return nil, fmt.Errorf("a snapshot has format %d, and this release reads format %d", version, snapshotVersion)
	}
	l := newLedger(nil)
	decoder := gob.NewDecoder(in)
	if err := decoder.Decode(&l); err != nil {
		return nil, fmt.Errorf("read snapshot: %w", err)
	}
	m := newMachine(table, seed, l)
	store, err := keyspace.Load(m.config, m.owned, in, now)
	if err != nil {
		return nil, fmt.Errorf("read snapshot: %w", err)
	}
	m.bind(store)
	if err := m.resumeTransit(decoder); err != nil {
		m.Close()
		return nil, fmt.Errorf("read snapshot: %w", err)
	}
	return m, nil
}
