// Package arena allocates small cells outside the Go heap, where the garbage
// collector would double their cost, and names them by 32-bit references. It
// holds all of Flotilla's unsafe code.
//
// Memory is mapped in regions and cut into pages, each of which holds cells of
// one size class. A cell must hold no Go pointer, and its bytes must not be
// touched once it is freed or moved. An Arena has no lock: any number of
// goroutines may read cells while none calls a method that changes it.
package arena

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"
	"unsafe"
)

const (
	pageSize  = 128 << 10
	minCell   = 16
	indexBits = 13 // A page holds up to pageSize/minCell cells.
	maxPages  = 1 << (32 - indexBits)

	// MaxBytes is the most that one arena can hold.
	MaxBytes = maxPages * pageSize

	// Up to fineLimit, classes are four bytes apart. From there to maxCell,
	// each doubling has sixteen.
	fineLimit   = 256
	fineClasses = fineLimit/4 + 1
	maxCell     = 32 << 10
	classCount  = fineClasses + 16*7

	// ownPage is the class of a cell above maxCell, which lives on the Go heap.
	ownPage = classCount
	noCell  = 1<<16 - 1
)

// Ref names a cell: a page, and an index in it.
type Ref uint32

type page struct {
	base     unsafe.Pointer
	cellSize uint32
	// listed is the page's place in its class's open list, if it is there.
	listed uint32
	// fresh is the first cell never used, and freed heads the list of freed ones.
	live, capacity, fresh, freed uint16
	class                        uint8
	draining                     bool
}

type class struct {
	// open lists the pages that have room and are not draining.
	open []uint32
	// spare counts the free cells in those pages.
	spare int
}

// Arena is a pool of cells. The zero value is empty and ready for use.
type Arena struct {
	pages    []page
	unusedID []uint32
	classes  [classCount]class
	draining []uint32
	memory   memory
	used     int
	heap     int
}

func classOf(size int) (class, cellSize int) {
	if size <= fineLimit {
		class = (max(size, minCell) + 3) / 4
		return class, class * 4
	}
	if size > maxCell {
		return ownPage, size
	}
	shift := bits.Len(uint(size-1)) - 5
	steps := (size-1)>>shift + 1
	return fineClasses + (shift-4)*16 + steps - 17, steps << shift
}

// CellSize returns the size of the cell that Alloc gives for size bytes.
func CellSize(size int) int {
	_, cellSize := classOf(size)
	return cellSize
}

// Cell returns the bytes of a cell, which is aligned to four bytes, or to its
// size if that is a power of two.
func (a *Arena) Cell(ref Ref) []byte {
	p := &a.pages[ref>>indexBits]
	return unsafe.Slice((*byte)(p.cell(ref)), p.cellSize)
}

func (p *page) cell(ref Ref) unsafe.Pointer {
	return unsafe.Add(p.base, uint32(ref)%(1<<indexBits)*p.cellSize)
}

// At returns a cell as a T, which must fit in it and hold no pointer.
func At[T any](a *Arena, ref Ref) *T { return (*T)(a.pages[ref>>indexBits].cell(ref)) }

// Word returns the first four bytes of a cell, for readers that update them.
func Word(cell []byte) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(unsafe.SliceData(cell[:4])))
}

// Alloc returns a cell of CellSize(size) bytes, whose content is arbitrary. Like
// make, it panics if the system has no memory to give.
func (a *Arena) Alloc(size int) Ref {
	number, cellSize := classOf(size)
	a.used += cellSize
	if number == ownPage {
		a.heap += cellSize
		base := unsafe.Pointer(unsafe.SliceData(make([]byte, size)))
		return Ref(a.addPage(page{base: base, cellSize: uint32(size), class: ownPage}) << indexBits)
	}
	c := &a.classes[number]
	if len(c.open) == 0 {
		a.open(a.addPage(page{
			base: a.memory.take(), cellSize: uint32(cellSize), class: uint8(number),
			capacity: uint16(pageSize / cellSize), freed: noCell,
		}))
	}
	id := c.open[len(c.open)-1]
	p := &a.pages[id]
	ref := Ref(id << indexBits)
	if p.freed != noCell {
		ref |= Ref(p.freed)
		p.freed = binary.LittleEndian.Uint16(a.Cell(ref))
	} else {
		ref |= Ref(p.fresh)
		p.fresh++
	}
	p.live++
	c.spare--
	if p.live == p.capacity {
		a.unlist(id)
	}
	return ref
}

// Free gives a cell back.
func (a *Arena) Free(ref Ref) {
	id := uint32(ref >> indexBits)
	p := &a.pages[id]
	a.used -= int(p.cellSize)
	if p.class == ownPage {
		a.heap -= int(p.cellSize)
		a.dropPage(id)
		return
	}
	binary.LittleEndian.PutUint16(a.Cell(ref), p.freed)
	p.freed = uint16(ref % (1 << indexBits))
	if !p.draining {
		if p.live == p.capacity {
			a.open(id)
		}
		a.classes[p.class].spare++
	}
	p.live--
	if p.live > 0 {
		return
	}
	if !p.draining {
		a.unlist(id)
	}
	a.memory.giveBack(p.base)
	a.dropPage(id)
}

func (a *Arena) addPage(p page) uint32 {
	if n := len(a.unusedID); n > 0 {
		id := a.unusedID[n-1]
		a.unusedID, a.pages[id] = a.unusedID[:n-1], p
		return id
	}
	if len(a.pages) == maxPages {
		panic("arena: one database of one shard cannot hold more than 64 GiB of small values")
	}
	a.pages = append(a.pages, p)
	return uint32(len(a.pages) - 1)
}

func (a *Arena) dropPage(id uint32) {
	a.pages[id] = page{}
	a.unusedID = append(a.unusedID, id)
}

func (a *Arena) open(id uint32) {
	p := &a.pages[id]
	c := &a.classes[p.class]
	p.listed = uint32(len(c.open))
	c.open = append(c.open, id)
	c.spare += int(p.capacity - p.live)
}

func (a *Arena) unlist(id uint32) {
	p := &a.pages[id]
	c := &a.classes[p.class]
	last := c.open[len(c.open)-1]
	c.open[p.listed], a.pages[last].listed = last, p.listed
	c.open = c.open[:len(c.open)-1]
	c.spare -= int(p.capacity - p.live)
}

// Used returns the bytes in live cells.
func (a *Arena) Used() int { return a.used }

// Held returns the bytes that the arena has not given back to the system.
func (a *Arena) Held() int { return a.memory.heldPages()*pageSize + a.heap }
