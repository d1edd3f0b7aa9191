package fsm

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// A snapshot is a version byte, the ledger in gob, each of the ledger's blobs, the
// keyspace's stream, and the frames of any value that has half arrived. Blobs and
// frames may be huge, and gob copies a message whole. So they go as pieces in gob,
// up to an empty one.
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
	var blobs [][]byte
	s.ledger.replaceBlobs(func(blob []byte) []byte {
		blobs = append(blobs, blob)
		return nil
	})
	if err := encoder.Encode(&s.ledger); err != nil {
		return err
	}
	for _, blob := range blobs {
		if err := encodePieces(encoder, slices.Chunk(blob, RecordBytes)); err != nil {
			return err
		}
	}
	if err := s.keys.Stream(w); err != nil {
		return err
	}
	return encodePieces(encoder, slices.Values(s.unfinished))
}

func encodePieces(encoder *gob.Encoder, pieces iter.Seq[[]byte]) error {
	for piece := range pieces {
		if err := encoder.Encode(piece); err != nil {
			return err
		}
	}
	return encoder.Encode([]byte(nil))
}

func decodePieces(decoder *gob.Decoder, add func(piece []byte) error) error {
	for {
		var piece []byte
		if err := decoder.Decode(&piece); err != nil || len(piece) == 0 {
			return err
		}
		if err := add(piece); err != nil {
			return err
		}
	}
}

func decodeLedger(decoder *gob.Decoder) (ledger, error) {
	l := newLedger(nil)
	err := decoder.Decode(&l)
	l.replaceBlobs(func([]byte) []byte {
		var pieces [][]byte
		if err == nil {
			err = decodePieces(decoder, func(piece []byte) error {
				pieces = append(pieces, piece)
				return nil
			})
		}
		return wire.Join(pieces)
	})
	return l, err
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
	decoder := gob.NewDecoder(in)
	l, err := decodeLedger(decoder)
	if err != nil {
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
