package group

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

const (
	boltFile     = "raft.db"
	boltVersion  = 1
	keyIdentity  = "Replica"
	keyVote      = "Vote"
	keyVoteTerm  = "LastVoteTerm" // this and the next are Raft's
	keyCandidate = "LastVoteCand"
)

// voteStore is the raft.StableStore. Raft saves a vote's term and its candidate
// in two writes, and after a crash between them would repeat an old vote in the
// new term without comparing logs. Here they are one record.
type voteStore struct {
	group    *Group
	db       *raftboltdb.BoltStore
	path     string
	voteTerm uint64 // of the vote being saved
}

func openVotes(g *Group) (*voteStore, error) {
	dir, err := g.config.openDir(g.config.Dir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(g.config.Dir, boltFile)
	db, err := raftboltdb.New(raftboltdb.Options{
		Path:        path,
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	if err := dir.Sync(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &voteStore{group: g, db: db, path: path}, nil
}

func (v *voteStore) identity() string {
	config := v.group.config
	return fmt.Sprintf("replica %v of group %d with log kind %d", config.Self, config.Group, config.Log)
}

// claim marks the files as this replica's.
func (v *voteStore) claim() error {
	return v.db.Set([]byte(keyIdentity), append([]byte{boltVersion}, v.identity()...))
}

// claimed reports whether the files are marked as this replica's, and refuses those of another.
func (v *voteStore) claimed() (bool, error) {
	stored, err := v.db.Get([]byte(keyIdentity))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	r := wire.NewReader(stored)
	if version := r.Byte(); version != boltVersion {
		return false, fmt.Errorf("%s has format %d, and this build reads format %d", v.path, version, boltVersion)
	}
	if owner := string(r.Rest()); owner != v.identity() {
		return false, fmt.Errorf("%s belongs to %s, not to %s", v.path, owner, v.identity())
	}
	return true, nil
}

func (v *voteStore) vote() (term uint64, candidate []byte, err error) {
	record, err := v.db.Get([]byte(keyVote))
	r := wire.NewReader(record)
	return r.Uint64(), r.Rest(), err
}

func (v *voteStore) Get(key []byte) ([]byte, error) {
	if string(key) != keyCandidate {
		return v.db.Get(key)
	}
	_, candidate, err := v.vote()
	return candidate, err
}

func (v *voteStore) GetUint64(key []byte) (uint64, error) {
	if string(key) != keyVoteTerm {
		return v.db.GetUint64(key)
	}
	term, _, err := v.vote()
	return term, err
}

func (v *voteStore) Set(key, value []byte) error {
	if string(key) == keyCandidate {
		key, value = []byte(keyVote), append(wire.AppendUint64(nil, v.voteTerm), value...)
	}
	return v.group.store.watched(func() error { return v.db.Set(key, value) })
}

func (v *voteStore) SetUint64(key []byte, value uint64) error {
	if string(key) == keyVoteTerm {
		v.voteTerm = value
	} else if stored, _ := v.db.GetUint64(key); stored != value {
		// Raft would panic on an error, which has stopped the replica instead.
		_ = v.group.store.watched(func() error { return v.db.SetUint64(key, value) })
	}
	return nil
}

// boltLog keeps entries in the voteStore's database, synced as they are stored.
// Its sizes are estimates from the mean entry, which is enough to pace snapshots.
type boltLog struct {
	*raftboltdb.BoltStore
	entries, bytes atomic.Int64 // seen since it opened
}

func openBoltLog(db *raftboltdb.BoltStore) (*boltLog, error) {
	l := &boltLog{BoltStore: db}
	first, firstErr := db.FirstIndex()
	last, lastErr := db.LastIndex()
	for index := max(first, 1); index <= last; index++ {
		var entry raft.Log
		if err := db.GetLog(index, &entry); err != nil {
			return nil, fmt.Errorf("read entry %d of %s: %w", index, boltFile, err)
		}
		l.count(&entry)
	}
	return l, errors.Join(firstErr, lastErr)
}

func (l *boltLog) count(entry *raft.Log) {
	const overhead = 128
	l.entries.Add(1)
	l.bytes.Add(overhead + int64(len(entry.Data)))
}

func (l *boltLog) meanBytes() int64 { return max(l.bytes.Load()/max(l.entries.Load(), 1), 1) }

func (l *boltLog) StoreLogs(entries []*raft.Log) error {
	for _, entry := range entries {
		l.count(entry)
	}
	return l.BoltStore.StoreLogs(entries)
}

func (l *boltLog) Room(int) error { return nil }
func (l *boltLog) Sync() error    { return nil }
func (l *boltLog) Close() error   { return nil }

func (l *boltLog) BytesAfter(index uint64) int64 {
	first, _ := l.FirstIndex() // these fail only once the database is closed
	last, _ := l.LastIndex()
	return max(int64(last+1)-int64(max(first, index+1)), 0) * l.meanBytes()
}

func (l *boltLog) Compact(through uint64, trailBytes int64) error {
	first, err := l.FirstIndex()
	trail := uint64(trailBytes/l.meanBytes()) + 1
	if err != nil || first == 0 || through < first+trail {
		return err
	}
	return l.DeleteRange(first, through-trail)
}
