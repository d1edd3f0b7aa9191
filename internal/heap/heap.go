// Package heap keeps the Go runtime's memory inside what a process may use.
//
// Most data lies outside the Go heap, and the runtime does not count it. Left
// alone, the runtime would let garbage double the rest, and would keep the memory
// of a burst, or of deleted values, for minutes.
package heap

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// A process keeps within its budget, a quarter more, and overheadBytes.
	overheadBytes = 64 << 20
	// programBytes of those are the program's own pages and the limit's inexactness.
	programBytes = 28 << 20
	// leastHeadroomBytes and a share of the live heap are always left for garbage:
	// a limit at or below the live heap would have the collector run without pause.
	leastHeadroomBytes = 8 << 20
	headroomShare      = 16

	interval = 50 * time.Millisecond
	// A process is idle once it has allocated under idleBytes in idlePeriod.
	idlePeriod = time.Second
	idleBytes  = 2 << 20
	// worthBytes and a share of the live heap must be at stake for a collection while idle.
	worthBytes = 4 << 20
	worthShare = 8
)

// Available returns the memory of the process's container, or else of the machine.
func Available() (int64, error) {
	bytes, err := memlimit.FromSystem()
	if limit, noLimit := memlimit.FromCgroup(); noLimit == nil && limit < bytes {
		bytes = limit
	}
	return int64(bytes), err
}

// BudgetWithin returns a budget whose overhead fits in available bytes, with an
// eighth to spare for the kernel's buffers and for other processes.
func BudgetWithin(available int64) int64 {
	return max(available/10*7-overheadBytes, available/8) &^ (1<<20 - 1)
}

// Load is what a process's data takes and may take.
type Load struct {
	BudgetBytes int64
	// MappedBytes lie outside the Go heap, and HeapBytes in it.
	MappedBytes, HeapBytes int64
}

// Govern steers the runtime until ctx ends. A process runs one at most. A lower
// GOMEMLIMIT still holds.
func Govern(ctx context.Context, load func() Load) {
	ceiling := debug.SetMemoryLimit(-1)
	defer debug.SetMemoryLimit(ceiling)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var idle idleness
	for limit := ceiling; ctx.Err() == nil; <-ticker.C {
		l, r := load(), read()
		// Setting the limit stops the world, so small changes are left out.
		if next := min(limitFor(l, r), ceiling) &^ (1<<20 - 1); next != limit {
			limit = next
			debug.SetMemoryLimit(limit)
		}
		idle.trim(l, r)
	}
}

// reading is the runtime's account of its memory, in bytes.
type reading struct {
	// live is as of the last collection. beside is what is no heap object or free page.
	live, beside, resident, allocated int64
}

func read() reading {
	samples := [...]metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/objects:bytes"},
	}
	metrics.Read(samples[:])
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	resident := value(2) - value(3)
	return reading{live: value(0), allocated: value(1), resident: resident, beside: resident - value(4) - value(5)}
}

func limitFor(l Load, r reading) int64 {
	budget := min(l.BudgetBytes, 1<<60)
	allowed := budget + budget/4 + overheadBytes - programBytes - l.MappedBytes
	return max(allowed, r.live+r.beside+leastHeadroomBytes+r.live/headroomShare)
}

// idleness gives memory back once work has stopped, when no collection would come by itself.
type idleness struct {
	since     time.Time
	allocated int64
	// leastExcess is the least that was resident beyond the data, since the last trim.
	leastExcess int64
}

func (i *idleness) trim(l Load, r reading) {
	excess := r.resident - l.HeapBytes
	if i.leastExcess = min(i.leastExcess, excess); time.Since(i.since) < idlePeriod {
		return
	}
	if r.allocated-i.allocated < idleBytes && excess-i.leastExcess > worthBytes+l.HeapBytes/worthShare {
		runtime.GC() // A sync.Pool lets go only at the second collection.
		debug.FreeOSMemory()
		i.leastExcess = read().resident - l.HeapBytes
	}
	i.since, i.allocated = time.Now(), r.allocated
}
