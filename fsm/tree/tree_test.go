package tree

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// check verifies what a node keeps about its subtree, and returns its height.
func check(t *testing.T, n *node) int {
	t.Helper()
	if n.isLeaf() {
		if n.count != n.chunk.Count() || n.size != cap(n.chunk) || n.count > maxLeafCount ||
			(n.count > 1 && len(n.chunk) > maxLeafBytes) {
			t.Fatalf("bad leaf: count %d, size %d, %d bytes", n.count, n.size, len(n.chunk))
		}
		return 1
	}
	want := *n
	want.total()
	if n.count != want.count || n.size != want.size || len(n.children) > maxChildren ||
		len(n.chunk) != len(want.chunk) || &n.chunk[0] != &want.chunk[0] {
		t.Fatalf("bad branch: count %d for %d, size %d for %d", n.count, want.count, n.size, want.size)
	}
	height := 0
	for i := range n.children {
		h := check(t, &n.children[i])
		if n.children[i].count == 0 || (i > 0 && h != height) {
			t.Fatalf("child %d is empty or of another height", i)
		}
		height = h
	}
	return height + 1
}

type modelled struct {
	tree  Tree
	model [][]byte
}

func (m *modelled) verify(t *testing.T, random *rand.Rand) {
	t.Helper()
	check(t, &m.tree.root)
	if !slices.EqualFunc(slices.Collect(m.tree.All()), m.model, bytes.Equal) {
		t.Fatal("the elements differ from the model")
	}
	from := random.IntN(len(m.model) + 1)
	to := from + random.IntN(len(m.model)-from+1)
	backwards := slices.Collect(m.tree.Range(from, to, true))
	slices.Reverse(backwards)
	if !slices.EqualFunc(backwards, m.model[from:to], bytes.Equal) ||
		!slices.EqualFunc(slices.Collect(m.tree.Range(from, to, false)), backwards, bytes.Equal) {
		t.Fatalf("range %d to %d differs from the model", from, to)
	}
	if from < to && !bytes.Equal(m.tree.At(from), m.model[from]) {
		t.Fatalf("element %d differs from the model", from)
	}
}

func (m *modelled) change(random *rand.Rand, maxLength int, growing bool) {
	length := random.IntN(maxLength)
	if random.IntN(200) == 0 {
		length = random.IntN(2 * maxLeafBytes)
	}
	element := bytes.Repeat([]byte{byte(random.Uint32())}, length)
	n := len(m.model)
	rank := []int{0, n, random.IntN(n + 1), random.IntN(n + 1)}[random.IntN(4)]
	switch roll := random.IntN(1000); {
	case n == 0 || roll < 300 || (growing && roll < 850):
		m.tree.Insert(rank, element)
		m.model = slices.Insert(m.model, rank, element)
	default:
		from := min(rank, n-1)
		to := from + 1
		if !growing && roll > 990 {
			to += random.IntN(n - from)
		}
		m.tree.Delete(from, to)
		m.model = slices.Delete(m.model, from, to)
	}
}

func TestTreesAndClonesFollowTheirModels(t *testing.T) {
	for seed, maxLength := range []int{4, 40, 1500, 3000} {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		all := []*modelled{{}}
		for step := range 24000 {
			m := all[0]
			if step%4 == 0 {
				m = all[random.IntN(len(all))]
			}
			m.change(random, maxLength, step%12000 < 10000)
			if step%1500 == 0 {
				all = append(all, &modelled{m.tree.Clone(), slices.Clone(m.model)})
			}
			if step%97 == 0 {
				m.verify(t, random)
			}
		}
		for _, m := range all {
			m.verify(t, random)
		}
	}
}

func numbered(n int) *Tree {
	var tree Tree
	var element [8]byte
	for i := range n {
		binary.BigEndian.PutUint64(element[:], uint64(2*i))
		tree.Append(element[:])
	}
	return &tree
}

func TestSearch(t *testing.T) {
	for _, n := range []int{0, 1, 64, 65, 5000} {
		tree := numbered(n)
		for want := range uint64(2*n + 1) {
			got := tree.Search(func(element []byte) bool { return binary.BigEndian.Uint64(element) >= want })
			if got != int(want+1)/2 {
				t.Fatalf("of %d elements, the first from %d has rank %d", n, want, got)
			}
		}
	}
}

func TestMemoryFollowsTheElements(t *testing.T) {
	if got := reflect.TypeFor[node]().Size(); got != nodeBytes {
		t.Errorf("a node takes %d bytes, not %d", got, nodeBytes)
	}
	const n = 100_000
	tree := numbered(n)
	if each := tree.Size() / n; each > 12 {
		t.Errorf("appended elements of 8 bytes take %d each", each)
	}
	for rank := range n / 100 {
		tree.Delete(rank+1, rank+100)
	}
	if each := tree.Size() / tree.Len(); each > 24 {
		t.Errorf("after thinning, elements of 8 bytes take %d each", each)
	}
	tree.Delete(1, tree.Len()-1)
	check(t, &tree.root)
	if tree.Size() > 2*maxLeafBytes {
		t.Errorf("two elements take %d bytes", tree.Size())
	}
}

func TestRangeDeletionCopiesOnlyItsEdges(t *testing.T) {
	tree := numbered(200_000)
	allocations := testing.AllocsPerRun(1, func() {
		clone := tree.Clone()
		clone.Delete(1001, 190_001)
	})
	if allocations > 16 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestFlatTreeStaysInItsChunk(t *testing.T) {
	buffer := make([]byte, 0, 1024)
	tree := Flat(buffer)
	for i := range MaxFlatLen {
		tree.Insert(0, []byte{byte(i)})
	}
	tree = Flat(tree.Packed())
	tree.Delete(0, MaxFlatLen-1)
	if got := tree.Packed(); !bytes.Equal(got, []byte{1, 0, 1}) || &got[0] != &buffer[:1][0] {
		t.Errorf("chunk %v", got)
	}
}

func BenchmarkQueue(b *testing.B) {
	tree, element := numbered(1_000_000), []byte("12345678")
	for b.Loop() {
		tree.Insert(0, element)
		tree.At(tree.Len() - 1)
		tree.Delete(tree.Len()-1, tree.Len())
	}
}
