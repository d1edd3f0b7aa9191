package keyspace

import (
	"encoding/binary"
	"sync/atomic"
)

// Reads reach only the leader, so its followers would take the hottest keys for
// unused and evict them after a failover. The leader therefore notes the stamps
// that reads change, and its owner passes them on outside the log. A key gives
// about one hint a second at most, so the hints that fit the bound are those of
// the hottest keys, and one that is lost is soon replaced.

const (
	maxHints = 1 << 14
	// HintBytes is the size of a hint: a position, and a database above a stamp.
	HintBytes = 8 + 3
	// hintTicks is how many ticks share a hint.
	hintTicks = 16
)

// hintLog is filled by readers side by side, and emptied under the write lock.
type hintLog struct {
	taken atomic.Int32
	hints [maxHints][HintBytes]byte
}

func (h *hintLog) note(at address, old, current stamp) {
	sameSecond := current >= recentForm && old/hintTicks == current/hintTicks
	if sameSecond || at.db == HiddenDB || h.taken.Load() >= maxHints {
		return
	}
	if n := h.taken.Add(1); n <= maxHints {
		hint, rest := &h.hints[n-1], uint32(at.db)<<stampBits|uint32(current)
		binary.LittleEndian.PutUint64(hint[:], uint64(at.pos))
		hint[8], hint[9], hint[10] = byte(rest), byte(rest>>8), byte(rest>>16)
	}
}

// CollectHints turns the noting of hints on or off. It needs the write lock.
func (s *Store) CollectHints(on bool) {
	if !on {
		s.hints = nil
	} else if s.hints == nil {
		s.hints = new(hintLog)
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
	for ; len(hints) >= HintBytes; hints = hints[HintBytes:] {
		pos, rest := position(binary.LittleEndian.Uint64(hints)), binary.LittleEndian.Uint32(hints[7:])>>8
		if r := s.dbs[rest>>stampBits].recordWith(pos); r != nil {
			r.setStamp(stamp(rest) % (1 << stampBits))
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
