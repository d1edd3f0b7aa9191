package meta

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/zeebo/xxh3"
	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/raftlog"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Names of buckets and keys. Those that callers choose get a prefix, as bbolt
// allows no empty one.
const (
	rootBucket  = "state"
	headKey     = "head"
	tablePrefix = "t"
	keyPrefix   = "k"
)

// store keeps a copy of the latest applied State on disk. Raft cannot stand in
// for it: after a restart it applies nothing past its snapshot until there is a
// leader. Saving a change costs the head and the keys that it touched.
type store struct {
	db *bbolt.DB
}

func openStore(path string) (store, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType,
	})
	if err != nil {
		return store{}, fmt.Errorf("cannot open %s: %w", path, err)
	}
	return store{db}, nil
}

// loadState returns the saved state, or nil if there is none.
func loadState(path string) (state *State, err error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil, nil
	}
	err = group.ReadBolt(path, func() error {
		db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, ReadOnly: true})
		if err != nil {
			return fmt.Errorf("cannot open %s: %w", path, err)
		}
		defer db.Close()
		return db.View(func(tx *bbolt.Tx) (err error) {
			if root := tx.Bucket([]byte(rootBucket)); root != nil {
				state, err = readState(root, &raftlog.DamageError{Path: path})
			} else if name, _ := tx.Cursor().First(); name != nil {
				err = &raftlog.DamageError{Path: path}
			}
			return err
		})
	})
	return state, err
}

func readState(root *bbolt.Bucket, damage *raftlog.DamageError) (*State, error) {
	stored, intact := unseal([]byte(headKey), root.Get([]byte(headKey)))
	if !intact {
		return nil, damage
	}
	in := wire.NewReader(stored)
	entries := in.Uint64()
	state, err := decodeHead(in.Rest())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", damage.Path, err)
	}
	for name, table := range state.tables {
		bucket := root.Bucket([]byte(tablePrefix + name))
		if bucket == nil {
			continue
		}
		cursor := bucket.Cursor()
		for key, stored := cursor.First(); key != nil; key, stored = cursor.Next() {
			value, intact := unseal(key, stored)
			if !intact {
				return nil, damage
			}
			table.entries.Load(string(key[len(keyPrefix):]), bytes.Clone(value))
		}
	}
	if entries != state.entryCount() {
		return nil, damage
	}
	return state, nil
}

func (s *State) entryCount() (n uint64) {
	for _, table := range s.tables {
		n += uint64(table.Len())
	}
	return n
}

// seal puts a checksum before a value, since bbolt has none for its data.
func seal(key, value []byte) []byte {
	return append(wire.AppendUint64(nil, xxh3.HashSeed(value, xxh3.Hash(key))), value...)
}

func unseal(key, stored []byte) (value []byte, intact bool) {
	in := wire.NewReader(stored)
	sum, value := in.Uint64(), in.Rest()
	return value, in.Err() == nil && sum == xxh3.HashSeed(value, xxh3.Hash(key))
}

// replace saves a state in place of whatever is there.
func (st store) replace(state *State) error {
	var changes []Change
	for name, table := range state.tables {
		for key, value := range table.All() {
			changes = append(changes, Put(name, key, value))
		}
	}
	return st.db.Update(func(tx *bbolt.Tx) error {
		if err := unlessMissing(tx.DeleteBucket([]byte(rootBucket))); err != nil {
			return err
		}
		return write(tx, state, changes)
	})
}

// advance saves the state that changes made of the saved one.
func (st store) advance(state *State, changes []Change) error {
	return st.db.Update(func(tx *bbolt.Tx) error { return write(tx, state, changes) })
}

func write(tx *bbolt.Tx, state *State, changes []Change) error {
	root, err := tx.CreateBucketIfNotExists([]byte(rootBucket))
	if err != nil {
		return err
	}
	for _, change := range changes {
		if err := writeChange(root, change); err != nil {
			return err
		}
	}
	return root.Put([]byte(headKey), seal([]byte(headKey), append(wire.AppendUint64(nil, state.entryCount()), state.encodeHead()...)))
}

func writeChange(root *bbolt.Bucket, change Change) error {
	name, key := []byte(tablePrefix+change.table), []byte(keyPrefix+change.key)
	switch change.op {
	case opClear:
		return unlessMissing(root.DeleteBucket(name))
	case opPut, opDelete:
		bucket, err := root.CreateBucketIfNotExists(name)
		if err != nil {
			return err
		}
		if change.op == opDelete {
			return bucket.Delete(key)
		}
		return bucket.Put(key, seal(key, change.value))
	default:
		return nil
	}
}

func unlessMissing(err error) error {
	if errors.Is(err, bbolterrors.ErrBucketNotFound) {
		return nil
	}
	return err
}
