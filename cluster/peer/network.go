// Package peer owns the one port that nodes use to talk to each other.
//
// A Network hands out connections by node id and service. Each has passed a
// handshake, so the other end speaks this protocol, knows the cluster secret if
// there is one, is of this cluster and is the node that was asked for. Links
// keeps a standing, framed connection to each member on top of that.
package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Service names what a connection is for.
type Service string

// The services of the peer port.
const (
	// ServiceJoin is the only one that a node without a cluster may use or offer.
	ServiceJoin   Service = "join"
	ServiceGossip Service = "gossip"
	ServiceRaft   Service = "raft"
	serviceLink   Service = "link"
)

const (
	handshakeTimeout = 5 * time.Second
	acceptPause      = 50 * time.Millisecond
)

// Config describes one node's peer port.
type Config struct {
	Self      NodeID
	Cluster   ClusterID // zero if not yet known; see SetCluster
	Boot      uint64    // rises with each start of the node
	Listen    string    // host:port; port 0 picks a free one
	Advertise string    // host or host:port that peers dial; by default from Listen
	// Secret, if set, authenticates and encrypts all traffic. It may hold
	// several values, one a line; see SetSecrets.
	Secret string
	Logger *slog.Logger
}

// Network is a node's peer port and its knowledge of where other nodes are.
type Network struct {
	self     Contact
	cluster  atomic.Uint64
	listener *net.TCPListener
	packets  *net.UDPConn
	keyring  atomic.Pointer[keyring]
	lobby    lobby
	log      *slog.Logger
	refusals refusals

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu        sync.Mutex
	handlers  map[Service]func(net.Conn, NodeID)
	contacts  map[NodeID]Contact
	onContact func(NodeID)
}

// Listen opens the peer port, for TCP and UDP. Until a service has a handler,
// connections to it are turned away.
func Listen(config Config) (*Network, error) {
	n := &Network{
		log:      config.Logger,
		handlers: map[Service]func(net.Conn, NodeID){},
		contacts: map[NodeID]Contact{},
	}
	if n.log == nil {
		n.log = slog.New(slog.DiscardHandler)
	}
	n.keyring.Store(new(keyring))
	err := n.setSecrets(strings.FieldsFunc(config.Secret, func(c rune) bool { return c == '\n' }))
	if err != nil {
		return nil, err
	}
	if n.listener, n.packets, err = bind(config.Listen); err != nil {
		return nil, fmt.Errorf("cannot open the peer port: %w", err)
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.self = Contact{Node: config.Self, Boot: config.Boot}
	if n.self.Address, err = advertised(config.Advertise, n.listener.Addr().(*net.TCPAddr)); err != nil {
		_ = n.Close()
		return nil, err
	}
	n.contacts[config.Self] = n.self
	n.SetCluster(config.Cluster)
	n.tasks.Go(n.acceptAll)
	return n, nil
}

// Close frees the port. Connections already handed out stay with their owners.
func (n *Network) Close() error {
	n.cancel()
	err := errors.Join(n.listener.Close(), n.packets.Close())
	n.tasks.Wait()
	return err
}

// Self returns this node's id.
func (n *Network) Self() NodeID { return n.self.Node }

// Advertised returns the address at which peers reach this node.
func (n *Network) Advertised() string { return n.self.Address }

// Cluster returns the cluster that this node belongs to, or zero.
func (n *Network) Cluster() ClusterID { return ClusterID(n.cluster.Load()) }

// SetCluster records the cluster that this node has founded or joined.
func (n *Network) SetCluster(id ClusterID) { n.cluster.Store(uint64(id)) }

// StopPackets makes ReadPacket fail from now on, also where it waits.
func (n *Network) StopPackets() error { return n.packets.SetReadDeadline(time.Now()) }

// Handle sets the handler of a service; nil removes it. The handler runs on a
// goroutine of its own and owns the connection, which it may keep after it returns.
func (n *Network) Handle(service Service, handler func(conn net.Conn, from NodeID)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handlers[service] = handler
}

func (n *Network) handler(service Service) func(net.Conn, NodeID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.handlers[service]
}

// Dial connects to a service of a node, at its latest known address. Without a
// secret the result is a bare *net.TCPConn.
func (n *Network) Dial(ctx context.Context, node NodeID, service Service) (net.Conn, error) {
	address, known := n.Address(node)
	if !known {
		return nil, fmt.Errorf("node %v has no known address", node)
	}
	conn, _, err := n.dial(ctx, address, node, service)
	return conn, err
}

// DialAddress connects to a service of whichever node is at address, and says
// which node that is.
func (n *Network) DialAddress(ctx context.Context, address string, service Service) (net.Conn, NodeID, error) {
	return n.dial(ctx, address, 0, service)
}

func (n *Network) dial(ctx context.Context, address string, target NodeID, service Service) (net.Conn, NodeID, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, 0, err
	}
	conn, theirs, err := n.handshake(ctx, tcp, &hello{target: target, service: service})
	if err != nil {
		n.reportRefusal(address, err)
		return nil, 0, fmt.Errorf("peer at %s: %w", address, err)
	}
	return conn, theirs.Node, nil
}

func (n *Network) acceptAll() {
	for {
		conn, err := n.listener.Accept()
		if n.ctx.Err() != nil && err != nil {
			return
		}
		if err != nil { // out of file descriptors, most likely
			time.Sleep(acceptPause)
			continue
		}
		n.lobby.enter(conn)
		n.tasks.Go(func() { n.accept(conn) })
	}
}

func (n *Network) accept(tcp net.Conn) {
	ctx, cancel := context.WithTimeout(n.ctx, handshakeTimeout)
	defer cancel()
	conn, theirs, err := n.handshake(ctx, tcp, nil)
	n.lobby.leave(tcp)
	if err != nil {
		host, _, _ := net.SplitHostPort(tcp.RemoteAddr().String())
		n.reportRefusal(host, err)
		return
	}
	if handler := n.handler(theirs.service); handler != nil {
		go handler(conn, theirs.Node)
	} else {
		_ = conn.Close()
	}
}
