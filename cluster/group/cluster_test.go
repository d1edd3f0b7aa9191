package group

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/disk"
	"github.com/flotilla-cache/flotilla/cluster/disk/disktest"
	"github.com/flotilla-cache/flotilla/cluster/peer"
)

const patience = 30 * time.Second

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// tally is a state that tells any two histories apart.
type tally struct{ Count, Digest uint64 }

// ledger is a state machine whose snapshots are padded to a chosen size.
type ledger struct {
	padding int

	mu       sync.Mutex
	state    tally
	restores int
	waiting  map[uint64]chan tally // by a proposal's first eight bytes
}

func (l *ledger) Apply(_ uint64, data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = tally{l.state.Count + 1, uint64(crc32.Update(uint32(l.state.Digest), crc32.IEEETable, data))}
	id := binary.LittleEndian.Uint64(data)
	if applied := l.waiting[id]; applied != nil {
		applied <- l.state
		delete(l.waiting, id)
	}
}

func (l *ledger) read() (state tally, restores int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state, l.restores
}

func (l *ledger) count() uint64 {
	state, _ := l.read()
	return state.Count
}

func (l *ledger) Snapshot() (Snapshot, error) {
	state, _ := l.read()
	return ledgerSnapshot{state, l.padding}, nil
}

func (l *ledger) Restore(r io.Reader) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restores++
	if _, err := io.CopyN(io.Discard, r, int64(l.padding)); err != nil {
		return err
	}
	return binary.Read(r, binary.LittleEndian, &l.state)
}

type ledgerSnapshot struct {
	state   tally
	padding int
}

func (ledgerSnapshot) Release() {}

func (s ledgerSnapshot) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(make([]byte, s.padding))
	return int64(n), errors.Join(err, binary.Write(w, binary.LittleEndian, s.state))
}

// cluster is a group of replicas on loopback, with links that can be cut.
type cluster struct {
	t       testing.TB
	config  Config
	padding int
	real    bool // files, rather than a disk in memory
	nodes   []*node
}

type node struct {
	id       ReplicaID
	dir      string
	disk     *disktest.Disk
	listener net.Listener
	host     atomic.Pointer[Host]
	isolated atomic.Bool

	*Group
	ledger *ledger
}

// newCluster prepares nodes, of which the first few found the group, and starts those.
func newCluster(t testing.TB, nodes, founders int, adjust ...func(*cluster)) *cluster {
	c := &cluster{t: t, config: Config{Group: 7, ElectionTimeout: 200 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}}
	for i := range nodes {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		n := &node{id: ReplicaID{peer.NodeID(i + 1), 1}, dir: t.TempDir(), disk: disktest.New(), listener: listener}
		n.host.Store(NewHost(nil))
		c.nodes = append(c.nodes, n)
		if i < founders {
			c.config.Voters = append(c.config.Voters, n.id)
		}
		go n.accept()
		t.Cleanup(func() { must(t, errors.Join(listener.Close(), n.host.Load().Close())) })
	}
	for _, change := range adjust {
		change(c)
	}
	for _, n := range c.nodes[:founders] {
		c.start(n)
	}
	c.config.Voters = nil
	return c
}

func (n *node) accept() {
	for {
		conn, err := n.listener.Accept()
		if err != nil {
			return
		}
		go n.host.Load().Serve(conn)
	}
}

func (c *cluster) open(n *node) error {
	host := NewHost(func(ctx context.Context, id peer.NodeID) (net.Conn, error) {
		to := c.nodes[id-1]
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", to.listener.Addr().String())
		return &cuttable{Conn: conn, from: n, to: to}, err
	})
	n.host.Store(host)
	n.ledger = &ledger{padding: c.padding, waiting: map[uint64]chan tally{}}
	config, d := c.config, n.disk
	config.Self, config.Dir, config.StateMachine = n.id, n.dir, n.ledger
	if !c.real {
		config.openDir = func(path string) (disk.Dir, error) { return d.Dir(path), nil }
	}
	var err error
	n.Group, err = host.Open(config)
	return err
}

func (c *cluster) start(n *node) {
	c.t.Helper()
	must(c.t, c.open(n))
}

// cuttable holds data back, with no error, while either end is isolated.
type cuttable struct {
	net.Conn
	from, to *node
	closed   atomic.Bool
}

func (c *cuttable) Write(data []byte) (int, error) {
	for (c.from.isolated.Load() || c.to.isolated.Load()) && !c.closed.Load() {
		time.Sleep(2 * time.Millisecond)
	}
	return c.Conn.Write(data)
}

func (c *cuttable) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

// leader waits for a reign on a node that is not isolated.
func (c *cluster) leader() (leader *node, reign *Reign) {
	c.t.Helper()
	eventually(c.t, "a replica reigns", func() bool {
		for _, leader = range c.nodes {
			if leader.Group != nil && !leader.isolated.Load() {
				if reign = leader.Reign(); reign != nil {
					return true
				}
			}
		}
		return false
	})
	return leader, reign
}

func (c *cluster) others(n *node) (others []*node) {
	for _, other := range c.nodes {
		if other != n {
			others = append(others, other)
		}
	}
	return others
}

// propose returns a channel that gets the state after the proposal.
func (l *ledger) propose(r *Reign, size int) <-chan tally {
	id, applied := rand.Uint64(), make(chan tally, 1)
	l.mu.Lock()
	l.waiting[id] = applied
	l.mu.Unlock()
	data := make([]byte, size)
	binary.LittleEndian.PutUint64(data, id)
	if errors.Is(r.Propose(data), ErrDiskFull) { // otherwise it fails only if the reign has ended, which callers watch
		close(applied)
	}
	return applied
}

func (l *ledger) commit(r *Reign, size int) (tally, bool) {
	select {
	case state, proposed := <-l.propose(r, size):
		if !proposed {
			time.Sleep(2 * time.Millisecond)
		}
		return state, proposed
	case <-r.Done():
		return tally{}, false
	}
}

// write commits at least count entries, through any change of leader.
func (c *cluster) write(count, size int) (state tally) {
	c.t.Helper()
	for count > 0 {
		leader, reign := c.leader()
		if after, ok := leader.ledger.commit(reign, size); ok {
			state = after
			count--
		}
	}
	return state
}

// converge writes once more, and waits until all running replicas hold the same state.
func (c *cluster) converge() tally {
	c.t.Helper()
	want := c.write(1, 8)
	for _, n := range c.nodes {
		if n.Group != nil && n.ctx.Err() == nil {
			eventually(c.t, n.id.String()+" holds the leader's state", func() bool {
				got, _ := n.ledger.read()
				return got == want && n.CaughtUp()
			})
		}
	}
	return want
}

func snapshotEvery(bytes int64) func(*cluster) {
	return func(c *cluster) { c.config.SnapshotBytes = bytes }
}

func realFiles(c *cluster) { c.real = true }
