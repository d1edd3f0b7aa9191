package peer

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	firstRedial = 5 * time.Millisecond
	lastRedial  = 250 * time.Millisecond
)

var errReset = errors.New("the link was reset")

// Hooks follow the life of links. Any may be nil. For one node they run in the
// order Open, Up, Down, on the goroutine that runs its handlers, and a Down has
// returned before the next Open.
type Hooks struct {
	// Open runs on a new connection, before any of its frames is handled. Send
	// works from now on, and what Open sends is handled by the peer before the
	// peer counts the link as connected.
	Open func(NodeID)
	// Up runs once the peer's Open messages are handled and Connected is true.
	Up func(NodeID)
	// Down follows every Open, even without an Up, after the last frame.
	Down func(NodeID)
}

// Links keeps one standing connection to each other member. Of each pair, the
// node with the lower id dials.
type Links struct {
	network  *Network
	timeout  time.Duration
	handlers [256]func(Request)
	hooks    []Hooks

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu    sync.Mutex // orders changes of links, and new tasks with Close
	links atomic.Pointer[map[NodeID]*link]
}

type link struct {
	turn    sync.Mutex              // held for the life of a session
	newest  atomic.Pointer[session] // has the turn or waits for it
	current atomic.Pointer[session] // has the turn
	redial  chan struct{}
	stop    context.CancelFunc // ends the dialing, if this node does it
}

// NewLinks returns links that count a peer as gone after timeout of silence.
// Register handlers and hooks, then call Start.
func NewLinks(network *Network, timeout time.Duration) *Links {
	l := &Links{network: network, timeout: timeout}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.links.Store(&map[NodeID]*link{})
	return l
}

// Self returns this node's id.
func (l *Links) Self() NodeID { return l.network.Self() }

// Handle sets the handler of a kind, before Start. A link runs handlers one at
// a time on its reader, so they must not block. What a node sends to itself is
// handled on the sender's goroutine.
func (l *Links) Handle(kind Kind, handler func(Request)) { l.handlers[kind] = handler }

// Watch adds hooks, before Start.
func (l *Links) Watch(hooks Hooks) { l.hooks = append(l.hooks, hooks) }

// Start begins to accept links, from any node of the cluster: a new member may
// call before this node has heard of it.
func (l *Links) Start() {
	l.network.mu.Lock()
	l.network.onContact = l.hurry
	l.network.mu.Unlock()
	l.network.Handle(serviceLink, l.accept)
}

// SetMembers says, after Start, which nodes to keep dialing. It ignores this node's own id.
func (l *Links) SetMembers(members []NodeID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return
	}
	for node, k := range *l.links.Load() {
		if k.stop != nil && !slices.Contains(members, node) {
			k.stop()
			k.stop = nil
		}
	}
	for _, node := range members {
		if node <= l.Self() {
			continue
		}
		if k := l.link(node); k.stop == nil {
			ctx, stop := context.WithCancel(l.ctx)
			k.stop = stop
			l.tasks.Go(func() { l.keepDialing(ctx, node, k) })
		}
	}
}

// Close takes every link down and waits for handlers and hooks to return.
func (l *Links) Close() {
	l.network.Handle(serviceLink, nil)
	l.mu.Lock()
	l.cancel()
	l.mu.Unlock()
	l.tasks.Wait()
}

// Connected reports whether the link to node is up. A node is connected to itself.
func (l *Links) Connected(node NodeID) bool {
	if s := l.session(node); s != nil {
		return s.ready.Load() && s.ctx.Err() == nil
	}
	return node == l.Self()
}

// ConnectedNodes lists the other nodes whose links are up, in order of id.
func (l *Links) ConnectedNodes() []NodeID {
	nodes := slices.Sorted(maps.Keys(*l.links.Load()))
	return slices.DeleteFunc(nodes, func(node NodeID) bool { return !l.Connected(node) })
}

// Reset takes the link to node down, so that it starts afresh. It is for a
// service that could not send a change of its state.
func (l *Links) Reset(node NodeID) {
	if s := l.session(node); s != nil {
		s.end(errReset)
	}
}

func (l *Links) session(node NodeID) *session {
	if k := (*l.links.Load())[node]; k != nil {
		return k.current.Load()
	}
	return nil
}

// link finds or makes the link to node. The caller holds mu.
func (l *Links) link(node NodeID) *link {
	links := *l.links.Load()
	if links[node] == nil {
		links = maps.Clone(links)
		links[node] = &link{redial: make(chan struct{}, 1)}
		l.links.Store(&links)
	}
	return links[node]
}

// hurry cuts short the wait before the next dial to a node that has restarted or moved.
func (l *Links) hurry(node NodeID) {
	if k := (*l.links.Load())[node]; k != nil {
		select {
		case k.redial <- struct{}{}:
		default:
		}
	}
}

func (l *Links) keepDialing(ctx context.Context, node NodeID, k *link) {
	for pause := firstRedial; ctx.Err() == nil; pause = min(2*pause, lastRedial) {
		// A dial to a machine that has vanished hangs, and would hide its return.
		dialCtx, cancel := context.WithTimeout(ctx, max(2*l.timeout, time.Second))
		conn, err := l.network.Dial(dialCtx, node, serviceLink)
		cancel()
		if err == nil {
			l.serve(ctx, node, k, conn)
			pause = firstRedial
		}
		select {
		case <-ctx.Done():
		case <-k.redial:
			pause = firstRedial
		case <-time.After(pause):
		}
	}
}

func (l *Links) accept(conn net.Conn, from NodeID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil || from >= l.Self() {
		_ = conn.Close()
		return
	}
	k := l.link(from)
	l.tasks.Go(func() { l.serve(l.ctx, from, k, conn) })
}

// serve runs a link on conn, in place of any earlier connection, until it goes down.
func (l *Links) serve(ctx context.Context, node NodeID, k *link, conn net.Conn) {
	s, err := newSession(ctx, l.network, node, conn)
	if err != nil {
		_ = conn.Close()
		return
	}
	if older := k.newest.Swap(s); older != nil {
		older.end(errReset)
	}
	defer k.newest.CompareAndSwap(s, nil)
	k.turn.Lock()
	defer k.turn.Unlock()

	var helpers sync.WaitGroup
	helpers.Go(func() { s.watch(l.timeout) })
	helpers.Go(func() { s.end(s.outbox.drain(s.ctx.Done())) })
	k.current.Store(s)
	l.runHooks(node, func(h Hooks) func(NodeID) { return h.Open })
	if err = s.send(header{frame: frameReady}, nil); err == nil {
		err = s.receive(l)
	}
	s.end(err)
	k.current.Store(nil)
	helpers.Wait()
	l.network.log.Debug("link down", "node", node, "reason", context.Cause(s.ctx))
	l.runHooks(node, func(h Hooks) func(NodeID) { return h.Down })
}

func (l *Links) markUp(s *session) {
	if !s.ready.Swap(true) {
		l.runHooks(s.node, func(h Hooks) func(NodeID) { return h.Up })
	}
}

func (l *Links) runHooks(node NodeID, pick func(Hooks) func(NodeID)) {
	for _, hooks := range l.hooks {
		if hook := pick(hooks); hook != nil {
			hook(node)
		}
	}
}
