package keyspace

import (
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/fsm/arena"
)

// record is the cell of one key:
//
//	header (4 bytes) | deadline (8, if any) | key length (4, if long) | key | value | padding
//
// Padding fills the cell and ends with its own length: in one byte, or in two
// with the top bit set. An Object's value is its number in the database's table.
// Readers update the header's stamp side by side, so they access it
// atomically.
type record []byte

const (
	headerSize = 4

	typeMask     = 1<<3 - 1
	objectFlag   = 1 << 3
	deadlineFlag = 1 << 4
	paddedFlag   = 1 << 5
	keyShift     = 6
	longKey      = 1<<6 - 1 // In place of the key's length.
	stampShift   = 32 - stampBits

	longPadding = 1 << 7
)

func (r record) header() uint32 { return arena.Word(r).Load() }

// touch loads the record's first cache lines.
func (r record) touch() uint32 {
	return r.header() + uint32(r[min(len(r)-1, 64)]) + uint32(r[min(len(r)-1, 128)])
}

func (r record) keyBounds(header uint32) (start, end int) {
	start = headerSize + int(header&deadlineFlag)/deadlineFlag*8
	length := int(header >> keyShift & longKey)
	if length == longKey {
		start, length = start+4, int(binary.LittleEndian.Uint32(r[start:]))
	}
	return start, start + length
}

func (r record) key() []byte {
	start, end := r.keyBounds(r.header())
	return r[start:end:end]
}

// split returns the key and the value.
func (r record) split(header uint32) (key, value []byte) {
	start, middle := r.keyBounds(header)
	end := len(r)
	if header&paddedFlag != 0 {
		padding := int(r[end-1])
		if padding >= longPadding {
			padding = (padding-longPadding)<<8 | int(r[end-2])
		}
		end -= padding
	}
	return r[start:middle:middle], r[middle:end:end]
}

func (r record) deadline(header uint32) int64 {
	if header&deadlineFlag == 0 {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(r[headerSize:]))
}

func (r record) objectNumber(header uint32) uint32 {
	_, start := r.keyBounds(header)
	return binary.LittleEndian.Uint32(r[start:])
}

func (r record) stamp() stamp { return stamp(r.header() >> stampShift) }

func (r record) setStamp(s stamp) {
	arena.Word(r).Store(r.header()&(1<<stampShift-1) | uint32(s)<<stampShift)
}

// layout is the shape of a record that is about to be written.
type layout struct {
	header   uint32
	keyStart int
	cellSize int
}

func layoutOf(key, value []byte, e *Entry, s stamp) layout {
	l := layout{header: uint32(e.Type) | uint32(min(len(key), longKey))<<keyShift | uint32(s)<<stampShift, keyStart: headerSize}
	if e.Object != nil {
		l.header |= objectFlag
	}
	if e.Deadline != 0 {
		l.header |= deadlineFlag
		l.keyStart += 8
	}
	if len(key) >= longKey {
		l.keyStart += 4
	}
	size := l.keyStart + len(key) + len(value)
	if l.cellSize = arena.CellSize(size); l.cellSize > size {
		l.header |= paddedFlag
	}
	return l
}

// write fills the record. value may alias it, and so goes first.
func (r record) write(l layout, key, value []byte, deadline int64) {
	padding := r[l.keyStart+len(key):]
	padding = padding[copy(padding, value):]
	switch n := len(padding); {
	case n >= longPadding:
		padding[n-2], padding[n-1] = byte(n), byte(n>>8)+longPadding
	case n > 0:
		padding[n-1] = byte(n)
	}
	copy(r[l.keyStart:], key)
	if len(key) >= longKey {
		binary.LittleEndian.PutUint32(r[l.keyStart-4:], uint32(len(key)))
	}
	if deadline != 0 {
		binary.LittleEndian.PutUint64(r[headerSize:], uint64(deadline))
	}
	// No reader runs beside a write, and an atomic store would wait for the
	// cell's cache miss.
	binary.NativeEndian.PutUint32(r, l.header)
}
