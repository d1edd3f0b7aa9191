// Package pack is the compact sequence of binary strings that small
// collections, and the chunks of large ones, are made of.
//
// Each element is its length as a uvarint followed by its bytes, so one below
// 128 bytes costs one byte more. There is no header: a run of whole elements
// is itself a Seq, and two of them joined with append are one. Elements are
// addressed by byte offset, from 0 up to len(seq), which is the end.
//
// Elements that a method returns alias the Seq. Methods that return a Seq work
// as append does: in place when the capacity allows, so the caller must own
// the bytes, and the new elements must not alias them.
package pack

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Seq is a sequence of binary strings. The zero value is empty. Methods trust
// the encoding: pass bytes from outside through Check first.
type Seq []byte

// Size returns the number of bytes that an element of the given length takes.
func Size(length int) int { return (bits.Len(uint(length)|1)+6)/7 + length }

// Check returns the number of elements in data, and whether it is a Seq.
func Check(data []byte) (count int, ok bool) {
	r := wire.NewReader(data)
	for r.Len() > 0 {
		before := r.Len()
		if Size(len(r.Bytes())) != before-r.Len() || r.Err() != nil {
			return 0, false
		}
		count++
	}
	return count, true
}

// Next returns the element at offset and the offset of the one after it.
func (s Seq) Next(offset int) (element []byte, next int) {
	length := 0
	for shift := uint(0); ; shift += 7 {
		b := s[offset]
		offset++
		length |= int(b&0x7f) << (shift & 63)
		if b < 0x80 {
			next = offset + length
			return s[offset:next:next], next
		}
	}
}

// Skip returns the offset n elements after offset, or the end if there are fewer.
func (s Seq) Skip(offset, n int) int {
	for ; n > 0 && offset < len(s); n-- {
		_, offset = s.Next(offset)
	}
	return offset
}

// Count returns the number of elements, by walking them.
func (s Seq) Count() int {
	count := 0
	for offset := 0; offset < len(s); count++ {
		_, offset = s.Next(offset)
	}
	return count
}

// Find returns the offset of the first element equal to want, or -1. It looks
// only at the first of every stride elements: 2 searches the keys of pairs.
func (s Seq) Find(want []byte, stride int) int {
	for offset := 0; offset < len(s); {
		element, next := s.Next(offset)
		if string(element) == string(want) {
			return offset
		}
		offset = s.Skip(next, stride-1)
	}
	return -1
}

// All yields the elements from first to last.
func (s Seq) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for offset := 0; offset < len(s); {
			var element []byte
			if element, offset = s.Next(offset); !yield(element) {
				return
			}
		}
	}
}

// Append adds elements at the end.
func (s Seq) Append(elements ...[]byte) Seq {
	for _, element := range elements {
		s = wire.AppendBytes(s, element)
	}
	return s
}

// Insert adds elements before the one at offset.
func (s Seq) Insert(offset int, elements ...[]byte) Seq {
	return s.Splice(offset, offset, elements...)
}

// Replace puts element in place of the one at offset.
func (s Seq) Replace(offset int, element []byte) Seq {
	return s.Splice(offset, s.Skip(offset, 1), element)
}

// Delete removes n elements starting at offset, or as many as there are.
func (s Seq) Delete(offset, n int) Seq { return s.Splice(offset, s.Skip(offset, n)) }

// Splice puts elements in place of those between the offsets from and to.
func (s Seq) Splice(from, to int, elements ...[]byte) Seq {
	end := from
	for _, element := range elements {
		end += Size(len(element))
	}
	if end != to {
		tail := s[to:]
		s = slices.Grow(s, max(0, end-to))[:end+len(tail)]
		copy(s[end:], tail)
	}
	for _, element := range elements {
		from += binary.PutUvarint(s[from:], uint64(len(element)))
		from += copy(s[from:], element)
	}
	return s
}
