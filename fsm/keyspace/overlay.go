package keyspace

import (
	"bytes"
	"iter"
	"maps"
	"slices"

	"github.com/flotilla-cache/flotilla/slots"
)

// Overlay takes writes in place of its base, which it never changes. Commands
// answer on it as they will when they are replayed on the base. Overlays stack,
// so one script can be dropped while those before it stay.
//
// On a Store it needs the read lock while a command runs, and nothing in
// between: it holds only copies. One goroutine uses it at a time.
type Overlay struct {
	// Admit, if set, is asked before a key is first used. If it refuses, Err
	// returns its error. It gets the base's number for the database, and is not
	// asked about keys that a scan merely lists. It must not keep key.
	Admit func(db int, key []byte) error

	base   Space
	layers [allDatabases]layer
	growth int
	err    error
}

// layer is an overlay's part of one database.
type layer struct {
	// over is the base's database that this one started as.
	over    int
	flushed bool
	keys    map[string]*shadow
}

// shadow is an admitted key.
type shadow struct {
	Entry
	pos position
	// Entry counts only if copied is set. changed says that it was put or removed.
	copied, changed bool
	// weight is that of Entry as last counted, since an Object changes in place.
	weight int
}

// NewOverlay returns an empty overlay on base.
func NewOverlay(base Space) *Overlay {
	o := new(Overlay)
	o.Reset(base)
	return o
}

// Reset drops all changes and the error, and puts the overlay on base. It keeps
// Admit.
func (o *Overlay) Reset(base Space) {
	// Clearing a map costs as much as its largest size.
	const reusedKeys = 256
	o.base, o.growth, o.err = base, 0, nil
	for db := range o.layers {
		l := &o.layers[db]
		l.over, l.flushed = db, false
		if len(l.keys) > reusedKeys {
			l.keys = nil
		} else if len(l.keys) > 0 {
			clear(l.keys)
		}
	}
}

// Err returns the first error of Admit or of a Source, in this overlay or one
// below. From then on keys seem to be missing and writes are lost, so check it
// after each command, and on error drop that reply and the overlay's changes.
func (o *Overlay) Err() error {
	if o.err != nil {
		return o.err
	}
	switch base := o.base.(type) {
	case *Overlay:
		return base.Err()
	case *fetched:
		return base.err
	}
	return nil
}

// ClearErr forgets the error, here and below, so that overlays that hold good
// changes can go on after one above them was dropped.
func (o *Overlay) ClearErr() {
	o.err = nil
	switch base := o.base.(type) {
	case *Overlay:
		base.ClearErr()
	case *fetched:
		base.err = nil
	}
}

// Fold moves the changes into the base, which must be an Overlay, and resets.
func (o *Overlay) Fold() {
	parent := o.base.(*Overlay)
	before := parent.layers
	parent.growth += o.growth
	for db := range o.layers {
		l := &o.layers[db]
		parent.layers[db] = before[l.over]
		if l.flushed {
			parent.flush(db)
		}
		if len(l.keys) == 0 {
			continue
		}
		for key, s := range l.keys {
			if s.changed {
				parent.layers[db].add(key, s)
			}
		}
	}
	o.Reset(parent)
}

// Change is a key that an overlay has written. Its Entry is empty if it is gone.
type Change struct {
	DB  int
	Key []byte
	Entry
}

// Changes lists the keys written, in order of database and key. It leaves out
// what FLUSHDB and SWAPDB did.
func (o *Overlay) Changes() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for db := range o.layers {
			keys := o.layers[db].keys
			if len(keys) == 0 {
				continue
			}
			for _, key := range slices.Sorted(maps.Keys(keys)) {
				if s := keys[key]; s.changed && !yield(Change{db, []byte(key), s.Entry}) {
					return
				}
			}
		}
	}
}

func (l *layer) add(key string, s *shadow) {
	if l.keys == nil {
		l.keys = make(map[string]*shadow)
	}
	l.keys[key] = s
}

