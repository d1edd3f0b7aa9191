package arena

import (
	"cmp"
	"slices"
)

// Compaction needs the arena's owner, which alone knows where references are:
//
//  1. StartCompaction marks the emptiest pages of each class as draining, as
//     many as the other pages have room for, so compacting takes no new memory.
//  2. At its own pace, the owner passes every reference to Relocate and keeps
//     the result. Meanwhile no new cell comes from a draining page.
//  3. A page is freed as its last cell leaves, and FinishCompaction ends the run.

// worthwhileShare is the part of all pages that a compaction must free. It pays
// for the owner's walk over all references.
const worthwhileShare = 32

// StartCompaction reports whether compacting is worthwhile, and if so starts.
func (a *Arena) StartCompaction() bool {
	freeable := 0
	for i := range a.classes {
		freeable += a.freeablePages(&a.classes[i])
	}
	if freeable == 0 || freeable < (len(a.pages)-len(a.unusedID))/worthwhileShare {
		return false
	}
	for i := range a.classes {
		c := &a.classes[i]
		n := a.freeablePages(c)
		if n == 0 {
			continue
		}
		emptiest := slices.Clone(c.open)
		slices.SortFunc(emptiest, func(x, y uint32) int { return cmp.Compare(a.pages[x].live, a.pages[y].live) })
		for _, id := range emptiest[:n] {
			a.unlist(id)
			a.pages[id].draining = true
			a.draining = append(a.draining, id)
		}
	}
	return true
}

func (a *Arena) freeablePages(c *class) int {
	if len(c.open) < 2 {
		return 0
	}
	return c.spare / int(a.pages[c.open[0]].capacity)
}

// Relocate moves a cell if its page is draining, and returns its reference.
func (a *Arena) Relocate(ref Ref) Ref {
	if !a.pages[ref>>indexBits].draining {
		return ref
	}
	old := a.Cell(ref)
	moved := a.Alloc(len(old))
	copy(a.Cell(moved), old)
	a.Free(ref)
	return moved
}

// FinishCompaction puts pages that still hold cells back to use.
func (a *Arena) FinishCompaction() {
	for _, id := range a.draining {
		if p := &a.pages[id]; p.draining {
			p.draining = false
			a.open(id)
		}
	}
	a.draining = nil
}
