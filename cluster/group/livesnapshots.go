package group

import (
	"errors"
	"io"
	"runtime/debug"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

const (
	liveID     = "the state machine"
	receivedID = "the leader's snapshot"
	// releaseBytes of a received snapshot are restored between two returns of its memory.
	releaseBytes = 64 << 20
)

// liveSnapshots is the snapshotStore of a MemoryLog. The state machine itself
// stands for the snapshot: the log is compacted behind what it has applied, and a
// replica that needs more is streamed a fresh capture. The receiver holds those
// bytes until it has them all, so that a broken transfer leaves its state whole,
// and gives them up as it restores.
type liveSnapshots struct {
	group     *Group
	covered   atomic.Pointer[raft.SnapshotMeta] // only rises
	receiving atomic.Pointer[heldSnapshot]
}

func newLiveSnapshots(g *Group) *liveSnapshots {
	s := &liveSnapshots{group: g}
	s.covered.Store(&raft.SnapshotMeta{})
	return s
}

func (s *liveSnapshots) newest() *raft.SnapshotMeta { return s.covered.Load() }
func (s *liveSnapshots) describe(id string) string  { return id }
func (s *liveSnapshots) refresh() {
	s.cover(&raft.SnapshotMeta{Index: s.group.machine.applied.Load()})
}

func (s *liveSnapshots) cover(meta *raft.SnapshotMeta) {
	for old := s.newest(); old.Index < meta.Index && !s.covered.CompareAndSwap(old, meta); {
		old = s.newest()
	}
}

func (s *liveSnapshots) List() ([]*raft.SnapshotMeta, error) {
	if s.group.machine.applied.Load() == 0 {
		return nil, nil
	}
	return []*raft.SnapshotMeta{{ID: liveID}}, nil
}

func (s *liveSnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if id == receivedID {
		held := s.receiving.Load()
		return &held.meta, held, nil
	}
	capture := &liveCapture{store: s, meta: &raft.SnapshotMeta{Version: raft.SnapshotVersionMax}}
	return capture.meta, capture, nil
}

// Create is only ever asked for the snapshot just received: Raft takes none of its own.
func (s *liveSnapshots) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return s.receiving.Load(), nil
}

func (s *liveSnapshots) receive(meta raft.SnapshotMeta, in *inflow, install func() error) error {
	meta.ID = receivedID
	held := &heldSnapshot{store: s, meta: meta}
	for {
		block, err := in.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		held.blocks = append(held.blocks, block)
		held.meta.Size += int64(len(block))
	}
	s.receiving.Store(held)
	defer s.receiving.Store(nil)
	return install()
}

// liveCapture is what Raft opens and hands to the transport, which captures the
// state only once the other replica is there to take it.
type liveCapture struct {
	io.Reader // never read
	store     *liveSnapshots
	meta      *raft.SnapshotMeta // Raft reads here afterwards what the replica now has
}

func (c *liveCapture) Close() error { return nil }

func (c *liveCapture) send(link *link, request *raft.InstallSnapshotRequest) error {
	g := c.store.group
	g.capturing.Lock()
	defer g.capturing.Unlock()
	snapshot, err := g.machine.capture(c.meta)
	if err != nil {
		return err
	}
	defer snapshot.Release()
	request.LastLogIndex, request.LastLogTerm = c.meta.Index, c.meta.Term
	request.Configuration, request.ConfigurationIndex = raft.EncodeConfiguration(c.meta.Configuration), c.meta.ConfigurationIndex
	// A capture that is not drained ends up holding back writes, so a stalled replica gets little time.
	return link.sendSnapshot(request, snapshot, 2*g.timeout)
}

// heldSnapshot is a received snapshot: first Raft's sink, and then its source.
type heldSnapshot struct {
	store    *liveSnapshots
	meta     raft.SnapshotMeta
	blocks   [][]byte
	consumed int // since memory was last returned
}

func (h *heldSnapshot) ID() string                     { return receivedID }
func (h *heldSnapshot) Cancel() error                  { return nil }
func (h *heldSnapshot) Write(data []byte) (int, error) { return len(data), nil }

func (h *heldSnapshot) Close() error {
	meta := h.meta
	h.store.cover(&meta)
	return nil
}

func (h *heldSnapshot) Read(data []byte) (int, error) {
	if len(h.blocks) == 0 {
		return 0, io.EOF
	}
	n := copy(data, h.blocks[0])
	if h.blocks[0] = h.blocks[0][n:]; len(h.blocks[0]) == 0 {
		h.blocks[0], h.blocks = nil, h.blocks[1:]
	}
	// The restored state lies outside the Go heap, so its growth would start no collection.
	if h.consumed += n; h.consumed >= releaseBytes {
		h.consumed = 0
		debug.FreeOSMemory()
	}
	return n, nil
}
