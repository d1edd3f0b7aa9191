// Package proxy serves Redis clients. It reads their pipelines, hands data
// commands to package wave in batches, and itself answers the commands that are
// about a connection, pub/sub or the server.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/flotilla-cache/flotilla/cluster"
	"github.com/flotilla-cache/flotilla/cluster/acl"
	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/endpoints"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/poll"
	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/cluster/wave"
	"github.com/flotilla-cache/flotilla/proxy/socket"
	"github.com/flotilla-cache/flotilla/proxy/tracking"
)

const (
	// A client's id is its node's placement number above a counter, so any node
	// can find it. That stays below 2^53, where JavaScript would round it.
	counterBits = 36
	// acceptPause follows a failed accept, such as one for want of descriptors.
	acceptPause = 100 * time.Millisecond
	// pollTimeout is how long other nodes have to answer about themselves.
	pollTimeout = time.Second
)

// Config describes a Server.
type Config struct {
	Cluster *cluster.Node
	// TLS, if set, is required of all clients.
	TLS *tls.Config
	// MaxClients, unless it is zero, stands in for the cluster's setting. Neither
	// counts beyond the Descriptors that clients may take.
	MaxClients, Descriptors int
	// MaxClientBytes bounds the memory that all connections hold.
	MaxClientBytes int64
	// SentinelNames are the names that the Sentinel port lists.
	SentinelNames []string
	// Version is Flotilla's own.
	Version string
	Logger  *slog.Logger
}

// Server is one node's proxy. It is safe for concurrent use.
type Server struct {
	Config
	backend  *wave.Backend
	trackers *tracking.Table
	oversight

	directory  *endpoints.Directory
	sentinel   sentinel
	denials    acl.Log
	budget     *socket.Budget
	refusals   chan struct{} // has an element for each refusal under way
	complaints *rate.Limiter
	policing   sync.Once

	enforcing    poll.Topic[struct{}, bool]
	auditing     poll.Topic[bool, []byte]
	listing      poll.Topic[clientFilter, string]
	killing      poll.Topic[clientFilter, int]
	unblocking   poll.Topic[unblocking, bool]
	invalidating poll.Topic[invalidations, bool]

	// stopping ends at Shutdown.
	stopping context.Context
	stop     context.CancelFunc
	serving  sync.WaitGroup

	mu        sync.RWMutex
	listeners []net.Listener
	conns     map[uint64]*conn
	counter   uint64
}

// New returns a server on a node that has yet to join its cluster.
func New(config Config) *Server {
	backend, desk := config.Cluster.Backend(), config.Cluster.Desk()
	s := &Server{
		Config: config, backend: backend, conns: map[uint64]*conn{},
		trackers: tracking.NewTable(backend.Bus, func() int64 { return backend.Catalog.View().MaxTrackedKeys }),
		budget:   socket.NewBudget(config.MaxClientBytes), refusals: make(chan struct{}, maxRefusals), complaints: rate.NewLimiter(1, 10),
	}
	s.sentinel = sentinel{server: s, events: bus.NewLocal()}
	s.directory = endpoints.New(config.Cluster.Meta().Links(), desk, s.sentinel.update)
	s.enforcing = poll.NewTopic(desk, "acl-enforce", s.enforceUsers)
	s.auditing = poll.NewTopic(desk, "acl-log", s.audit)
	// Starting from the time keeps a restarted node from soon repeating an id.
	s.counter = uint64(time.Now().Unix())
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.listing = poll.NewTopic(desk, "client-list", s.listClients)
	s.killing = poll.NewTopic(desk, "client-kill", s.killClients)
	s.unblocking = poll.NewTopic(desk, "client-unblock", s.unblockClient)
	s.invalidating = poll.NewTopic(desk, "invalidate", s.deliverInvalidations)
	s.oversee(desk)
	config.Cluster.Meta().Links().Watch(peer.Hooks{Up: s.resumeRedirects, Down: func(peer.NodeID) { s.trackers.InvalidateAll() }})
	return s
}

// Serve accepts clients, once the node has joined, until the listener is closed.
// Several listeners may be served at once.
func (s *Server) Serve(listener net.Listener, mode Mode) error {
	p := s.newPort(mode)
	s.mu.Lock()
	if s.stopping.Err() == nil {
		s.policing.Do(func() { s.serving.Go(s.police) })
	}
	s.listeners = append(s.listeners, listener)
	s.mu.Unlock()
	for failing := false; s.stopping.Err() == nil; {
		tcp, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err == nil {
			err = s.admit(p, tcp.(*net.TCPConn))
		}
		if err != nil && !failing {
			s.Logger.Warn("cannot accept clients", "error", err)
		}
		if failing = err != nil; failing {
			time.Sleep(acceptPause)
		}
	}
	return net.ErrClosed
}

func (s *Server) admit(p *port, tcp *net.TCPConn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return tcp.Close()
	}
	if !s.makeRoom() {
		s.refuse(tcp)
		return nil
	}
	membership := s.Cluster.Meta()
	self, _ := membership.State().Member(membership.Self())
	s.counter++
	c, err := newConn(s, p, tcp, self.Replica.Placement<<counterBits|s.counter%(1<<counterBits))
	if err != nil {
		return errors.Join(err, tcp.Close())
	}
	s.conns[c.id] = c
	s.serving.Go(c.serve)
	return nil
}

// nodeOf returns the node on which a client would be connected, or zero.
func (s *Server) nodeOf(client uint64) peer.NodeID {
	for _, member := range s.Cluster.Meta().State().Members {
		if member.Replica.Placement == client>>counterBits {
			return member.ID
		}
	}
	return 0
}

func (s *Server) conn(id uint64) *conn {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.conns[id]
}

func (s *Server) allConns() []*conn {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.conns))
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c.id)
}

// Shutdown stops accepting, and closes each connection with its next replies, or
// once it has been idle for finishGrace. When ctx ends it closes those that are left.
func (s *Server) Shutdown(ctx context.Context) {
	s.withdraw(ctx)
	s.mu.Lock()
	s.stop()
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	s.mu.Unlock()
	for _, c := range s.allConns() {
		c.in.Interrupt()
	}
	defer context.AfterFunc(ctx, func() {
		for _, c := range s.allConns() {
			c.kill()
		}
	})()
	s.serving.Wait()
}

func pollContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), pollTimeout)
}

// askAll returns the answers of the nodes that give one in time.
func askAll[Q, A any](topic poll.Topic[Q, A], question Q) map[peer.NodeID]A {
	ctx, cancel := pollContext()
	defer cancel()
	return topic.AskAll(ctx, question)
}

// status describes the cluster, as far as its nodes answer in time.
func (s *Server) status() *status.Cluster {
	ctx, cancel := pollContext()
	defer cancel()
	return new(s.Cluster.Status(ctx))
}
