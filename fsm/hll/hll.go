// Package hll counts distinct elements with HyperLogLog. It uses Redis's hash,
// string layouts and estimator, so a value means the same in both, and the same
// commands build the same registers.
package hll

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

const (
	indexBits     = 14
	registerCount = 1 << indexBits
	registerBits  = 6
	registerMask  = 1<<registerBits - 1
	// maxRank is the rank of a hash with no bit set beyond its index.
	maxRank = 64 - indexBits + 1
)

// The header is the magic, the layout, three unused bytes and a cached count,
// whose top bit marks it as stale.
const (
	magic        = "HYLL"
	layoutOffset = 4
	cacheOffset  = 8
	headerSize   = 16
	staleFlag    = 0x80

	denseLayout  = 0
	sparseLayout = 1
	denseSize    = headerSize + registerCount*registerBits/8
)

// ErrCorrupt reports a sparse sketch whose runs do not cover the registers exactly.
var ErrCorrupt = errors.New("corrupt HyperLogLog")

// Sketch is a HyperLogLog as it is stored in a string. Methods that return a
// Sketch work as append does, and leave garbage behind when they fail.
type Sketch []byte

// New returns an empty sketch in buf's memory.
func New(buf []byte) Sketch {
	s := buf[:0]
	s = append(s, magic...)
	s = append(s, sparseLayout, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, staleFlag)
	return appendRun(s, 0, registerCount)
}

// Open views value as a sketch, if it has a sketch's header and size.
func Open(value []byte) (Sketch, bool) {
	if len(value) < headerSize || string(value[:len(magic)]) != magic {
		return nil, false
	}
	layout := value[layoutOffset]
	return value, layout == sparseLayout || (layout == denseLayout && len(value) == denseSize)
}

func (s Sketch) dense() bool { return s[layoutOffset] == denseLayout }

func (s Sketch) markStale() { s[headerSize-1] |= staleFlag }

// Covers reports whether adding element would succeed and change nothing. It
// lets a caller skip the copy that a write needs, which is most of the time.
func (s Sketch) Covers(element []byte) bool {
	index, rank := locate(element)
	if s.dense() {
		return s.denseRank(index) >= rank
	}
	found, ok := s.findRun(index)
	return ok && found.rank >= rank
}

// Add records element.
func (s Sketch) Add(element []byte) (Sketch, error) {
	s.markStale()
	return s.raise(locate(element))
}

// raise sets a register to rank, unless it holds more.
func (s Sketch) raise(index int, rank uint8) (Sketch, error) {
	if !s.dense() {
		return s.raiseSparse(index, rank)
	}
	if s.denseRank(index) < rank {
		s.setDenseRank(index, rank)
	}
	return s, nil
}

// Count estimates the number of distinct elements. It uses a count that Redis
// cached in the header, but never writes one.
func (s Sketch) Count() (int64, error) {
	if s[headerSize-1]&staleFlag == 0 {
		return int64(binary.LittleEndian.Uint64(s[cacheOffset:])), nil
	}
	var h histogram
	if !s.dense() {
		err := s.eachRun(func(_, length int, rank uint8) { h[rank] += length })
		return h.estimate(), err
	}
	for packed := s[headerSize:]; len(packed) >= 3; packed = packed[3:] {
		a, b, c, d := unpack(packed)
		h[a]++
		h[b]++
		h[c]++
		h[d]++
	}
	return h.estimate(), nil
}

// unpack returns the four registers that share three bytes.
func unpack(packed []byte) (a, b, c, d uint8) {
	return packed[0] & registerMask, (packed[0]>>6 | packed[1]<<2) & registerMask,
		(packed[1]>>4 | packed[2]<<4) & registerMask, packed[2] >> 2
}

func (s Sketch) denseRank(index int) uint8 {
	at, shift := headerSize+index*registerBits/8, index*registerBits%8
	rank := s[at] >> shift
	if shift > 8-registerBits {
		rank |= s[at+1] << (8 - shift)
	}
	return rank & registerMask
}

func (s Sketch) setDenseRank(index int, rank uint8) {
	at, shift := headerSize+index*registerBits/8, index*registerBits%8
	s[at] = s[at]&^(registerMask<<shift) | rank<<shift
	if shift > 8-registerBits {
		s[at+1] = s[at+1]&^(registerMask>>(8-shift)) | rank>>(8-shift)
	}
}

// Union gathers the registers of several sketches. The zero value is empty.
type Union struct {
	ranks    [registerCount]uint8
	anyDense bool
}

// Add merges s into the union.
func (u *Union) Add(s Sketch) error {
	if !s.dense() {
		return s.eachRun(func(first, length int, rank uint8) {
			for i := first; rank > 0 && i < first+length; i++ {
				u.ranks[i] = max(u.ranks[i], rank)
			}
		})
	}
	u.anyDense = true
	for i := range registerCount / 4 {
		a, b, c, d := unpack(s[headerSize+3*i:])
		r := u.ranks[4*i : 4*i+4]
		r[0], r[1], r[2], r[3] = max(r[0], a), max(r[1], b), max(r[2], c), max(r[3], d)
	}
	return nil
}

// Count estimates the number of distinct elements.
func (u *Union) Count() int64 {
	var h histogram
	for _, rank := range &u.ranks {
		h[rank&registerMask]++
	}
	return h.estimate()
}

// Merge adds all of the union's elements to s.
func (s Sketch) Merge(u *Union) (_ Sketch, err error) {
	s.markStale()
	if u.anyDense && !s.dense() {
		s, err = s.toDense()
	}
	for index := 0; index < registerCount && err == nil; index++ {
		if rank := u.ranks[index]; rank > 0 {
			s, err = s.raise(index, rank)
		}
	}
	return s, err
}

// locate returns an element's register, and the position of the first set bit
// in the rest of its hash.
func locate(element []byte) (index int, rank uint8) {
	hash := murmur64A(element)
	return int(hash % registerCount), uint8(bits.TrailingZeros64(hash>>indexBits|1<<(maxRank-1)) + 1)
}

// murmur64A is MurmurHash64A with Redis's seed.
func murmur64A(data []byte) uint64 {
	const seed, multiplier, shift = 0xadc83b19, 0xc6a4a7935bd1e995, 47
	hash := seed ^ uint64(len(data))*multiplier
	for ; len(data) >= 8; data = data[8:] {
		word := binary.LittleEndian.Uint64(data) * multiplier
		hash = (hash ^ (word^word>>shift)*multiplier) * multiplier
	}
	if len(data) > 0 {
		var tail [8]byte
		copy(tail[:], data)
		hash = (hash ^ binary.LittleEndian.Uint64(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>shift) * multiplier
	return hash ^ hash>>shift
}
