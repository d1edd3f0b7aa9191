package keyspace

import (
	"bytes"
	"math"

	"github.com/flotilla-cache/flotilla/slots"
)

// removalCost is the budget that dropping one key takes.
const removalCost = 3

// hiddenState describes the keys of slots that the store does not own. No walk,
// count, sweep or eviction sees them, so only a caller that names one meets it.
type hiddenState struct {
	// kept are slots on their way in or out, or nil.
	kept *slots.Set
	// strays says that other slots may have keys too. Each replica drops those at
	// its own pace, from strayAt on.
	strays  bool
	strayAt slots.Slot
}

// Assign says which slots the store owns, and of which others, if any, it keeps
// the keys. All other keys are gone, even if their slots come back before
// Maintain has freed them. It needs the write lock.
func (s *Store) Assign(owned, kept *slots.Set) {
	for slot := range slots.Slot(slots.Count) {
		if s.hidden.strays && !s.holds(slot) && (owned.Has(slot) || kept != nil && kept.Has(slot)) {
			s.emptySlot(slot, math.MaxInt)
		}
	}
	s.owned, s.hidden = *owned, hiddenState{kept: kept, strays: true}
}

func (s *Store) holds(slot slots.Slot) bool {
	return s.owned.Has(slot) || s.hidden.kept != nil && s.hidden.kept.Has(slot)
}

func (s *Store) hides() bool { return s.hidden.strays || s.hidden.kept != nil }

func (s *Store) isHidden(key []byte) bool { return s.hides() && !s.owned.Has(slots.Of(key)) }

// dropStrays returns what is left of the budget.
func (s *Store) dropStrays(budget int) int {
	for h := &s.hidden; h.strays; h.strays = h.strayAt < slots.Count {
		if !s.holds(h.strayAt) {
			if budget = s.emptySlot(h.strayAt, budget); budget <= 0 {
				break
			}
		}
		h.strayAt++
	}
	return budget
}

func (s *Store) emptySlot(slot slots.Slot, budget int) int {
	var doomed []address
	for _, d := range &s.dbs {
		for d != nil && len(d.slots[slot].root) > 0 && budget > 0 {
			doomed = doomed[:0]
			d.walk(slotStart(slot), func(it item) bool {
				if it.pos.slot() == slot {
					doomed = append(doomed, address{key: bytes.Clone(it.key), pos: it.pos})
				}
				return it.pos.slot() == slot && len(doomed) < 8*bucketWidth
			})
			for _, at := range doomed {
				d.remove(at.key, at.pos)
			}
			if budget -= removalCost * len(doomed); len(doomed) == 0 {
				break
			}
		}
	}
	return budget
}

// walkOwned is a database's walk that leaps over hidden slots.
func (s *Store) walkOwned(d *database, from position, visit func(item) bool) {
	for slot, leapt := from.slot(), true; leapt; {
		for slot < slots.Count && !s.owned.Has(slot) {
			slot++
		}
		if slot == slots.Count {
			return
		}
		leapt = false
		d.walk(max(from, slotStart(slot)), func(it item) bool {
			slot = it.pos.slot()
			leapt = !s.owned.Has(slot)
			return !leapt && visit(it)
		})
	}
}

// Hidden counts a database's keys that Stats includes though their slots are not
// owned, and those of them with a deadline. It needs the read lock.
func (s *Store) Hidden(db int) (keys, expires int) {
	d := s.dbs[db]
	if d == nil || !s.hides() {
		return 0, 0
	}
	for slot := range slots.Slot(slots.Count) {
		if !s.owned.Has(slot) {
			keys, expires = keys+int(d.inSlot[slot].keys), expires+int(d.inSlot[slot].expires)
		}
	}
	return keys, expires
}
