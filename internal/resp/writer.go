// Package resp reads and writes the Redis protocol, versions 2 and 3.
package resp

import (
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Version is a protocol version.
type Version uint8

// The protocol versions.
const (
	V2 Version = 2
	V3 Version = 3
)

// Writer appends replies to Buf. Each method names a RESP3 type and falls back
// to what Redis sends in RESP2. The zero value writes RESP2.
type Writer struct {
	Buf     []byte
	Version Version
}

// RESP3 reports whether the client speaks RESP3, for replies whose shape differs.
func (w *Writer) RESP3() bool { return w.Version == V3 }

// Raw appends a reply that is already encoded.
func (w *Writer) Raw(reply []byte) { w.Buf = wire.Append(w.Buf, reply) }

// OK writes +OK.
func (w *Writer) OK() { w.Buf = redcon.AppendOK(w.Buf) }

// Simple writes a status. Line breaks in it become spaces.
func (w *Writer) Simple(text string) { w.Buf = redcon.AppendString(w.Buf, text) }

// Error writes an error whose text starts with its code, as in "ERR syntax
// error". Line breaks in it become spaces.
func (w *Writer) Error(text string) { w.Buf = redcon.AppendError(w.Buf, text) }

// Int writes an integer.
func (w *Writer) Int(n int64) { w.Buf = redcon.AppendInt(w.Buf, n) }

// Count writes a length or a count as an integer.
func (w *Writer) Count(n int) { w.Int(int64(n)) }

// Flag writes the integer 1 or 0.
func (w *Writer) Flag(set bool) {
	if set {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Bulk writes a binary string.
func (w *Writer) Bulk(data []byte) { w.Buf = redcon.AppendBulk(w.Buf, data) }

// BulkString writes a binary string.
func (w *Writer) BulkString(text string) { w.Buf = redcon.AppendBulkString(w.Buf, text) }

// BulkInt writes an integer as a binary string.
func (w *Writer) BulkInt(n int64) {
	var digits [20]byte
	w.Bulk(strconv.AppendInt(digits[:0], n, 10))
}

// BulkHeader starts a binary string whose size bytes follow through Raw, and
// which BulkEnd closes.
func (w *Writer) BulkHeader(size int) { w.header('$', size) }

// BulkEnd closes what BulkHeader started.
func (w *Writer) BulkEnd() { w.Buf = append(w.Buf, '\r', '\n') }

// Verbatim writes text meant for people.
func (w *Writer) Verbatim(text string) {
	if !w.RESP3() {
		w.BulkString(text)
		return
	}
	w.header('=', len("txt:")+len(text))
	w.Buf = append(append(w.Buf, "txt:"...), text...)
	w.BulkEnd()
}

// Null writes the absence of a string.
func (w *Writer) Null() {
	if w.RESP3() {
		w.Buf = append(w.Buf, "_\r\n"...)
		return
	}
	w.Buf = redcon.AppendNull(w.Buf)
}

// NullArray writes the absence of an array.
func (w *Writer) NullArray() {
	if w.RESP3() {
		w.Null()
		return
	}
	w.Array(-1)
}

// Bool writes a boolean.
func (w *Writer) Bool(b bool) {
	switch {
	case !w.RESP3():
		w.Flag(b)
	case b:
		w.Buf = append(w.Buf, "#t\r\n"...)
	default:
		w.Buf = append(w.Buf, "#f\r\n"...)
	}
}

// Double writes a floating-point number in the form of AppendDouble.
func (w *Writer) Double(f float64) {
	var text [32]byte
	w.Decimal(AppendDouble(text[:0], f))
}

// Decimal writes a floating-point number that is already formatted.
func (w *Writer) Decimal(text []byte) { w.number(',', text) }

// BigNumber writes an integer of any size, given its digits.
func (w *Writer) BigNumber(digits []byte) { w.number('(', digits) }

func (w *Writer) number(kind byte, text []byte) {
	if !w.RESP3() {
		w.Bulk(text)
		return
	}
	w.Buf = append(append(append(w.Buf, kind), text...), '\r', '\n')
}

// Array starts an array of n replies.
func (w *Writer) Array(n int) { w.Buf = redcon.AppendArray(w.Buf, n) }

// Map starts a map of n keys, each followed by its value.
func (w *Writer) Map(n int) { w.aggregate('%', n, 2*n) }

// Set starts a set of n replies.
func (w *Writer) Set(n int) { w.aggregate('~', n, n) }

// Push starts an out-of-band message of n replies.
func (w *Writer) Push(n int) { w.aggregate('>', n, n) }

func (w *Writer) aggregate(kind byte, n, flattened int) {
	if w.RESP3() {
		w.header(kind, n)
	} else {
		w.Array(flattened)
	}
}

func (w *Writer) header(kind byte, n int) {
	w.Buf = append(strconv.AppendInt(append(w.Buf, kind), int64(n), 10), '\r', '\n')
}

// Mark is a position in a Writer's buffer.
type Mark int

// Mark returns the position at which the next reply will start.
func (w *Writer) Mark() Mark { return Mark(len(w.Buf)) }

// Rewind drops all that was written since mark.
func (w *Writer) Rewind(mark Mark) { w.Buf = w.Buf[:mark] }

// Wrap puts a header before the replies written since mark, for aggregates
// whose length is known only afterwards: w.Wrap(mark, (*Writer).Array, n).
func (w *Writer) Wrap(mark Mark, start func(*Writer, int), n int) {
	end := len(w.Buf)
	start(w, n)
	var header [24]byte
	size := copy(header[:], w.Buf[end:])
	copy(w.Buf[int(mark)+size:], w.Buf[mark:end])
	copy(w.Buf[mark:], header[:size])
}
