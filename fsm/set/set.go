// Package set is Redis's set, in Redis's three forms and with its limits: a few
// integers in ascending order, a few short strings in the order of insertion,
// or a table in hash order. A set only ever moves to a later form, and a Set
// hides the difference.
//
// Members that a Set returns hold until its next change. Those passed in are
// copied, and only Remove takes one that aliases the Set.
package set

import (
	"iter"
	"strconv"

	"github.com/flotilla-cache/flotilla/fsm/dict"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// MaxDigits is the length of the longest member that is stored as an integer.
const MaxDigits = len("-9223372036854775808")

// Set is a handle on a stored set, for the length of one command. At most one
// of its forms is set.
type Set struct {
	ints  integers
	texts texts
	large *dict.Dict
	seed  uint64
}

// Open returns a Set for reading v. A missing value reads as empty.
func Open(v keyspace.Value) Set {
	switch large, ok := v.Object.(table); {
	case ok:
		return Set{large: large.members}
	case len(v.Packed) > 0 && v.Packed[0] == textsMark:
		return Set{texts: v.Packed}
	default:
		return Set{ints: v.Packed}
	}
}

// Edit returns a Set for changing v, or a new one if v is missing. It changes
// an Object in place, and packed bytes in scratch, which may be nil.
func Edit(v keyspace.Value, scratch []byte, seed uint64) Set {
	if v.Packed = append(scratch[:0], v.Packed...); !v.Exists() {
		v.Packed = append(v.Packed, 1)
	}
	s := Open(v)
	s.seed = seed
	return s
}

// Value returns an edited Set in the form to store.
func (s *Set) Value() keyspace.Value {
	switch {
	case s.large != nil:
		return keyspace.Value{Type: keyspace.Set, Object: table{s.large}}
	case s.texts != nil:
		return keyspace.Value{Type: keyspace.Set, Packed: s.texts}
	default:
		return keyspace.Value{Type: keyspace.Set, Packed: s.ints}
	}
}

// Encoding returns Redis's name for the form of v.
func Encoding(v keyspace.Value) string {
	switch s := Open(v); {
	case s.large != nil:
		return "hashtable"
	case s.texts != nil:
		return "listpack"
	default:
		return "intset"
	}
}

// Weight is the keyspace.Codec's.
func Weight(v keyspace.Value) int { return v.Object.(table).members.Len() * keyspace.ElementWeight }

// Len returns the number of members.
func (s *Set) Len() int {
	switch {
	case s.large != nil:
		return s.large.Len()
	case s.texts != nil:
		return s.texts.count()
	default:
		return s.ints.count()
	}
}

// Has reports whether member is in the set.
func (s *Set) Has(member []byte) (found bool) {
	switch {
	case s.large != nil:
		_, found = s.large.Get(member)
	case s.texts != nil:
		found = s.texts.members().Find(member, 1) >= 0
	default:
		_, found = s.ints.find(member)
	}
	return found
}

// Add reports whether member is new.
func (s *Set) Add(member []byte) (added bool) {
	if s.large != nil {
		return s.large.Set(member, nil)
	}
	if s.Has(member) {
		return false
	}
	switch n, isInteger := resp.ParseInt(member); {
	case s.texts == nil && isInteger && s.Len() < maxIntegers:
		s.ints = s.ints.add(n)
	case s.Len() < maxTexts && len(member) <= maxTextBytes:
		if s.texts == nil {
			s.ints, s.texts = nil, s.ints.toTexts()
		}
		s.texts = s.texts.add(member)
	default:
		large := dict.New(s.seed)
		for old := range s.All() {
			large.Set(old, nil)
		}
		large.Set(member, nil)
		*s = Set{large: large, seed: s.seed}
	}
	return true
}

// Remove reports whether member was there.
func (s *Set) Remove(member []byte) (found bool) {
	switch {
	case s.large != nil:
		found = s.large.Delete(member)
	case s.texts != nil:
		s.texts, found = s.texts.remove(member)
	default:
		s.ints, found = s.ints.remove(member)
	}
	return found
}

// At returns the member that All yields after rank others. If that is stored
// as an integer, its text is appended to digits.
func (s *Set) At(rank int, digits []byte) (member []byte) {
	switch {
	case s.large != nil:
		member, _ = s.large.At(rank)
	case s.texts != nil:
		members := s.texts.members()
		member, _ = members.Next(members.Skip(0, rank))
	default:
		member = strconv.AppendInt(digits, s.ints.at(rank), 10)
	}
	return member
}

// All yields every member. For integers it allocates their text, once.
func (s *Set) All() iter.Seq[[]byte] { return s.AllUsing(nil) }

// AllUsing is All that writes the text of integers into buffer, if it has room.
func (s *Set) AllUsing(buffer []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) { s.walk(buffer, yield) }
}

func (s *Set) walk(buffer []byte, yield func([]byte) bool) {
	switch {
	case s.large != nil:
		s.large.All()(func(member, _ []byte) bool { return yield(member) })
	case s.texts != nil:
		s.texts.members().All()(yield)
	default:
		s.ints.appendTexts(buffer[:0]).All()(yield)
	}
}

// Scan is that of dict.Dict, except that a packed set is visited whole.
func (s *Set) Scan(cursor uint64, count int, visit func(member []byte)) (next uint64) {
	if s.large != nil {
		return s.large.Scan(cursor, count, func(member, _ []byte) { visit(member) })
	}
	for member := range s.All() {
		visit(member)
	}
	return 0
}
