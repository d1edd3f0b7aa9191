// Package route carries a proxy's work to the leader of each shard. It finds
// leaders, batches the runs of all connections, and retries across a failover
// so that each applies once.
//
// No timer runs while things go well. A call to a live leader always ends: the
// leader answers it, or steps down and says so, or its link goes down. The
// request timeout counts only from then.
package route

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// searchPause separates two rounds of asking a shard's replicas who leads.
const searchPause = 5 * time.Millisecond

// Errors of a call.
var (
	// ErrUnavailable means that no leader took the call, which had no effect.
	ErrUnavailable = errors.New("the shard has no leader")
	// ErrUncertain means that a leader may have acted on the call.
	ErrUncertain = errors.New("the shard's answer was lost")
)

// Router is one node's way to every shard. It is safe for concurrent use.
type Router struct {
	// ReadHere runs reads on the caller's goroutine if this node leads their
	// shard, and reports whether it did. Set it before the router's first use.
	ReadHere func(slots.Shard, *fsm.Run, *fsm.Result) bool
	// ReadStale is the same for a replica that need not lead.
	ReadStale func(slots.Shard, *fsm.Run, *fsm.Result) bool

	links   *peer.Links
	state   func() *meta.State
	timeout time.Duration

	ctx    context.Context // ends at Close
	cancel context.CancelFunc

	mu     sync.Mutex // orders changes of routes
	routes atomic.Pointer[map[slots.Shard]*Route]
}

// New returns a router that gives up after timeout without progress.
func New(links *peer.Links, state func() *meta.State, timeout time.Duration) *Router {
	r := &Router{links: links, state: state, timeout: timeout}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.routes.Store(&map[slots.Shard]*Route{})
	return r
}

// Close ends all retries.
func (r *Router) Close() { r.cancel() }

// Timeout returns how long the router waits without progress.
func (r *Router) Timeout() time.Duration { return r.timeout }

// Deadline returns when to give up on work whose try, begun at a given time, has
// just failed. Noticing a dead leader is part of the wait, but a long command is not.
func (r *Router) Deadline(began time.Time) time.Time {
	return time.Now().Add(r.timeout - min(time.Since(began), r.timeout/2))
}

// Slots returns the latest slot map that this node knows.
func (r *Router) Slots() *slots.Map { return r.state().Slots }

// AwaitMove gives a slot's hand-over a moment, after a shard has refused a key.
// It reports whether there is time for another try.
func (r *Router) AwaitMove(deadline time.Time) bool { return r.pause(deadline) }

