package shard

import (
	"encoding/binary"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/budget"
	"github.com/flotilla-cache/flotilla/cluster/ids"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Memory
//
// Each round starts by comparing the shard's use with its limit. A shard that is
// over it evicts, in the entry and ahead of the plain batches, or else is full and
// refuses what needs memory. So, as in Redis, use can pass the limit by the last
// writes. Two rules keep that small: an entry's batches stop once they have used
// up its room, and writes wait while eviction falls behind them.
const (
	// A round looks for victims in up to victimSteps steps of victimBudget keys.
	victimBudget = 8192
	victimSteps  = 16

	// An entry may add a share of the limit, within these bounds.
	leastRoomBytes = 2 << 20
	mostRoomBytes  = 16 << 20
	roomShare      = 32
	// longestHold is how long writes wait for eviction, before one round of them goes.
	longestHold = 250 * time.Millisecond

	// Other nodes hear of the use once it has changed by a share of the limit.
	tellShare    = 128
	tellInterval = time.Second
)

// memory is what a sequencer knows of its shard's budget.
type memory struct {
	verdict     fsm.Verdict
	use         budget.Use
	limit, room int64
	// owed is the part of the excess that writes have caused, unlike a lowered budget.
	owed      int64
	heldSince time.Time
	// evicting says that the last round found victims, but too few, and barren
	// that there are none to find.
	evicting, barren bool

	told   budget.Use
	toldAt time.Time
}

// judge gives the round its verdict.
func (s *sequencer) judge() {
	m, store := &s.memory, s.replica.followPolicy()
	stats, before := store.Stats(), m.use.Bytes
	m.use = budget.Use{Bytes: int64(stats.UsedBytes), Yields: store.CanEvict() && !m.barren}
	m.room = min(s.host.Budget.Limit(s.replica.shard)-m.use.Bytes, stats.RoomBytes)
	m.limit = m.use.Bytes + m.room
	m.owed = max(min(m.owed+m.use.Bytes-before, -m.room), 0)
	m.barren = m.barren && m.room < 0
	m.verdict = fsm.Verdict{
		Full: m.room < budget.LeastWriteBytes && !m.use.Yields, Sequences: ids.Sequences(s.host.Meta.State()),
		RoomBytes: min(max(m.limit/roomShare, leastRoomBytes), mostRoomBytes),
	}
	if !m.use.Yields {
		m.verdict.RoomBytes = min(max(m.room, 1), m.verdict.RoomBytes)
	}
}

// holdsWrites reports whether this round is for eviction alone.
func (s *sequencer) holdsWrites() bool {
	m := &s.memory
	switch {
	case !m.evicting || m.owed <= m.verdict.RoomBytes:
	case m.heldSince.IsZero():
		m.heldSince = s.began
		return true
	case s.began.Sub(m.heldSince) < longestHold:
		return true
	}
	m.heldSince = time.Time{}
	return false
}

// evict logs the removal of what is beyond the limit. Unless it is behind, it
// waits for an entry that is logged anyway, or for the next upkeep.
func (s *sequencer) evict() {
	m, store := &s.memory, s.machine.Store()
	writing, due := s.entry.Size() > 0 || len(s.batches) > 0, !s.began.Before(s.upkeep.nextAt)
	if m.room >= 0 || !store.CanEvict() || s.cramped {
		m.evicting = false
		return
	}
	if !due && (m.barren || !writing && !m.evicting) {
		return
	}
	policy, start := store.Policy(), s.entry.Size()
	// Keys that are locked, or on their way in from another shard, can go in a moment.
	withheld := len(s.machine.Transit().Slots) > 0
	accept := func(db int, key []byte) bool {
		if s.locks.held.Refuses(key, false) {
			withheld = true
			return false
		}
		s.entry.Evict(db, key, policy)
		return true
	}
	want := int(-m.room)
	for step := 0; step < victimSteps && want > 0 && s.entry.Size()-start < fsm.RecordBytes; step++ {
		freed, sawAll := store.Victims(s.now, want, victimBudget, accept)
		if want -= freed; sawAll || freed == 0 && withheld {
			break // Another step would fare no better.
		}
	}
	found := s.entry.Size() > start
	m.evicting, m.barren = found && want > 0, !found && !withheld
	s.again = s.again || m.evicting || m.barren && m.use.Yields
}

// tellUse keeps other leaders' limits current. A shard that has given up memory
// while its node is full says so at once, before the client can write elsewhere.
func (s *sequencer) tellUse() {
	m := &s.memory
	use := budget.Use{Bytes: int64(s.machine.Store().Stats().UsedBytes), Yields: m.use.Yields}
	s.host.Budget.NoteLeader(s.replica.shard, use)
	change, age := use.Bytes-m.told.Bytes, s.began.Sub(m.toldAt)
	switch {
	case age >= tellInterval, age >= upkeepInterval && use != m.told:
	case max(change, -change) > m.limit/tellShare, m.verdict.Full && change < 0:
	default:
		return
	}
	m.told, m.toldAt = use, s.began
	message := wire.AppendBool(binary.AppendVarint(protocol.NewRequest(nil, s.replica.shard), use.Bytes), use.Yields)
	for _, node := range s.host.links.ConnectedNodes() {
		_ = s.host.links.Send(node, protocol.MemoryUse, message) // it is told again within a second
	}
}

func (h *Host) hearUse(request peer.Request) {
	shard, body := protocol.OpenRequest(request.Payload)
	in := wire.NewReader(body)
	if use := (budget.Use{Bytes: in.Varint(), Yields: in.Bool()}); in.Err() == nil {
		h.Budget.NoteLeader(shard, use)
	}
}

// followPolicy is called before keys are used, so that none is stamped under an old policy.
func (r *replica) followPolicy() *keyspace.Store {
	store := r.machine.Store()
	store.SetPolicy(r.host.Catalog.View().Policy)
	return store
}

// Memory returns what the replicas' data holds outside the Go heap and in it, as
// of their last upkeep.
func (h *Host) Memory() (mappedBytes, heapBytes int64) {
	for _, r := range h.all() {
		mappedBytes += r.mappedBytes.Load()
		heapBytes += r.heapBytes.Load()
	}
	return mappedBytes, heapBytes
}