// shadowOf admits a key, or returns nil.
func (o *Overlay) shadowOf(at address) *shadow {
	if o.err != nil {
		return nil
	}
	l := &o.layers[at.db]
	s := l.keys[string(at.key)]
	if s != nil {
		return s
	}
	if o.Admit != nil {
		if o.err = o.Admit(l.over, at.key); o.err != nil {
			return nil
		}
	}
	s = &shadow{pos: at.pos}
	l.add(string(at.key), s)
	return s
}

// below returns what the base holds for a key.
func (o *Overlay) below(at address, u use) Entry {
	l := &o.layers[at.db]
	if l.flushed {
		return Entry{}
	}
	at.db = l.over
	return o.base.find(at, u)
}

func (o *Overlay) config() *Config { return o.base.config() }

func (o *Overlay) ownedSlots() *slots.Set { return o.base.ownedSlots() }

func (o *Overlay) clone(object Object) Object { return o.base.clone(object) }

func (o *Overlay) find(at address, u use) Entry {
	switch s := o.shadowOf(at); {
	case s == nil:
		return Entry{}
	case s.copied:
		return s.Entry
	default:
		return o.below(at, u)
	}
}

func (o *Overlay) edit(at address) Entry {
	s := o.shadowOf(at)
	if s == nil {
		return Entry{}
	}
	if !s.copied {
		e := o.below(at, use{})
		if !e.Exists() {
			return e
		}
		s.Entry, s.copied, s.weight = e, true, weightOf(at, &e)
		if s.Packed = slices.Clip(bytes.Clone(e.Packed)); e.Object != nil {
			s.Object = o.clone(e.Object)
		}
	}
	return s.Entry
}

func (o *Overlay) put(at address, e Entry, _ use) bool {
	old := o.find(at, use{})
	if s := o.shadowOf(at); s != nil {
		if !s.copied {
			s.weight = weightOf(at, &old)
		}
		e.Packed = slices.Clip(bytes.Clone(e.Packed))
		weight := weightOf(at, &e)
		o.growth += weight - s.weight
		s.Entry, s.copied, s.changed, s.weight = e, true, true, weight
	}
	return !old.Exists()
}

// Growth returns about how many bytes the changes would add. A flush counts as freeing one.
func (o *Overlay) Growth() int { return o.growth }

func weightOf(at address, e *Entry) int {
	switch {
	case e.Object != nil:
		return len(at.key) + e.Object.Size()
	case e.Exists():
		return len(at.key) + len(e.Packed)
	}
	return 0
}

func (o *Overlay) remove(at address) { o.put(at, Entry{}, use{}) }

// Policy returns that of the base.
func (o *Overlay) Policy() Policy { return o.base.Policy() }

func (o *Overlay) usage(at address, now int64) Usage {
	if s := o.shadowOf(at); s == nil || s.changed {
		return Usage{now, InitialCount}
	}
	at.db = o.layers[at.db].over
	return o.base.usage(at, now)
}

func (o *Overlay) walk(db int, from position, visit func(item) bool) {
	l := &o.layers[db]
	var own []item
	for key, s := range l.keys {
		if s.changed && s.Exists() && s.pos >= from {
			own = append(own, item{[]byte(key), s.pos, s.Entry})
		}
	}
	slices.SortFunc(own, compareItems)
	more := true
	if !l.flushed {
		o.base.walk(l.over, from, func(it item) bool {
			for ; more && len(own) > 0 && compareItems(own[0], it) < 0; own = own[1:] {
				more = visit(own[0])
			}
			if s := l.keys[string(it.key)]; more && (s == nil || !s.changed) {
				more = visit(it)
			}
			return more
		})
	}
	for ; more && len(own) > 0; own = own[1:] {
		more = visit(own[0])
	}
}

func (o *Overlay) count(db int) (n int) {
	l := &o.layers[db]
	if !l.flushed {
		n = o.base.count(l.over)
	}
	for key, s := range l.keys {
		if !s.changed {
			continue
		}
		if s.Exists() {
			n++
		}
		if o.below(address{[]byte(key), s.pos, db}, use{}).Exists() {
			n--
		}
	}
	return n
}

func (o *Overlay) flush(db int) {
	o.layers[db].flushed, o.layers[db].keys = true, nil
	o.growth--
}

func (o *Overlay) swap(a, b int) { o.layers[a], o.layers[b] = o.layers[b], o.layers[a] }
