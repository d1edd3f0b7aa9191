package keyspace

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync/atomic"
)

// Reads reach only the leader, so its followers would take the hottest keys for
// unused and evict them after a failover. The leader therefore notes the stamps
// that reads change, and its owner passes them on outside the log. Under LRU
// a key gives one hint in a span of time at most, and under LFU one when its count
// rises and one a minute. So the hints that fit the bound are those of the hottest
// keys, and one that is lost is soon replaced.

const (
	maxHints = 1 << 14
	// HintBytes is the size of a hint: a position, and a database above a stamp.
	HintBytes = 8 + 3
	// A span is a power of two of ticks: a second at first, and then a share of
	// the time for which victims have been idle, up to a minute.
	firstSpanBits = 4
	mostSpanBits  = 10
	spanShare     = 8
)

// hintLog is filled by readers side by side, and emptied under the write lock.
type hintLog struct {
	spanBits atomic.Int32
	taken    atomic.Int32
	hints    [maxHints][HintBytes]byte
}

func (h *hintLog) note(at address, old, current stamp) {
	// Each key's spans start at their own time, or all hot keys would ask at once.
	offset, spanBits := stamp(at.pos)%(1<<mostSpanBits), h.spanBits.Load()
	sameSpan := current >= recentForm && (old+offset)>>spanBits == (current+offset)>>spanBits
	if sameSpan || at.db == HiddenDB || h.taken.Load() >= maxHints {
		return
	}
	if n := h.taken.Add(1); n <= maxHints {
		appendHint(h.hints[n-1][:0], at.db, at.pos, current)
	}
}

func appendHint(dst []byte, db int, pos position, used stamp) []byte {
	rest := uint32(db)<<stampBits | uint32(used)
	return append(binary.LittleEndian.AppendUint64(dst, uint64(pos)), byte(rest), byte(rest>>8), byte(rest>>16))
}

// HintCursor is a place in a pass over all keys. The zero value is its start.
type HintCursor struct {
	db   int
	next position
}

// AppendHints appends a hint for each of about n keys from the cursor on, and
// reports whether more are left. It needs the read lock.
func (s *Store) AppendHints(dst []byte, c *HintCursor, n int) (hints []byte, more bool) {
	for ; c.db < Databases; *c = (HintCursor{db: c.db + 1}) {
		d := s.dbs[c.db]
		if d == nil {
			continue
		}
		for p, ok := d.seek(c.next); ok; p, ok = d.after(&p) {
			if n <= 0 {
				c.next = p.pos
				return dst, true
			}
			for used := p.used(); used != 0; used, n = used.rest(), n-1 {
				r := d.recordAt(p.bucket, used.first())
				dst = appendHint(dst, c.db, positionOf(s.cfg.Seed, p.pos.slot(), r.key()), r.stamp())
			}
		}
	}
	return dst, false
}

// fitSpan follows the idle time of a victim. h may be nil.
func (h *hintLog) fitSpan(idleMillis int64) {
	if h != nil {
		h.spanBits.Store(int32(min(bits.Len64(uint64(max(idleMillis, 0))/tick/spanShare/2), mostSpanBits)))
	}
}

// CollectHints turns the noting of hints on or off. It needs the write lock.
func (s *Store) CollectHints(on bool) {
	if !on {
		s.hints = nil
	} else if s.hints == nil {
		s.hints = new(hintLog)
		s.hints.spanBits.Store(firstSpanBits)
	}
}

// TakeHints appends the hints noted since the last call, for ApplyHints on
// another replica. It needs the write lock.
func (s *Store) TakeHints(dst []byte) []byte {
	if s.hints == nil {
		return dst
	}
	for i := range min(s.hints.taken.Swap(0), maxHints) {
		dst = append(dst, s.hints.hints[i][:]...)
	}
	return dst
}

// ApplyHints stamps the keys that hints name, if they are here. It needs the
// read lock.
func (s *Store) ApplyHints(hints []byte) {
	read := func(hint []byte) (*database, position, stamp) {
		rest := binary.LittleEndian.Uint32(hint[7:]) >> 8
		return s.dbs[rest>>stampBits], position(binary.LittleEndian.Uint64(hint)), stamp(rest) % (1 << stampBits)
	}
	var room [PrefetchWidth]probe
	for batch := range slices.Chunk(hints[:len(hints)/HintBytes*HintBytes], PrefetchWidth*HintBytes) {
		steps := room[:0]
		for hint := range slices.Chunk(batch, HintBytes) {
			if d, pos, _ := read(hint); d != nil {
				steps = append(steps, d.probe(pos))
			}
		}
		fetchAll(steps)
		for hint := range slices.Chunk(batch, HintBytes) {
			d, pos, used := read(hint)
			if r := d.recordWith(pos); r != nil {
				r.setStamp(used)
			}
		}
	}
}

// recordWith returns the record of a key at pos, or nil. d may be nil.
func (d *database) recordWith(pos position) record {
	if d == nil {
		return nil
	}
	b := d.bucketFor(pos)
	if b == nil {
		return nil
	}
	for found := b.tagged(tagOf(pos)); found != 0; found = found.rest() {
		if r := d.recordAt(b, found.first()); positionOf(d.cfg.Seed, pos.slot(), r.key()) == pos {
			return r
		}
	}
	return nil
}
