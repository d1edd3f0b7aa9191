package keyspace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// Load builds a store from what Snapshot.Stream wrote, and reads not a byte
// beyond it. It makes small reads, so r should be buffered. Keys keep their
// Usage, which has aged until now.
func Load(cfg Config, owned *slots.Set, r io.Reader, now int64) (*Store, error) {
	l := loader{store: NewStore(cfg, owned), from: io.LimitedReader{R: r}}
	l.store.Tick(now)
	if err := l.run(); err != nil {
		l.store.Close()
		return nil, fmt.Errorf("load keyspace snapshot: %w", err)
	}
	return l.store, nil
}

type loader struct {
	store *Store
	// then is the time against which the stamps are read.
	then   int64
	from   io.LimitedReader
	buffer bytes.Buffer
	keys   uint64

	// The Object being read.
	decoder Decoder
	at      address
	entry   Entry
	stamp   stamp
}

// read returns the next n bytes. Its buffer grows only as they arrive, so a
// damaged length costs no memory.
func (l *loader) read(n uint32) ([]byte, error) {
	l.buffer.Reset()
	l.from.N = int64(n)
	_, err := l.buffer.ReadFrom(&l.from)
	if err == nil && l.from.N > 0 {
		err = io.ErrUnexpectedEOF
	}
	return l.buffer.Bytes(), err
}

func (l *loader) run() error {
	start, err := l.read(1 + 8)
	if err != nil {
		return err
	}
	if start[0] != snapshotVersion {
		return fmt.Errorf("unknown version %d", start[0])
	}
	l.then = int64(binary.LittleEndian.Uint64(start[1:]))
	for {
		head, err := l.read(frameHeadSize)
		if err != nil {
			return err
		}
		kind := head[0]
		body, err := l.read(binary.LittleEndian.Uint32(head[1:]))
		if err != nil {
			return err
		}
		if err := l.addFrame(kind, body); err != nil || kind == endFrame {
			return err
		}
	}
}

func (l *loader) addFrame(kind byte, body []byte) (err error) {
	inObject := l.decoder != nil
	switch {
	case kind == packedFrame || (kind == objectFrame && !inObject):
		return l.addItem(kind, body)
	case kind == pieceFrame && inObject:
		return l.decoder.Add(body)
	case kind == objectEndFrame && inObject:
		if l.entry.Object, err = l.decoder.Finish(); err != nil {
			return err
		}
		l.decoder = nil
		return l.put(l.at, &l.entry, l.stamp)
	case kind == endFrame && !inObject:
		if want, _ := binary.Uvarint(body); want != l.keys {
			return fmt.Errorf("found %d of %d keys", l.keys, want)
		}
		return nil
	default:
		return wire.ErrMalformed
	}
}

func (l *loader) addItem(kind byte, body []byte) error {
	r := wire.NewReader(body)
	db, key := int(r.Byte()), r.Bytes()
	e, decoder := l.store.cfg.readEntry(&r)
	used := stamp(r.Uvarint() % (1 << stampBits))
	if r.Finish() != nil || db >= allDatabases || !e.Exists() || (decoder != nil) != (kind == objectFrame) {
		return wire.ErrMalformed
	}
	at := address{key, positionOf(l.store.cfg.Seed, slots.Of(key), key), db}
	if decoder == nil {
		return l.put(at, &e, used)
	}
	at.key = bytes.Clone(key)
	l.decoder, l.at, l.entry, l.stamp = decoder, at, e, used
	return nil
}

func (l *loader) put(at address, e *Entry, used stamp) error {
	l.keys++
	r, isNew := l.store.open(at.db).put(at.key, at.pos, e, use{})
	if !isNew {
		return errors.New("a key comes twice")
	}
	r.setStamp(used.aged(l.then, l.store.clock))
	return nil
}
