package keyspace

import (
	"bytes"
	"cmp"

	"github.com/zeebo/xxh3"

	"github.com/flotilla-cache/flotilla/slots"
)

// position is a key's place in the order of scans and snapshots: its slot,
// followed by 50 bits of its seeded hash.
type position uint64

const (
	slotBits = 14
	hashBits = 64 - slotBits
	// cursorShift leaves 53 bits of a position, which JavaScript can hold.
	cursorShift = 64 - 53
)

func positionOf(seed uint64, slot slots.Slot, key []byte) position {
	return slotStart(slot) | position(xxh3.HashSeed(key, seed)>>slotBits)
}

func slotStart(slot slots.Slot) position { return position(slot) << hashBits }

func (p position) slot() slots.Slot { return slots.Slot(p >> hashBits) }

// CursorSlot returns the slot at which a SCAN cursor goes on.
func CursorSlot(cursor uint64) slots.Slot { return position(cursor << cursorShift).slot() }

// SlotCursor returns the SCAN cursor at which a slot begins.
func SlotCursor(slot slots.Slot) uint64 { return uint64(slotStart(slot)) >> cursorShift }

// address names a key and says where to look for it.
type address struct {
	key []byte
	pos position
	db  int
}

// item is a key met on a walk.
type item struct {
	key []byte
	pos position
	Entry
}

func compareItems(a, b item) int {
	if a.pos != b.pos {
		return cmp.Compare(a.pos, b.pos)
	}
	return bytes.Compare(a.key, b.key)
}
