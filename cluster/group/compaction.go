package group

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// snapshotMultiple times the last snapshot's size is logged before the next,
	// so snapshots add at most half to the bytes written.
	snapshotMultiple = 2
	// trailShare of Config.SnapshotBytes stays behind a snapshot, for any replica that lags.
	trailShare       = 4
	memoryTrailShare = 16
	// holdMultiple times the snapshot threshold is the most log held for a replica that catches up.
	holdMultiple = 8

	compactionInterval = 100 * time.Millisecond
	snapshotRetryDelay = 2 * time.Second
)

// keepLogShort takes snapshots and compacts the log, by bytes, until the replica stops.
func (g *Group) keepLogShort() {
	trailBytes := g.config.SnapshotBytes / trailShare
	if g.config.Log == MemoryLog {
		trailBytes = g.config.SnapshotBytes / memoryTrailShare
	}
	for g.pause(min(compactionInterval, g.timeout/3)) {
		g.snapshots.refresh()
		_ = g.fail(g.store.log.Compact(g.dispensable(), trailBytes))
	}
}

// PauseSnapshots keeps the group from asking its state machine for a snapshot until
// resume, so that the owner can take one. It reports false while one is being taken.
func (g *Group) PauseSnapshots() (resume func(), ok bool) {
	return g.capturing.Unlock, g.capturing.TryLock()
}

func (g *Group) snapshotThreshold() int64 {
	return max(g.config.SnapshotBytes, snapshotMultiple*g.snapshots.newest().Size)
}

// refresh survives a failure, such as a disk with no room for it: the log still has everything.
func (s *snapshotFiles) refresh() {
	g, before := s.group, s.newest()
	if log := g.store.log; log.BytesAfter(before.Index)-log.BytesAfter(g.machine.applied.Load()) <= g.snapshotThreshold() {
		return
	}
	resume, ok := g.PauseSnapshots()
	if !ok {
		return
	}
	err := g.raft.Snapshot().Error()
	resume()
	routine := errors.Is(err, raft.ErrNothingNewToSnapshot) || errors.Is(err, raft.ErrLeadershipTransferInProgress)
	superseded := s.received.Load() != nil || s.newest() != before
	if err != nil && !routine && !superseded && g.ctx.Err() == nil {
		g.logger.Warn("snapshot failed, so the log keeps growing", "error", err)
		g.pause(snapshotRetryDelay)
	}
}

// dispensable returns the last entry that the log can do without. A leader holds
// on to what a live replica still needs, or under load that one would finish
// each snapshot only to need the next.
func (g *Group) dispensable() uint64 {
	through := g.snapshots.newest().Index
	r := g.reign.Load()
	if r == nil {
		return through
	}
	limit := holdMultiple * g.snapshotThreshold()
	for _, server := range g.servers() {
		var f follower
		r.note(server.ID, func(current *follower) { f = *current })
		live := f.installing > 0 || f.answered > 0 && g.now()-f.answered < g.stallLimit()
		if has := max(f.match, f.installing); live && has < through && g.store.log.BytesAfter(has) < limit {
			through = has
		}
	}
	return through
}
