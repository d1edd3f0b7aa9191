package arena

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func newArena(t *testing.T) *Arena {
	a := new(Arena)
	t.Cleanup(func() {
		for a.Dismantle() {
			continue
		}
	})
	return a
}

func TestEverySizeHasOneTightClass(t *testing.T) {
	sizeOfClass := map[int]int{}
	for size := 1; size <= maxCell; size++ {
		class, cellSize := classOf(size)
		if known, ok := sizeOfClass[class]; class >= classCount || (ok && known != cellSize) {
			t.Fatalf("size %d has class %d, of cells of %d and %d bytes", size, class, known, cellSize)
		}
		sizeOfClass[class] = cellSize
		if cellSize < size || cellSize%4 != 0 || cellSize > max(size+3, minCell, size*5/4+4) || CellSize(cellSize) != cellSize {
			t.Fatalf("size %d has cells of %d bytes", size, cellSize)
		}
		if tail := pageSize % cellSize; tail > pageSize/coarseCells {
			t.Fatalf("cells of %d bytes leave %d of a page unaccounted for", cellSize, tail)
		}
	}
}

func compact(a *Arena, refs []Ref) {
	for a.StartCompaction() {
		for i := range refs {
			refs[i] = a.Relocate(refs[i])
		}
		a.FinishCompaction()
	}
	for a.ReleasePage() {
		continue
	}
}

func TestCellsKeepTheirBytes(t *testing.T) {
	a, random := newArena(t), rand.New(rand.NewPCG(1, 1))
	var refs []Ref
	var want [][]byte
	for step := range 60_000 {
		if growing := step/10_000%2 == 0; len(refs) == 0 || (random.IntN(8) > 0) == growing {
			sizes := []int{1, 16, 84, 84, 84, 300, 300, 1000, 1000, 5000}
			size := sizes[random.IntN(len(sizes))]
			if step%500 == 0 {
				size = 20_000 + random.IntN(30_000)
			}
			ref := a.Alloc(size)
			content := bytes.Repeat([]byte{byte(step), byte(step >> 8)}, CellSize(size)/2)
			copy(a.Cell(ref), content)
			refs, want = append(refs, ref), append(want, content)
		} else {
			i, last := random.IntN(len(refs)), len(refs)-1
			a.Free(refs[i])
			refs[i], want[i] = refs[last], want[last]
			refs, want = refs[:last], want[:last]
		}
		switch step % 2000 {
		case 0:
			a.StartCompaction()
		case 500: // Cells have come and gone meanwhile, and some stay where they are.
			for i := range len(refs) * 9 / 10 {
				refs[i] = a.Relocate(refs[i])
			}
		case 1000:
			a.FinishCompaction()
			a.ReleasePage()
			used := 0
			for i, ref := range refs {
				if used += len(want[i]); !bytes.Equal(a.Cell(ref), want[i]) {
					t.Fatalf("step %d: cell %#x has changed", step, ref)
				}
			}
			if a.Used() != used || a.Held() < used {
				t.Fatalf("step %d: %d bytes are live, but %d used and %d held", step, used, a.Used(), a.Held())
			}
		}
	}
}

func TestSparsePagesGoBackToTheSystem(t *testing.T) {
	a := newArena(t)
	var all, kept []Ref
	for range 200_000 {
		all = append(all, a.Alloc(100))
	}
	room := a.Room()
	for i, ref := range all {
		if i%10 == 0 {
			kept = append(kept, ref)
		} else {
			a.Free(ref)
		}
	}
	compact(a, kept)
	if limit := a.Used() + (keptIdlePages+1)*pageSize; a.Held() > limit || a.Room() <= room {
		t.Errorf("%d bytes are held for %d used, and room went from %d to %d", a.Held(), a.Used(), room, a.Room())
	}
}

func TestPlacesCoverEveryCell(t *testing.T) {
	a, live := newArena(t), map[Ref]bool{}
	for range 5000 {
		live[a.Alloc(64)] = true
	}
	for place := range a.Places(64) {
		if ref, ok := a.AtPlace(place, 64); ok != live[ref] {
			t.Fatalf("place %d: cell %#x found %v", place, ref, ok)
		} else {
			delete(live, ref)
		}
	}
	if len(live) > 0 {
		t.Errorf("%d cells have no place", len(live))
	}
}
