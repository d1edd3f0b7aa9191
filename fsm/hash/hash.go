// Package hash is Redis's hash: fields with values and optional deadlines.
//
// A small hash is packed bytes and keeps its fields in the order of insertion.
// One that outgrows them becomes a table, in hash order, and stays one. A Hash
// hides the difference. It knows no clock: fields stay until Purge removes them.
//
// Fields and values that a Hash returns alias it and hold until its next change.
// Those passed in are copied, and must not alias it.
package hash

import (
	"iter"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// Hash is a handle on a stored hash, for the length of one command.
type Hash struct {
	small packed
	large *table
	seed  uint64
}

// Open returns a Hash for reading v. A missing value reads as empty.
func Open(v keyspace.Value) Hash {
	large, _ := v.Object.(*table)
	return Hash{small: v.Packed, large: large}
}

// Edit returns a Hash for changing v, or a new one if v is missing. It changes
// an Object in place, and packed bytes in scratch, which may be nil.
func Edit(v keyspace.Value, scratch []byte, seed uint64) Hash {
	h := Open(v)
	h.seed = seed
	h.small = scratch[:0]
	if h.small = append(h.small, v.Packed...); !v.Exists() {
		h.small = append(h.small, 0, 0)
	}
	return h
}

// Value returns an edited Hash in the form to store.
func (h *Hash) Value() keyspace.Value {
	if h.large != nil {
		return keyspace.Value{Type: keyspace.Hash, Object: h.large}
	}
	h.small.noteNextDeadline()
	return keyspace.Value{Type: keyspace.Hash, Packed: h.small}
}

// Len returns the number of fields.
func (h *Hash) Len() int {
	if h.large != nil {
		return h.large.values.Len()
	}
	return h.small.count()
}

// Get returns the value of field.
func (h *Hash) Get(field []byte) (value []byte, ok bool) {
	if h.large != nil {
		return h.large.values.Get(field)
	}
	offset := h.small.find(field)
	if offset < 0 {
		return nil, false
	}
	_, value = h.small.pair(offset)
	return value, true
}

// Set stores value and reports whether field is new. The field loses its deadline.
func (h *Hash) Set(field, value []byte) (added bool) {
	if added = h.Update(field, value); !added {
		h.SetDeadline(field, 0)
	}
	return added
}

// Update is Set that keeps the field's deadline.
func (h *Hash) Update(field, value []byte) (added bool) {
	if h.large == nil {
		offset := h.small.find(field)
		if h.small.fits(offset, field, value) {
			h.small = h.small.put(offset, field, value)
			return offset < 0
		}
		h.grow()
	}
	return h.large.values.Set(field, value)
}

func (h *Hash) grow() {
	h.large = newTable(h.seed)
	for offset := h.small.start(); offset < len(h.small); offset = h.small.after(offset) {
		field, value := h.small.pair(offset)
		h.large.values.Set(field, value)
		h.large.setDeadline(field, h.small.deadline(offset))
	}
	h.small = nil
}

// Delete removes field and reports whether it was there.
func (h *Hash) Delete(field []byte) bool {
	if h.large != nil {
		h.large.setDeadline(field, 0)
		return h.large.values.Delete(field)
	}
	offset := h.small.find(field)
	if offset >= 0 {
		h.small = h.small.remove(offset)
	}
	return offset >= 0
}

// Deadline returns the deadline of field in Unix milliseconds, or 0 if it has
// none, and whether the field exists.
func (h *Hash) Deadline(field []byte) (deadline int64, ok bool) {
	if h.large != nil {
		_, ok = h.large.values.Get(field)
		return h.large.deadline(field), ok
	}
	offset := h.small.find(field)
	if offset < 0 {
		return 0, false
	}
	return h.small.deadline(offset), true
}

// SetDeadline gives an existing field a positive deadline, or none for 0.
func (h *Hash) SetDeadline(field []byte, deadline int64) {
	if h.large == nil && deadline != 0 && !h.small.fitsDeadline() {
		h.grow()
	}
	if h.large != nil {
		h.large.setDeadline(field, deadline)
	} else if deadline != 0 || h.small.has(timed) {
		h.small = h.small.setDeadline(field, deadline)
	}
}

// Purge removes the fields whose deadline is before now.
func (h *Hash) Purge(now int64) {
	if h.large != nil {
		h.large.purge(now)
	} else {
		h.small = h.small.purge(now)
	}
}

// All yields every field with its value.
func (h *Hash) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(field, value []byte) bool) { h.walk(yield) }
}

func (h *Hash) walk(yield func(field, value []byte) bool) {
	if h.large != nil {
		h.large.values.All()(yield)
		return
	}
	for offset := h.small.start(); offset < len(h.small) && yield(h.small.pair(offset)); {
		offset = h.small.after(offset)
	}
}

// At returns the field that All yields after rank others.
func (h *Hash) At(rank int) (field, value []byte) {
	if h.large != nil {
		return h.large.values.At(rank)
	}
	return h.small.pair(h.small.offsetOf(rank))
}

// Scan is that of dict.Dict, except that a packed hash is visited whole.
func (h *Hash) Scan(cursor uint64, count int, visit func(field, value []byte)) (next uint64) {
	if h.large != nil {
		return h.large.values.Scan(cursor, count, visit)
	}
	for field, value := range h.All() {
		visit(field, value)
	}
	return 0
}

// NextDeadline returns the earliest deadline of a field of v, or 0, in constant time.
func NextDeadline(v keyspace.Value) int64 {
	if large, ok := v.Object.(*table); ok {
		return large.next
	}
	return packed(v.Packed).nextDeadline()
}

// Encoding returns the name of the form in which Redis would hold v.
func Encoding(v keyspace.Value) string {
	switch small := packed(v.Packed); {
	case v.Object != nil || small.has(wide):
		return "hashtable"
	case small.has(timed):
		return "listpackex"
	default:
		return "listpack"
	}
}
