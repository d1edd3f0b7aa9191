package rdb

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// packed walks one of Redis's compact containers: a listpack, a ziplist, an
// intset or a zipmap. After a failure it has no more elements.
type packed struct {
	r    wire.Reader
	step func() element
	// declared is the number of elements by the header, or -1 if it could not say.
	declared, seen int
	// digits holds the text of integers, until its user empties it.
	digits []byte
}

// element is a string or, if text is nil, an integer.
type element struct {
	text   []byte
	number int64
}

const endMark = 0xff

func (p *packed) require(valid bool) {
	if !valid {
		p.r.Fail()
	}
}

func (p *packed) more() bool { return p.r.Len() > 0 }

// complete reports whether the whole container was read, and agreed with its header.
func (p *packed) complete() bool {
	return p.r.Finish() == nil && (p.declared < 0 || p.declared == p.seen)
}

func (p *packed) next() element {
	p.seen++
	return p.step()
}

func (p *packed) text() []byte {
	e := p.next()
	if e.text != nil {
		return e.text
	}
	start := len(p.digits)
	p.digits = strconv.AppendInt(p.digits, e.number, 10)
	return p.digits[start:]
}

func (p *packed) integer() int64 {
	e := p.next()
	p.require(e.text == nil)
	return e.number
}

func (p *packed) signed(size int) int64 { return signed(p.r.Take(size)) }

func (p *packed) unsigned(size int) int { return int(p.signed(size) & (1<<(8*size) - 1)) }

// openTerminated starts on a container that closes with endMark.
func openTerminated(data []byte) *packed {
	last := max(len(data)-1, 0)
	p := &packed{r: wire.NewReader(data[:last])}
	p.require(last > 0 && data[last] == endMark)
	return p
}

func (p *packed) readCount() {
	if p.declared = p.unsigned(2); p.declared == math.MaxUint16 {
		p.declared = -1
	}
}

// The first byte of a listpack's element, after that of integers below 128.
const (
	listpackShortText  = 0x80
	listpackInt13      = 0xc0
	listpackMediumText = 0xe0
	listpackLongText   = 0xf0
	listpackInt16      = 0xf1
	listpackInt32      = 0xf3
	listpackInt64      = 0xf4

	listpackHeaderSize = 6
)

func openListpack(data []byte) *packed {
	p := openTerminated(data)
	p.require(p.unsigned(4) == len(data))
	p.readCount()
	p.step = func() element {
		before := p.r.Len()
		e := p.listpackElement()
		p.checkBackLength(before - p.r.Len())
		return e
	}
	return p
}

func (p *packed) listpackElement() element {
	switch first := int(p.r.Byte()); {
	case first < listpackShortText:
		return element{number: int64(first)}
	case first < listpackInt13:
		return element{text: p.r.Take(first - listpackShortText)}
	case first < listpackMediumText:
		return element{number: int64(first<<8|int(p.r.Byte())) << (64 - 13) >> (64 - 13)}
	case first < listpackLongText:
		return element{text: p.r.Take((first-listpackMediumText)<<8 | int(p.r.Byte()))}
	case first == listpackLongText:
		return element{text: p.r.Take(p.unsigned(4))}
	case first <= listpackInt32:
		return element{number: p.signed(first - listpackInt16 + 2)}
	default:
		p.require(first == listpackInt64)
		return element{number: p.signed(8)}
	}
}

// checkBackLength reads the size that follows a listpack's element. Servers
// differ on whether the largest size of each width takes a leading zero.
func (p *packed) checkBackLength(size int) {
	stated := int(p.r.Byte())
	for width := 1; stated < size && width < 5; width++ {
		stated = stated<<7 | int(p.r.Byte()&0x7f)
	}
	p.require(stated == size)
}

func openZiplist(data []byte) *packed {
	p := openTerminated(data)
	p.require(p.unsigned(4) == len(data))
	lastOffset, previousSize := p.unsigned(4), 0
	p.readCount()
	p.step = func() element {
		before := p.r.Len()
		stated := int(p.r.Byte())
		if stated == 0xfe {
			stated = p.unsigned(4)
		}
		e := p.ziplistElement()
		p.require(stated == previousSize && (p.more() || lastOffset == len(data)-1-before))
		previousSize = before - p.r.Len()
		return e
	}
	return p
}

