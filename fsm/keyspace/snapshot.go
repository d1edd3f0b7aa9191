package keyspace

import (
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"sync"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// A snapshot's stream is a version byte, the store's clock and then frames: a
// kind, a 32-bit length and a body. Keys come in no fixed order, each with its
// stamp. Packed keys may come between the pieces of an Object, but Objects do
// not interleave.
const (
	snapshotVersion = 1

	packedFrame    = 'k'
	objectFrame    = 'o'
	pieceFrame     = 'p'
	objectEndFrame = 'e'
	endFrame       = 'z' // Holds the number of keys.
	frameHeadSize  = 5
)

const (
	// A step holds the store's lock for about this many buckets or bytes.
	stepBuckets = 256
	stepBytes   = 256 << 10
	// fetchedBuckets is how far the cursor looks ahead.
	fetchedBuckets = 16
	// maxBacklog is how many bytes of old values may wait for the stream.
	maxBacklog = 1 << 20
	// hugeObjectBytes is the size above which no writer waits for an Object's encoding.
	hugeObjectBytes = 4 << 20
)

// Errors of snapshots.
var (
	ErrSnapshotRunning = errors.New("another snapshot is running")
	ErrSnapshotClosed  = errors.New("the snapshot or its store was closed")
)

// Snapshot is a store's content at one moment, streamed while writes go on.
//
// Each database has a cursor that moves through positions. Keys behind it are
// in the stream. The first write to a key ahead of it puts the old value in the
// backlog (a clone, if it is an Object) and sets the entry's saved bit, which
// new keys get from the start. The cursor skips entries with the bit and clears
// it, so every key goes out once and no bit outlives the snapshot. Swapped and
// flushed databases keep their cursor, and are not freed before it ends.
//
// Should writes outrun the stream, the writer that fills the backlog writes it
// out itself. Copying pages on write instead could double the store's memory.
type Snapshot struct {
	store *Store
	lock  sync.Locker

	// The store's lock guards these.
	dbs     []*database
	backlog []byte
	objects []savedObject
	// dropped holds the Objects that writers may write out, and debt how many bytes of them they owe.
	dropped   []savedObject
	debt      int
	keys      int
	discarded bool
	streaming bool

	// out is never held while waiting for the store's lock.
	out struct {
		sync.Mutex
		w   io.Writer
		err error
		// takesObjects is false in the middle of a huge Object, and for a visitor.
		takesObjects bool
	}
}

type savedObject struct {
	frame  []byte
	object Object
}

func (o savedObject) huge() bool { return o.object.Size() > hugeObjectBytes }

// snapshotState is a database's part in the running snapshot.
type snapshotState struct {
	of     *Snapshot
	number int
	cursor position
}

func (s *snapshotState) awaits(pos position) bool { return s.of != nil && pos >= s.cursor }

// BeginSnapshot fixes the store's content, in constant time. It needs the write
// lock. The snapshot's methods take lock, which may be either side of the
// store's, and the snapshot must be closed before another can begin.
func (s *Store) BeginSnapshot(lock sync.Locker) (*Snapshot, error) {
	if s.snapshot != nil {
		return nil, ErrSnapshotRunning
	}
	s.snapshot = &Snapshot{store: s, lock: lock, backlog: wire.AppendUint64([]byte{snapshotVersion}, uint64(s.clock))}
	for db, d := range &s.dbs {
		if d != nil {
			d.snapshot = snapshotState{of: s.snapshot, number: db}
			s.snapshot.dbs = append(s.snapshot.dbs, d)
			s.snapshot.keys += d.keys
		}
	}
	return s.snapshot, nil
}

// preserve saves an entry that is about to change, if the snapshot needs it.
// dropped says that the value goes whole, so that a clone will be its only holder.
func (d *database) preserve(b *bucket, i int, pos position, dropped bool) {
	if !d.snapshot.awaits(pos) || b.saved>>i&1 != 0 {
		return
	}
	b.saved |= 1 << i
	s := d.snapshot.of
	s.save(d, d.recordAt(b, i), dropped)
	if len(s.backlog) > maxBacklog && s.streaming {
		s.discarded = s.write(s.backlog) != nil
		s.backlog = s.backlog[:0]
	}
}

// makeRoomFor precedes a write of so many new bytes. It writes out twice as many of
// the dropped Objects that wait, or a cache that evicts faster than the stream
// goes would hold them beside their successors. Deleting alone costs nothing.
func (s *Snapshot) makeRoomFor(bytes int) {
	if len(s.dropped) == 0 || !s.streaming {
		return
	}
	if s.debt = min(s.debt+2*bytes, 2*hugeObjectBytes); s.debt < s.dropped[0].object.Size() {
		return
	}
	s.out.Lock()
	defer s.out.Unlock()
	for s.out.takesObjects && len(s.dropped) > 0 && s.debt >= s.dropped[0].object.Size() {
		oldest := s.takeDropped()
		s.debt -= oldest.object.Size()
		s.discarded = s.discarded || oldest.encode(s.writeLocked) != nil
	}
}

// save returns the size of the value, if it is an Object.
func (s *Snapshot) save(d *database, r record, dropped bool) (objectBytes int) {
	key, e := d.decode(r)
	if s.discarded {
		return 0
	}
	if e.Object == nil {
		s.backlog = appendItemFrame(s.backlog, packedFrame, d.snapshot.number, key, &e, r.stamp())
		return 0
	}
	saved := savedObject{appendItemFrame(nil, objectFrame, d.snapshot.number, key, &e, r.stamp()), s.store.clone(e.Object)}
	if dropped && !saved.huge() {
		s.dropped = append(s.dropped, saved)
	} else {
		s.objects = append(s.objects, saved)
	}
	return e.Object.Size()
}

func appendItemFrame(dst []byte, kind byte, db int, key []byte, e *Entry, used stamp) []byte {
	start := len(dst)
	dst = binary.AppendUvarint(appendItem(append(dst, kind, 0, 0, 0, 0), db, key, e), uint64(used))
	binary.LittleEndian.PutUint32(dst[start+1:], uint32(len(dst)-start-frameHeadSize))
	return dst
}

func appendFrame(dst []byte, kind byte, body []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(append(dst, kind), uint32(len(body))), body...)
}

