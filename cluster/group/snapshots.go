package group

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/flotilla-cache/flotilla/cluster/disk"
)

const (
	snapshotSuffix  = ".snapshot"
	temporarySuffix = ".tmp"
)

// snapshotStore is a raft.SnapshotStore that keeps the newest snapshot only.
// Raft's file store reads a snapshot twice to open it, syncs it all at once,
// which stalls the log's syncs, and leaves a crash's remains for ever.
type snapshotStore struct {
	group *Group
	dir   disk.Dir

	current  atomic.Pointer[raft.SnapshotMeta] // zero if there is none
	received atomic.Pointer[snapshotSink]      // from the leader, while Raft installs it
	mu       sync.Mutex                        // over changes of current and of names
}

func openSnapshots(g *Group) (*snapshotStore, error) {
	dir, err := g.config.openDir(filepath.Join(g.config.Dir, "snapshots"))
	if err != nil {
		return nil, err
	}
	names, err := dir.List()
	if err != nil {
		return nil, err
	}
	s := &snapshotStore{group: g, dir: dir}
	s.current.Store(&raft.SnapshotMeta{})
	slices.Sort(names)
	for _, name := range slices.Backward(names) {
		switch complete := strings.HasSuffix(name, snapshotSuffix); {
		case complete && s.newest().ID == "":
			err = s.adopt(name)
		case complete || strings.HasSuffix(name, temporarySuffix):
			err = dir.Remove(name)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *snapshotStore) adopt(name string) error {
	meta, reader, err := s.Open(name)
	if err != nil {
		return err
	}
	s.current.Store(meta)
	return errors.Join(reader.Close(), s.dir.Sync())
}

// newest describes the newest snapshot. Nobody may change it.
func (s *snapshotStore) newest() *raft.SnapshotMeta { return s.current.Load() }

func (s *snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	if meta := s.newest(); meta.ID != "" {
		return []*raft.SnapshotMeta{meta}, nil
	}
	return nil, nil
}

func (s *snapshotStore) Open(name string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	file, err := s.dir.Open(name)
	if err != nil {
		return nil, nil, err
	}
	reader := &snapshotReader{group: s.group, file: file, path: s.dir.Path(name)}
	meta, err := reader.readHeader()
	if err != nil {
		return nil, nil, errors.Join(s.group.fail(err), file.Close())
	}
	meta.ID = name
	return meta, reader, nil
}

func (s *snapshotStore) Create(_ raft.SnapshotVersion, index, term uint64, configuration raft.Configuration, configurationIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	if sink := s.received.Load(); sink != nil && sink.meta.Index == index {
		return sink, nil
	}
	return s.create(raft.SnapshotMeta{Index: index, Term: term, ConfigurationIndex: configurationIndex}, raft.EncodeConfiguration(configuration))
}

func (s *snapshotStore) create(meta raft.SnapshotMeta, configuration []byte) (*snapshotSink, error) {
	meta.ID = fmt.Sprintf("%016x%s", meta.Index, snapshotSuffix)
	sink := &snapshotSink{store: s, meta: meta, temporary: fmt.Sprintf("%016x%s", rand.Uint64(), temporarySuffix)}
	file, err := s.dir.Create(sink.temporary)
	if err != nil {
		return nil, err
	}
	sink.writer = newSnapshotWriter(file, configuration)
	return sink, nil
}

// snapshotSink is a snapshot in the making.
type snapshotSink struct {
	store     *snapshotStore
	meta      raft.SnapshotMeta
	temporary string
	writer    *snapshotWriter
	finished  bool
}

func (k *snapshotSink) ID() string { return k.meta.ID }

func (k *snapshotSink) Write(data []byte) (int, error) {
	if err := context.Cause(k.store.group.ctx); err != nil {
		return 0, err
	}
	return k.writer.Write(data)
}

// finish makes the file whole and durable, under its temporary name.
func (k *snapshotSink) finish() error {
	if k.finished {
		return nil
	}
	k.finished = true
	return k.writer.finish(&k.meta)
}

// Close makes the snapshot the newest, unless a later one was installed meanwhile.
func (k *snapshotSink) Close() error {
	defer k.discard()
	s := k.store
	if err := errors.Join(k.finish(), s.group.store.sync()); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.newest()
	if installing := s.received.Load(); old.Index >= k.meta.Index || installing != nil && installing != k {
		return errSuperseded
	}
	if err := s.dir.Rename(k.temporary, k.meta.ID); err != nil {
		return err
	}
	if err := s.group.fail(errors.Join(s.dir.Sync(), s.adopt(k.meta.ID))); err != nil || old.ID == "" {
		return err
	}
	return s.group.fail(s.dir.Remove(old.ID))
}

var errSuperseded = errors.New("a later snapshot came from the leader")

func (k *snapshotSink) Cancel() error {
	k.discard()
	return nil
}

// discard removes the temporary file, if it is still there. The next start removes what it cannot.
func (k *snapshotSink) discard() {
	_ = k.writer.file.Close()
	_ = k.store.dir.Remove(k.temporary)
}
