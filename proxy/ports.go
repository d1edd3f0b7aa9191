package proxy

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/endpoints"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/wave"
)

// Mode is what a port presents itself as.
type Mode int

// The modes.
const (
	Standalone Mode = iota
	Cluster
	Sentinel
)

// String returns the mode's name in HELLO and INFO.
func (m Mode) String() string { return [...]string{"standalone", "cluster", "sentinel"}[m] }

// port is what the connections of one mode share.
type port struct {
	mode     Mode
	backend  *wave.Backend
	handlers []handler // by the ID of a command's row
}

func (s *Server) newPort(mode Mode) *port {
	p := &port{mode: mode, backend: s.backend, handlers: bind(s.backend.Table)}
	switch mode {
	case Standalone:
	case Cluster:
		rebind(p.handlers, s.backend.Table, clusterHandlers())
		rebind(p.handlers, s.backend.Table, partHandlers())
	case Sentinel:
		s.sentinel.restrict(p)
	}
	return p
}

// Announce tells the other nodes where clients reach this one, once it serves.
func (s *Server) Announce(ctx context.Context, ports endpoints.Ports) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	s.directory.Announce(ctx, ports, time.Now().UnixNano())
}

// withdraw sends cluster and Sentinel clients to other nodes.
func (s *Server) withdraw(ctx context.Context) {
	if s.self().Ports != (endpoints.Ports{}) {
		s.Announce(ctx, endpoints.Ports{})
	}
}

func (s *Server) self() endpoints.Endpoint { return s.directory.Of(s.Cluster.Meta().Self()) }

// redisID gives a node's id the 40 digits that clients expect.
func redisID(node peer.NodeID) string { return fmt.Sprintf("%040x", uint64(node)) }

// redisAddress is host:port as Redis writes it, with no brackets around IPv6.
func redisAddress(host string, port int) string { return host + ":" + strconv.Itoa(port) }
