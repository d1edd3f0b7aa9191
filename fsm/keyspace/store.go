package keyspace

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/flotilla-cache/flotilla/slots"
)

// Store is a shard's keys, packed outside the Go heap. Its owner guards it with
// one RWMutex; each method says which side it needs.
type Store struct {
	cfg   Config
	owned slots.Set
	// dbs are nil until first written.
	dbs [allDatabases]*database
	// flushed databases wait here for Maintain to free them.
	flushed     []*database
	snapshot    *Snapshot
	sweepDB     int
	expiredKeys uint64
	evictedKeys uint64
	growth      int
	// clock is the time of the latest write or Tick, against which stamps are read.
	clock  int64
	policy atomic.Uint32
	hand   uint32
	hints  *hintLog
	hidden hiddenState
	// departure is nil unless slots are being copied out.
	departure *Departure
	// cloning keeps apart the clones made under the read lock.
	cloning sync.Mutex
}

// NewStore returns an empty store that owns a copy of the given slots. It must
// be closed, as the garbage collector does not see its memory.
func NewStore(cfg Config, owned *slots.Set) *Store { return &Store{cfg: cfg, owned: *owned} }

// Close frees all memory, which leaves the store empty, and fails a running
// snapshot. It needs the write lock.
func (s *Store) Close() {
	if s.snapshot != nil {
		s.snapshot.abandon()
	}
	for db := range s.dbs {
		s.flush(db)
	}
	for _, d := range s.flushed {
		for more := true; more; {
			more = d.dismantle()
		}
	}
	s.flushed = nil
}

// Owned returns the slots that SCAN runs through, which must not be changed.
func (s *Store) Owned() *slots.Set { return &s.owned }

// Stats are a store's counters.
type Stats struct {
	// Keys and Expires count each database's keys, and those with a deadline.
	Keys, Expires [allDatabases]int
	// UsedBytes is the memory in records, index and Objects. HeldBytes adds the
	// free room that has not gone back to the system.
	UsedBytes, HeldBytes int
	// HeapBytes is the part of both that lies on the Go heap.
	HeapBytes int
	// RoomBytes is how much more surely fits, whatever the machine's memory.
	RoomBytes int64
	// ExpiredKeys and EvictedKeys count since the store was made or loaded.
	ExpiredKeys, EvictedKeys uint64
}

// Removals returns the ExpiredKeys and EvictedKeys of Stats.
func (s *Store) Removals() (expired, evicted uint64) { return s.expiredKeys, s.evictedKeys }

// Stats returns the counters, in constant time. It needs the read lock.
func (s *Store) Stats() Stats {
	stats := Stats{ExpiredKeys: s.expiredKeys, EvictedKeys: s.evictedKeys, RoomBytes: math.MaxInt64}
	for db, d := range &s.dbs {
		if d != nil {
			stats.Keys[db], stats.Expires[db] = d.keys, d.expires
			stats.UsedBytes += d.records.Used() + d.buckets.Used() + d.heapBytes()
			stats.HeldBytes += d.records.Held() + d.buckets.Held() + d.heapBytes()
			stats.HeapBytes += d.heapBytes() + d.records.OnHeap()
			stats.RoomBytes = min(stats.RoomBytes, d.records.Room())
		}
	}
	for _, d := range s.flushed {
		stats.HeldBytes += d.records.Held() + d.buckets.Held()
	}
	return stats
}

// Growth rises and falls with the bytes that writes add and free, roughly. Unlike
// with UsedBytes, the difference of two readings is the same on every replica, so
// it may decide whether a command runs. It needs the read lock.
func (s *Store) Growth() int { return s.growth }

// Has reports whether a key is stored, due or not. It needs the read lock.
func (s *Store) Has(k KeyRef) bool {
	return s.recordOf(address{k.Key, positionOf(s.cfg.Seed, k.Slot, k.Key), k.DB}) != nil
}

// Len returns the number of keys in a database. It needs the read lock.
func (s *Store) Len(db int) int { return s.count(db) }

// KeyRef names a key whose slot is known.
type KeyRef struct {
	DB   int
	Slot slots.Slot
	Key  []byte
}

// PrefetchWidth is how many keys Prefetch fetches side by side.
const PrefetchWidth = 32

// Prefetch draws keys into the processor's cache. A lookup is a chain of four
// cache misses; taking each step for many keys at once overlaps them. It pays
// to prefetch up to a few hundred keys just before their commands run. It needs
// the read lock.
func (s *Store) Prefetch(keys []KeyRef) {
	for len(keys) > 1 {
		n := min(len(keys), PrefetchWidth)
		s.prefetch(keys[:n])
		keys = keys[n:]
	}
}

func (s *Store) prefetch(keys []KeyRef) {
	var room [PrefetchWidth]probe
	steps := room[:0]
	for i := range keys {
		if k := &keys[i]; s.dbs[k.DB] != nil {
			steps = append(steps, s.dbs[k.DB].probe(positionOf(s.cfg.Seed, k.Slot, k.Key)))
		}
	}
	fetchAll(steps)
}

