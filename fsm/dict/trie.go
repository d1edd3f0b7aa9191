package dict

// The table is a trie over the hash, four bits a level, whose leaves split and
// merge one bit at a time so that they stay well filled.
//
// A leaf covers an aligned run of 1, 2, 4, 8 or 16 edges of its branch. It
// hangs from the first of them and the others are vacant, so clearing the low
// bits of a vacant edge's index leads to it. A full leaf gives the upper half
// of its run to a new leaf; one that covers a single edge first moves down
// into a new branch. Merging is the reverse. Each edge counts the entries
// below it, which gives ranks.
const (
	levelBits = 4
	fanout    = 1 << levelBits
	topShift  = 32 - levelBits

	splitAbove = 64
	mergeUpTo  = 24 // entries in both halves together
)

// The sizes of the structures, for Size.
const (
	dictBytes   = 48
	branchBytes = 416
	leafBytes   = 96
)

// An edge leads to a leaf or a branch, or is vacant.
type edge struct {
	leaf   *leaf
	branch *branch
	count  int
}

type branch struct {
	edges      [fanout]edge
	generation uint64
}

func leafEdge(l *leaf) edge { return edge{leaf: l, count: len(l.slots)} }

func (e *edge) vacant() bool { return e.leaf == nil && e.branch == nil }

// index returns the edge that covers hash, in a branch that reads the bits at shift.
func (b *branch) index(hash uint32, shift int) int {
	i := int(hash>>(shift&31)) % fanout
	for b.edges[i].vacant() {
		i &= i - 1
	}
	return i
}

// width returns the length of the run that starts at edge i.
func (b *branch) width(i int) int {
	width := 1
	for i+width < fanout && b.edges[i+width].vacant() {
		width *= 2
	}
	return width
}

func (d *Dict) leafFor(hash uint32) *leaf {
	e := &d.root
	for shift := topShift; e.branch != nil; shift -= levelBits {
		e = &e.branch.edges[e.branch.index(hash, shift)]
	}
	return e.leaf
}

// ownPath copies whatever is shared on the way to the leaf for hash, adds
// change to the counts on that way and returns the leaf.
func (d *Dict) ownPath(hash uint32, change int) *leaf {
	e := &d.root
	for shift := topShift; e.branch != nil; shift -= levelBits {
		if e.branch.generation != d.generation {
			e.branch = &branch{edges: e.branch.edges, generation: d.generation}
		}
		e.count += change
		e = &e.branch.edges[e.branch.index(hash, shift)]
	}
	e.count += change
	if shared := e.leaf; shared.generation != d.generation {
		e.leaf = newLeaf(d.generation, *shared)
		d.size += e.leaf.size() - shared.size()
	}
	return e.leaf
}

// split halves the leaf for hash, whose path must be owned.
func (d *Dict) split(hash uint32) {
	e := &d.root
	for shift := topShift; shift >= 0; shift -= levelBits {
		if e.branch == nil {
			*e = edge{branch: &branch{edges: [fanout]edge{*e}, generation: d.generation}, count: e.count}
			d.size += branchBytes
		}
		b := e.branch
		i := b.index(hash, shift)
		e = &b.edges[i]
		if half := b.width(i) / 2; half > 0 {
			whole, cut := e.leaf, 0
			for cut < len(whole.slots) && int(whole.slots[cut].hash>>shift)%fanout < i+half {
				cut++
			}
			low := newLeaf(d.generation, whole.part(0, cut))
			high := newLeaf(d.generation, whole.part(cut, len(whole.slots)))
			b.edges[i], b.edges[i+half] = leafEdge(low), leafEdge(high)
			d.size += low.size() + high.size() - whole.size()
			return
		}
	}
}

// merge joins sparse leaves below e on the path to hash, which must be owned.
func (d *Dict) merge(e *edge, hash uint32, shift int) {
	b := e.branch
	if b == nil {
		return
	}
	i := b.index(hash, shift)
	d.merge(&b.edges[i], hash, shift-levelBits)
	for width := b.width(i); width < fanout; width *= 2 {
		if b.width(i^width) != width {
			return
		}
		i &^= width
		low, high := b.edges[i].leaf, b.edges[i+width].leaf
		if low == nil || high == nil || len(low.slots)+len(high.slots) > mergeUpTo {
			return
		}
		whole := newLeaf(d.generation, *low, *high)
		b.edges[i], b.edges[i+width] = leafEdge(whole), edge{}
		d.size += whole.size() - low.size() - high.size()
	}
	*e = b.edges[0]
	d.size -= branchBytes
}

// walk visits in order the entries below e whose hash is at least from, until
// visit returns false.
func (e *edge) walk(from uint32, shift int, visit func(l *leaf, i int) bool) bool {
	if l := e.leaf; l != nil {
		for i := l.first(from); i < len(l.slots); i++ {
			if !visit(l, i) {
				return false
			}
		}
		return true
	}
	for i := e.branch.index(from, shift); i < fanout; i++ {
		if child := &e.branch.edges[i]; child.count > 0 && !child.walk(from, shift-levelBits, visit) {
			return false
		}
		from = 0
	}
	return true
}