func (p *packed) ziplistElement() element {
	switch first := int(p.r.Byte()); {
	case first < 0x40:
		return element{text: p.r.Take(first)}
	case first < 0x80:
		return element{text: p.r.Take((first-0x40)<<8 | int(p.r.Byte()))}
	case first < 0xc0:
		var size [4]byte
		copy(size[:], p.r.Take(4))
		return element{text: p.r.Take(int(binary.BigEndian.Uint32(size[:])))}
	case first == 0xc0:
		return element{number: p.signed(2)}
	case first == 0xd0:
		return element{number: p.signed(4)}
	case first == 0xe0:
		return element{number: p.signed(8)}
	case first == 0xf0:
		return element{number: p.signed(3)}
	case first == 0xfe:
		return element{number: p.signed(1)}
	default:
		p.require(first > 0xf0 && first != endMark)
		return element{number: int64(first - 0xf1)}
	}
}

func openIntset(data []byte) *packed {
	p := &packed{r: wire.NewReader(data)}
	width := p.unsigned(4)
	p.declared = p.unsigned(4)
	p.require(width == 2 || width == 4 || width == 8)
	var previous int64
	p.step = func() element {
		number := p.signed(width)
		p.require(p.seen == 1 || number > previous)
		previous = number
		return element{number: number}
	}
	return p
}

func openZipmap(data []byte) *packed {
	const large = 254
	p := openTerminated(data)
	if p.declared = 2 * int(p.r.Byte()); p.declared >= 2*large {
		p.declared = -1
	}
	p.step = func() element {
		size, padding := int(p.r.Byte()), 0
		p.require(size != endMark)
		if size == large {
			size = p.unsigned(4)
		}
		if isValue := p.seen%2 == 0; isValue {
			padding = int(p.r.Byte())
		}
		text := p.r.Take(size)
		p.r.Take(padding)
		return element{text: text}
	}
	return p
}

// listpack builds the elements of a listpack.
type listpack struct {
	elements []byte
	count    int
}

func (l *listpack) addText(text []byte) {
	if n, ok := resp.ParseInt(text); ok {
		l.addInt(n)
		return
	}
	start := len(l.elements)
	l.elements = append(appendTextHeader(l.elements, len(text)), text...)
	l.finishElement(start)
}

func (l *listpack) addInt(n int64) {
	start := len(l.elements)
	l.elements = appendListpackInt(l.elements, n)
	l.finishElement(start)
}

func (l *listpack) finishElement(start int) {
	size := len(l.elements) - start
	shift := 7 * (backLengthSize(size) - 1)
	l.elements = append(l.elements, byte(size>>shift))
	for shift -= 7; shift >= 0; shift -= 7 {
		l.elements = append(l.elements, byte(size>>shift)|0x80)
	}
	l.count++
}

func backLengthSize(size int) int {
	if size < 1<<7 {
		return 1
	}
	width := 2
	for size >= 1<<(7*width)-1 {
		width++
	}
	return width
}

func appendTextHeader(dst []byte, size int) []byte {
	switch {
	case size < 1<<6:
		return append(dst, listpackShortText|byte(size))
	case size < 1<<12:
		return append(dst, listpackMediumText|byte(size>>8), byte(size))
	default:
		return binary.LittleEndian.AppendUint32(append(dst, listpackLongText), uint32(size))
	}
}

func appendListpackInt(dst []byte, n int64) []byte {
	fits := func(bits int) bool { return n>>(bits-1) == n>>63 }
	switch {
	case n >= 0 && fits(8):
		return append(dst, byte(n))
	case fits(13):
		return append(dst, listpackInt13|byte(n>>8)&0x1f, byte(n))
	case fits(16):
		return append(dst, listpackInt16, byte(n), byte(n>>8))
	case fits(24):
		return append(dst, listpackInt16+1, byte(n), byte(n>>8), byte(n>>16))
	case fits(32):
		return binary.LittleEndian.AppendUint32(append(dst, listpackInt32), uint32(n))
	default:
		return binary.LittleEndian.AppendUint64(append(dst, listpackInt64), uint64(n))
	}
}

// TextSize returns the bytes that text takes in a listpack.
func TextSize(text []byte) int {
	if n, ok := resp.ParseInt(text); ok {
		return IntSize(n)
	}
	var header [5]byte
	size := len(appendTextHeader(header[:0], len(text))) + len(text)
	return size + backLengthSize(size)
}

// IntSize returns the bytes that n takes in a listpack.
func IntSize(n int64) int {
	var encoded [9]byte
	return len(appendListpackInt(encoded[:0], n)) + 1
}
