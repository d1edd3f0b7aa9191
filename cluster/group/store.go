package group

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/flotilla-cache/flotilla/cluster/raftlog"
)

// entryLog is what the kinds of log have in common; raftlog.Log has the contracts.
type entryLog interface {
	FirstIndex() (uint64, error)
	LastIndex() (uint64, error)
	GetLog(index uint64, entry *raft.Log) error
	StoreLogs(entries []*raft.Log) error
	DeleteRange(from, through uint64) error
	Sync() error
	Room() (bytes int, shortage error)
	BytesAfter(index uint64) int64
	Compact(through uint64, trailBytes int64) error
	Close() error
}

// store is the log as Raft sees it.
//
// Raft takes an entry for durable when StoreLogs returns, but here it is only
// buffered, so that the leader's sync overlaps the followers'. No unsynced entry
// counts toward a commit all the same:
//
//   - A follower syncs before it answers an append that carried entries.
//   - A leader counts itself at once, but a quorum of two or more needs a follower
//     too, and the transport syncs before it hands Raft that follower's answer.
//   - A sole voter syncs in StoreLogs. So does a configuration entry, which may
//     make the leader the sole voter of all before it.
//   - A follower may apply a committed entry that it has not synced, so the log
//     is synced before a snapshot is kept.
//
// Raft panics on some storage errors. The store stops the replica instead, and
// tells Raft that all went well: by then nothing that Raft does has any effect.
type store struct {
	group *Group
	log   entryLog
	votes *voteStore

	// wipedThrough is the last index that Raft still believes in after a snapshot
	// has replaced a log that was longer than it.
	wipedThrough atomic.Uint64

	mu      sync.Mutex
	writes  []moment // when those in progress began, oldest first
	excused moment   // until when a large entry explains a slow one
}

func openStore(g *Group) (*store, error) {
	votes, entries := &voteStore{group: g}, &boltLog{path: g.config.boltPath()}
	db, err := openBolt(g.config, func(db *raftboltdb.BoltStore) error { return errors.Join(votes.load(db), entries.verify(db)) })
	if err != nil {
		return nil, err
	}
	votes.db, entries.BoltStore = db, db
	s := &store{group: g, votes: votes, log: entries}
	if g.config.Log == SegmentLog {
		if s.log, err = openSegments(g.config, votes.claimed); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	if !votes.claimed {
		err = s.claim()
	}
	if err == nil {
		err = s.matchSnapshot()
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// claim comes after the log's files and before its first entry. So a replica
// that has lost either its log or its vote is never taken for a new one.
func (s *store) claim() error {
	if last, err := s.log.LastIndex(); err != nil {
		return err
	} else if last > 0 || s.group.snapshots.newest().Index > 0 {
		return missing(s.group.config.boltPath())
	}
	return s.votes.save()
}

func missing(path string) error {
	return fmt.Errorf("part of the replica is missing: %w", &raftlog.DamageError{Path: path})
}

func openSegments(config Config, mustExist bool) (entryLog, error) {
	dir, err := config.openDir(filepath.Join(config.Dir, "log"))
	if err != nil {
		return nil, err
	}
	if names, err := dir.List(); err != nil {
		return nil, err
	} else if mustExist && len(names) == 0 {
		return nil, missing(dir.Path(""))
	}
	return raftlog.Open(dir, raftlog.Options{SegmentBytes: min(max(config.SnapshotBytes/8, 4<<10), 8<<20), Syncs: config.syncs})
}

// matchSnapshot finishes an install that a crash cut short, and refuses a gap.
func (s *store) matchSnapshot() error {
	snapshot := s.group.snapshots.newest()
	first, firstErr := s.log.FirstIndex()
	last, lastErr := s.log.LastIndex()
	switch err := errors.Join(firstErr, lastErr); {
	case err != nil || last == 0 || first == snapshot.Index+1:
		return err
	case first > snapshot.Index:
		return fmt.Errorf("entries %d to %d are in neither log nor snapshot: %w", snapshot.Index+1, first-1, missing(s.group.snapshots.describe("")))
	case s.holds(snapshot.Index, snapshot.Term):
		return nil
	}
	return s.DeleteRange(first, last)
}

// last returns the index and term of the last entry, in the log or else in the snapshot.
func (s *store) last() (index, term uint64) {
	var entry raft.Log
	if index, _ = s.log.LastIndex(); index > 0 && s.group.ctx.Err() == nil && s.read(index, &entry) == nil {
		return index, entry.Term
	}
	snapshot := s.group.snapshots.newest()
	return max(index, snapshot.Index), snapshot.Term
}

func (s *store) holds(index, term uint64) bool {
	var entry raft.Log
	return s.read(index, &entry) == nil && entry.Term == term
}

func (s *store) read(index uint64, entry *raft.Log) error {
	err := s.log.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	return s.group.fail(err)
}

func (s *store) close() error { return errors.Join(s.log.Close(), s.votes.close()) }

func (s *store) IsMonotonic() bool           { return true }
func (s *store) FirstIndex() (uint64, error) { return s.log.FirstIndex() }
func (s *store) LastIndex() (uint64, error)  { return s.log.LastIndex() }

func (s *store) GetLog(index uint64, entry *raft.Log) error {
	err := s.read(index, entry)
	if err == nil {
		return nil
	}
	// A wiped entry reads as one of term 0, so the leader's conflicts with it and
	// replaces it. Were it missing, Raft would reject every append.
	wiped := index <= s.wipedThrough.Load() && index > s.group.snapshots.newest().Index
	if wiped || s.group.ctx.Err() != nil {
		*entry = raft.Log{Index: index, Type: raft.LogNoop}
		return nil
	}
	return err
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	g := s.group
	s.excuse(entries)
	if err := s.watched(func() error { return s.log.StoreLogs(entries) }); err != nil {
		return err
	}
	s.wipedThrough.Store(0)
	configures := slices.ContainsFunc(entries, func(entry *raft.Log) bool { return entry.Type == raft.LogConfiguration })
	if configures || !g.started.Load() || g.raft.State() != raft.Follower && len(g.voters()) == 1 {
		return s.sync()
	}
	return nil
}

// DeleteRange only ever gets a suffix, since Raft's own compaction is off.
func (s *store) DeleteRange(from, through uint64) error {
	if from <= s.group.snapshots.newest().Index && s.group.started.Load() {
		s.wipedThrough.Store(through)
	}
	return s.watched(func() error { return s.log.DeleteRange(from, through) })
}

func (s *store) sync() error { return s.watched(s.log.Sync) }

// watched runs a write under the eye of hung, and stops the replica if it fails.
func (s *store) watched(write func() error) error {
	g := s.group
	if g.ctx.Err() != nil {
		return context.Cause(g.ctx)
	}
	s.mu.Lock()
	began := g.now()
	s.writes = append(s.writes, began)
	s.mu.Unlock()
	err := write()
	s.mu.Lock()
	at := slices.Index(s.writes, began)
	s.writes = slices.Delete(s.writes, at, at+1)
	s.mu.Unlock()
	return g.fail(err)
}

func (s *store) excuse(entries []*raft.Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range entries {
		if len(entry.Data) > maxAppendBytes {
			s.excused = max(s.excused, s.group.now()+transferTime(int64(len(entry.Data))))
		}
	}
}

func (s *store) hung() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.writes) > 0 && s.group.now()-max(s.writes[0], s.excused) > s.group.stallLimit()
}
