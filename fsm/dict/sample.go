package dict

import (
	"iter"
	"math/rand/v2"
)

// Sample yields count distinct ranks below n, or all n if count is larger, with
// every choice and order equally likely. It takes O(count) time and memory.
func Sample(random *rand.Rand, n, count int) iter.Seq[int] {
	return func(yield func(int) bool) {
		// A Fisher-Yates shuffle that stores only the places it has disturbed.
		moved := map[int]int{}
		at := func(place int) int {
			if rank, ok := moved[place]; ok {
				return rank
			}
			return place
		}
		for i := range min(count, n) {
			place := i + random.IntN(n-i)
			if !yield(at(place)) {
				return
			}
			moved[place] = at(i)
		}
	}
}
