package keyspace

import (
	"math"
	"math/bits"

	"github.com/flotilla-cache/flotilla/fsm/arena"
)

// Victims come from windows of sampled keys: the worst tenth of each goes. The
// samples are whole buckets, taken by their place in the arena rather than in
// the index, so every key is as likely as any other however hash tags and
// databases divide them. A hand counts through those places in bit-reversed
// order, which spreads each window evenly and meets every bucket once a lap.
const (
	windowKeys    = 160
	windowVictims = 16
)

// candidate is a key that may be evicted. The lowest worth goes first.
type candidate struct {
	worth int64
	ref   arena.Ref
	db    uint8
}

// SetPolicy chooses how uses are recorded and victims picked. It needs no lock.
func (s *Store) SetPolicy(p Policy) {
	if s.Policy() != p {
		s.policy.Store(uint32(p))
	}
}

// Policy returns what SetPolicy chose.
func (s *Store) Policy() Policy { return Policy(s.policy.Load()) }

// CanEvict reports whether the policy covers any key. It needs the read lock.
func (s *Store) CanEvict() bool {
	for _, d := range s.dbs[:Databases] {
		if s.covers(d) {
			return true
		}
	}
	return false
}

func (s *Store) covers(d *database) bool {
	return d != nil && s.Policy() != NoEviction && d.keys > 0 && (d.expires > 0 || !s.Policy().volatile())
}

// Victims offers keys to evict until those accepted hold want bytes, and returns
// what they hold. It stops short after about budget units of work, or once it
// has seen every key. accept must copy the key, and have it passed to Gate.Evict
// through the log. Victims needs the read lock, and only one may run at a time.
func (s *Store) Victims(now int64, want, budget int, accept func(db int, key []byte) bool) (freed int, sawAll bool) {
	h, lastUsed := s.newHand(budget), now
	var room [windowKeys + bucketWidth]candidate
	for freed < want && h.steps > 0 {
		window := h.sample(room[:0])
		s.appraise(window, now)
		// Where few keys qualify, a window is cut short. Taking a tenth of it
		// rounds up, so that each search frees something.
		for _, c := range lowest(window, min((len(window)+9)/10, windowVictims)) {
			d := s.dbs[c.db]
			if r := record(d.records.Cell(c.ref)); freed < want && !s.isHidden(r.key()) && accept(int(c.db), r.key()) {
				freed += d.bytesOf(r)
				lastUsed = r.stamp().usage(now).LastUsed
			}
		}
	}
	if freed > 0 {
		s.hints.fitSpan(now - lastUsed)
	}
	return freed, h.budget > 0 && h.steps == 0
}

// hand goes through the buckets of the databases that the policy covers.
type hand struct {
	store *Store
	// ends holds the running total of each database's places.
	ends [Databases]int
	// The lap has 1<<lapBits steps. steps and budget count down.
	lapBits, steps, budget int
}

func (s *Store) newHand(budget int) hand {
	h, total := hand{store: s, budget: budget}, 0
	for db, d := range s.dbs[:Databases] {
		if s.covers(d) {
			total += d.buckets.Places(bucketSize)
		}
		h.ends[db] = total
	}
	if total > 0 {
		h.lapBits = bits.Len(uint(total - 1))
		h.steps = 1 << h.lapBits
	}
	return h
}

// sample appends the keys of the next buckets to window.
func (h *hand) sample(window []candidate) []candidate {
	s := h.store
	for ; h.steps > 0 && len(window) < windowKeys; h.steps-- {
		s.hand++
		place := int(bits.Reverse32(s.hand) >> (32 - h.lapBits))
		if place >= h.ends[Databases-1] {
			continue
		}
		db, start := 0, 0
		for ; place >= h.ends[db]; db++ {
			start = h.ends[db]
		}
		ref, ok := s.dbs[db].buckets.AtPlace(place-start, bucketSize)
		if !ok {
			continue
		}
		b := s.dbs[db].bucketAt(link(ref))
		entries := b.used()
		if s.Policy().volatile() {
			entries = b.timed()
		}
		if h.budget -= 1 + entries.len(); h.budget <= 0 {
			h.steps = 1
		}
		for ; entries != 0; entries = entries.rest() {
			window = append(window, candidate{ref: b.refs[entries.first()], db: uint8(db)})
		}
	}
	return window
}

// spared is the worth of a key that the policy does not cover after all.
const spared = math.MaxInt64

func (s *Store) appraise(window []candidate, now int64) {
	policy := s.Policy()
	// Loading the headers first, without branches, overlaps the cache misses.
	for i := range window {
		c := &window[i]
		c.worth = int64(record(s.dbs[c.db].records.Cell(c.ref)).header())
	}
	for i := range window {
		c := &window[i]
		header := uint32(c.worth)
		usage := stamp(header >> stampShift).usage(now)
		switch {
		case policy.volatile() && header&deadlineFlag == 0: // Only its fields expire.
			c.worth = spared
		case policy.CountsUses():
			c.worth = int64(usage.Frequency(now))<<48 + usage.LastUsed
		case policy.GoesByUse():
			c.worth = usage.LastUsed
		case policy == VolatileTTL:
			c.worth = min(record(s.dbs[c.db].records.Cell(c.ref)).deadline(header), spared-1)
		default:
			c.worth = int64((uint32(c.ref) ^ s.hand*0x85ebca6b) * 0x9e3779b9)
		}
	}
}

// lowest moves the n candidates of least worth to the front, in order, and
// returns them. It leaves out those that are spared.
func lowest(window []candidate, n int) []candidate {
	best := window[:0]
	for _, c := range window {
		switch {
		case c.worth == spared:
			continue
		case len(best) < n:
			best = append(best, c)
		case c.worth >= best[n-1].worth:
			continue
		}
		i := len(best) - 1
		for ; i > 0 && best[i-1].worth > c.worth; i-- {
			best[i] = best[i-1]
		}
		best[i] = c
	}
	return best
}

// bytesOf returns what removing a record frees.
func (d *database) bytesOf(r record) int {
	if header := r.header(); header&objectFlag != 0 {
		return len(r) + d.objects.items[r.objectNumber(header)].size
	}
	return len(r)
}

// Evict removes a key to make room, unless the policy under which it was picked
// no longer covers it: a write since then may have taken its deadline away.
func (g *Gate) Evict(key []byte, under Policy) {
	if e := g.Peek(key); under.volatile() && e.Deadline == 0 || !g.Delete(key) {
		return
	}
	if store, ok := g.space.(*Store); ok {
		store.evictedKeys++
	}
	g.Notify(ClassEvicted, "evicted", key)
}