// step moves the cursor on a little. It needs the store's lock.
func (s *Snapshot) step() {
	if len(s.dbs) == 0 {
		return
	}
	d := s.dbs[0]
	cursor, limit := d.snapshot.cursor, len(s.backlog)+stepBytes
	p, ok := d.seek(cursor)
	for n := 0; ok && n < stepBuckets && len(s.backlog) < limit; n++ {
		if n%fetchedBuckets == 0 && !s.discarded {
			d.prefetchFrom(p)
		}
		for unsaved := p.used() &^ entrySet(p.saved); unsaved != 0 && !s.discarded; unsaved = unsaved.rest() {
			// A merge may have put keys from behind the cursor in the first bucket.
			if n > 0 || d.itemAt(&p, unsaved.first()).pos >= cursor {
				limit -= s.save(d, d.recordAt(p.bucket, unsaved.first()), false)
			}
		}
		p.saved = 0
		d.snapshot.cursor = p.end()
		p, ok = d.after(&p)
	}
	if !ok {
		d.snapshot, s.dbs = snapshotState{}, s.dbs[1:]
	}
}

// prefetchFrom loads the records of the next buckets, so that their cache misses
// overlap. Those are most of what a snapshot costs.
func (d *database) prefetchFrom(p place) {
	var room [fetchedBuckets * bucketWidth]record
	records := room[:0]
	for n, ok := 0, true; ok && n < fetchedBuckets; n++ {
		for entries := p.used(); entries != 0; entries = entries.rest() {
			records = append(records, d.recordAt(p.bucket, entries.first()))
		}
		p, ok = d.after(&p)
	}
	var sum uint32
	for _, r := range records {
		sum += r.touch()
	}
	runtime.KeepAlive(sum)
}

func (s *Snapshot) write(data []byte) error {
	s.out.Lock()
	defer s.out.Unlock()
	return s.writeLocked(data)
}

