// Package zset is the sorted set: members ordered by score, then by their bytes.
//
// A small one is packed entries in order. A large one is a copy-on-write tree
// of the same entries, with a map from member to score. As in Redis, a set that
// has been large stays so. No score is NaN.
//
// Members that a method returns alias the set and hold until its next change.
// Members passed in are copied, and must not alias it.
package zset

import (
	"iter"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/tree"
)

// A set is packed up to Redis's default limits.
const (
	maxPackedLen    = tree.MaxFlatLen
	maxPackedMember = 64
)

// ZSet is a view of a value, for the length of one command.
type ZSet struct {
	small tree.Tree
	large *object
	seed  uint64
}

// Open returns a view of v that must not be changed. A missing key is empty.
func Open(v keyspace.Value) ZSet {
	large, _ := v.Object.(*object)
	return ZSet{small: tree.Flat(v.Packed), large: large}
}

// Edit returns a view of v to change, and then to store by Value. It builds the
// packed form in scratch, which may be nil. seed is the cluster's hash seed.
func Edit(v keyspace.Value, scratch []byte, seed uint64) ZSet {
	v.Packed = append(scratch[:0], v.Packed...)
	z := Open(v)
	z.seed = seed
	return z
}

// Value returns what to store, and ends the use of the view.
func (z *ZSet) Value() keyspace.Value {
	if z.large != nil {
		return keyspace.Value{Type: keyspace.ZSet, Object: z.large}
	}
	return keyspace.Value{Type: keyspace.ZSet, Packed: z.small.Packed()}
}

func (z *ZSet) entries() *tree.Tree {
	if z.large != nil {
		return &z.large.entries
	}
	return &z.small
}

// Len returns the number of members.
func (z *ZSet) Len() int { return z.entries().Len() }

// Score returns the score of member, if it is in the set.
func (z *ZSet) Score(member []byte) (score float64, ok bool) {
	if z.large != nil {
		encoded, ok := z.large.scores.Get(member)
		if ok {
			_, score = split(encoded)
		}
		return score, ok
	}
	for entry := range z.small.All() {
		// Most entries fail the first test, which needs no decoding.
		if start := len(entry) - len(member); start > 0 && string(entry[start:]) == string(member) {
			if found, score := split(entry); len(found) == len(member) {
				return score, true
			}
		}
	}
	return 0, false
}

// Rank returns the number of members that come before the given one.
func (z *ZSet) Rank(member []byte, score float64) int {
	return z.entries().Search(func(entry []byte) bool { return !precedes(entry, member, score) })
}

// At returns the member at rank, which must be below Len.
func (z *ZSet) At(rank int) (member []byte, score float64) { return split(z.entries().At(rank)) }

// All yields the members and their scores, lowest first.
func (z *ZSet) All() iter.Seq2[[]byte, float64] { return z.Range(0, z.Len(), false) }

// Range yields the members from rank from up to, but not including, to,
// starting with the last of them if reverse is set.
func (z *ZSet) Range(from, to int, reverse bool) iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) { z.walk(from, to, reverse, yield) }
}

func (z *ZSet) walk(from, to int, reverse bool, yield func([]byte, float64) bool) {
	z.entries().Walk(from, to, reverse, func(entry []byte) bool { return yield(split(entry)) })
}

// Scan visits about count members from cursor on, or all of a packed set, and
// returns the cursor of the rest. Zero starts a scan and ends it.
func (z *ZSet) Scan(cursor uint64, count int, visit func(member []byte, score float64)) (next uint64) {
	if z.large == nil {
		for member, score := range z.All() {
			visit(member, score)
		}
		return 0
	}
	return z.large.scores.Scan(cursor, count, func(member, encoded []byte) {
		_, score := split(encoded)
		visit(member, score)
	})
}

// Put gives member a score, and reports whether the member is new.
func (z *ZSet) Put(member []byte, score float64) (added bool) {
	old, exists := z.Score(member)
	if exists {
		z.Move(member, old, score)
	} else {
		z.Insert(member, score)
	}
	return !exists
}

// Insert adds a member that is not in the set.
func (z *ZSet) Insert(member []byte, score float64) {
	if z.large == nil && (z.Len() == maxPackedLen || len(member) > maxPackedMember) {
		large := newObject(z.seed)
		for entry := range z.small.All() {
			large.append(entry)
		}
		z.large = large
	}
	if z.large == nil && score == 0 {
		score = 0 // Redis's packed form drops the sign of a zero
	}
	var buffer [128]byte
	encoded := appendScore(buffer[:0], score)
	if z.large != nil {
		z.large.scores.Set(member, encoded)
	}
	z.entries().Insert(z.Rank(member, score), append(encoded, member...))
}

// Move changes the score of a member from old, which it must have.
func (z *ZSet) Move(member []byte, old, score float64) {
	rank := z.Rank(member, old)
	z.entries().Delete(rank, rank+1)
	z.Insert(member, score)
}

// Remove deletes member, and reports whether it was there.
func (z *ZSet) Remove(member []byte) bool {
	score, exists := z.Score(member)
	if !exists {
		return false
	}
	rank := z.Rank(member, score)
	z.entries().Delete(rank, rank+1)
	if z.large != nil {
		z.large.scores.Delete(member)
	}
	return true
}

// Delete removes the members from rank from up to, but not including, to.
func (z *ZSet) Delete(from, to int) {
	if z.large != nil {
		z.large.delete(from, to)
	} else {
		z.small.Delete(from, to)
	}
}
