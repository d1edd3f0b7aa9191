package keyspace

import (
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/fsm/arena"
)

// record is the cell of one key:
//
//	header (4 bytes) | deadline (8, if any) | lengths (8, if long) | key | value
//
// A short record gives its key's length, and the unused bytes at the end of its
// cell, in the header. An Object's value is its number in the database's table.
// Readers update the header's usage bits side by side, so it is only ever
// accessed atomically.
type record []byte

const (
	headerSize = 4

	typeMask     = 1<<3 - 1
	objectFlag   = 1 << 3
	deadlineFlag = 1 << 4
	slackShift   = 5
	maxSlack     = 1<<4 - 1
	keyShift     = 9
	longRecord   = 1<<7 - 1 // In place of the key's length.
	// The upper half says how the key is used. It is local to a replica.
	usageShift = 16
)

func (r record) header() uint32 { return arena.Word(r).Load() }

// split returns the key and the value.
func (r record) split(header uint32) (key, value []byte) {
	start := headerSize + int(header&deadlineFlag)/deadlineFlag*8
	keyLength := int(header >> keyShift & longRecord)
	end := len(r) - int(header>>slackShift&maxSlack)
	if keyLength == longRecord {
		lengths := binary.LittleEndian.Uint64(r[start:])
		start, keyLength = start+8, int(uint32(lengths))
		end = start + keyLength + int(lengths>>32)
	}
	middle := start + keyLength
	return r[start:middle:middle], r[middle:end:end]
}

func (r record) key() []byte {
	key, _ := r.split(r.header())
	return key
}

func (r record) deadline(header uint32) int64 {
	if header&deadlineFlag == 0 {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(r[headerSize:]))
}

// usageClock counts seconds, and wraps after eighteen hours.
func usageClock(now int64) uint32 { return uint32(uint16(now / 1000)) }

// touch stamps the record as used. It writes once a second at most, so hot
// keys stay in every core's cache.
func (r record) touch(now int64) {
	if header, clock := r.header(), usageClock(now); header>>usageShift != clock {
		arena.Word(r).Store(uint32(uint16(header)) | clock<<usageShift)
	}
}

// layout is the shape of a record that is about to be written.
type layout struct {
	header   uint32
	keyStart int
	cellSize int
}

func layoutOf(key, value []byte, e *Entry, now int64) layout {
	l := layout{header: uint32(e.Type) | usageClock(now)<<usageShift, keyStart: headerSize}
	if e.Object != nil {
		l.header |= objectFlag
	}
	if e.Deadline != 0 {
		l.header |= deadlineFlag
		l.keyStart += 8
	}
	size := l.keyStart + len(key) + len(value)
	l.cellSize = arena.CellSize(size)
	if slack := l.cellSize - size; slack <= maxSlack && len(key) < longRecord {
		l.header |= uint32(slack<<slackShift | len(key)<<keyShift)
		return l
	}
	l.header |= longRecord << keyShift
	l.keyStart += 8
	l.cellSize = arena.CellSize(size + 8)
	return l
}

// write fills the record. value may alias it, and so goes first.
func (r record) write(l layout, key, value []byte, deadline int64) {
	copy(r[l.keyStart+len(key):], value)
	copy(r[l.keyStart:], key)
	if l.header>>keyShift&longRecord == longRecord {
		binary.LittleEndian.PutUint64(r[l.keyStart-8:], uint64(len(key))|uint64(len(value))<<32)
	}
	if deadline != 0 {
		binary.LittleEndian.PutUint64(r[headerSize:], uint64(deadline))
	}
	if r.header() != l.header {
		arena.Word(r).Store(l.header)
	}
}
