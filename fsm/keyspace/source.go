package keyspace

import (
	"errors"

	"github.com/flotilla-cache/flotilla/slots"
)

// Source gives keys one at a time, from wherever they are.
type Source interface {
	// Fetch returns a key's entry, which is empty if the key is missing. The
	// overlay keeps the entry and may clone its Object, but does not change it.
	// Fetch must not keep key.
	Fetch(db int, key []byte) (Entry, error)
}

// ErrWholeKeyspace is an overlay's error after a command that lists or counts
// keys has met a Source.
var ErrWholeKeyspace = errors.New("the command needs a whole shard")

// NewSourceOverlay returns an empty overlay on a Source, which it asks for each
// key once at most.
func NewSourceOverlay(cfg Config, source Source) *Overlay {
	return NewOverlay(&fetched{cfg: cfg, source: source, entries: make(map[fetchedKey]Entry)})
}

// fetched makes a Source the base of an overlay, which calls only the methods
// that read.
type fetched struct {
	Space
	cfg     Config
	source  Source
	entries map[fetchedKey]Entry
	err     error
}

type fetchedKey struct {
	db  int
	key string
}

func (f *fetched) find(at address, _ use) Entry {
	e, known := f.entries[fetchedKey{at.db, string(at.key)}]
	if known || f.err != nil {
		return e
	}
	if e, f.err = f.source.Fetch(at.db, at.key); f.err != nil {
		return Entry{}
	}
	f.entries[fetchedKey{at.db, string(at.key)}] = e
	return e
}

func (f *fetched) config() *Config                     { return &f.cfg }
func (f *fetched) ownedSlots() *slots.Set              { return new(slots.Set) }
func (f *fetched) clone(object Object) Object          { return object.Clone() }
func (f *fetched) Policy() Policy                      { return NoEviction }
func (f *fetched) usage(_ address, now int64) Usage    { return Usage{now, InitialCount} }
func (f *fetched) walk(int, position, func(item) bool) { f.err = ErrWholeKeyspace }

func (f *fetched) count(int) int {
	f.err = ErrWholeKeyspace
	return 0
}
