package keyspace

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/arena"
	"github.com/flotilla-cache/flotilla/slots"
)

// The index is an extendible hash table for each slot. A directory maps the
// leading bits of a position to a bucket, so buckets lie in position order and
// each covers one range. A full bucket splits in two, and two sparse buddies
// merge. A directory doubles only up to maxDirectoryDepth bits; beyond that, a
// link leads to a child directory for the next bits. So growth never moves more
// than one bucket and 4 KiB of links, even if one slot holds every key.

const (
	bucketWidth       = 12
	bucketSize        = 64
	maxDirectoryDepth = 10
	// Buddies merge well below bucketWidth, so that they do not flap.
	mergeAt = 7
)

// bucket is one cache line. Entry i is in use if tags[i] is not zero. Eviction
// samples freed buckets too, so they are left with no entry in use.
type bucket struct {
	// saved has a bit for each entry that the running snapshot must skip. It
	// comes first, where the arena writes in a freed cell.
	saved uint16
	// state has a bit for each entry with a deadline, its own or an inner one,
	// and above those the number of its directory's bits that the bucket uses.
	state uint16
	tags  [bucketWidth]byte
	refs  [bucketWidth]arena.Ref
}

// entrySet has a bit for each entry of a bucket.
type entrySet uint16

const allEntries entrySet = 1<<bucketWidth - 1

func (s entrySet) first() int     { return bits.TrailingZeros16(uint16(s)) }
func (s entrySet) rest() entrySet { return s & (s - 1) }
func (s entrySet) len() int       { return bits.OnesCount16(uint16(s)) }

func tagOf(pos position) byte { return max(byte(pos), 1) }

// tagged returns the entries that have a tag.
func (b *bucket) tagged(tag byte) entrySet {
	spread := uint64(tag) * 0x0101010101010101
	low, high := binary.LittleEndian.Uint64(b.tags[:]), uint64(binary.LittleEndian.Uint32(b.tags[8:]))
	return (zeroBytes(low^spread) | zeroBytes(high^spread)<<8) & allEntries
}

// zeroBytes returns a bit for each byte of word that is zero.
func zeroBytes(word uint64) entrySet {
	const low7 = 0x7f7f7f7f7f7f7f7f
	tops := ^((word&low7 + low7) | word | low7)
	return entrySet((tops >> 7) * 0x0102040810204080 >> 56)
}

func (b *bucket) used() entrySet  { return b.tagged(0) ^ allEntries }
func (b *bucket) timed() entrySet { return entrySet(b.state) & allEntries }
func (b *bucket) depth() int      { return int(b.state >> bucketWidth) }

func (b *bucket) setDepth(depth int) { b.state = uint16(b.timed()) | uint16(depth)<<bucketWidth }

func (b *bucket) clear(i int) {
	b.tags[i] = 0
	b.state &^= 1 << i
	b.saved &^= 1 << i
}

func (b *bucket) moveTo(other *bucket, i int) {
	j := other.tagged(0).first()
	other.tags[j], other.refs[j] = b.tags[i], b.refs[i]
	other.state |= b.state >> i & 1 << j
	other.saved |= b.saved >> i & 1 << j
	b.clear(i)
}

// link is the reference of a bucket, or childLink plus the number of a directory.
type link uint32

const childLink link = 1 << 31

// directory has a power of two of links. Only an empty slot's has none.
type directory []link

func (d directory) depth() int { return bits.TrailingZeros(uint(len(d))) }

// indexOf returns the link for pos, of which skipped bits led to d.
func (d directory) indexOf(pos position, skipped int) int {
	return int(uint64(pos) << skipped >> 1 >> (63 - d.depth()))
}

type slotIndex struct {
	root directory
	// earliest is at or before every deadline in the slot, or 0 if there is none.
	earliest int64
}

type index struct {
	slots    *[slots.Count]slotIndex
	buckets  arena.Arena
	children table[*directory]
	links    int
}

// place is the bucket that covers a position.
type place struct {
	*bucket
	dir *directory
	// parent is the link to dir, unless that is a slot's root.
	parent *link
	// skipped is the number of position bits above dir.
	skipped int
	pos     position
}

func (x *index) bucketAt(l link) *bucket { return arena.At[bucket](&x.buckets, arena.Ref(l)) }

// bucketFor returns the bucket that covers pos, or nil in an empty slot.
func (x *index) bucketFor(pos position) *bucket {
	dir := x.slots[pos.slot()].root
	if len(dir) == 0 {
		return nil
	}
	for skipped := slotBits; ; skipped += maxDirectoryDepth {
		l := dir[dir.indexOf(pos, skipped)]
		if l < childLink {
			return x.bucketAt(l)
		}
		dir = *x.children.items[l-childLink]
	}
}

// placeOf returns the place of pos, whose slot must not be empty.
func (x *index) placeOf(pos position) place {
	p := place{dir: &x.slots[pos.slot()].root, skipped: slotBits, pos: pos}
	for {
		l := &(*p.dir)[p.index()]
		if *l < childLink {
			p.bucket = x.bucketAt(*l)
			return p
		}
		p.dir, p.parent, p.skipped = x.children.items[*l-childLink], l, p.skipped+maxDirectoryDepth
	}
}

