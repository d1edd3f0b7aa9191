package set

import (
	"cmp"
	"iter"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// Intersection yields the members that are in all of sets, which it reorders.
// It costs the size of the smallest set times the number of sets.
func Intersection(sets []Set) iter.Seq[[]byte] {
	slices.SortStableFunc(sets, func(a, b Set) int { return cmp.Compare(a.Len(), b.Len()) })
	return func(yield func([]byte) bool) {
		for member := range sets[0].All() {
			if allAgree(sets[1:], member, true) && !yield(member) {
				return
			}
		}
	}
}

// allAgree reports whether member is in every one of sets, or else in none.
func allAgree(sets []Set, member []byte, present bool) bool {
	for i := range sets {
		if sets[i].Has(member) != present {
			return false
		}
	}
	return true
}

// AddIntersection adds the members of Intersection(sets).
func (s *Set) AddIntersection(sets []Set) {
	for member := range Intersection(sets) {
		s.Add(member)
	}
}

// AddUnion adds the members of all of sets.
func (s *Set) AddUnion(sets []Set) {
	for i := range sets {
		for member := range sets[i].All() {
			s.Add(member)
		}
	}
}

// AddDifference adds the members of the first of sets that are in no other. It
// costs no more than the total size of the sets.
func (s *Set) AddDifference(sets []Set) {
	first, others := &sets[0], sets[1:]
	// Asking every set about every member would be quadratic for many small
	// sets, so those that are smaller than the first are asked as one.
	small := Edit(keyspace.Value{}, nil, s.seed)
	var asked []Set
	for i := range others {
		if len(others) > 2 && others[i].Len() < first.Len() {
			small.AddUnion(others[i : i+1])
		} else {
			asked = append(asked, others[i])
		}
	}
	for member := range first.All() {
		if !small.Has(member) && allAgree(asked, member, false) {
			s.Add(member)
		}
	}
}