func (s *Snapshot) writeLocked(data []byte) error {
	if s.out.err == nil && len(data) > 0 {
		_, s.out.err = s.out.w.Write(data)
	}
	return s.out.err
}

// Stream writes the snapshot to w, for Load. Call it once, soon, and without
// the store's lock: old values pile up until it starts. A w that blocks for
// long ends up holding back the store's writers.
func (s *Snapshot) Stream(w io.Writer) error {
	s.takeObjects(true)
	return s.stream(w, s.writeObject)
}

func (s *Snapshot) takeObjects(takes bool) {
	s.out.Lock()
	defer s.out.Unlock()
	s.out.takesObjects = takes
}

func (s *Snapshot) stream(w io.Writer, writeObject func(savedObject) error) error {
	s.out.Lock()
	s.out.w = w
	s.out.Unlock()
	var packed []byte
	for done := false; !done; {
		s.lock.Lock()
		s.step()
		objects, discarded := s.takeWaiting(), s.discarded
		packed, s.backlog, done = s.backlog, packed[:0], len(s.dbs) == 0 && len(s.dropped) == 0
		s.lock.Unlock()
		if discarded {
			return errors.Join(ErrSnapshotClosed, s.write(nil))
		}
		if err := s.write(packed); err != nil {
			return err
		}
		s.admitWriters()
		for i, saved := range objects {
			objects[i] = savedObject{}
			if err := writeObject(saved); err != nil {
				return err
			}
		}
	}
	return s.write(appendFrame(nil, endFrame, binary.AppendUvarint(nil, uint64(s.keys))))
}

// takeWaiting leaves most dropped Objects where writers can reach them. It needs the store's lock.
func (s *Snapshot) takeWaiting() (taken []savedObject) {
	taken, s.objects = s.objects, nil
	for bytes := 0; len(s.dropped) > 0 && bytes < stepBytes; bytes += taken[len(taken)-1].object.Size() {
		taken = append(taken, s.takeDropped())
	}
	return taken
}

func (s *Snapshot) takeDropped() (oldest savedObject) {
	oldest, s.dropped[0] = s.dropped[0], savedObject{}
	s.dropped = s.dropped[1:]
	return oldest
}

// admitWriters lets writers empty the backlog, once the version byte is out.
func (s *Snapshot) admitWriters() {
	if !s.streaming {
		s.lock.Lock()
		s.streaming = true
		s.lock.Unlock()
	}
}

func (s *Snapshot) writeObject(saved savedObject) error {
	if saved.huge() {
		s.takeObjects(false)
		defer s.takeObjects(true)
		return saved.encode(s.write)
	}
	s.out.Lock()
	defer s.out.Unlock()
	return saved.encode(s.writeLocked)
}

// encode passes the Object's frames to write, which must not keep them.
func (o savedObject) encode(write func([]byte) error) error {
	rest, err := o.appendTo(make([]byte, 0, min(o.object.Size(), stepBytes)), stepBytes, write)
	if err != nil {
		return err
	}
	return write(rest)
}

// appendTo adds the Object's frames to frames, which it empties into write
// whenever they reach size.
func (o savedObject) appendTo(frames []byte, size int, write func([]byte) error) ([]byte, error) {
	frames = append(frames, o.frame...)
	err := o.object.Encode(func(piece []byte) error {
		if frames = appendFrame(frames, pieceFrame, piece); len(frames) < size {
			return nil
		}
		full := frames
		frames = frames[:0]
		return write(full)
	})
	return appendFrame(frames, objectEndFrame, nil), err
}

// Close ends the snapshot, streamed or not; w is not written after it. Call it
// without the store's lock, and not beside Stream, which a failing w stops.
func (s *Snapshot) Close() {
	for done := false; !done; {
		s.lock.Lock()
		s.discarded = true
		s.step() // Clears the saved bits that are left.
		if done = len(s.dbs) == 0; done {
			s.abandon()
		}
		s.lock.Unlock()
	}
}

// abandon parts the snapshot from its store.
func (s *Snapshot) abandon() {
	s.discarded, s.dbs, s.backlog, s.objects, s.dropped = true, nil, nil, nil, nil
	if s.store.snapshot == s {
		s.store.snapshot = nil
	}
}
