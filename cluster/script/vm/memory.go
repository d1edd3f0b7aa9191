package vm

import (
	"reflect"
	"runtime/metrics"

	lua "github.com/yuin/gopher-lua"
)

// memory is a program's memory account.
//
// gopher-lua has no allocator hook, and garbage must not count, so the only
// verdict is a walk of what the program can reach. The walk leaves a headroom,
// and runs again when that much may have been allocated:
//   - native code calls Reserve before it allocates in proportion to its input;
//   - the interpreter's small allocations are covered by the whole process's
//     allocation counter, read at each tick of the timer.
//
// So most programs are never walked, and none outgrows its limit by more than
// one tick's allocations and the smallest headroom.
type memory struct {
	headroom int
	// spent is all that the program may have allocated, garbage included.
	spent int
	// unseen is what running native functions have reserved. They may hold it in
	// Go variables, where the walk does not look.
	unseen int
	// allocated is the process's counter at the last tick, or 0 before the first.
	allocated uint64
}

// Sizes for Reserve, near what gopher-lua spends.
const (
	SlotBytes  = 32
	TableBytes = 96
	HashBytes  = 512
	FieldBytes = 96
)

// Reserve announces an allocation, and abandons the program if it would pass
// the limit. The bytes count as live until the native function returns.
func (m *Machine) Reserve(bytes int) {
	if bytes > m.limits.MemoryBytes {
		m.Abort(ErrMemoryLimit)
	}
	m.memory.unseen += bytes
	m.Spend(bytes)
	m.Tick()
}

func (m *Machine) checkHeap() {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	before := m.memory.allocated
	m.memory.allocated = sample[0].Value.Uint64()
	if before != 0 {
		m.Spend(int(m.memory.allocated - before))
	}
}

// Spend announces an allocation that the walk will find if it stays live.
func (m *Machine) Spend(bytes int) {
	m.memory.spent += bytes
	if m.memory.headroom -= bytes; m.memory.headroom >= 0 {
		return
	}
	limit := m.limits.MemoryBytes
	live := m.LiveBytes()
	if live > limit {
		m.Abort(ErrMemoryLimit)
	}
	m.memory.headroom, m.memory.allocated = max(limit-live, limit/8), 0
}

// LiveBytes measures the program's memory. It stops counting at the limit.
func (m *Machine) LiveBytes() int {
	w := walker{m: m, seen: map[uintptr]struct{}{}}
	w.bytes = m.memory.unseen + len(m.coroutines)*coroutineBytes
	for _, thread := range m.threads {
		w.visit(reflect.ValueOf(thread))
	}
	for coroutine := range m.coroutines {
		w.visit(reflect.ValueOf(coroutine))
	}
	for len(w.pending) > 0 && w.bytes <= m.limits.MemoryBytes {
		next := w.pending[len(w.pending)-1]
		w.pending = w.pending[:len(w.pending)-1]
		w.visit(next)
	}
	return w.bytes
}

// walker sizes Go values by reflection, which alone sees what gopher-lua's
// tables and stacks really hold: spare capacity and the keys of deleted fields.
type walker struct {
	m       *Machine
	bytes   int
	seen    map[uintptr]struct{}
	pending []reflect.Value
}

// sharedStringBytes is the size from which a string is counted only once.
const sharedStringBytes = 32

func (w *walker) first(address uintptr) bool {
	before := len(w.seen)
	w.seen[address] = struct{}{}
	return len(w.seen) > before
}

func (w *walker) visit(v reflect.Value) {
	if w.m.due.Load() {
		w.m.checkClock()
	}
	switch v.Kind() {
	case reflect.String:
		if v.Len() < sharedStringBytes || w.first(v.Pointer()) {
			w.bytes += v.Len()
		}
	case reflect.Interface:
		if inner := v.Elem(); inner.IsValid() {
			if inner.Kind() != reflect.Pointer {
				w.bytes += int(inner.Type().Size())
			}
			w.visit(inner)
		}
	case reflect.Pointer:
		if !v.IsNil() && v.Type() != reflect.TypeFor[*lua.LNilType]() && w.first(v.Pointer()) {
			w.bytes += int(v.Type().Elem().Size())
			w.pending = append(w.pending, v.Elem())
		}
	case reflect.Slice:
		w.bytes += v.Cap() * int(v.Type().Elem().Size())
		for i := range v.Len() {
			w.visit(v.Index(i))
		}
	case reflect.Map:
		w.visitMap(v)
	case reflect.Struct:
		w.visitStruct(v)
	}
}

func (w *walker) visitMap(v reflect.Value) {
	if v.Len() == 0 {
		return
	}
	const headerBytes, groupSlots = 48, 8
	w.bytes += headerBytes + max(groupSlots, v.Len()*3/2)*int(v.Type().Key().Size()+v.Type().Elem().Size()+1)
	// A table also lists its keys in a slice, so only values need a visit.
	if v.Type().Elem().Kind() == reflect.Interface {
		for entries := v.MapRange(); entries.Next(); {
			w.visit(entries.Value())
		}
	}
}

func (w *walker) visitStruct(v reflect.Value) {
	if v.Type() == reflect.TypeFor[lua.LState]() {
		// Call frames come from a pool shared by the process, and stale ones point
		// into other Machines. All that is live is also in the registers.
		w.visit(v.FieldByName("reg"))
		return
	}
	for i := range v.NumField() {
		w.visit(v.Field(i))
	}
}

// Buffer builds a string whose memory is reserved as it grows.
type Buffer struct {
	m *Machine
	// Bytes may be appended to directly, after Grow.
	Bytes []byte
}

// NewBuffer returns an empty Buffer.
func (m *Machine) NewBuffer() Buffer { return Buffer{m: m} }

// Grow makes room for n more bytes.
func (b *Buffer) Grow(n int) {
	if n <= cap(b.Bytes)-len(b.Bytes) {
		return
	}
	size := max(len(b.Bytes)+n, cap(b.Bytes)*3/2, 64)
	b.m.Reserve(size - cap(b.Bytes))
	b.Bytes = append(make([]byte, 0, size), b.Bytes...)
}

// Add appends text.
func (b *Buffer) Add(text string) {
	b.Grow(len(text))
	b.Bytes = append(b.Bytes, text...)
}

// AddBytes appends bytes.
func (b *Buffer) AddBytes(bytes ...byte) {
	b.Grow(len(bytes))
	b.Bytes = append(b.Bytes, bytes...)
}

// Value returns the string built so far.
func (b *Buffer) Value() lua.LValue { return lua.LString(b.Bytes) }