// To returns the route to a shard.
func (r *Router) To(shard slots.Shard) *Route {
	if route := (*r.routes.Load())[shard]; route != nil {
		return route
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	routes := maps.Clone(*r.routes.Load())
	if routes[shard] == nil {
		routes[shard] = newRoute(r, shard)
		r.routes.Store(&routes)
	}
	return routes[shard]
}

// Route is the way to one shard.
type Route struct {
	router *Router
	shard  slots.Shard
	// leader is the node that last answered as leader, or the best guess.
	leader atomic.Uint64

	reads, writes, programs lane
	patient                 lanePool
}

func newRoute(router *Router, shard slots.Shard) *Route {
	r := &Route{router: router, shard: shard}
	r.reads.init(r, protocol.Read)
	r.writes.init(r, protocol.Write)
	r.programs.init(r, protocol.Evaluate)
	return r
}

// Leader returns the node that is thought to lead the shard.
func (r *Route) Leader() peer.NodeID { return peer.NodeID(r.leader.Load()) }

// Reply is a leader's answer.
type Reply struct {
	From   peer.NodeID
	Status protocol.Status
	Body   []byte
}

// interpret sorts what came back from node into a leader's reply, ErrUnavailable
// and ErrUncertain. With the first error, From is whom to ask next, if known.
func interpret(node peer.NodeID, payload []byte, err error) (Reply, error) {
	if errors.Is(err, peer.ErrNotSent) {
		return Reply{}, ErrUnavailable
	}
	in := wire.NewReader(payload)
	switch status := protocol.Status(in.Byte()); {
	case err != nil, in.Err() != nil, status == protocol.Deposed:
		return Reply{}, ErrUncertain
	case status == protocol.NotLeader:
		return Reply{From: peer.NodeID(in.Uint64())}, ErrUnavailable
	default:
		return Reply{node, status, in.Rest()}, nil
	}
}

// Try makes a call once, to whichever replica leads now. It does not wait for
// an election.
func (r *Route) Try(ctx context.Context, kind peer.Kind, request []byte) (Reply, error) {
	candidates := []peer.NodeID{r.Leader()}
	shard, _ := r.router.state().Shard(r.shard)
	for _, replica := range shard.Replicas {
		candidates = append(candidates, replica.Node)
	}
	asked := map[peer.NodeID]bool{0: true}
	for len(candidates) > 0 {
		node := candidates[0]
		if candidates = candidates[1:]; asked[node] {
			continue
		}
		asked[node] = true
		reply, err := r.Ask(ctx, node, kind, request)
		if !errors.Is(err, ErrUnavailable) {
			return reply, err
		}
		candidates = append([]peer.NodeID{reply.From}, candidates...)
	}
	return Reply{}, ErrUnavailable
}

// Ask makes a call once, to a given node.
func (r *Route) Ask(ctx context.Context, node peer.NodeID, kind peer.Kind, request []byte) (Reply, error) {
	payload, err := r.router.links.Call(ctx, node, kind, request)
	reply, err := interpret(node, payload, err)
	if err == nil {
		r.leader.Store(uint64(node))
	}
	return reply, err
}

// Tell sends node a request that has no reply. It is for hints, whose loss the
// leader mends by itself.
func (r *Route) Tell(node peer.NodeID, kind peer.Kind, request []byte) {
	_ = r.router.links.Send(node, kind, request)
}

// Call repeats a call that does no harm twice, until a leader answers or the
// deadline has passed. Its error is then ErrUnavailable.
func (r *Route) Call(kind peer.Kind, request []byte, deadline time.Time) (Reply, error) {
	for {
		reply, err := r.Try(r.router.ctx, kind, request)
		if err == nil {
			return reply, nil
		}
		if !r.router.pause(deadline) {
			return Reply{}, ErrUnavailable
		}
	}
}

// Resolve asks the shard that decides a transaction whether it committed. If it
// has not, it never will.
func (r *Route) Resolve(id fsm.TxnID, deadline time.Time) (committed bool, err error) {
	reply, err := r.Call(protocol.TxnResolve, protocol.Conclusion{Txn: id}.Request(r.shard), deadline)
	in := wire.NewReader(reply.Body)
	return in.Bool(), cmp.Or(err, in.Err())
}

// Go starts a call to the node that is thought to lead, and returns that node.
// done must not block.
func (r *Route) Go(kind peer.Kind, request []byte, done func(Reply, error)) peer.NodeID {
	node := r.Leader()
	r.router.links.Go(node, kind, request, func(payload []byte, err error) { done(interpret(node, payload, err)) })
	return node
}

// HasLeader reports whether the shard has a leader now.
func (r *Route) HasLeader() bool {
	_, err := r.Try(r.router.ctx, protocol.Probe, protocol.NewRequest(nil, r.shard))
	return err == nil
}

// AwaitLeader reports whether the shard has a leader by the deadline.
func (r *Route) AwaitLeader(deadline time.Time) bool {
	for r.router.pause(deadline) {
		if r.HasLeader() {
			return true
		}
	}
	return false
}

// pause waits before another try, and reports whether there is time for one.
func (r *Router) pause(deadline time.Time) bool {
	select {
	case <-r.ctx.Done():
		return false
	case <-time.After(searchPause):
		return time.Now().Before(deadline)
	}
}
