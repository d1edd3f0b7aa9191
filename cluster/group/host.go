package group

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/internal/histogram"
)

const helloTimeout = 5 * time.Second

// Dial opens a connection that the other node passes to its Host's Serve. It
// must make sure of the cluster and the node, and give up when ctx ends.
type Dial func(ctx context.Context, node peer.NodeID) (net.Conn, error)

// Host owns a node's replicas, at most one of each group.
type Host struct {
	// NameOf gives the log a node's name. Set it before any replica opens.
	NameOf func(peer.NodeID) string

	dial  Dial
	syncs histogram.Histogram

	mu     sync.Mutex
	groups map[uint64]*Group // nil while the replica opens
	closed bool
}

// NewHost returns a Host with no replicas.
func NewHost(dial Dial) *Host {
	return &Host{NameOf: peer.NodeID.String, dial: dial, groups: map[uint64]*Group{}}
}

// Syncs returns how long the shards' logs have taken to reach the disk.
func (h *Host) Syncs() histogram.Counts { return h.syncs.Read() }

// Open starts a replica, with its last snapshot restored. The entries after
// that are applied once the group has a leader.
func (h *Host) Open(config Config) (*Group, error) {
	if err := h.reserve(config.Group); err != nil {
		return nil, err
	}
	config.nameOf, config.syncs = h.NameOf, &h.syncs
	g, err := open(h, config.withDefaults())
	if err != nil {
		h.release(config.Group)
		return nil, fmt.Errorf("open group %d: %w", config.Group, err)
	}
	h.mu.Lock()
	h.groups[config.Group] = g
	closed := h.closed
	h.mu.Unlock()
	if closed {
		return nil, errors.Join(ErrClosed, g.Close())
	}
	return g, nil
}

func (h *Host) reserve(group uint64) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return ErrClosed
	}
	if _, taken := h.groups[group]; taken {
		return fmt.Errorf("group %d is already open", group)
	}
	h.groups[group] = nil
	return nil
}

func (h *Host) release(group uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.groups, group)
}

// hello opens a connection. Raft's own messages name no target, so without it
// a replica could answer for its former self.
type hello struct {
	Group    uint64
	From, To ReplicaID
	Timeout  time.Duration
}

// Serve answers a connection from another Host until either side is done, and closes it.
func (h *Host) Serve(conn net.Conn) {
	defer conn.Close()
	c := newLink(conn)
	c.allow(helloTimeout)
	kind, body, err := c.read(maxHelloBytes)
	var greeting hello
	if err != nil || kind != kindHello || json.Unmarshal(body, &greeting) != nil {
		return
	}
	h.mu.Lock()
	g := h.groups[greeting.Group]
	h.mu.Unlock()
	if g == nil || g.config.Self != greeting.To {
		c.refuse(fmt.Errorf("replica %v of group %d is not here", greeting.To, greeting.Group))
		return
	}
	if c.sendJSON(kindHello, hello{Timeout: g.timeout}) == nil {
		g.transport.serve(c, greeting)
	}
}

// Close closes every replica.
func (h *Host) Close() error {
	h.mu.Lock()
	h.closed = true
	groups := slices.Collect(maps.Values(h.groups))
	h.mu.Unlock()
	errs := make([]error, len(groups))
	var closing sync.WaitGroup
	for i, g := range groups {
		if g != nil {
			closing.Go(func() { errs[i] = g.Close() })
		}
	}
	closing.Wait()
	return errors.Join(errs...)
}