// probe is one lookup of a prefetch.
type probe struct {
	d    *database
	pos  position
	root directory
	b    *bucket
	r    record
}

func (d *database) probe(pos position) probe { return probe{d: d, pos: pos} }

func fetchAll(steps []probe) {
	for i := range steps {
		step := &steps[i]
		step.root = step.d.slots[step.pos.slot()].root
	}
	var sum uint32
	for i := range steps {
		if step := &steps[i]; len(step.root) > 0 {
			sum += uint32(step.root[step.root.indexOf(step.pos, slotBits)])
		}
	}
	for i := range steps {
		step := &steps[i]
		if step.b = step.d.bucketFor(step.pos); step.b != nil {
			sum += uint32(step.b.tags[0])
		}
	}
	for i := range steps {
		if step := &steps[i]; step.b != nil {
			if found := step.b.tagged(tagOf(step.pos)); found != 0 {
				step.r = step.d.recordAt(step.b, found.first())
			}
		}
	}
	for i := range steps {
		if r := steps[i].r; r != nil {
			sum += r.touch()
		}
	}
	runtime.KeepAlive(sum)
}

func (s *Store) config() *Config { return &s.cfg }

func (s *Store) ownedSlots() *slots.Set { return &s.owned }

func (s *Store) recordOf(at address) record {
	_, _, r := s.dbs[at.db].lookup(at.key, at.pos)
	return r
}

// touch writes a stamp only when it changes, so hot keys stay in every core's cache.
func (s *Store) touch(at address, r record, u use) {
	u.counted = s.Policy().CountsUses()
	old := r.stamp()
	if current := u.after(old); current != old {
		r.setStamp(current)
		if s.hints != nil {
			s.hints.note(at, old, current)
		}
	}
}

func (s *Store) find(at address, u use) Entry {
	d := s.dbs[at.db]
	_, _, r := d.lookup(at.key, at.pos)
	if r == nil {
		return Entry{}
	}
	if u.at != 0 {
		s.touch(at, r, u)
	}
	_, e := d.decode(r)
	return e
}

func (s *Store) edit(at address) Entry {
	d := s.dbs[at.db]
	b, i, r := d.lookup(at.key, at.pos)
	if r == nil {
		return Entry{}
	}
	d.preserve(b, i, at.pos, false)
	_, e := d.decode(r)
	return e
}

func (s *Store) put(at address, e Entry, u use) bool {
	s.clock, u.counted = u.at, s.Policy().CountsUses()
	if s.departure != nil {
		s.departure.note(at, e.Object != nil)
	}
	d := s.open(at.db)
	before := d.weight()
	if s.snapshot != nil {
		s.snapshot.makeRoomFor(s.newBytes(at, &e))
	}
	_, isNew := d.put(at.key, at.pos, &e, u)
	s.growth += d.weight() - before
	return isNew
}

// newBytes returns how much memory a value brings, which is none for an Object changed in place.
func (s *Store) newBytes(at address, e *Entry) int {
	if e.Object != nil && e.Object != s.find(at, use{}).Object {
		return e.Object.Size()
	}
	return len(e.Packed)
}

func (s *Store) open(db int) *database {
	if s.dbs[db] == nil {
		s.dbs[db] = newDatabase(&s.cfg, s.clock)
	}
	return s.dbs[db]
}

func (s *Store) remove(at address) {
	if s.departure != nil {
		s.departure.note(at, false)
	}
	d := s.dbs[at.db]
	before := d.weight()
	d.remove(at.key, at.pos)
	s.growth += d.weight() - before
}

func (s *Store) clone(object Object) Object {
	s.cloning.Lock()
	defer s.cloning.Unlock()
	return object.Clone()
}

func (s *Store) usage(at address, now int64) Usage {
	if r := s.recordOf(at); r != nil {
		return r.stamp().usage(now)
	}
	return Usage{now, InitialCount}
}

func (s *Store) walk(db int, from position, visit func(item) bool) {
	if s.hides() {
		s.walkOwned(s.dbs[db], from, visit)
	} else {
		s.dbs[db].walk(from, visit)
	}
}

func (s *Store) count(db int) int {
	if s.dbs[db] == nil {
		return 0
	}
	hidden, _ := s.Hidden(db)
	return s.dbs[db].keys - hidden
}

func (s *Store) flush(db int) {
	if d := s.dbs[db]; d != nil {
		s.growth -= d.weight()
		s.flushed, s.dbs[db] = append(s.flushed, d), nil
		// A flood of flushes must not outrun Maintain.
		if len(s.flushed) > allDatabases {
			s.freeFlushed(2 * regionCost)
		}
	}
}

func (s *Store) swap(a, b int) { s.dbs[a], s.dbs[b] = s.dbs[b], s.dbs[a] }
