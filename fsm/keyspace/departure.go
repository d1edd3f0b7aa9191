package keyspace

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// eraseFrame holds a database and a key. With the frames of a snapshot, it makes
// up what a Departure sends.
const eraseFrame = 'x'

// Departure copies some slots' keys to another store while they are in use.
//
// A cursor goes through the slots' positions, in all databases at once. A key
// behind it that changes is stale until it has been sent again, unless the owner
// vouches that the other store will repeat the change. Like the record of use,
// a departure is local to one replica.
type Departure struct {
	store  *Store
	slots  *slots.Set
	cursor position
	walked bool
	// stale has, for each name, a bit for each database.
	stale map[string]uint32
	// changes are the latest, which may yet be vouched for.
	changes []change
}

type change struct {
	db    int
	key   string
	large bool
}

// Depart begins a departure, in place of any other. Unless they say otherwise,
// it and the departure's methods need the write lock.
func (s *Store) Depart(set *slots.Set) *Departure {
	s.departure = &Departure{store: s, slots: set, stale: map[string]uint32{}}
	return s.departure
}

// Close ends the departure.
func (d *Departure) Close() {
	if d.store.departure == d {
		d.store.departure = nil
	}
}

func (d *Departure) passed(pos position) bool {
	return d.slots.Has(pos.slot()) && (d.walked || pos < d.cursor)
}

func (d *Departure) note(at address, large bool) {
	if d.passed(at.pos) {
		d.changes = append(d.changes, change{at.db, string(at.key), large})
	}
}

// Level reports whether the other store will have what this one had under a
// name, in every database, at the last Settle.
func (d *Departure) Level(key []byte) bool {
	return d.passed(positionOf(d.store.cfg.Seed, slots.Of(key), key)) && d.stale[string(key)] == 0
}

// Costly reports whether an Object has changed since the last Settle.
func (d *Departure) Costly() bool {
	return slices.ContainsFunc(d.changes, func(c change) bool { return c.large })
}

// Settle ends a change. Its keys are stale unless it is repeated.
func (d *Departure) Settle(repeated bool) {
	for i := 0; i < len(d.changes) && !repeated; i++ {
		d.stale[d.changes[i].key] |= 1 << d.changes[i].db
	}
	d.changes = d.changes[:0]
}

// Walked reports whether the cursor has passed every key. It needs the read lock.
func (d *Departure) Walked() bool { return d.walked }

// Done reports whether there is nothing to take. It needs the read lock.
func (d *Departure) Done() bool { return d.walked && len(d.stale)+len(d.changes) == 0 }

// Cargo is keys as they were at one moment. It needs no lock.
type Cargo struct {
	frames  []byte
	objects []savedObject
	// size counts Objects too.
	size int
}

// Take returns about so many bytes of the keys that are due. Stale ones wait for
// the end of the walk, since they may well change again. The read lock is enough,
// for one caller at a time.
func (d *Departure) Take(size int) (c Cargo) {
	for d.Settle(false); !d.walked && c.size < size; {
		d.step(&c)
	}
	for name, dbs := range d.stale {
		if c.size >= size {
			break
		}
		key := []byte(name)
		for pos := positionOf(d.store.cfg.Seed, slots.Of(key), key); dbs != 0; dbs &= dbs - 1 {
			db := bits.TrailingZeros32(dbs)
			c.frames, c.size = appendFrame(c.frames, eraseFrame, append([]byte{byte(db)}, key...)), c.size+len(key)
			if r := d.store.recordOf(address{key, pos, db}); r != nil {
				c.add(d.store, db, r)
			}
		}
		delete(d.stale, name)
	}
	return c
}

// step takes the keys up to the nearest end of a bucket, in any database.
func (d *Departure) step(c *Cargo) {
	slot := d.cursor.slot()
	last := slotStart(slot+1) - 1
	var places [allDatabases]place
	for db, base := range &d.store.dbs {
		if d.slots.Has(slot) && base != nil && len(base.slots[slot].root) > 0 {
			places[db] = base.placeOf(d.cursor)
			last = min(last, places[db].end()-1)
		}
	}
	for db := range places {
		p, base := &places[db], d.store.dbs[db]
		if p.bucket == nil {
			continue
		}
		for used := p.used(); used != 0; used = used.rest() {
			if pos := base.itemAt(p, used.first()).pos; d.cursor <= pos && pos <= last {
				c.add(d.store, db, base.recordAt(p.bucket, used.first()))
			}
		}
	}
	d.cursor = last + 1
	d.walked = d.cursor == 0
}

func (c *Cargo) add(s *Store, db int, r record) {
	key, e := s.dbs[db].decode(r)
	if c.size += s.dbs[db].bytesOf(r); e.Object == nil {
		c.frames = appendItemFrame(c.frames, packedFrame, db, key, &e, r.stamp())
	} else {
		c.objects = append(c.objects, savedObject{appendItemFrame(nil, objectFrame, db, key, &e, r.stamp()), s.clone(e.Object)})
	}
}

// Stream passes the cargo to emit, for Arrival.Add, in pieces of about the given
// size. It calls emit at least once, and emit must not keep a piece.
func (c Cargo) Stream(size int, emit func(frames []byte) error) error {
	frames := c.frames
	for _, saved := range c.objects {
		var err error
		if frames, err = saved.appendTo(frames, size, emit); err != nil {
			return err
		}
	}
	return emit(frames)
}

// Arrival puts what a Departure sends into a store.
type Arrival struct {
	loader
	unfinished [][]byte
}

// Arrive begins an arrival. It and Add need the write lock.
func (s *Store) Arrive() *Arrival { return &Arrival{loader: loader{store: s}} }

// Unfinished returns the frames so far of an Object that has not arrived whole.
// A snapshot of the store lacks them: add them to the arrival that follows it.
func (a *Arrival) Unfinished() [][]byte { return slices.Clip(a.unfinished) }

// Add stores the next piece of a Cargo, and may keep it.
func (a *Arrival) Add(frames []byte) error {
	a.then = a.store.clock
	tail := frames
	for rest := frames; len(rest) > 0; {
		in := wire.NewReader(rest)
		head := in.Take(frameHeadSize)
		if head == nil {
			return in.Err()
		}
		body := in.Take(int(binary.LittleEndian.Uint32(head[1:])))
		if head[0] == objectFrame {
			tail, a.unfinished = rest, nil
		}
		if err := in.Err(); err != nil {
			return err
		}
		if err := a.take(head[0], body); err != nil {
			return err
		}
		rest = in.Rest()
	}
	if a.decoder == nil {
		a.unfinished, a.entry = nil, Entry{}
	} else if len(tail) > 0 {
		a.unfinished = append(a.unfinished, tail)
	}
	return nil
}

func (a *Arrival) take(kind byte, body []byte) error {
	if kind != eraseFrame {
		return a.addFrame(kind, body)
	}
	if len(body) == 0 || body[0] >= allDatabases {
		return wire.ErrMalformed
	}
	key := body[1:]
	a.store.dbs[body[0]].remove(key, positionOf(a.store.cfg.Seed, slots.Of(key), key))
	return nil
}
