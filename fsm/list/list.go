// Package list is the list type: packed bytes while it is short, and a
// copy-on-write tree once it is long. Which form a list has depends only on the
// commands that made it.
//
// Elements that a method returns alias the list and hold until its next change.
// Elements passed in are copied, and must not alias it.
package list

import (
	"bytes"
	"iter"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/pack"
	"github.com/flotilla-cache/flotilla/fsm/tree"
)

// A list is packed up to these limits. It is packed again only at half of them,
// so that one whose length hovers does not keep changing form.
const (
	maxPackedLen   = tree.MaxFlatLen
	maxPackedBytes = 8 << 10
)

// List is a view of a value, for the length of one command.
type List struct {
	small   tree.Tree
	large   *object
	scratch []byte
}

// Open returns a view of v that must not be changed. A missing key is empty.
func Open(v keyspace.Value) List {
	large, _ := v.Object.(*object)
	return List{small: tree.Flat(v.Packed), large: large}
}

// Edit returns a view of v to change, and then to store by Value. It builds the
// packed form in scratch, which may be nil.
func Edit(v keyspace.Value, scratch []byte) List {
	v.Packed = append(scratch[:0], v.Packed...)
	l := Open(v)
	l.scratch = scratch
	return l
}

// Value returns what to store, and ends the use of the view.
func (l *List) Value() keyspace.Value {
	if l.large == nil {
		return keyspace.Value{Type: keyspace.List, Packed: l.small.Packed()}
	}
	if !l.hasShrunk() {
		return keyspace.Value{Type: keyspace.List, Object: l.large}
	}
	small := tree.Flat(l.scratch[:0])
	for element := range l.All() {
		small.Append(element)
	}
	return keyspace.Value{Type: keyspace.List, Packed: small.Packed()}
}

func (l *List) hasShrunk() bool {
	if l.Len() > maxPackedLen/2 {
		return false
	}
	size := 0
	for element := range l.All() {
		if size += pack.Size(len(element)); size > maxPackedBytes/2 {
			return false
		}
	}
	return true
}

func (l *List) elements() *tree.Tree {
	if l.large != nil {
		return &l.large.elements
	}
	return &l.small
}

// Len returns the number of elements.
func (l *List) Len() int { return l.elements().Len() }

// At returns the element at index, which must be below Len.
func (l *List) At(index int) []byte { return l.elements().At(index) }

// All yields the elements from head to tail.
func (l *List) All() iter.Seq[[]byte] { return l.Range(0, l.Len(), false) }

// Range yields the elements from index from up to, but not including, to,
// starting with the last of them if reverse is set.
func (l *List) Range(from, to int, reverse bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) { l.elements().Walk(from, to, reverse, yield) }
}

// Find yields the indexes of want among the first limit elements, counted from
// the head, or from the tail if reverse is set.
func (l *List) Find(want []byte, limit int, reverse bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		from, to, index, step := 0, min(limit, l.Len()), -1, 1
		if reverse {
			from, to, index, step = l.Len()-to, l.Len(), l.Len(), -1
		}
		l.elements().Walk(from, to, reverse, func(element []byte) bool {
			index += step
			return !bytes.Equal(element, want) || yield(index)
		})
	}
}

// Push adds element at the tail.
func (l *List) Push(element []byte) { l.Insert(l.Len(), element) }

// Insert adds element so that it has the given index, from 0 to Len.
func (l *List) Insert(index int, element []byte) {
	if l.large == nil && (l.Len() == maxPackedLen || l.small.FlatBytes()+pack.Size(len(element)) > maxPackedBytes) {
		large := &object{}
		for element := range l.All() {
			large.elements.Append(element)
		}
		l.large = large
	}
	l.elements().Insert(index, element)
}

// Set puts element in place of the one at index.
func (l *List) Set(index int, element []byte) {
	l.Delete(index, index+1)
	l.Insert(index, element)
}

// Delete removes the elements from index from up to, but not including, to.
func (l *List) Delete(from, to int) { l.elements().Delete(from, to) }

// Remove deletes up to limit elements equal to want, those nearest the head or,
// if reverse is set, the tail. It returns how many there were.
func (l *List) Remove(want []byte, limit int, reverse bool) int {
	indexes := make([]int, 0, 16)
	for index := range l.Find(want, l.Len(), reverse) {
		if indexes = append(indexes, index); len(indexes) == limit {
			break
		}
	}
	if !reverse {
		slices.Reverse(indexes)
	}
	// From the tail, so that the other indexes stay right, and a run at a time.
	for rest := indexes; len(rest) > 0; {
		run := 1
		for run < len(rest) && rest[run] == rest[0]-run {
			run++
		}
		l.Delete(rest[run-1], rest[0]+1)
		rest = rest[run:]
	}
	return len(indexes)
}
