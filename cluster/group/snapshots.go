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

// snapshotStore holds the state that the log no longer reaches back to.
type snapshotStore interface {
	raft.SnapshotStore
	// newest says how much is covered. Nobody may change it.
	newest() *raft.SnapshotMeta
	// refresh covers more of the log, if that is due.
	refresh()
	// receive takes in the leader's snapshot. While install runs, that is what Create gives Raft.
	receive(meta raft.SnapshotMeta, in *inflow, install func() error) error
	// describe returns the name by which messages refer to a snapshot.
	describe(id string) string
}

// snapshotFiles is the snapshotStore on disk, and keeps the newest snapshot only.
// Raft's file store reads a snapshot twice to open it, syncs it all at once,
// which stalls the log's syncs, and leaves a crash's remains for ever.
type snapshotFiles struct {
	group *Group
	dir   disk.Dir

	current  atomic.Pointer[raft.SnapshotMeta] // zero if there is none
	received atomic.Pointer[snapshotSink]      // from the leader, while Raft installs it
	mu       sync.Mutex                        // over changes of current and of names
}

func openSnapshots(g *Group) (*snapshotFiles, error) {
	dir, err := g.config.openDir(filepath.Join(g.config.Dir, "snapshots"))
	if err != nil {
		return nil, err
	}
	names, err := dir.List()
	if err != nil {
		return nil, err
	}
	s := &snapshotFiles{group: g, dir: dir}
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

func (s *snapshotFiles) adopt(name string) error {
	meta, reader, err := s.Open(name)
	if err != nil {
		return err
	}
	s.current.Store(meta)
	return errors.Join(reader.Close(), s.dir.Sync())
}

func (s *snapshotFiles) newest() *raft.SnapshotMeta { return s.current.Load() }

func (s *snapshotFiles) describe(id string) string { return s.dir.Path(id) }

func (s *snapshotFiles) List() ([]*raft.SnapshotMeta, error) {
	if meta := s.newest(); meta.ID != "" {
		return []*raft.SnapshotMeta{meta}, nil
	}
	return nil, nil
}

func (s *snapshotFiles) Open(name string) (*raft.SnapshotMeta, io.ReadCloser, error) {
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

func (s *snapshotFiles) Create(_ raft.SnapshotVersion, index, term uint64, configuration raft.Configuration, configurationIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	if sink := s.received.Load(); sink != nil && sink.meta.Index == index {
		return sink, nil
	}
	return s.create(raft.SnapshotMeta{Index: index, Term: term, Configuration: configuration, ConfigurationIndex: configurationIndex})
}

func (s *snapshotFiles) receive(meta raft.SnapshotMeta, in *inflow, install func() error) error {
	sink, err := s.create(meta)
	if err != nil {
		return err
	}
	defer sink.discard()
	for err == nil {
		var block []byte
		if block, err = in.next(); err == nil {
			_, err = sink.Write(block)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if err := sink.finish(); err != nil {
		return err
	}
	s.received.Store(sink)
	defer s.received.Store(nil)
	return install()
}

func (s *snapshotFiles) create(meta raft.SnapshotMeta) (*snapshotSink, error) {
	meta.ID = fmt.Sprintf("%016x%s", meta.Index, snapshotSuffix)
	sink := &snapshotSink{store: s, meta: meta, temporary: fmt.Sprintf("%016x%s", rand.Uint64(), temporarySuffix)}
	file, err := s.dir.Create(sink.temporary)
	if err != nil {
		return nil, err
	}
	sink.writer = newSnapshotWriter(file, raft.EncodeConfiguration(meta.Configuration))
	return sink, nil
}

// snapshotSink is a snapshot in the making.
type snapshotSink struct {
	store     *snapshotFiles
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
