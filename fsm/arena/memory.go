package arena

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	regionSize = 8 << 20
	// keptIdlePages stay resident, so that a key that comes and goes costs no
	// system call.
	keptIdlePages = 2
	// smallRegions come before the first with huge pages. Those spare a lookup most
	// of its address translation, but are resident 2 MiB at a time.
	smallRegions = 2

	protection = unix.PROT_READ | unix.PROT_WRITE
	mapping    = unix.MAP_ANON | unix.MAP_PRIVATE
)

type region struct {
	base unsafe.Pointer
	// huge says that the system may back it with huge pages.
	huge bool
}

func (r *region) holds(page unsafe.Pointer) bool { return uintptr(page)-uintptr(r.base) < regionSize }

// memory hands out pages of mapped regions.
type memory struct {
	regions []region
	// idle pages are free but resident; absent ones take no memory.
	idle, absent []unsafe.Pointer
}

func (m *memory) heldPages() int { return len(m.regions)*(regionSize/pageSize) - len(m.absent) }

func (m *memory) take() unsafe.Pointer {
	if len(m.idle) > 0 {
		return pop(&m.idle)
	}
	if len(m.absent) == 0 {
		base, err := unix.MmapPtr(-1, 0, nil, regionSize, protection, mapping)
		mustSucceed("map", err)
		r := region{base, len(m.regions) >= smallRegions}
		r.advise()
		m.regions = append(m.regions, r)
		for offset := regionSize - pageSize; offset >= 0; offset -= pageSize {
			m.absent = append(m.absent, unsafe.Add(base, offset))
		}
	}
	return pop(&m.absent)
}

func (m *memory) giveBack(base unsafe.Pointer) { m.idle = append(m.idle, base) }

func pop[T any](list *[]T) T {
	last := (*list)[len(*list)-1]
	*list = (*list)[:len(*list)-1]
	return last
}

func mustSucceed(action string, err error) {
	if err != nil {
		panic(fmt.Sprintf("arena: cannot %s memory: %v", action, err))
	}
}

// ReleasePage returns one empty page to the system, and reports whether there
// was one.
func (a *Arena) ReleasePage() bool {
	m := &a.memory
	if len(m.idle) <= keptIdlePages {
		return false
	}
	base := pop(&m.idle)
	for i := range m.regions {
		// The system would fill the hole again, to make a huge page whole.
		if r := &m.regions[i]; r.huge && r.holds(base) {
			r.huge = false
			r.advise()
		}
	}
	mustSucceed("release", release(base))
	m.absent = append(m.absent, base)
	return true
}

// Dismantle frees every cell and returns one region to the system, so that a
// large arena can go without a stall. It reports whether there was one. From
// the first call to the one that reports false, only Held may be used.
func (a *Arena) Dismantle() bool {
	*a = Arena{memory: memory{regions: a.memory.regions}}
	if len(a.memory.regions) == 0 {
		return false
	}
	mustSucceed("unmap", unix.MunmapPtr(pop(&a.memory.regions).base, regionSize))
	return true
}
