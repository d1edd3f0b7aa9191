// Package shard runs a node's replicas of the shards, and serves those that it leads.
//
// A leader answers reads at once, under its lease. All else goes to the shard's
// sequencer, which keeps one log entry in flight and alone decides on locks,
// watches and waiters. Those live in its memory and end with its reign.
package shard

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/budget"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/route"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// Listener hears what happens in the shards that this node leads. Its methods
// are called from many goroutines, and must not block.
type Listener interface {
	// Wanted returns the kinds of event to list. It must be cheap.
	Wanted() keyspace.EventKind
	// Happened takes events, which it must not keep, before their writes are
	// acknowledged. Every shard has its own event of a flush, and just one is first.
	Happened(events []keyspace.Event, origins []fsm.Origin, first bool)
	// Interrupted says that a shard has a new leader, and that the last one's
	// latest events may be lost.
	Interrupted()
}

// Config describes a Host.
type Config struct {
	program.Environment
	// Dir holds a folder for each replica.
	Dir             string
	Meta            *meta.Cluster
	Router          *route.Router
	Budget          *budget.Budget
	Listener        Listener
	ElectionTimeout time.Duration
	SnapshotBytes   int64
}

// Host owns a node's replicas. It is safe for concurrent use.
type Host struct {
	Config
	links *peer.Links

	ctx       context.Context // ends at Close
	cancel    context.CancelFunc
	following sync.WaitGroup
	follower  follower

	replicas atomic.Pointer[map[slots.Shard]*replica]
	runners  sync.Pool
	leaving  atomic.Bool
	failed   chan error
}

// NewHost returns a host with no replicas. The links must not have started yet.
func NewHost(config Config) *Host {
	h := &Host{Config: config, links: config.Meta.Links(), failed: make(chan error, 1)}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.replicas.Store(&map[slots.Shard]*replica{})
	h.runners.New = func() any { return &reader{Runner: fsm.Runner{Decoder: fsm.Decoder{Table: config.Table}}} }
	h.links.Handle(protocol.Read, h.serveRead)
	h.links.Handle(protocol.ReadStale, h.serveStaleRead)
	for kind := protocol.Write; kind < protocol.Coordinating; kind++ {
		h.links.Handle(kind, func(request peer.Request) { h.enqueue(kind, request) })
	}
	h.links.Handle(protocol.Willing, func(request peer.Request) { request.Reply(wire.AppendBool(nil, !h.leaving.Load())) })
	h.links.Handle(protocol.MemoryUse, h.hearUse)
	h.links.Handle(protocol.Recency, h.hearRecency)
	h.links.Watch(peer.Hooks{Down: h.linkDown})
	return h
}

// Close stops every replica.
func (h *Host) Close() (err error) {
	h.cancel()
	h.following.Wait()
	for _, r := range *h.replicas.Swap(&map[slots.Shard]*replica{}) {
		err = errors.Join(err, r.close())
	}
	return err
}

func (h *Host) all() map[slots.Shard]*replica { return *h.replicas.Load() }

// Failed gives the error of a replica that has stopped for good.
func (h *Host) Failed() <-chan error { return h.failed }

func (h *Host) fail(err error) {
	select {
	case h.failed <- err:
	default:
	}
}

// HandOver passes on every leadership that another node can take, and any that
// this node gains later.
func (h *Host) HandOver(ctx context.Context) {
	h.leaving.Store(true)
	var all sync.WaitGroup
	for _, r := range h.all() {
		all.Go(func() { r.stepAside(ctx) })
	}
	all.Wait()
}

// Replicas describes the replicas, in order of shard.
func (h *Host) Replicas() []status.Replica {
	var described []status.Replica
	replicas := h.all()
	for _, shard := range slices.Sorted(maps.Keys(replicas)) {
		described = append(described, replicas[shard].describe())
	}
	return described
}

func (h *Host) count(hits, misses int) {
	h.Stats.Add(stats.Hits, hits)
	h.Stats.Add(stats.Misses, misses)
}

// sequencer returns the sequencer of a shard, or nil if this node does not lead it.
func (h *Host) sequencer(shard slots.Shard) *sequencer {
	if r := h.all()[shard]; r != nil {
		return r.leader.Load()
	}
	return nil
}

func (h *Host) enqueue(kind peer.Kind, request peer.Request) {
	shard, body := protocol.OpenRequest(request.Payload)
	switch s := h.sequencer(shard); {
	case s != nil && kind == protocol.Probe && s.reign.HasLease():
		request.Reply([]byte{byte(protocol.OK)})
	case s == nil || !s.inbox.put(call{Request: request, kind: kind, body: body}):
		h.redirect(shard, request)
	}
}

// redirect refuses a request, and names the leader if it knows it.
func (h *Host) redirect(shard slots.Shard, request peer.Request) {
	var leader peer.NodeID
	if r := h.all()[shard]; r != nil {
		id, _ := r.group.Leader()
		leader = id.Node
	}
	request.Reply(wire.AppendUint64([]byte{byte(protocol.NotLeader)}, uint64(leader)))
}

func (h *Host) linkDown(node peer.NodeID) {
	for _, r := range h.all() {
		if s := r.leader.Load(); s != nil {
			s.inbox.put(call{task: func() { s.dropNode(node) }})
		}
	}
}
