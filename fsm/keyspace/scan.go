package keyspace

import (
	"bytes"
	"math/rand/v2"

	"github.com/flotilla-cache/flotilla/slots"
)

// Scan calls visit for about count keys of the current database, from a cursor
// on, and returns the next cursor. It stops early at the first slot that the
// store does not own, and returns 0 after the last slot. A cursor is a position,
// so it is good on every replica, and a scan meets each key that stays exactly
// once. visit must not use the gate or keep the key.
func (g *Gate) Scan(cursor uint64, count int, visit func(key []byte, t Type)) uint64 {
	from := position(cursor << cursorShift)
	owned, end := g.space.ownedSlots(), from.slot()
	// ownsUpTo moves end past slot, unless it meets one that is not owned.
	ownsUpTo := func(slot slots.Slot) bool {
		for end <= slot && owned.Has(end) {
			end++
		}
		return end > slot
	}
	var next, last uint64
	g.walkLive(from, visit, func(pos position) bool {
		if !ownsUpTo(pos.slot()) {
			return false
		}
		at := uint64(pos) >> cursorShift
		if count <= 0 && at != last {
			next = at
			return false
		}
		count, last = count-1, at
		return true
	})
	if next != 0 || ownsUpTo(slots.Count-1) {
		return next
	}
	return uint64(max(slotStart(end), from)) >> cursorShift
}

// Keys calls visit for every key of the current database, as Scan does.
func (g *Gate) Keys(visit func(key []byte, t Type)) {
	g.walkLive(0, visit, func(position) bool { return true })
}

// walkLive visits keys for as long as admit agrees. Those with a passed deadline
// wait until the walk is over, since expiring them changes the index.
func (g *Gate) walkLive(from position, visit func(key []byte, t Type), admit func(position) bool) {
	var due []address
	g.space.walk(g.db, from, func(it item) bool {
		switch {
		case !admit(it.pos):
			return false
		case !g.isDue(&it.Entry):
			visit(it.key, it.Type)
			return true
		default:
			due = append(due, address{bytes.Clone(it.key), it.pos, g.db})
			return g.mayWrite()
		}
	})
	for _, at := range due {
		if e := g.find(at, use{}); e.Exists() {
			visit(at.key, e.Type)
		}
	}
}

// RandomKey returns a key of the current database, or false if there is none.
// It picks a slot and then a place in it, so that keys under one hash tag all
// get their turn.
func (g *Gate) RandomKey(random *rand.Rand) ([]byte, bool) {
	for !g.report.NeedsLog {
		first, ok := g.firstFrom(slotStart(slots.Slot(random.IntN(slots.Count))))
		if !ok {
			if first, ok = g.firstFrom(0); !ok {
				break
			}
		}
		slot := first.pos.slot()
		pick, ok := g.firstFrom(slotStart(slot) | position(random.Uint64()>>slotBits))
		if !ok || pick.pos.slot() != slot {
			pick = first
		}
		if g.find(pick, use{}).Exists() {
			return pick.key, true
		}
		if o, ok := g.space.(*Overlay); ok && o.Err() != nil {
			break
		}
	}
	return nil, false
}

func (g *Gate) firstFrom(from position) (at address, ok bool) {
	g.space.walk(g.db, from, func(it item) bool {
		at, ok = address{bytes.Clone(it.key), it.pos, g.db}, true
		return false
	})
	return at, ok
}
