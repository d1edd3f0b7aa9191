// Package arena allocates small cells outside the Go heap, where the garbage
// collector would double their cost, and names them by 32-bit references. It
// holds all of the engine's unsafe code.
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

	// Up to fineLimit, classes are four bytes apart. From there each doubling
	// has eight, until a page holds under coarseCells. Up to maxCell, there is
	// then a class for each number of cells. More classes would round up less, but
	// each keeps a partly empty page.
	fineLimit   = 256
	fineClasses = fineLimit/4 + 1
	maxCell     = 32 << 10
	coarseCells = 32
	classCount  = fineClasses + 8*4 + coarseCells - pageSize/maxCell

	// ownPage is the class of a cell above maxCell, which lives on the Go heap
	// and so takes a whole number of its pages.
	ownPage      = classCount
	heapPageSize = 8 << 10
	noCell       = 1<<16 - 1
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
		return ownPage, (size + heapPageSize - 1) &^ (heapPageSize - 1)
	}
	shift := bits.Len(uint(size-1)) - 4
	steps := (size-1)>>shift + 1
	if cellSize = steps << shift; cellSize > pageSize/coarseCells {
		// With few cells to a page, only sizes that fill it are worth a class.
		cells := pageSize / ((size + 3) &^ 3)
		return classCount - 1 - (cells - pageSize/maxCell), pageSize / cells &^ 3
	}
	return fineClasses + (shift-5)*8 + steps - 9, cellSize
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
		base := unsafe.Pointer(unsafe.SliceData(make([]byte, cellSize)))
		return Ref(a.addPage(page{base: base, cellSize: uint32(cellSize), class: ownPage}) << indexBits)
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

// Free gives a cell back. Of its bytes, it overwrites the first two.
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
		panic("arena: out of pages, beyond what Room allowed")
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

// Places returns the number of places in an arena whose cells have one size.
func (a *Arena) Places(cellSize int) int { return len(a.pages) * (pageSize / cellSize) }

// AtPlace returns the cell at a place below Places, unless there is none. It may
// be one that was freed, and can then be read as Free left it.
func (a *Arena) AtPlace(place, cellSize int) (Ref, bool) {
	id, index := place/(pageSize/cellSize), place%(pageSize/cellSize)
	return Ref(id<<indexBits | index), index < int(a.pages[id].fresh)
}

// Room returns how many more bytes surely fit. References reach 64 GiB of small
// cells, but only a quarter of that if each cell takes a page of its own. An
// eighth of the pages is held back, for the write that crosses the limit and for
// replicas whose pages are sparser.
func (a *Arena) Room() int64 {
	return int64(maxPages-maxPages/8-len(a.pages)+len(a.unusedID)) * maxCell
}

// Used returns the bytes in live cells.
func (a *Arena) Used() int { return a.used }

// Held returns the bytes that the arena has not given back to the system.
func (a *Arena) Held() int { return a.memory.heldPages()*pageSize + a.heap }

// OnHeap returns the part of Held that is in cells too large for a page.
func (a *Arena) OnHeap() int { return a.heap }
