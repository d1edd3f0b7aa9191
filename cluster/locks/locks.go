// Package locks keeps the key locks that transactions hold in one shard. A lock
// covers a key's name in every database, which spares MOVE, COPY and SELECT any
// special case. Nothing here waits or is safe for concurrent use.
package locks

import "github.com/flotilla-cache/flotilla/slots"

// Claim is a set of locks that are taken together or not at all.
type Claim struct {
	Keys []string
	// All claims the whole shard.
	All bool
	// Shared locks admit each other and plain reads.
	Shared bool
	// Slots claims every key of some slots, and is never shared. A table holds one
	// such claim at most.
	Slots *slots.Set
}

// Empty reports whether the claim locks nothing.
func (c Claim) Empty() bool { return len(c.Keys) == 0 && !c.All && c.Slots == nil }

type holders struct{ shared, exclusive int }

func (h holders) refuse(shared bool) bool { return h.exclusive > 0 || (!shared && h.shared > 0) }

func (h holders) plus(shared bool, n int) holders {
	if shared {
		h.shared += n
	} else {
		h.exclusive += n
	}
	return h
}

// Table counts claims. The zero value is empty.
type Table struct {
	keys map[string]holders
	// whole counts claims on the whole shard, and some counts every claim.
	whole, some holders
	slots       *slots.Set
}

// Empty reports whether the table holds no claim.
func (t *Table) Empty() bool { return t.some == holders{} }

// Refuses reports whether key may not be written or, if shared, read.
func (t *Table) Refuses(key []byte, shared bool) bool {
	return t.whole.refuse(shared) || t.keys[string(key)].refuse(shared) || t.fences(key)
}

func (t *Table) fences(key []byte) bool { return t.slots != nil && t.slots.Has(slots.Of(key)) }

// RefusesWhole reports whether a lock on the whole shard, or on slots, keeps readers out.
func (t *Table) RefusesWhole() bool { return t.whole.refuse(true) || t.slots != nil }

// Conflicts reports whether claim cannot be held beside those in the table.
func (t *Table) Conflicts(claim Claim) bool {
	if claim.All {
		return t.some.refuse(claim.Shared)
	}
	if claim.Slots != nil {
		for key := range t.keys {
			if claim.Slots.Has(slots.Of([]byte(key))) {
				return true
			}
		}
		return t.whole.refuse(false)
	}
	for _, key := range claim.Keys {
		if t.whole.refuse(claim.Shared) || t.keys[key].refuse(claim.Shared) || t.slots != nil && t.fences([]byte(key)) {
			return true
		}
	}
	return false
}

// Add puts claim in the table, whatever it conflicts with.
func (t *Table) Add(claim Claim) { t.count(claim, 1) }

// Extend adds more to a claim that is in the table. The two must be of one kind,
// and not both claim the whole shard.
func (t *Table) Extend(held *Claim, more Claim) {
	if more.Empty() {
		return
	}
	t.Add(more)
	if !held.Empty() {
		t.some = t.some.plus(more.Shared, -1)
	}
	*held = Claim{append(held.Keys, more.Keys...), held.All || more.All, more.Shared, more.Slots}
}

// Remove undoes an Add of the same claim.
func (t *Table) Remove(claim Claim) { t.count(claim, -1) }

func (t *Table) count(claim Claim, n int) {
	if claim.Empty() {
		return
	}
	t.some = t.some.plus(claim.Shared, n)
	if claim.All {
		t.whole = t.whole.plus(claim.Shared, n)
	}
	if claim.Slots != nil {
		if t.slots = claim.Slots; n < 0 {
			t.slots = nil
		}
	}
	if t.keys == nil {
		t.keys = make(map[string]holders)
	}
	for _, key := range claim.Keys {
		if h := t.keys[key].plus(claim.Shared, n); h == (holders{}) {
			delete(t.keys, key)
		} else {
			t.keys[key] = h
		}
	}
}
