package meta

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"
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

// load returns the saved state, or nil if there is none.
func (st store) load() (state *State, err error) {
	err = st.db.View(func(tx *bbolt.Tx) error {
		root := tx.Bucket([]byte(rootBucket))
		if root == nil {
			return nil
		}
		if state, err = decodeHead(root.Get([]byte(headKey))); err != nil {
			return err
		}
		for name, table := range state.tables {
			if bucket := root.Bucket([]byte(tablePrefix + name)); bucket != nil {
				cursor := bucket.Cursor()
				for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
					table.entries.Load(string(key[len(keyPrefix):]), bytes.Clone(value))
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", st.db.Path(), err)
	}
	return state, nil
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
	return root.Put([]byte(headKey), state.encodeHead())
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
		return bucket.Put(key, change.value)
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
