package blob

import (
	"encoding/binary"
	"math/bits"
)

// Bit offsets count from the highest bit of the first byte.

// maxFieldBytes is how many bytes a field of 64 bits can touch.
const maxFieldBytes = 9

// Field returns width bits, from 1 to 64, as a number. Bits beyond the end are zero.
func (b Blob) Field(offset, width int) uint64 {
	var window [maxFieldBytes]byte
	skip := offset % 8
	b.Read(window[:(skip+width+7)/8], offset/8)
	return (binary.BigEndian.Uint64(window[:])<<skip | uint64(window[8])>>(8-skip)) >> (64 - width)
}

// SetField is Write for the low width bits of value.
func (b Blob) SetField(offset, width int, value uint64) {
	var window [maxFieldBytes]byte
	skip := offset % 8
	touched := window[:(skip+width+7)/8]
	b.Read(touched, offset/8)
	flips := (b.Field(offset, width) ^ value) << (64 - width)
	binary.BigEndian.PutUint64(window[:], binary.BigEndian.Uint64(window[:])^flips>>skip)
	window[8] ^= byte(flips << (8 - skip))
	b.Write(touched, offset/8)
}

// CountBits returns how many bits are set from start up to end, which is greater.
func (b Blob) CountBits(start, end int) int {
	first, last := start/8, (end-1)/8
	n := -bits.OnesCount8(b.Byte(first)>>(8-start%8)) - bits.OnesCount8(b.Byte(last)<<(end-8*last))
	for _, piece := range b.Pieces(first, last+1) {
		n += countOnes(piece)
	}
	return n
}

func countOnes(data []byte) (n int) {
	for ; len(data) >= 32; data = data[32:] {
		n += bits.OnesCount64(binary.LittleEndian.Uint64(data)) + bits.OnesCount64(binary.LittleEndian.Uint64(data[8:])) +
			bits.OnesCount64(binary.LittleEndian.Uint64(data[16:])) + bits.OnesCount64(binary.LittleEndian.Uint64(data[24:]))
	}
	for _, c := range data {
		n += bits.OnesCount8(c)
	}
	return n
}

// FindBit returns the offset of the first set or clear bit from start up to end,
// which is greater and within the string, or -1.
func (b Blob) FindBit(set bool, start, end int) int {
	var dull byte
	if !set {
		dull = 0xff
	}
	at := start / 8
	wanted := (b.Byte(at) ^ dull) & (0xff >> (start % 8))
	if wanted == 0 {
		for offset, piece := range b.Pieces(at+1, (end+7)/8) {
			if i := runLength(piece, dull); i < len(piece) {
				at, wanted = offset+i, piece[i]^dull
				break
			}
		}
	}
	if found := 8*at + bits.LeadingZeros8(wanted); wanted != 0 && found < end {
		return found
	}
	return -1
}

// runLength returns how many bytes at the start of data are c.
func runLength(data []byte, c byte) (n int) {
	for word := uint64(c) * 0x0101010101010101; n+8 <= len(data) && binary.LittleEndian.Uint64(data[n:]) == word; {
		n += 8
	}
	for n < len(data) && data[n] == c {
		n++
	}
	return n
}

// Operation combines the bits of strings.
type Operation uint8

// The operations. Not takes one string.
const (
	And Operation = iota
	Or
	Xor
	Not
)

// Combine applies op to sources, as if zeros padded each to the longest. A short
// result lives in scratch.
func Combine(op Operation, sources []Blob, scratch []byte) (result Blob) {
	length := 0
	for _, source := range sources {
		length = max(length, source.Len())
	}
	result.Extend(length, scratch)
	var room [chunkBytes]byte
	for at := 0; at < length; at += chunkBytes {
		block := room[:min(chunkBytes, length-at)]
		sources[0].Read(block, at)
		if op == Not {
			op.apply(block, block)
		}
		for _, source := range sources[1:] {
			for offset, piece := range source.Pieces(at, at+len(block)) {
				op.apply(block[offset-at:], piece)
			}
			if op == And {
				clear(block[min(max(source.Len()-at, 0), len(block)):])
			}
		}
		if runLength(block, 0) < len(block) {
			result.Write(block, at)
		}
	}
	return result
}

// apply combines src into the start of dst.
func (op Operation) apply(dst, src []byte) {
	for ; len(src) >= 8 && len(dst) >= 8; dst, src = dst[8:], src[8:] {
		binary.LittleEndian.PutUint64(dst, op.of(binary.LittleEndian.Uint64(dst), binary.LittleEndian.Uint64(src)))
	}
	for i, c := range src {
		dst[i] = byte(op.of(uint64(dst[i]), uint64(c)))
	}
}

func (op Operation) of(a, b uint64) uint64 {
	switch op {
	case And:
		return a & b
	case Or:
		return a | b
	case Xor:
		return a ^ b
	default:
		return ^b
	}
}
