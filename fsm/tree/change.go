package tree

import (
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/pack"
)

// Append adds element at the end.
func (t *Tree) Append(element []byte) { t.Insert(t.Len(), element) }

// Insert adds element so that it has the given rank, from 0 to Len.
func (t *Tree) Insert(rank int, element []byte) {
	root := &t.root
	if root.isLeaf() {
		if t.flat || root.hasRoom(element) {
			t.insertInLeaf(root, rank, element)
			return
		}
		*root = t.branch([]node{*root})
	}
	atEnd := rank == 0 || rank == root.count
	t.insert(root, rank, element, atEnd)
	if len(root.children) > maxChildren {
		*root = t.branch([]node{*root})
		t.splitBranch(root, 0, rank, atEnd)
		root.total()
	}
}

// Delete removes the elements whose rank is at least from and less than to.
func (t *Tree) Delete(from, to int) {
	if from >= to {
		return
	}
	if to-from == t.Len() && !t.flat {
		t.root = node{}
		return
	}
	t.delete(&t.root, from, to)
	for len(t.root.children) == 1 {
		t.root = t.root.children[0]
	}
}

// insert adds element below the branch n, which may be left with too many
// children for its parent to split. atEnd says that rank is an end of the whole tree.
func (t *Tree) insert(n *node, rank int, element []byte, atEnd bool) {
	t.ownBranch(n)
	i, within := n.locate(rank)
	child := &n.children[i]
	sizeBefore := child.size
	switch {
	case !child.isLeaf():
		t.insert(child, within, element, atEnd)
		if len(child.children) > maxChildren {
			t.splitBranch(n, i, within, atEnd)
			n.total()
			return
		}
	case child.hasRoom(element):
		t.insertInLeaf(child, within, element)
	default:
		t.insertBesideFullLeaf(n, i, within, element, atEnd)
		n.total()
		return
	}
	n.count++
	n.size += child.size - sizeBefore
	n.chunk = n.children[0].chunk
}

func (n *node) hasRoom(element []byte) bool {
	return n.count == 0 || (n.count < maxLeafCount && len(n.chunk)+pack.Size(len(element)) <= maxLeafBytes)
}

func (t *Tree) insertInLeaf(n *node, rank int, element []byte) {
	t.ownLeaf(n, pack.Size(len(element)))
	n.chunk = n.chunk.Insert(n.offset(rank), element)
	n.count++
}

// insertBesideFullLeaf cuts the leaf parent.children[i] until element fits in
// one of the parts or can have a new leaf between them. A leaf of one element
// is never cut or copied, however large it is.
func (t *Tree) insertBesideFullLeaf(parent *node, i, rank int, element []byte, atEnd bool) {
	large := len(element) > maxLeafBytes/2
	for !parent.children[i].hasRoom(element) {
		full := &parent.children[i]
		cut := cutPoint(full.count, rank, atEnd)
		if large || full.count == 1 {
			cut = rank
		}
		if cut == 0 || cut == full.count {
			if cap(full.chunk)-len(full.chunk) > len(full.chunk)/4 {
				*full = t.leaf(full.chunk, full.count, 0)
			}
			i, rank = i+min(rank, 1), 0
			parent.children = slices.Insert(parent.children, i, node{})
			break
		}
		offset := full.offset(cut)
		right := t.leaf(full.chunk[offset:], full.count-cut, 0)
		*full = t.leaf(full.chunk[:offset], cut, 0)
		parent.children = slices.Insert(parent.children, i+1, right)
		if rank > cut {
			i, rank = i+1, rank-cut
		}
	}
	t.insertInLeaf(&parent.children[i], rank, element)
}

// cutPoint returns where to cut a full node of n items. At an end of the tree
// the inner part stays nearly full, since a queue or a log never comes back to
// fill it. The outer part gets a few items, or else a stack that hovers there
// would make and drop a node with every push and pop.
func cutPoint(n, rank int, atEnd bool) int {
	switch {
	case !atEnd:
		return n / 2
	case rank == 0:
		return n / 8
	}
	return n - n/8
}

