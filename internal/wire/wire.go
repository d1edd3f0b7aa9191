// Package wire holds the primitives of Flotilla's binary formats. Write with
// encoding/binary's Append functions and those here; read with a Reader, which
// trusts no length.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports input that ends early, has bytes left over or holds an
// impossible value.
var ErrMalformed = errors.New("malformed data")

// AppendBytes appends data behind its length.
func AppendBytes[T ~string | ~[]byte](dst []byte, data T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

// AppendUint64 appends eight bytes, little-endian.
func AppendUint64(dst []byte, n uint64) []byte { return binary.LittleEndian.AppendUint64(dst, n) }

// AppendCount appends a count or a length, which must not be negative.
func AppendCount(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

// AppendBool appends one byte.
func AppendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// Reader decodes a byte slice. After the first failure every read gives zero,
// so callers check Err or Finish once. Returned slices alias the input.
type Reader struct {
	data   []byte
	failed bool
}

// NewReader returns a Reader of data.
func NewReader(data []byte) Reader { return Reader{data: data} }

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.data, r.failed = nil, true }

// Err returns ErrMalformed if any read failed.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// Finish is Err, and also fails if bytes are left.
func (r *Reader) Finish() error {
	if len(r.data) > 0 {
		return ErrMalformed
	}
	return r.Err()
}

// Len returns the number of unread bytes.
func (r *Reader) Len() int { return len(r.data) }

// Take reads n bytes.
func (r *Reader) Take(n int) []byte {
	if uint(n) > uint(len(r.data)) {
		r.Fail()
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

// Rest reads all that is left.
func (r *Reader) Rest() []byte { return r.Take(len(r.data)) }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Take(1); b != nil {
		return b[0]
	}
	return 0
}

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint64 reads what AppendUint64 wrote.
func (r *Reader) Uint64() uint64 {
	if b := r.Take(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// Uvarint reads what binary.AppendUvarint wrote.
func (r *Reader) Uvarint() uint64 {
	if len(r.data) > 0 && r.data[0] < 0x80 {
		n := r.data[0]
		r.data = r.data[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint(r.data)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.data = r.data[size:]
	return n
}

// Varint reads what binary.AppendVarint wrote.
func (r *Reader) Varint() int64 {
	zigzag := r.Uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Count reads the number of items that follow, each of at least one byte, so
// the result is safe to allocate by.
func (r *Reader) Count() int {
	n := r.Uvarint()
	if n > uint64(len(r.data)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote.
func (r *Reader) Bytes() []byte { return r.Take(r.Count()) }

// Text reads what AppendBytes wrote, as a string of its own.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Strings reads what AppendStrings wrote, as strings of their own.
func (r *Reader) Strings() []string { return ReadList(r, (*Reader).Text) }

// ReadList reads a count and then that many items.
func ReadList[T any](r *Reader, read func(*Reader) T) []T {
	var items []T
	for n := r.Count(); n > 0 && !r.failed; n-- {
		items = append(items, read(r))
	}
	return items
}

// AppendStrings appends a list of strings behind their count.
func AppendStrings[T ~string | ~[]byte](dst []byte, list []T) []byte {
	dst = AppendCount(dst, len(list))
	for _, item := range list {
		dst = AppendBytes(dst, item)
	}
	return dst
}

// AppendNumbers appends a list of numbers, none negative, behind their count.
func AppendNumbers[T ~int | ~uint16 | ~uint64](dst []byte, list []T) []byte {
	dst = AppendCount(dst, len(list))
	for _, n := range list {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

// ReadNumbers reads what AppendNumbers wrote.
func ReadNumbers[T ~uint16 | ~uint64](r *Reader) []T {
	return ReadList(r, func(r *Reader) T { return T(r.Uvarint()) })
}