// seek returns the first place at or after from.
func (x *index) seek(from position) (place, bool) {
	for slot := from.slot(); slot < slots.Count; slot++ {
		if len(x.slots[slot].root) > 0 {
			return x.placeOf(max(from, slotStart(slot))), true
		}
	}
	return place{}, false
}

// after returns the place that follows p.
func (x *index) after(p *place) (place, bool) {
	if p.end() == 0 {
		return place{}, false
	}
	return x.seek(p.end())
}

func (p *place) index() int { return p.dir.indexOf(p.pos, p.skipped) }

// end returns the first position after the bucket, or 0 after the last.
func (p *place) end() position { return (p.pos | ^position(0)>>(p.skipped+p.depth())) + 1 }

// span returns the links that cover p.pos at a depth.
func (p *place) span(depth int) directory {
	width := len(*p.dir) >> depth
	return (*p.dir)[p.index()&^(width-1):][:width]
}

func (d directory) fill(l link) {
	for i := range d {
		d[i] = l
	}
}

func (x *index) newBucket(depth int) link {
	l := link(x.buckets.Alloc(bucketSize))
	*x.bucketAt(l) = bucket{state: uint16(depth) << bucketWidth}
	return l
}

// roomFor returns the bucket for pos, with a free entry. positionAt gives the
// position of the key in a record of pos's slot.
func (x *index) roomFor(pos position, positionAt func(arena.Ref) position) *bucket {
	if root := &x.slots[pos.slot()].root; len(*root) == 0 {
		*root = append(*root, x.newBucket(0))
		x.links++
	}
	for {
		p := x.placeOf(pos)
		switch {
		case p.tagged(0) != 0:
			return p.bucket
		case p.depth() == maxDirectoryDepth:
			x.addChild(&p)
		default:
			x.split(&p, positionAt)
		}
	}
}

func (x *index) addChild(p *place) {
	if p.skipped+maxDirectoryDepth == 64 {
		panic("keyspace: thirteen keys of one slot share a 50-bit hash; is the seed secret?")
	}
	l := &(*p.dir)[p.index()]
	*l = childLink + link(x.children.add(&directory{*l}))
	p.setDepth(0)
	x.links++
}

func (x *index) split(p *place, positionAt func(arena.Ref) position) {
	depth := p.depth()
	if depth == p.dir.depth() {
		doubled := make(directory, 2*len(*p.dir))
		for i := range doubled {
			doubled[i] = (*p.dir)[i/2]
		}
		x.links += len(*p.dir)
		*p.dir = doubled
	}
	span, upper := p.span(depth), x.newBucket(depth+1)
	span[len(span)/2:].fill(upper)
	p.setDepth(depth + 1)
	// Hashing comes first, without branches, so that the cache misses overlap.
	var moving entrySet
	for i, ref := range &p.refs {
		moving |= entrySet(positionAt(ref)>>(63-p.skipped-depth)&1) << i
	}
	for ; moving != 0; moving = moving.rest() {
		p.moveTo(x.bucketAt(upper), moving.first())
	}
}

// shrink gives back what the index no longer needs after a removal at pos.
func (x *index) shrink(pos position) {
	for {
		p := x.placeOf(pos)
		switch {
		case p.depth() > 0:
			if !x.merge(&p) {
				return
			}
		case p.parent != nil:
			x.children.remove(uint32(*p.parent - childLink))
			*p.parent = (*p.dir)[0]
			p.setDepth(maxDirectoryDepth)
			x.links--
		case p.used() == 0:
			x.buckets.Free(arena.Ref((*p.dir)[0]))
			*p.dir = (*p.dir)[:0]
			x.links--
			return
		default:
			return
		}
	}
}

// merge takes the bucket's buddy into it if both are sparse.
func (x *index) merge(p *place) bool {
	depth := p.depth()
	other := (*p.dir)[p.index()^len(*p.dir)>>depth]
	if other >= childLink {
		return false
	}
	buddy := x.bucketAt(other)
	if buddy.depth() != depth || buddy.used().len()+p.used().len() > mergeAt {
		return false
	}
	for moving := buddy.used(); moving != 0; moving = moving.rest() {
		buddy.moveTo(p.bucket, moving.first())
	}
	x.buckets.Free(arena.Ref(other))
	p.span(depth - 1).fill((*p.dir)[p.index()])
	p.setDepth(depth - 1)
	if depth == p.dir.depth() {
		x.halve(p.dir)
	}
	return true
}

// halve shortens a directory if no bucket uses its last bit.
func (x *index) halve(dir *directory) {
	d := *dir
	for i := 0; i < len(d); i += 2 {
		if d[i] != d[i+1] {
			return
		}
	}
	for i := range len(d) / 2 {
		d[i] = d[2*i]
	}
	*dir = slices.Clone(d[:len(d)/2])
	x.links -= len(*dir)
}

// table gives small numbers to values on the Go heap, which cells cannot point to.
type table[T any] struct {
	items  []T
	unused []uint32
}

func (t *table[T]) add(item T) uint32 {
	if n := len(t.unused); n > 0 {
		number := t.unused[n-1]
		t.unused, t.items[number] = t.unused[:n-1], item
		return number
	}
	t.items = append(t.items, item)
	return uint32(len(t.items) - 1)
}

func (t *table[T]) remove(number uint32) {
	var zero T
	t.items[number] = zero
	t.unused = append(t.unused, number)
}
