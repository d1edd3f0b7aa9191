package zset

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"slices"
)

// Source is an input of the algebra. The members that it yields must stay valid.
type Source interface {
	Len() int
	Score(member []byte) (score float64, ok bool)
	All() iter.Seq2[[]byte, float64]
}

// Weighted is a Source whose scores are multiplied by Weight.
type Weighted struct {
	Source
	Weight float64
}

// weigh rounds the product, so that no processor fuses it with a later sum.
func (w Weighted) weigh(score float64) float64 { return float64(score * w.Weight) }

// Scored is a member of a result, which aliases a Source.
type Scored struct {
	Member []byte
	Score  float64
}

// Sort puts members in the order of a sorted set.
func Sort(members []Scored) {
	slices.SortFunc(members, func(a, b Scored) int {
		if a.Score != b.Score {
			return cmp.Compare(a.Score, b.Score)
		}
		return bytes.Compare(a.Member, b.Member)
	})
}

// Aggregate says how the scores of one member in several sources become one.
type Aggregate uint8

// The ways to aggregate.
const (
	Sum Aggregate = iota
	Min
	Max
)

// combine ignores a next that is NaN, except in a sum, which becomes 0.
func (a Aggregate) combine(total, next float64) float64 {
	switch {
	case a == Sum:
		return zeroIfNaN(total + next)
	case (a == Min && next < total) || (a == Max && next > total):
		return next
	}
	return total
}

func zeroIfNaN(score float64) float64 {
	if math.IsNaN(score) {
		return 0
	}
	return score
}

// smallestFirst is the order in which Redis adds scores, which decides their rounding.
func smallestFirst(sources []Weighted) {
	slices.SortStableFunc(sources, func(a, b Weighted) int { return cmp.Compare(a.Len(), b.Len()) })
}

// Union returns the members of any of sources, unsorted. It reorders sources.
func Union(sources []Weighted, aggregate Aggregate) []Scored {
	smallestFirst(sources)
	atLeast := sources[len(sources)-1].Len()
	members, positions := make([]Scored, 0, atLeast), make(map[string]int, atLeast)
	for _, source := range sources {
		for member, score := range source.All() {
			score = zeroIfNaN(source.weigh(score))
			if i, seen := positions[string(member)]; seen {
				members[i].Score = aggregate.combine(members[i].Score, score)
			} else {
				positions[string(member)] = len(members)
				members = append(members, Scored{member, score})
			}
		}
	}
	return members
}

// Intersection yields the members of all of sources, unsorted. It reorders sources.
func Intersection(sources []Weighted, aggregate Aggregate) iter.Seq[Scored] {
	smallestFirst(sources)
	return func(yield func(Scored) bool) {
	members:
		for member, score := range sources[0].All() {
			total := zeroIfNaN(sources[0].weigh(score))
			for _, other := range sources[1:] {
				score, ok := other.Score(member)
				if !ok {
					continue members
				}
				total = aggregate.combine(total, other.weigh(score))
			}
			if !yield(Scored{member, total}) {
				return
			}
		}
	}
}

// Difference returns the members of the first of sources that are in no other,
// unsorted and unweighted. It costs no more than the total size of the sources.
func Difference(sources []Weighted) []Scored {
	first := sources[0]
	// Each other source is either asked about every member, or read once.
	var asked []Source
	excluded := map[string]bool{}
	for _, other := range sources[1:] {
		if other.Len() >= first.Len()/2 {
			asked = append(asked, other.Source)
			continue
		}
		for member := range other.All() {
			excluded[string(member)] = true
		}
	}
	var members []Scored
	for member, score := range first.All() {
		has := func(other Source) bool {
			_, ok := other.Score(member)
			return ok
		}
		if !excluded[string(member)] && !slices.ContainsFunc(asked, has) {
			members = append(members, Scored{member, score})
		}
	}
	return members
}
