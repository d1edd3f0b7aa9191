// Package blob holds string values. A short one is packed in its key's record.
// A long one is a copy-on-write Object of chunks, so that a write costs only the
// bytes that it touches, and stretches never written cost no memory.
package blob

import (
	"iter"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const (
	// MaxLen is the length of the longest string. Callers enforce it.
	MaxLen = 512 << 20
	// maxPacked leaves room for a key in the largest cell outside the Go heap.
	maxPacked = 30 << 10
	// maxEmbedded is the longest string that Redis calls "embstr".
	maxEmbedded = 44
)

// Codec returns what the keyspace must know about strings.
func Codec() keyspace.Codec {
	return keyspace.Codec{
		NewDecoder: func(uint64) keyspace.Decoder { return newObject() },
		Weight:     func(v keyspace.Value) int { return Open(v).Len() },
		Encoding: func(v keyspace.Value) string {
			switch _, isInteger := resp.ParseInt(v.Packed); {
			case isInteger:
				return "int"
			case Open(v).Len() <= maxEmbedded:
				return "embstr"
			default:
				return "raw"
			}
		},
	}
}

// Blob is a view of a string value. The zero Blob is empty.
type Blob struct {
	packed []byte
	large  *object
}

// Open returns a view of v, which is a string or the value of a missing key.
func Open(v keyspace.Value) Blob {
	large, _ := v.Object.(*object)
	return Blob{v.Packed, large}
}

// ValueOf returns text as a value for the gate to store. It may alias text.
func ValueOf(text []byte) keyspace.Value {
	if len(text) <= maxPacked {
		return keyspace.Value{Type: keyspace.String, Packed: text}
	}
	return largeValueOf(text)
}

func largeValueOf(text []byte) keyspace.Value {
	return keyspace.Value{Type: keyspace.String, Object: objectOf(text)}
}

// Value returns the string as the gate stores it.
func (b Blob) Value() keyspace.Value {
	if b.large != nil {
		return keyspace.Value{Type: keyspace.String, Object: b.large}
	}
	return keyspace.Value{Type: keyspace.String, Packed: b.packed}
}

// Len returns the length in bytes.
func (b Blob) Len() int {
	if b.large != nil {
		return b.large.length
	}
	return len(b.packed)
}

// span returns at least one byte from offset on, which must be below Len.
func (b Blob) span(offset int) []byte {
	if b.large != nil {
		return b.large.span(offset)
	}
	return b.packed[offset:]
}

// Pieces yields the bytes from start up to end, or up to Len if that is less, in
// pieces with their offsets. The pieces must not be changed.
func (b Blob) Pieces(start, end int) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for at, end := start, min(end, b.Len()); at < end; {
			piece := b.span(at)
			if !yield(at, piece[:min(len(piece), end-at)]) {
				return
			}
			at += len(piece)
		}
	}
}

// Byte returns the byte at offset, or zero beyond the end.
func (b Blob) Byte(offset int) byte {
	if offset >= b.Len() {
		return 0
	}
	return b.span(offset)[0]
}

// Read fills dst with the bytes from offset on, and with zeros beyond the end.
func (b Blob) Read(dst []byte, offset int) {
	filled := 0
	for _, piece := range b.Pieces(offset, offset+len(dst)) {
		filled += copy(dst[filled:], piece)
	}
	clear(dst[filled:])
}

// Bytes returns the whole string, which must not be changed. It copies a long one.
func (b Blob) Bytes() []byte {
	if b.large == nil {
		return b.packed
	}
	text := make([]byte, b.Len())
	b.Read(text, 0)
	return text
}

// Equal reports whether the string is text.
func (b Blob) Equal(text []byte) bool {
	if b.Len() != len(text) {
		return false
	}
	for at, piece := range b.Pieces(0, len(text)) {
		if string(piece) != string(text[at:at+len(piece)]) {
			return false
		}
	}
	return true
}

// Extend pads the string with zeros if it is shorter than length. A packed one
// moves to scratch, which is empty or where an earlier call moved it.
func (b *Blob) Extend(length int, scratch []byte) {
	switch {
	case length <= b.Len():
	case b.large != nil:
		b.large.length = length
	case length <= maxPacked:
		b.packed = append(append(scratch, b.packed...), make([]byte, length-len(b.packed))...)
	default:
		b.packed, b.large = nil, objectOf(b.packed)
		b.large.length = length
	}
}

// Write overwrites bytes in place, so the value must come from the gate's Edit.
// They must all lie below Len.
func (b Blob) Write(data []byte, offset int) {
	if b.large != nil {
		b.large.write(data, offset)
	} else {
		copy(b.packed[offset:], data)
	}
}
