package group

import (
	"errors"
	"fmt"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/flotilla-cache/flotilla/cluster/disk"
	"github.com/flotilla-cache/flotilla/cluster/raftlog"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

const (
	recordKey     = "Replica"
	recordVersion = 1

	// Raft's keys.
	keyTerm     = "CurrentTerm"
	keyVoteTerm = "LastVoteTerm"
)

// voteStore is the raft.StableStore. It keeps the replica's identity, term and
// vote as one checksummed record. Raft saves a vote's term and its candidate in
// two writes, and after a crash between them would repeat an old vote in the new
// term without comparing logs.
type voteStore struct {
	group   *Group
	db      *raftboltdb.BoltStore // nil for a MemoryLog
	claimed bool                  // the record exists

	term, voteTerm uint64
	candidate      []byte
	nextVoteTerm   uint64 // of the vote being saved
}

func (c Config) identity() string {
	return fmt.Sprintf("replica %v of group %d with log kind %d", c.Self, c.Group, c.Log)
}

// load reads the record, if there is one, and refuses that of another replica.
func (v *voteStore) load(db *raftboltdb.BoltStore) error {
	config := v.group.config
	stored, err := db.Get([]byte(recordKey))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	record, intact := verified(stored)
	if !intact {
		return &raftlog.DamageError{Path: config.boltPath()}
	}
	r := wire.NewReader(record)
	if version := r.Byte(); version != recordVersion {
		return fmt.Errorf("%s has format %d, and this build reads format %d", config.boltPath(), version, recordVersion)
	}
	if owner := r.Text(); owner != config.identity() {
		return fmt.Errorf("%s belongs to %s, not to %s", config.boltPath(), owner, config.identity())
	}
	v.claimed, v.term, v.voteTerm, v.candidate = true, r.Uint64(), r.Uint64(), r.Bytes()
	return r.Finish()
}

func (v *voteStore) save() error {
	if v.db == nil {
		return nil
	}
	record := wire.AppendBytes([]byte{recordVersion}, v.group.config.identity())
	record = wire.AppendBytes(wire.AppendUint64(wire.AppendUint64(record, v.term), v.voteTerm), v.candidate)
	if err := disk.BeforeCommit(v.group.config.boltPath(), false); err != nil {
		return err
	}
	return v.db.Set([]byte(recordKey), withChecksum(record))
}

func (v *voteStore) close() error {
	if v.db == nil {
		return nil
	}
	return v.db.Close()
}

// Get returns the candidate voted for, which is all that Raft keeps as bytes.
func (v *voteStore) Get([]byte) ([]byte, error) { return v.candidate, nil }

func (v *voteStore) Set(_, candidate []byte) error {
	v.voteTerm, v.candidate = v.nextVoteTerm, candidate
	return v.group.store.watched(v.save)
}

func (v *voteStore) GetUint64(key []byte) (uint64, error) {
	if string(key) == keyVoteTerm {
		return v.voteTerm, nil
	}
	return v.term, nil
}

func (v *voteStore) SetUint64(key []byte, value uint64) error {
	if string(key) != keyTerm {
		v.nextVoteTerm = value
	} else if value != v.term {
		v.term = value
		_ = v.group.store.watched(v.save) // Raft would panic on an error, which has stopped the replica instead
	}
	return nil
}
