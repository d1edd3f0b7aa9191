package rdb

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strconv"
)

// maxExpansion bounds the bytes that compression may yield within one value.
const maxExpansion = 4 << 30

// The first byte of a length. A string's may name a special encoding instead.
const (
	length14Bit = 0x40
	length32Bit = 0x80
	length64Bit = 0x81
	stringInt8  = 0xc0
	stringInt16 = 0xc1
	stringInt32 = 0xc2
	stringLZF   = 0xc3
)

// Decoder reads values, taking from its source only the bytes that they occupy.
// After the first failure every read gives zero, so callers check Err once.
type Decoder struct {
	source     io.Reader
	err        error
	expanded   uint64
	word       [16]byte
	compressed []byte
}

// NewDecoder returns a Decoder of source, which should be buffered.
func NewDecoder(source io.Reader) *Decoder { return &Decoder{source: source} }

// Err returns the first failure: ErrMalformed, ErrTooLarge or the source's own.
func (d *Decoder) Err() error { return d.err }

func (d *Decoder) fail(err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrMalformed
	}
	if d.err == nil {
		d.err = err
	}
}

// require fails unless valid, and reports whether all is still well.
func (d *Decoder) require(valid bool) bool {
	if !valid {
		d.fail(ErrMalformed)
	}
	return d.err == nil
}

func (d *Decoder) allowExpansion(size uint64) bool {
	if size > maxExpansion-d.expanded {
		d.fail(ErrTooLarge)
		return false
	}
	d.expanded += size
	return d.err == nil
}

// Next reads the byte that starts a value or a record, if the input has not ended.
func (d *Decoder) Next() (Type, bool) {
	if d.err != nil {
		return 0, false
	}
	d.expanded = 0
	_, err := io.ReadFull(d.source, d.word[:1])
	if !errors.Is(err, io.EOF) {
		d.fail(err)
	}
	return Type(d.word[0]), err == nil
}

func (d *Decoder) fill(buf []byte) {
	if d.err == nil {
		_, err := io.ReadFull(d.source, buf)
		d.fail(err)
	}
	if d.err != nil {
		clear(buf)
	}
}

// fixed reads up to 16 bytes, which last until the next read.
func (d *Decoder) fixed(size int) []byte {
	d.fill(d.word[:size])
	return d.word[:size]
}

// raw reads size bytes into buf's memory, which grows only as they arrive.
func (d *Decoder) raw(buf []byte, size uint64) []byte {
	const firstPiece = 64 << 10
	for buf = buf[:0]; uint64(len(buf)) < size && d.err == nil; {
		have := len(buf)
		piece := int(min(size-uint64(have), uint64(max(have, firstPiece))))
		buf = slices.Grow(buf, piece)[:have+piece]
		d.fill(buf[have:])
	}
	return buf
}

func (d *Decoder) milliseconds() int64 { return int64(binary.LittleEndian.Uint64(d.fixed(8))) }

func (d *Decoder) length() uint64 { return d.lengthFrom(d.fixed(1)[0]) }

func (d *Decoder) lengthFrom(first byte) uint64 {
	switch {
	case first < length14Bit:
		return uint64(first)
	case first < length32Bit:
		return uint64(first-length14Bit)<<8 | uint64(d.fixed(1)[0])
	case first == length32Bit:
		return uint64(binary.BigEndian.Uint32(d.fixed(4)))
	default:
		d.require(first == length64Bit)
		return binary.BigEndian.Uint64(d.fixed(8))
	}
}

// counted reads a count and yields that many times, or until a failure.
func (d *Decoder) counted(yield func() bool) {
	for n := d.length(); n > 0 && d.err == nil; n-- {
		if !yield() {
			return
		}
	}
}

// ReadString reads a string into buf's memory.
func (d *Decoder) ReadString(buf []byte) []byte {
	switch first := d.fixed(1)[0]; first {
	case stringInt8, stringInt16, stringInt32:
		return strconv.AppendInt(buf[:0], signed(d.fixed(1<<(first-stringInt8))), 10)
	case stringLZF:
		compressedSize, size := d.length(), d.length()
		d.compressed = d.raw(d.compressed, compressedSize)
		if !d.require(size <= compressedSize*maxLZFRatio) || !d.allowExpansion(size) {
			return buf[:0]
		}
		text, ok := expandLZF(slices.Grow(buf[:0], int(size)), d.compressed, int(size))
		d.require(ok)
		return text
	default:
		return d.raw(buf, d.lengthFrom(first))
	}
}

// signed decodes a little-endian integer of up to eight bytes.
func signed(data []byte) int64 {
	var word [8]byte
	copy(word[8-len(data):], data)
	return int64(binary.LittleEndian.Uint64(word[:])) >> (64 - 8*len(data))
}

// maxLZFRatio is what the longest back reference yields for each of its three bytes.
const maxLZFRatio = 264 / 3

// expandLZF appends to the empty dst the size bytes that src stands for.
func expandLZF(dst, src []byte, size int) ([]byte, bool) {
	for len(src) > 1 {
		control, length := int(src[0]), int(src[0]>>5)
		src = src[1:]
		if length == 0 {
			if control >= len(src) || len(dst)+control >= size {
				return dst, false
			}
			dst, src = append(dst, src[:control+1]...), src[control+1:]
			continue
		}
		if length == 7 {
			if len(src) < 2 {
				return dst, false
			}
			length, src = length+int(src[0]), src[1:]
		}
		length += 2
		from := len(dst) - (control&0x1f)<<8 - int(src[0]) - 1
		src = src[1:]
		if from < 0 || len(dst)+length > size {
			return dst, false
		}
		// A reference may overlap its own output, which repeats it.
		for length > 0 {
			piece := min(length, len(dst)-from)
			dst, length = append(dst, dst[from:from+piece]...), length-piece
		}
	}
	return dst, len(src) == 0 && len(dst) == size
}
