package hash

import (
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/fsm/pack"
)

// packed is a small hash:
//
//	header     two bytes: the number of fields, and flags
//	deadline   if timed, the earliest one
//	entries    a pack.Seq of field and value and, if timed, deadline
//
// Redis gives up packing at the first long value. Here only the total counts,
// which keeps the usual cached object, a few fields of any length, off the heap.
type packed []byte

const (
	maxPackedFields = 512
	maxPackedBytes  = 16 << 10
	// maxNarrowBytes is the longest field or value that Redis packs.
	maxNarrowBytes = 64

	headerBytes   = 2
	deadlineBytes = 8

	// timed says that some field has had a deadline.
	timed = 1 << 15
	// wide says that some field or value has been longer than maxNarrowBytes.
	wide      = 1 << 14
	countMask = wide - 1
)

// appendDeadline writes nothing for 0, and else bytes that sort as deadlines do.
func appendDeadline(dst []byte, deadline int64) []byte {
	if deadline == 0 {
		return dst
	}
	return binary.BigEndian.AppendUint64(dst, uint64(deadline))
}

func readDeadline(data []byte) int64 {
	if len(data) == 0 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(data))
}

func (p packed) header() int {
	if len(p) == 0 {
		return 0
	}
	return int(binary.LittleEndian.Uint16(p))
}

func (p packed) setHeader(header int) { binary.LittleEndian.PutUint16(p, uint16(header)) }

func (p packed) has(flag int) bool { return p.header()&flag != 0 }

func (p packed) count() int { return p.header() & countMask }

// start returns the offset of the first entry.
func (p packed) start() int {
	if p.has(timed) {
		return headerBytes + deadlineBytes
	}
	return min(headerBytes, len(p))
}

// stride returns the number of elements in an entry.
func (p packed) stride() int {
	if p.has(timed) {
		return 3
	}
	return 2
}

func (p packed) after(offset int) int { return pack.Seq(p).Skip(offset, p.stride()) }

func (p packed) offsetOf(rank int) int { return pack.Seq(p).Skip(p.start(), rank*p.stride()) }

// find returns the offset of field's entry, or a negative number.
func (p packed) find(field []byte) int {
	start := p.start()
	offset := pack.Seq(p[start:]).Find(field, p.stride())
	if offset < 0 {
		return offset
	}
	return start + offset
}

func (p packed) pair(offset int) (field, value []byte) {
	field, offset = pack.Seq(p).Next(offset)
	value, _ = pack.Seq(p).Next(offset)
	return field, value
}

func (p packed) deadline(offset int) int64 {
	if !p.has(timed) {
		return 0
	}
	deadline, _ := pack.Seq(p).Next(pack.Seq(p).Skip(offset, 2))
	return readDeadline(deadline)
}

// fits reports whether put would leave p within its limits.
func (p packed) fits(offset int, field, value []byte) bool {
	if offset < 0 {
		return p.count() < maxPackedFields && len(p)+pack.Size(len(field))+pack.Size(len(value)) < maxPackedBytes
	}
	_, old := p.pair(offset)
	return len(p)-pack.Size(len(old))+pack.Size(len(value)) <= maxPackedBytes
}

// put sets the value of the entry at offset, or adds one if offset is negative.
func (p packed) put(offset int, field, value []byte) packed {
	if max(len(field), len(value)) > maxNarrowBytes {
		p.setHeader(p.header() | wide)
	}
	seq := pack.Seq(p)
	if offset >= 0 {
		return packed(seq.Replace(seq.Skip(offset, 1), value))
	}
	p.setHeader(p.header() + 1)
	if seq = seq.Append(field, value); p.has(timed) {
		seq = seq.Append(nil)
	}
	return packed(seq)
}

func (p packed) remove(offset int) packed {
	p.setHeader(p.header() - 1)
	return packed(pack.Seq(p).Delete(offset, p.stride()))
}

// fitsDeadline reports whether setDeadline is sure to leave p within its limits.
func (p packed) fitsDeadline() bool {
	return len(p)+p.count()+2*deadlineBytes <= maxPackedBytes
}

func (p packed) setDeadline(field []byte, deadline int64) packed {
	if !p.has(timed) {
		p = p.makeTimed()
	}
	var buffer [deadlineBytes]byte
	seq := pack.Seq(p)
	return packed(seq.Replace(seq.Skip(p.find(field), 2), appendDeadline(buffer[:0], deadline)))
}

// makeTimed builds the timed form behind p and then moves it to the front.
func (p packed) makeTimed() packed {
	seq := pack.Seq(append(p, make([]byte, deadlineBytes)...))
	for offset := headerBytes; offset < len(p); offset = p.after(offset) {
		seq = append(seq, p[offset:p.after(offset)]...).Append(nil)
	}
	p.setHeader(p.header() | timed)
	return append(p[:headerBytes], seq[len(p):]...)
}

func (p packed) nextDeadline() int64 {
	if !p.has(timed) {
		return 0
	}
	return readDeadline(p[headerBytes:])
}

// noteNextDeadline brings nextDeadline up to date after changes.
func (p packed) noteNextDeadline() {
	if !p.has(timed) {
		return
	}
	var next int64
	for offset := p.start(); offset < len(p); offset = p.after(offset) {
		if deadline := p.deadline(offset); deadline != 0 && (next == 0 || deadline < next) {
			next = deadline
		}
	}
	binary.BigEndian.PutUint64(p[headerBytes:], uint64(next))
}

func (p packed) purge(now int64) packed {
	for offset := p.start(); offset < len(p); {
		if deadline := p.deadline(offset); deadline != 0 && deadline < now {
			p = p.remove(offset)
		} else {
			offset = p.after(offset)
		}
	}
	return p
}
