// Package dict is the large map from bytes to bytes behind hashes, sets and
// sorted sets.
//
// Entries are ordered by a seeded hash of the key, then by the key. Iteration,
// cursors and ranks follow that order, so they depend only on the seed and the
// contents, never on the history that shaped the table. A clone is O(1), and
// no operation touches more than one path from the root and a leaf or two.
//
// Keys and values that a Dict returns alias its memory and must not be
// changed. Keys stay valid for good; a value until its key is next set.
package dict

import (
	"iter"
	"math"

	"github.com/zeebo/xxh3"
)

// Dict is a map from bytes to bytes. Reads may run side by side, and beside
// one Clone; a write needs it alone.
type Dict struct {
	root edge
	seed uint64
	// generation marks the nodes that this Dict may change in place: those made
	// since it last took part in a Clone. Older ones may be shared.
	generation uint64
	size       int
}

// New returns an empty Dict. Clients must not know seed, or they could pile
// their keys into one leaf.
func New(seed uint64) *Dict {
	return &Dict{root: edge{leaf: &leaf{}}, seed: seed, size: dictBytes + leafBytes}
}

// Clone returns an independent copy, which shares memory until either is written.
func (d *Dict) Clone() *Dict {
	d.generation++
	clone := *d
	return &clone
}

// Len returns the number of entries.
func (d *Dict) Len() int { return d.root.count }

// Size returns the bytes of memory in use, counting what clones share.
func (d *Dict) Size() int { return d.size }

func (d *Dict) hash(key []byte) uint32 { return uint32(xxh3.HashSeed(key, d.seed) >> 32) }

// Get returns the value of key.
func (d *Dict) Get(key []byte) (value []byte, ok bool) {
	hash := d.hash(key)
	l := d.leafFor(hash)
	i, ok := l.search(hash, key)
	if ok {
		_, value = l.entry(i)
	}
	return value, ok
}

// Set stores copies of key and value, and reports whether key is new.
func (d *Dict) Set(key, value []byte) (added bool) {
	hash := d.hash(key)
	i, found := d.leafFor(hash).search(hash, key)
	if found {
		l := d.ownPath(hash, 0)
		d.size -= l.size()
		l.replace(i, key, value)
		d.size += l.size()
		return false
	}
	l := d.ownPath(hash, 1)
	d.size -= l.size()
	l.insert(i, hash, key, value)
	d.size += l.size()
	if len(l.slots) > splitAbove {
		d.split(hash)
	}
	return true
}

// Delete removes key and reports whether it was there.
func (d *Dict) Delete(key []byte) bool {
	hash := d.hash(key)
	i, found := d.leafFor(hash).search(hash, key)
	if !found {
		return false
	}
	l := d.ownPath(hash, -1)
	d.size -= l.size()
	l.remove(i)
	d.size += l.size()
	if len(l.slots) <= mergeUpTo {
		d.merge(&d.root, hash, topShift)
	}
	return true
}

// At returns the entry of the given rank, which must be below Len. A uniformly
// random rank is a fair pick.
func (d *Dict) At(rank int) (key, value []byte) {
	e := &d.root
	for e.branch != nil {
		edges, i := &e.branch.edges, 0
		for ; rank >= edges[i].count; i++ {
			rank -= edges[i].count
		}
		e = &edges[i]
	}
	return e.leaf.entry(rank)
}

// All yields every entry. The Dict must not be written meanwhile.
func (d *Dict) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		d.root.walk(0, topShift, func(l *leaf, i int) bool { return yield(l.entry(i)) })
	}
}

// Scan visits count entries from cursor on, or a few more where hashes tie, and
// returns the cursor of the rest. Zero starts a scan and ends it. An entry that
// is present throughout a scan is visited exactly once. Cursors are hash
// prefixes below 2^32, good on any Dict with the same seed.
func (d *Dict) Scan(cursor uint64, count int, visit func(key, value []byte)) (next uint64) {
	if cursor > math.MaxUint32 {
		return 0
	}
	last := uint32(cursor)
	d.root.walk(last, topShift, func(l *leaf, i int) bool {
		hash := l.slots[i].hash
		if count <= 0 && hash != last {
			next = uint64(hash)
			return false
		}
		visit(l.entry(i))
		last = hash
		count--
		return true
	})
	return next
}
