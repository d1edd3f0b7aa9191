package group

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"github.com/flotilla-cache/flotilla/cluster/disk"
	"github.com/flotilla-cache/flotilla/cluster/raftlog"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

const boltFile = "raft.db"

func (c Config) boltPath() string { return filepath.Join(c.Dir, boltFile) }

// bbolt has checksums on its two meta pages only, so every value gets its own.
func withChecksum(value []byte) []byte {
	return binary.LittleEndian.AppendUint32(value, blockChecksum(value, 0))
}

func verified(stored []byte) (value []byte, intact bool) {
	value = stored[:max(len(stored)-checksumBytes, 0)]
	return value, len(stored) >= checksumBytes && blockChecksum(value, 0) == binary.LittleEndian.Uint32(stored[len(value):])
}

// ReadBolt runs read, which opens an existing bbolt file read-only, and reports what
// bbolt cannot make sense of as damage. It meets bad pages with a panic or a fault,
// and a writable open visits them on a goroutine of its own, where neither could be caught.
func ReadBolt(path string, read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		unreadable := errors.Is(err, bbolterrors.ErrInvalid) || errors.Is(err, bbolterrors.ErrChecksum) || errors.Is(err, bbolterrors.ErrVersionMismatch)
		if recover() != nil || unreadable {
			err = &raftlog.DamageError{Path: path}
		}
	}()
	if err := checkMetaPages(path); err != nil {
		return err
	}
	return read()
}

// checkMetaPages wants both to be whole. bbolt takes a bad one for a torn write and
// silently goes back one commit, which may be a vote. But the part in use is far
// smaller than a sector, so it does not tear.
func checkMetaPages(path string) error {
	const start, pageSizeAt, checksumAt = 16, 8, 56
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var meta [checksumAt + 8]byte
	for page := range int64(2) {
		offset := start + page*int64(binary.NativeEndian.Uint32(meta[pageSizeAt:]))
		if _, err := file.ReadAt(meta[:], offset); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		sum := fnv.New64a()
		sum.Write(meta[:checksumAt])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[checksumAt:]) {
			return &raftlog.DamageError{Path: path, Offset: offset}
		}
	}
	return nil
}

// openBolt opens the replica's database, having let inspect read an existing one.
func openBolt(config Config, inspect func(*raftboltdb.BoltStore) error) (*raftboltdb.BoltStore, error) {
	dir, err := config.openDir(config.Dir)
	if err != nil {
		return nil, err
	}
	path := config.boltPath()
	// The file gets its name when whole: raft-boltdb panics on one without its buckets.
	if _, err = os.Stat(path); errors.Is(err, os.ErrNotExist) {
		err = createBolt(path)
	}
	if err == nil {
		err = errors.Join(dir.Sync(), ReadBolt(path, func() error { return inspectBolt(path, inspect) }))
	}
	if err != nil {
		return nil, err
	}
	return newBoltStore(path, false)
}

func newBoltStore(path string, readOnly bool) (*raftboltdb.BoltStore, error) {
	db, err := raftboltdb.New(raftboltdb.Options{
		Path:        path,
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType, ReadOnly: readOnly},
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return db, nil
}

func createBolt(path string) error {
	temporary := path + temporarySuffix
	if err := os.RemoveAll(temporary); err != nil {
		return err
	}
	db, err := newBoltStore(temporary, false)
	if err != nil {
		return err
	}
	if err := db.Close(); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

func inspectBolt(path string, inspect func(*raftboltdb.BoltStore) error) error {
	db, err := newBoltStore(path, true)
	if err != nil {
		return err
	}
	defer db.Close()
	return inspect(db)
}

// boltLog keeps entries in the voteStore's database, synced as they are stored.
// Its sizes are estimates from the mean entry, which is enough to pace snapshots.
type boltLog struct {
	*raftboltdb.BoltStore
	path           string
	entries, bytes atomic.Int64 // seen since it opened
}

// verify reads every entry of db.
func (l *boltLog) verify(db *raftboltdb.BoltStore) error {
	l.BoltStore = db
	first, firstErr := db.FirstIndex()
	last, lastErr := db.LastIndex()
	if first > last || first == 0 && last > 0 {
		return &raftlog.DamageError{Path: l.path}
	}
	for index := max(first, 1); index <= last; index++ {
		var entry raft.Log
		if l.GetLog(index, &entry) != nil {
			return l.damage(index)
		}
		l.count(&entry)
	}
	return errors.Join(firstErr, lastErr)
}

func (l *boltLog) damage(index uint64) error {
	return fmt.Errorf("entry %d: %w", index, &raftlog.DamageError{Path: l.path})
}

func entryChecksum(entry *raft.Log) []byte {
	head := append(wire.AppendUint64(wire.AppendUint64(nil, entry.Index), entry.Term), byte(entry.Type))
	return binary.LittleEndian.AppendUint32(nil, blockChecksum(entry.Data, int64(blockChecksum(head, 0))))
}

func (l *boltLog) GetLog(index uint64, entry *raft.Log) error {
	var stored raft.Log
	err := l.BoltStore.GetLog(index, &stored)
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	if err != nil || stored.Index != index || !bytes.Equal(stored.Extensions, entryChecksum(&stored)) {
		return l.damage(index)
	}
	*entry = raft.Log{Index: index, Term: stored.Term, Type: stored.Type, Data: stored.Data}
	return nil
}

func (l *boltLog) count(entry *raft.Log) {
	l.entries.Add(1)
	l.bytes.Add(entryBytes(entry))
}

func (l *boltLog) meanBytes() int64 { return max(l.bytes.Load()/max(l.entries.Load(), 1), 1) }

func (l *boltLog) StoreLogs(entries []*raft.Log) error {
	stored := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		l.count(entry)
		stored[i] = &raft.Log{Index: entry.Index, Term: entry.Term, Type: entry.Type, Data: entry.Data, Extensions: entryChecksum(entry)}
	}
	if err := disk.BeforeCommit(l.path, true); err != nil {
		return err
	}
	return l.BoltStore.StoreLogs(stored)
}

func (l *boltLog) Room() (int, error) { return unlimitedRoom, nil }
func (l *boltLog) Sync() error        { return nil }
func (l *boltLog) Close() error       { return nil }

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
