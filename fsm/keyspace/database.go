package keyspace

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/arena"
	"github.com/flotilla-cache/flotilla/slots"
)

// database is the keys of one database. It owns all of their memory, so it can
// be swapped or dropped whole.
type database struct {
	index
	cfg     *Config
	records arena.Arena
	objects table[sizedObject]

	keys, expires, objectBytes, objectWeight int
	// inSlot lies apart from the index, which reads should find in the cache.
	inSlot *[slots.Count]slotCounts

	sweep      sweepState
	compaction compactionState
	aging      agingState
	snapshot   snapshotState
}

// slotCounts are a slot's keys, and those of them with a deadline.
type slotCounts struct{ keys, expires uint32 }

// sizedObject remembers the size and the weight that an Object had when last put.
type sizedObject struct {
	Object
	size, weight int
}

// objectOverhead is the size of a sizedObject.
const objectOverhead = 32

func newDatabase(cfg *Config, now int64) *database {
	return &database{index: index{slots: new([slots.Count]slotIndex)}, inSlot: new([slots.Count]slotCounts), cfg: cfg, aging: agingState{lastAt: now}}
}

// lookup returns the bucket, entry and record of a key, or a nil record. d may
// be nil.
func (d *database) lookup(key []byte, pos position) (*bucket, int, record) {
	if d == nil {
		return nil, 0, nil
	}
	b := d.bucketFor(pos)
	if b == nil {
		return nil, 0, nil
	}
	for found := b.tagged(tagOf(pos)); found != 0; found = found.rest() {
		if r := d.recordAt(b, found.first()); bytes.Equal(r.key(), key) {
			return b, found.first(), r
		}
	}
	return b, 0, nil
}

func (d *database) recordAt(b *bucket, i int) record { return d.records.Cell(b.refs[i]) }

func (d *database) decode(r record) (key []byte, e Entry) {
	header := r.header()
	key, value := r.split(header)
	e.Type, e.Deadline = Type(header&typeMask), r.deadline(header)
	if header&objectFlag != 0 {
		e.Object = d.objects.items[binary.LittleEndian.Uint32(value)].Object
	} else {
		e.Packed = value
	}
	return key, e
}

func (d *database) itemAt(p *place, i int) item {
	key, e := d.decode(d.recordAt(p.bucket, i))
	return item{key, positionOf(d.cfg.Seed, p.pos.slot(), key), e}
}

// put stores e, in place if it fits the key's cell. It returns the record, and
// whether the key is new.
func (d *database) put(key []byte, pos position, e *Entry, u use) (r record, isNew bool) {
	b, i, old := d.lookup(key, pos)
	var used stamp
	if old != nil {
		used = u.after(old.stamp())
		d.preserve(b, i, pos, true)
		d.forget(old, pos)
	} else {
		used = u.first()
		b, i = d.addEntry(b, pos)
	}
	// e may alias the old record, so it is read before that is written or freed.
	value, next := e.Packed, d.cfg.nextDeadline(e)
	var number [4]byte
	if e.Object != nil {
		object := sizedObject{Object: e.Object, size: e.Object.Size() + objectOverhead}
		if weigh := d.cfg.Codecs[e.Type].Weight; weigh != nil {
			object.weight = weigh(e.Value)
		}
		d.objectBytes += object.size
		d.objectWeight += object.weight
		value = binary.LittleEndian.AppendUint32(number[:0], d.objects.add(object))
	}
	if l := layoutOf(key, value, e, used); l.cellSize == len(old) {
		r = old
		r.write(l, key, value, e.Deadline)
	} else {
		oldRef := b.refs[i]
		b.refs[i] = d.records.Alloc(l.cellSize)
		r = d.recordAt(b, i)
		r.write(l, key, value, e.Deadline)
		if old != nil {
			d.records.Free(oldRef)
		}
	}
	if e.Deadline != 0 {
		d.expires++
		d.inSlot[pos.slot()].expires++
	}
	if next != 0 {
		b.state |= 1 << i
		d.expectDeadline(pos.slot(), next)
	} else if b.state>>i&1 != 0 {
		b.state &^= 1 << i
	}
	return r, old == nil
}

// addEntry claims an entry for a new key. b covers pos, or is nil.
func (d *database) addEntry(b *bucket, pos position) (*bucket, int) {
	if b == nil || b.tagged(0) == 0 {
		b = d.roomFor(pos, func(ref arena.Ref) position {
			return positionOf(d.cfg.Seed, pos.slot(), record(d.records.Cell(ref)).key())
		})
	}
	i := b.tagged(0).first()
	b.tags[i] = tagOf(pos)
	if d.snapshot.awaits(pos) {
		b.saved |= 1 << i
	}
	d.keys++
	d.inSlot[pos.slot()].keys++
	return b, i
}

// forget takes a record that is about to be replaced or freed off the books.
func (d *database) forget(r record, pos position) {
	header := r.header()
	if header&deadlineFlag != 0 {
		d.expires--
		d.inSlot[pos.slot()].expires--
	}
	if header&objectFlag != 0 {
		number := r.objectNumber(header)
		d.objectBytes -= d.objects.items[number].size
		d.objectWeight -= d.objects.items[number].weight
		d.objects.remove(number)
	}
}

func (d *database) remove(key []byte, pos position) {
	b, i, r := d.lookup(key, pos)
	if r == nil {
		return
	}
	d.preserve(b, i, pos, true)
	d.forget(r, pos)
	d.records.Free(b.refs[i])
	b.clear(i)
	d.keys--
	d.inSlot[pos.slot()].keys--
	if b.used().len() <= mergeAt/2 {
		d.shrink(pos)
	}
}

func (d *database) walk(from position, visit func(item) bool) {
	if d == nil {
		return
	}
	var room [bucketWidth]item
	for p, ok := d.seek(from); ok; p, ok = d.after(&p) {
		items := room[:0]
		for used := p.used(); used != 0; used = used.rest() {
			if it := d.itemAt(&p, used.first()); it.pos >= from {
				items = append(items, it)
			}
		}
		slices.SortFunc(items, compareItems)
		for _, it := range items {
			if !visit(it) {
				return
			}
		}
	}
}

// heapBytes is the memory that the database holds outside its arenas, beside a
// fixed 640 KiB for its slots.
func (d *database) heapBytes() int { return d.objectBytes + 4*d.links }

// weight is the part of the database's memory on which replicas agree. d may be nil.
func (d *database) weight() int {
	if d == nil {
		return 0
	}
	return d.records.Used() + d.objectWeight
}
