package rdb

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"
)

// ReadItems reads a list, a set, a sorted set or a hash, which may not be
// empty, and passes each item to add. An item's slices last for that call.
// The caller, who is building the collection, knows duplicates best: add
// returns false for one, which makes the value malformed.
func (d *Decoder) ReadItems(t Type, add func(Item) bool) {
	r := itemReader{Decoder: d, valueType: t, add: add}
	switch t {
	case typeHashZipmap:
		r.container(openZipmap)
	case typeSetIntset:
		r.container(openIntset)
	case typeListZiplist, typeZSetZiplist, typeHashZiplist:
		r.container(openZiplist)
	case typeSetListpack, typeZSetListpack, typeHashListpack:
		r.container(openListpack)
	case typeHashListpackEx:
		d.milliseconds() // The earliest deadline, which the fields repeat.
		r.container(openListpack)
	case typeQuicklist:
		for range d.counted {
			r.container(openZiplist)
		}
	case typeQuicklist2:
		for range d.counted {
			r.quicklistNode()
		}
	default:
		r.plain()
	}
	d.require(r.count > 0)
}

type itemReader struct {
	*Decoder
	valueType Type
	add       func(Item) bool
	count     int
	buf       []byte
}

func (r *itemReader) emit(item Item) {
	if r.require(!math.IsNaN(item.Score) && item.Deadline >= 0) {
		r.require(r.add(item))
		r.count++
	}
}

func (r *itemReader) quicklistNode() {
	const plain, packed = 1, 2
	if form := r.length(); form == plain {
		r.buf = r.ReadString(r.buf)
		r.emit(Item{Name: r.buf})
	} else if r.require(form == packed) {
		r.container(openListpack)
	}
}

func (r *itemReader) container(open func([]byte) *packed) {
	r.buf = r.ReadString(r.buf)
	p := open(r.buf)
	for p.more() && r.err == nil {
		p.digits = p.digits[:0]
		item := Item{Name: p.text()}
		switch r.valueType {
		case typeZSetZiplist, typeZSetListpack:
			item.Score = parseScore(p.text())
		case typeHashZipmap, typeHashZiplist, typeHashListpack:
			item.Value = p.text()
		case typeHashListpackEx:
			item.Value, item.Deadline = p.text(), p.integer()
		}
		r.require(p.r.Err() == nil)
		r.emit(item)
	}
	r.require(p.complete())
}

// plain reads the encodings that are a count followed by the items.
func (r *itemReader) plain() {
	var item Item
	var earliest int64
	if r.valueType == typeHashTTL {
		earliest = r.milliseconds()
	}
	for range r.counted {
		if r.valueType == typeHashTTL {
			item.Deadline = 0
			if offset := r.length(); offset > 0 {
				item.Deadline = earliest + int64(offset-1)
				r.require(item.Deadline >= earliest)
			}
		}
		item.Name = r.ReadString(item.Name)
		switch r.valueType {
		case typeZSetText:
			item.Score = r.textScore()
		case typeZSet:
			item.Score = math.Float64frombits(binary.LittleEndian.Uint64(r.fixed(8)))
		case typeHash, typeHashTTL:
			item.Value = r.ReadString(item.Value)
		case typeValkeyHashTTL:
			item.Value = r.ReadString(item.Value)
			if item.Deadline = r.milliseconds(); item.Deadline == -1 {
				item.Deadline = 0
			}
		}
		r.emit(item)
	}
}

func (r *itemReader) textScore() float64 {
	switch size := r.fixed(1)[0]; size {
	case 253:
		return math.NaN()
	case 254:
		return math.Inf(1)
	case 255:
		return math.Inf(-1)
	default:
		r.buf = r.raw(r.buf, uint64(size))
		return parseScore(r.buf)
	}
}

// parseScore returns NaN for what is not a number.
func parseScore(text []byte) float64 {
	score, err := strconv.ParseFloat(string(text), 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return math.NaN()
	}
	return score
}
