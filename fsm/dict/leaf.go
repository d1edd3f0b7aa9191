package dict

import (
	"bytes"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/pack"
)

const (
	// inlineUpTo bounds the entries kept in a leaf's own bytes, and so what
	// copying a leaf costs. Larger ones are allocated alone and never changed.
	inlineUpTo = 256
	outside    = 1 << 31
	slotBytes  = 8
	sliceBytes = 24
)

// A slot locates an entry: at an offset of data or, with the outside bit, at
// an index of large.
type slot struct{ hash, place uint32 }

// A leaf holds its entries in the order of slots. Each is a key and a value
// packed together. New ones go at the end of data, and dead ones stay there
// until the leaf is rebuilt.
type leaf struct {
	slots      []slot
	data       pack.Seq
	large      []pack.Seq
	generation uint64
	liveBytes  int // of data
	largeBytes int
}

// newLeaf copies the live entries of parts.
func newLeaf(generation uint64, parts ...leaf) *leaf {
	l := &leaf{generation: generation}
	count := 0
	for _, part := range parts {
		count += len(part.slots)
	}
	l.slots = slices.Grow(l.slots, count)
	l.fill(0, parts...)
	return l
}

// fill appends the entries of parts to a leaf that has none, and leaves room
// for spare more bytes.
func (l *leaf) fill(spare int, parts ...leaf) {
	for _, part := range parts {
		spare += part.liveBytes
	}
	l.data = slices.Grow(l.data, spare)
	for _, part := range parts {
		for _, s := range part.slots {
			if pair := part.pair(s); s.place&outside != 0 {
				s.place = l.adopt(pair)
			} else {
				s.place = uint32(len(l.data))
				l.data = append(l.data, pair...)
			}
			l.slots = append(l.slots, s)
		}
	}
	l.liveBytes = len(l.data)
}

// compact drops dead entries. The old bytes are left as they are, so keys
// handed out earlier stay valid.
func (l *leaf) compact(spare int) {
	old := *l
	*l = leaf{slots: old.slots[:0], generation: old.generation}
	l.fill(spare, old)
}

// part returns a view of the entries from one index up to another, to copy from.
func (l *leaf) part(from, to int) leaf {
	view := leaf{slots: l.slots[from:to], data: l.data, large: l.large}
	for _, s := range view.slots {
		if s.place&outside == 0 {
			view.liveBytes += len(l.pair(s))
		}
	}
	return view
}

func (l *leaf) size() int {
	return leafBytes + cap(l.slots)*slotBytes + cap(l.data) + cap(l.large)*sliceBytes + l.largeBytes
}

// from returns bytes that start with the entry in s.
func (l *leaf) from(s slot) pack.Seq {
	if s.place&outside != 0 {
		return l.large[s.place&^outside]
	}
	return l.data[s.place:]
}

func (l *leaf) pair(s slot) pack.Seq {
	rest := l.from(s)
	return rest[:rest.Skip(0, 2)]
}

func (l *leaf) entry(i int) (key, value []byte) {
	rest := l.from(l.slots[i])
	key, next := rest.Next(0)
	value, _ = rest.Next(next)
	return key, value
}

// first returns the index of the first entry whose hash is at least hash. The
// slots are few and adjacent, so strides beat a binary search's mispredictions.
func (l *leaf) first(hash uint32) int {
	const stride = 8
	i := 0
	for i+stride < len(l.slots) && l.slots[i+stride].hash < hash {
		i += stride
	}
	for i < len(l.slots) && l.slots[i].hash < hash {
		i++
	}
	return i
}

// search returns the index at which key is, or would be inserted.
func (l *leaf) search(hash uint32, key []byte) (i int, found bool) {
	for i = l.first(hash); i < len(l.slots) && l.slots[i].hash == hash; i++ {
		other, _ := l.from(l.slots[i]).Next(0)
		if order := bytes.Compare(other, key); order >= 0 {
			return i, order == 0
		}
	}
	return i, false
}

func (l *leaf) adopt(pair pack.Seq) (place uint32) {
	l.large = append(l.large, pair)
	l.largeBytes += cap(pair)
	return uint32(len(l.large)-1) | outside
}

func (l *leaf) insert(i int, hash uint32, key, value []byte) {
	s := slot{hash: hash}
	size := pack.Size(len(key)) + pack.Size(len(value))
	if size > inlineUpTo {
		if len(l.large) > 2*len(l.slots) {
			l.compact(0)
		}
		s.place = l.adopt(make(pack.Seq, 0, size).Append(key, value))
	} else {
		if len(l.data)+size > cap(l.data) {
			l.compact(size + l.liveBytes/4)
		}
		s.place = uint32(len(l.data))
		l.data = l.data.Append(key, value)
		l.liveBytes += size
	}
	l.slots = slices.Insert(l.slots, i, s)
}

func (l *leaf) remove(i int) {
	s := l.slots[i]
	if pair := l.pair(s); s.place&outside != 0 {
		l.largeBytes -= cap(pair)
		l.large[s.place&^outside] = nil
	} else {
		l.liveBytes -= len(pair)
	}
	l.slots = slices.Delete(l.slots, i, i+1)
	if cap(l.data) > 2*(l.liveBytes+inlineUpTo) {
		l.compact(0)
	}
}

func (l *leaf) replace(i int, key, value []byte) {
	s := l.slots[i]
	if _, old := l.entry(i); s.place&outside == 0 && len(old) == len(value) {
		copy(old, value)
		return
	}
	l.remove(i)
	l.insert(i, s.hash, key, value)
}
