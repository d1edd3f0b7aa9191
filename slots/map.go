package slots

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
)

// Shard numbers a shard. Numbers start at 1 and are never reused.
type Shard uint16

// Range is the slots from First to Last, both included.
type Range struct {
	First Slot `json:"first"`
	Last  Slot `json:"last"`
}

// Len returns the number of slots in the range.
func (r Range) Len() int { return int(r.Last) - int(r.First) + 1 }

func (r Range) String() string { return fmt.Sprintf("%d-%d", r.First, r.Last) }

// Split cuts all slots into n ranges whose sizes differ by one at most.
func Split(n int) []Range {
	ranges := make([]Range, n)
	for i := range ranges {
		ranges[i] = Range{Slot(i * Count / n), Slot((i+1)*Count/n - 1)}
	}
	return ranges
}

// Set is a set of slots. The zero value is empty.
type Set [Count / 64]uint64

// SetOf returns the set that holds the given ranges.
func SetOf(ranges ...Range) *Set {
	set := new(Set)
	for _, r := range ranges {
		for slot := r.First; slot <= r.Last; slot++ {
			set[slot/64] |= 1 << (slot % 64)
		}
	}
	return set
}

// Has reports whether slot is in the set.
func (s *Set) Has(slot Slot) bool { return s[slot/64]>>(slot%64)&1 != 0 }

// Len returns the number of slots in the set.
func (s *Set) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// With returns the slots that are in either set.
func (s *Set) With(other *Set) *Set {
	union := *s
	for i, word := range other {
		union[i] |= word
	}
	return &union
}

// Without returns the slots of s that are not in other.
func (s *Set) Without(other *Set) *Set {
	rest := *s
	for i, word := range other {
		rest[i] &^= word
	}
	return &rest
}

// Last returns the n highest slots of the set, or all if it has fewer.
func (s *Set) Last(n int) *Set {
	last := new(Set)
	for i := len(s) - 1; i >= 0 && n > 0; i-- {
		for word := s[i]; word != 0 && n > 0; n-- {
			top := uint64(1) << (bits.Len64(word) - 1)
			last[i], word = last[i]|top, word&^top
		}
	}
	return last
}

// All yields the slots in order.
func (s *Set) All(yield func(Slot) bool) {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			if !yield(Slot(i*64 + bits.TrailingZeros64(word))) {
				return
			}
		}
	}
}

// Ranges returns the set as the fewest ranges, in order.
func (s *Set) Ranges() (ranges []Range) {
	for slot := range s.All {
		if last := len(ranges) - 1; last >= 0 && ranges[last].Last+1 == slot {
			ranges[last].Last = slot
		} else {
			ranges = append(ranges, Range{slot, slot})
		}
	}
	return ranges
}

// Share is a fingerprint of the slots that a shard owns.
type Share uint64

// Whole is the Share of all slots.
const Whole Share = 0

// Share returns the set's fingerprint.
func (s *Set) Share() Share {
	if s.Len() == Count {
		return Whole
	}
	sum := sha256.Sum256(fmt.Append(nil, s.Ranges()))
	return Share(binary.LittleEndian.Uint64(sum[:]) | 1)
}

// Map says which shard owns each slot. It never changes once made: a change of
// ownership makes a new Map with a higher epoch.
type Map struct {
	epoch  uint64
	owners [Count]Shard
	shards []Shard
	shares map[Shard]Share
}

// NewMap builds a Map, and fails unless every slot has exactly one owner.
func NewMap(epoch uint64, owned map[Shard][]Range) (*Map, error) {
	m := &Map{epoch: epoch, shares: make(map[Shard]Share, len(owned))}
	for shard, ranges := range owned {
		for _, r := range ranges {
			if r.First > r.Last || r.Last >= Count {
				return nil, fmt.Errorf("shard %d has the invalid slot range %v", shard, r)
			}
			for slot := r.First; slot <= r.Last; slot++ {
				if m.owners[slot] != 0 {
					return nil, fmt.Errorf("slot %d has two owners", slot)
				}
				m.owners[slot] = shard
			}
		}
		m.shares[shard] = SetOf(ranges...).Share()
	}
	listed := make(map[Shard]bool, len(owned))
	for slot, shard := range m.owners {
		if shard == 0 {
			return nil, fmt.Errorf("slot %d has no owner", slot)
		}
		if !listed[shard] {
			listed[shard] = true
			m.shards = append(m.shards, shard)
		}
	}
	return m, nil
}

// Epoch rises with every change of ownership.
func (m *Map) Epoch() uint64 { return m.epoch }

// Owner returns the shard that owns slot.
func (m *Map) Owner(slot Slot) Shard { return m.owners[slot] }

// Share returns the fingerprint of a shard's slots.
func (m *Map) Share(shard Shard) Share { return m.shares[shard] }

// Shards lists the shards that own slots, in order of their first slot. The
// caller must not change the slice.
func (m *Map) Shards() []Shard { return m.shards }
