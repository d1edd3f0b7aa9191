package set

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"
	"strconv"

	"github.com/flotilla-cache/flotilla/fsm/pack"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const (
	maxIntegers  = 512
	maxTexts     = 128
	maxTextBytes = 64

	// textsMark tells texts from integers, whose first byte is never 0.
	textsMark        = 0
	textsHeaderBytes = 2
)

// texts is textsMark, the number of members in one byte, and a pack.Seq of them.
type texts []byte

func (t texts) count() int { return int(t[1]) }

func (t texts) members() pack.Seq { return pack.Seq(t[textsHeaderBytes:]) }

func (t texts) add(member []byte) texts {
	t[1]++
	return texts(pack.Seq(t).Append(member))
}

func (t texts) remove(member []byte) (rest texts, found bool) {
	offset := t.members().Find(member, 1)
	if offset < 0 {
		return t, false
	}
	t[1]--
	return texts(pack.Seq(t).Delete(textsHeaderBytes+offset, 1)), true
}

// integers is a width from 1 to 8, and then ascending numbers of that many
// bytes each, little-endian in two's complement.
type integers []byte

func widthOf(n int64) int { return bits.Len64(uint64(n^n>>63))/8 + 1 }

func (s integers) width() int { return int(s[0]) }

func (s integers) count() int {
	if len(s) == 0 {
		return 0
	}
	return (len(s) - 1) / s.width()
}

func (s integers) at(i int) int64 {
	width := s.width()
	number := s[1+i*width:][:width]
	n := int64(int8(number[width-1]))
	for j := width - 2; j >= 0; j-- {
		n = n<<8 | int64(number[j])
	}
	return n
}

// search returns the index at which n is, or would be inserted.
func (s integers) search(n int64) int {
	return sort.Search(s.count(), func(i int) bool { return s.at(i) >= n })
}

func (s integers) find(member []byte) (i int, found bool) {
	n, ok := resp.ParseInt(member)
	if !ok {
		return 0, false
	}
	i = s.search(n)
	return i, i < s.count() && s.at(i) == n
}

// add inserts a number that is not there yet.
func (s integers) add(n int64) integers {
	if width := widthOf(n); width > s.width() {
		s = s.widen(width)
	}
	var number [8]byte
	binary.LittleEndian.PutUint64(number[:], uint64(n))
	return slices.Insert(s, 1+s.search(n)*s.width(), number[:s.width()]...)
}

// widen builds the wider form behind s and then moves it to the front.
func (s integers) widen(width int) integers {
	both := append(s, byte(width)) //nolint:gocritic // the wide form is built behind the narrow one
	for i := range s.count() {
		both = binary.LittleEndian.AppendUint64(both, uint64(s.at(i)))[:len(both)+width]
	}
	return append(both[:0], both[len(s):]...)
}

func (s integers) remove(member []byte) (rest integers, found bool) {
	i, found := s.find(member)
	if found {
		s = slices.Delete(s, 1+i*s.width(), 1+(i+1)*s.width())
	}
	return s, found
}

// appendTexts appends the numbers in decimal.
func (s integers) appendTexts(dst pack.Seq) pack.Seq {
	count := s.count()
	if count > 0 {
		dst = slices.Grow(dst, count*pack.Size(3*s.width()+1))
	}
	var digits [MaxDigits]byte
	for i := range count {
		dst = dst.Append(strconv.AppendInt(digits[:0], s.at(i), 10))
	}
	return dst
}

// toTexts converts s, in its own memory if that has room.
func (s integers) toTexts() texts {
	both := s.appendTexts(append(pack.Seq(s), textsMark, byte(s.count())))
	return texts(append(both[:0], both[len(s):]...))
}
