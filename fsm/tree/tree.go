// Package tree is a sequence of binary strings of any length, addressed by
// rank: a counted, copy-on-write B-tree whose leaves are packed chunks.
//
// The tree compares nothing itself. A caller that keeps its elements in order
// finds ranks with Search. Reading or changing one element costs O(log n), and
// so does deleting a range of any length. Clone costs O(1).
//
// Elements that a method returns alias the tree and hold until its next change.
// Elements passed in are copied, and must not alias it. Reads may run side by
// side. A rank out of range is the caller's bug, and may panic.
package tree

import (
	"iter"
	"sort"

	"github.com/flotilla-cache/flotilla/fsm/pack"
)

const (
	// A leaf is walked and shifted whole, so it is bounded both ways. An
	// element larger than maxLeafBytes has a leaf to itself.
	maxLeafCount = 64
	maxLeafBytes = 4096
	maxChildren  = 32
	// nodeBytes is the memory that a node takes in its parent.
	nodeBytes = 72
)

// Tree is a sequence of binary strings. The zero value is empty.
//
// Copy-on-write goes by generation. A node may be changed in place only if it
// bears the tree's generation; otherwise its chunk or its list of children is
// copied first. Clone moves both trees to the next generation, so all that they
// share is older than either. They may use the same number, because nothing
// that one of them makes afterwards can be reached from the other.
type Tree struct {
	root       node
	generation uint64
	flat       bool
}

// node is a leaf if it has no children. Only the root may be empty, and all
// leaves are equally deep.
type node struct {
	// chunk holds a leaf's elements. In a branch it aliases the chunk of the
	// leftmost leaf, which gives Search the first element without a descent.
	chunk      pack.Seq
	children   []node
	count      int // elements in the subtree
	size       int // bytes of memory that the subtree refers to
	generation uint64
}

// MaxFlatLen is the most elements that a flat tree can pack.
const MaxFlatLen = 128

// Flat returns a tree over bytes that Packed gave, or an empty one over none.
// It keeps its elements in those bytes, changes them in place and never splits
// them, so a small collection can stay packed and still use the code for large ones.
func Flat(packed []byte) Tree {
	root := node{chunk: packed, size: cap(packed)}
	if last := len(packed) - 1; last >= 0 {
		root.chunk, root.count = packed[:last], int(packed[last])
	}
	return Tree{root: root, flat: true}
}

// Packed returns the bytes of a flat tree: a pack.Seq, then its count in a byte.
func (t *Tree) Packed() []byte { return append(t.root.chunk, byte(t.root.count)) }

// FlatBytes returns the bytes that the elements of a flat tree take.
func (t *Tree) FlatBytes() int { return len(t.root.chunk) }

// Len returns the number of elements.
func (t *Tree) Len() int { return t.root.count }

// Size returns the bytes of memory held, including those shared with clones.
func (t *Tree) Size() int { return nodeBytes + t.root.size }

// Clone returns a tree with the same elements. It may run beside reads of t,
// but not beside a change or another Clone. The two are then independent.
func (t *Tree) Clone() Tree {
	t.generation++
	return *t
}

// At returns the element at rank.
func (t *Tree) At(rank int) []byte {
	n := &t.root
	for !n.isLeaf() {
		var i int
		i, rank = n.locate(rank)
		n = &n.children[i]
	}
	element, _ := n.chunk.Next(n.offset(rank))
	return element
}

// Search returns the rank of the first element for which reached is true, or
// Len. As with sort.Search, reached must be true for all later elements too.
func (t *Tree) Search(reached func(element []byte) bool) int {
	n, rank := &t.root, 0
	for !n.isLeaf() {
		children := n.children
		i := sort.Search(len(children)-1, func(i int) bool {
			first, _ := children[i+1].chunk.Next(0)
			return reached(first)
		})
		rank += n.countBefore(i)
		n = &children[i]
	}
	for offset := 0; offset < len(n.chunk); rank++ {
		var element []byte
		if element, offset = n.chunk.Next(offset); reached(element) {
			break
		}
	}
	return rank
}

// All yields every element, from first to last.
func (t *Tree) All() iter.Seq[[]byte] { return t.Range(0, t.Len(), false) }

// Range yields the elements whose rank is at least from and less than to,
// starting with the last of them if reverse is set.
func (t *Tree) Range(from, to int, reverse bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) { t.Walk(from, to, reverse, yield) }
}

// Walk is Range as a plain call, for building other iterators that do not allocate.
func (t *Tree) Walk(from, to int, reverse bool, yield func([]byte) bool) {
	switch {
	case from >= to:
	case reverse:
		t.root.descend(from, to, yield)
	default:
		t.root.ascend(from, to, yield)
	}
}

func (n *node) ascend(from, to int, yield func([]byte) bool) bool {
	if n.isLeaf() {
		for offset := n.offset(from); from < to; from++ {
			var element []byte
			if element, offset = n.chunk.Next(offset); !yield(element) {
				return false
			}
		}
		return true
	}
	left := to - from
	for i, start := n.locate(from); left > 0; i, start = i+1, 0 {
		child := &n.children[i]
		end := min(child.count, start+left)
		if !child.ascend(start, end, yield) {
			return false
		}
		left -= end - start
	}
	return true
}

func (n *node) descend(from, to int, yield func([]byte) bool) bool {
	if n.isLeaf() {
		return n.descendLeaf(from, to, yield)
	}
	i, last := n.locate(to - 1)
	for left, end := to-from, last+1; ; end = n.children[i].count {
		start := max(0, end-left)
		if !n.children[i].descend(start, end, yield) {
			return false
		}
		if left -= end - start; left == 0 {
			return true
		}
		i--
	}
}

func (n *node) descendLeaf(from, to int, yield func([]byte) bool) bool {
	offsets := make([]int, 0, MaxFlatLen)
	for offset := n.offset(from); from < to; from++ {
		offsets = append(offsets, offset)
		_, offset = n.chunk.Next(offset)
	}
	for i := len(offsets) - 1; i >= 0; i-- {
		if element, _ := n.chunk.Next(offsets[i]); !yield(element) {
			return false
		}
	}
	return true
}

func (n *node) isLeaf() bool { return n.children == nil }

// offset returns where the element at rank starts in a leaf's chunk.
func (n *node) offset(rank int) int {
	if rank == n.count {
		return len(n.chunk)
	}
	return n.chunk.Skip(0, rank)
}

// locate returns the child that holds rank, and the rank within it. The rank
// after the last element belongs to the last child. It counts from the nearer
// end, so both ends of a tree are reached in one step a level.
func (n *node) locate(rank int) (index, within int) {
	if rank <= n.count/2 {
		for index < len(n.children)-1 && rank >= n.children[index].count {
			rank -= n.children[index].count
			index++
		}
		return index, rank
	}
	start := n.count
	for index = len(n.children) - 1; ; index-- {
		if start -= n.children[index].count; rank >= start {
			return index, rank - start
		}
	}
}

// countBefore returns the number of elements in the children before index.
func (n *node) countBefore(index int) int {
	if index <= len(n.children)/2 {
		return countOf(n.children[:index])
	}
	return n.count - countOf(n.children[index:])
}

func countOf(nodes []node) (count int) {
	for i := range nodes {
		count += nodes[i].count
	}
	return count
}
