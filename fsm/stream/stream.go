// Package stream is Redis's stream: a log of entries in order of ID, with
// consumer groups that track what was delivered and not yet acknowledged.
//
// Entries, groups, consumers and pending lists are all copy-on-write trees, so
// Clone takes constant time. Reads change nothing and may run side by side.
package stream

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Stream is a stream. Make one with New.
type Stream struct {
	// Last is the ID that new entries must exceed. It is never below an entry's.
	Last ID
	// MaxDeleted is the highest ID that Delete has removed.
	MaxDeleted ID
	// Added counts all entries ever added.
	Added int64

	length int64
	size   int
	nodes  *btree.BTreeG[node]
	groups btree.Map[string, *Group]
	// generation rises in both streams at each Clone. A group that bears an
	// older one may be shared, and is copied before it is changed.
	generation uint64
}

const streamOverhead = 320

// New returns an empty stream.
func New() *Stream {
	return &Stream{size: streamOverhead, nodes: newTree(func(a, b node) bool { return a.base.Less(b.base) })}
}

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: 16})
}

// Clone implements keyspace.Object.
func (s *Stream) Clone() keyspace.Object {
	s.generation++
	clone := *s
	clone.nodes, clone.groups = s.nodes.Copy(), *s.groups.Copy()
	if tail, ok := clone.nodes.Max(); ok {
		tail.entries = slices.Clip(tail.entries)
		clone.nodes.Set(tail)
	}
	return &clone
}

// Size implements keyspace.Object.
func (s *Stream) Size() int { return s.size }

// Len returns the number of entries.
func (s *Stream) Len() int64 { return s.length }

// Nodes returns the number of nodes that hold the entries.
func (s *Stream) Nodes() int { return s.nodes.Len() }

// Add appends an entry, whose ID must exceed Last. Its names and values
// alternate in pairs, which it copies.
func (s *Stream) Add(id ID, pairs [][]byte) {
	tail, ok := s.nodes.Max()
	if ok && tail.hasRoom(pairs) {
		s.size -= tail.size()
	} else {
		if cap(tail.entries) > len(tail.entries) {
			tail.entries = joined(tail.entries, nil)
			s.nodes.Set(tail)
		}
		// The next node will probably be as large, so spare it the growing.
		expected := min(len(tail.entries)+len(tail.entries)/8, 4096)
		tail = newNode(id, pairs)
		tail.entries = make([]byte, 0, expected)
	}
	tail.add(id, pairs)
	s.nodes.Set(tail)
	s.Last, s.Added, s.length, s.size = id, s.Added+1, s.length+1, s.size+tail.size()
}

// update stores a node from which entries were removed.
func (s *Stream) update(n node) {
	var old node
	if n.count == 0 {
		old, _ = s.nodes.Delete(n)
	} else {
		old, _ = s.nodes.Set(n)
		s.size += n.size()
	}
	s.size -= old.size()
	s.length -= int64(old.count - n.count)
}

// nodeOf returns the only node that can hold id, or an empty one.
func (s *Stream) nodeOf(id ID) (found node) {
	s.nodes.Descend(node{base: id}, func(n node) bool {
		found = n
		return false
	})
	return found
}

// Delete removes an entry, and reports whether it was there.
func (s *Stream) Delete(id ID) bool {
	n := s.nodeOf(id)
	if !n.remove(id) {
		return false
	}
	s.update(n)
	if s.MaxDeleted.Less(id) {
		s.MaxDeleted = id
	}
	return true
}

// Trim says which of the oldest entries to remove.
type Trim struct {
	// Entries go while there are more than MaxLen, or they are below MinID.
	MaxLen int64
	MinID  ID
	// Approximate removes whole nodes only, with no more than Limit entries
	// between them unless that is zero.
	Approximate bool
	Limit       int64
}

// Trim removes old entries, and returns how many.
func (s *Stream) Trim(t Trim) int64 {
	before := s.length
	for s.length > 0 {
		head, _ := s.nodes.Min()
		left := s.length - int64(head.count)
		if t.Limit > 0 && before-left > t.Limit {
			break
		}
		if left < t.MaxLen && !head.newest.Less(t.MinID) {
			if !t.Approximate {
				s.trimWithin(head, t)
			}
			break
		}
		s.update(node{base: head.base})
	}
	return before - s.length
}

func (s *Stream) trimWithin(head node, t Trim) {
	r := wire.NewReader(head.entries)
	for length := s.length; r.Len() > 0 && (head.read(&r).ID.Less(t.MinID) || length > t.MaxLen); length-- {
		head.entries, head.count = head.entries[len(head.entries)-r.Len():], head.count-1
	}
	s.update(head)
}

// Range yields the entries from low to high inclusive, or from high to low if
// reverse is set. Entries may not be added or removed meanwhile.
func (s *Stream) Range(low, high ID, reverse bool) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if reverse {
			s.descend(low, high, yield)
		} else {
			s.ascend(low, high, yield)
		}
	}
}

func (s *Stream) ascend(low, high ID, yield func(Entry) bool) {
	s.nodes.Ascend(s.nodeOf(low), func(n node) bool {
		if n.newest.Less(low) {
			return true
		}
		for e := range n.all {
			if high.Less(e.ID) || (!e.ID.Less(low) && !yield(e)) {
				return false
			}
		}
		return true
	})
}

func (s *Stream) descend(low, high ID, yield func(Entry) bool) {
	s.nodes.Descend(node{base: high}, func(n node) bool {
		for e := range n.backward {
			if e.ID.Less(low) || (!high.Less(e.ID) && !yield(e)) {
				return false
			}
		}
		return true
	})
}

// Get returns the entry with an ID.
func (s *Stream) Get(id ID) (Entry, bool) { return first(s.Range(id, id, false)) }

// Oldest returns the first entry, or the zero Entry.
func (s *Stream) Oldest() (Entry, bool) {
	head, _ := s.nodes.Min()
	return first(head.all)
}

// Newest returns the last entry, or the zero Entry.
func (s *Stream) Newest() (Entry, bool) {
	tail, _ := s.nodes.Max()
	return first(tail.backward)
}

func first[T any](values iter.Seq[T]) (value T, ok bool) {
	for value = range values {
		return value, true
	}
	return value, false
}

// HasAfter reports whether some entry's ID exceeds id.
func (s *Stream) HasAfter(id ID) bool {
	if s.length == 0 || !id.Less(s.Last) {
		return false
	}
	tail, _ := s.nodes.Max()
	for e := range tail.all {
		if id.Less(e.ID) {
			return true
		}
	}
	return false
}
