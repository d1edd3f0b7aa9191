package zset

import (
	"bytes"
	"sort"
)

// ScoreBound is one end of a range of scores.
type ScoreBound struct {
	Score     float64
	Exclusive bool
}

// ScoreRanks returns the ranks of the members between two scores: from the
// first of them up to, but not including, to.
func (z *ZSet) ScoreRanks(low, high ScoreBound) (from, to int) {
	from = z.rankOfScore(low.Score, low.Exclusive)
	return from, max(from, z.rankOfScore(high.Score, !high.Exclusive))
}

// rankOfScore counts the members below bound, with or without those at it.
func (z *ZSet) rankOfScore(bound float64, withEqual bool) int {
	return z.entries().Search(func(entry []byte) bool {
		_, score := split(entry)
		return score > bound || (score == bound && !withEqual)
	})
}

// LexBound is one end of a range of members.
type LexBound struct {
	Member    []byte
	Exclusive bool
	// Infinite is -1 for a bound below every member, 1 for one above, or else 0.
	Infinite int
}

// excludes reports whether member lies outside a range that has b as its lower
// end, for side -1, or its upper end, for side 1.
func (b LexBound) excludes(member []byte, side int) bool {
	order := -b.Infinite
	if order == 0 {
		order = bytes.Compare(member, b.Member)
	}
	return order == side || (order == 0 && b.Exclusive)
}

// LexRanks is ScoreRanks for a range of members, which is meant for a set whose
// scores are all equal. In any other the result is arbitrary, and may depend on
// whether the caller will walk it in reverse, but is the same on every replica.
func (z *ZSet) LexRanks(low, high LexBound, reverse bool) (from, to int) {
	n := z.Len()
	if n == 0 {
		return 0, 0
	}
	first, firstScore := z.At(0)
	last, lastScore := z.At(n - 1)
	if low.excludes(last, -1) || high.excludes(first, 1) {
		return 0, 0
	}
	if z.large == nil {
		return z.walkLexRanks(low, high, reverse)
	}
	search := func(reached func(member []byte) bool) int {
		inEntry := func(entry []byte) bool {
			member, _ := split(entry)
			return reached(member)
		}
		if firstScore == lastScore {
			return z.large.entries.Search(inEntry)
		}
		// The members are not in order, so Search would follow the tree's shape.
		return sort.Search(n, func(rank int) bool { return inEntry(z.large.entries.At(rank)) })
	}
	from = search(func(member []byte) bool { return !low.excludes(member, -1) })
	return from, max(from, search(func(member []byte) bool { return high.excludes(member, 1) }))
}

// walkLexRanks skips to the near bound and takes members until one passes the
// far bound, which is what Redis gives for a small set even if its scores differ.
func (z *ZSet) walkLexRanks(near, far LexBound, reverse bool) (from, to int) {
	side := 1
	if reverse {
		near, far, side = far, near, -1
	}
	skipped, taken := 0, 0
	for member := range z.Range(0, z.Len(), reverse) {
		if taken == 0 && near.excludes(member, -side) {
			skipped++
			continue
		}
		if far.excludes(member, side) {
			break
		}
		taken++
	}
	if reverse {
		skipped = z.Len() - skipped - taken
	}
	return skipped, skipped + taken
}