// splitBranch makes two branches of parent.children[i], after an insertion at rank.
func (t *Tree) splitBranch(parent *node, i, rank int, atEnd bool) {
	children := parent.children[i].children
	cut := cutPoint(len(children), rank, atEnd)
	parent.children[i] = t.branch(slices.Clone(children[:cut]))
	parent.children = slices.Insert(parent.children, i+1, t.branch(slices.Clone(children[cut:])))
}

// delete removes some of n's elements. Children that lie wholly in the range
// are dropped unvisited, so it descends along at most the range's two edges.
func (t *Tree) delete(n *node, from, to int) {
	if n.isLeaf() {
		t.deleteInLeaf(n, from, to)
		return
	}
	t.ownBranch(n)
	first, start := n.locate(from)
	n.count -= to - from
	i, dropFrom, dropped := first, first, 0
	for left := to - from; left > 0; i, start = i+1, 0 {
		child := &n.children[i]
		end := min(child.count, start+left)
		left -= end - start
		n.size -= child.size
		if end-start == child.count {
			n.size -= nodeBytes
			dropped++
			continue
		}
		t.delete(child, start, end)
		n.size += child.size
		if i == first {
			dropFrom++
		}
	}
	if dropped > 0 {
		n.children = slices.Delete(n.children, dropFrom, dropFrom+dropped)
	}
	for i = min(i-dropped, len(n.children)-1); i >= max(first, 1); i-- {
		t.mergeIfSparse(n, i)
	}
	n.chunk = n.children[0].chunk
}

func (t *Tree) deleteInLeaf(n *node, from, to int) {
	t.ownLeaf(n, 0)
	start, end := n.offset(from), len(n.chunk)
	if to < n.count {
		end = n.chunk.Skip(start, to-from)
	}
	n.chunk = n.chunk.Splice(start, end)
	n.count -= to - from
	if !t.flat && cap(n.chunk) > 4*len(n.chunk)+maxLeafBytes/4 {
		*n = t.leaf(n.chunk, n.count, 0)
	}
}

// mergeIfSparse joins parent.children[i] to the child before it if the result
// is at most three quarters full, so that it will not soon be split again.
func (t *Tree) mergeIfSparse(parent *node, i int) {
	left, right := &parent.children[i-1], &parent.children[i]
	switch {
	case !left.isLeaf() && len(left.children)+len(right.children) <= maxChildren*3/4:
		*left = t.branch(slices.Concat(left.children, right.children))
	case left.isLeaf() && left.count+right.count <= maxLeafCount*3/4 &&
		len(left.chunk)+len(right.chunk) <= maxLeafBytes*3/4:
		*left = t.leaf(left.chunk, left.count+right.count, len(right.chunk))
		left.chunk = append(left.chunk, right.chunk...)
	default:
		return
	}
	parent.children = slices.Delete(parent.children, i, i+1)
	parent.total()
}

// ownLeaf makes n's chunk safe to change, with room for extra more bytes.
func (t *Tree) ownLeaf(n *node, extra int) {
	if n.generation == t.generation && cap(n.chunk)-len(n.chunk) >= extra {
		return
	}
	// Short chunks double; longer ones grow by a quarter, to waste little.
	if length := len(n.chunk); extra > 0 {
		extra += max(min(length, maxLeafBytes/16), length/4)
	}
	*n = t.leaf(n.chunk, n.count, extra)
}

func (t *Tree) ownBranch(n *node) {
	if n.generation != t.generation {
		n.children, n.generation = slices.Clone(n.children), t.generation
	}
}

// leaf returns a leaf that holds a copy of chunk, with room for extra more bytes.
func (t *Tree) leaf(chunk pack.Seq, count, extra int) node {
	chunk = append(slices.Grow(pack.Seq(nil), len(chunk)+extra), chunk...)
	return node{chunk: chunk, count: count, size: cap(chunk), generation: t.generation}
}

// branch returns a branch that takes over children.
func (t *Tree) branch(children []node) node {
	n := node{children: children, generation: t.generation}
	n.total()
	return n
}

// total works out what a branch keeps about its children.
func (n *node) total() {
	n.chunk, n.count, n.size = n.children[0].chunk, 0, 0
	for i := range n.children {
		n.count += n.children[i].count
		n.size += nodeBytes + n.children[i].size
	}
}
