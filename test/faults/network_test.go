//go:build faults

package faults

import (
	"bytes"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// network carries all peer traffic through loopback relays, one before each
// node, which is the address that the node advertises.
type network struct {
	t     *testing.T
	pumps sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	nodes   []*harness.Node
	rules   []*rule
	conns   map[net.Conn]bool
	closed  bool
}

// A rule holds back the bytes of the directions that it matches, as TCP would
// across a cut, or delays them.
type rule struct {
	matches func(from, to *harness.Node) bool
	delay   time.Duration // zero for a cut
}

func newNetwork(t *testing.T) *network {
	n := &network{t: t, conns: map[net.Conn]bool{}}
	n.changed.L = &n.mu
	t.Cleanup(func() {
		n.update(func() { n.closed = true })
		n.reset()
		n.pumps.Wait()
	})
	return n
}

func (n *network) update(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.changed.Broadcast()
}

func (n *network) impose(r rule) (lift func()) {
	n.update(func() { n.rules = append(n.rules, &r) })
	return func() {
		n.update(func() { n.rules = slices.DeleteFunc(n.rules, func(other *rule) bool { return other == &r }) })
	}
}

// reset breaks every connection, and loses the bytes that are under way.
func (n *network) reset() {
	n.update(func() {
		for conn := range n.conns {
			_ = conn.Close()
		}
		clear(n.conns)
	})
}

// fate says what happens to bytes in one direction. The caller holds mu.
func (n *network) fate(from, to *harness.Node) (cut bool, delay time.Duration) {
	for _, r := range n.rules {
		if from != nil && to != nil && from != to && r.matches(from, to) {
			cut, delay = cut || r.delay == 0, delay+r.delay
		}
	}
	return cut, delay
}

// attach puts a relay before a node that has not started yet.
func (n *network) attach(node *harness.Node) {
	node.Advertise = harness.Loopback(harness.FreePorts(n.t, 1))
	streams, err := net.Listen("tcp", node.Advertise)
	check(n.t, err)
	packets, err := net.ListenPacket("udp", node.Advertise)
	check(n.t, err)
	n.t.Cleanup(func() { _, _ = streams.Close(), packets.Close() })
	target, err := net.ResolveUDPAddr("udp", node.PeerAddr)
	check(n.t, err)
	n.update(func() { n.nodes = append(n.nodes, node) })
	n.pumps.Go(func() { n.relayPackets(packets, node, target) })
	n.pumps.Go(func() {
		for {
			conn, err := streams.Accept()
			if err != nil {
				return
			}
			n.pumps.Go(func() { n.relayStream(conn, node) })
		}
	})
}

// find returns a node that matches, or nil. The caller holds mu.
func (n *network) find(matches func(*harness.Node) bool) *harness.Node {
	if at := slices.IndexFunc(n.nodes, matches); at >= 0 {
		return n.nodes[at]
	}
	return nil
}

func (n *network) relayPackets(socket net.PacketConn, to *harness.Node, target net.Addr) {
	for buffer := make([]byte, 64<<10); ; {
		size, source, err := socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		n.mu.Lock()
		cut, _ := n.fate(n.find(func(node *harness.Node) bool { return node.PeerAddr == source.String() }), to)
		n.mu.Unlock()
		if !cut {
			_, _ = socket.WriteTo(buffer[:size], target) // packets may be lost
		}
	}
}

// stream is one relayed connection. Its dialer is known from the handshake on,
// which names the dialer's advertised address.
type stream struct {
	dialer, listener *harness.Node
	opening          []byte
}

func (n *network) relayStream(in net.Conn, to *harness.Node) {
	defer in.Close()
	out, err := net.Dial("tcp", to.PeerAddr)
	if err != nil {
		return
	}
	defer out.Close()
	n.update(func() {
		if !n.closed {
			n.conns[in], n.conns[out] = true, true
		}
	})
	defer n.update(func() { delete(n.conns, in); delete(n.conns, out) })
	s := &stream{listener: to}
	done := make(chan struct{}, 2)
	n.pumps.Go(func() { n.pump(s, in, out, true); done <- struct{}{} })
	n.pumps.Go(func() { n.pump(s, out, in, false); done <- struct{}{} })
	<-done
}

func (n *network) pump(s *stream, source, sink net.Conn, fromDialer bool) {
	for buffer := make([]byte, 64<<10); ; {
		size, readErr := source.Read(buffer)
		delay, open := n.admit(s, source, buffer[:size], fromDialer) // a cut hides the end of a connection too
		time.Sleep(delay)
		if !open || readErr != nil {
			return
		}
		if _, err := sink.Write(buffer[:size]); err != nil {
			return
		}
	}
}

// admit waits until the stream's direction is not cut.
func (n *network) admit(s *stream, source net.Conn, data []byte, fromDialer bool) (delay time.Duration, open bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.dialer == nil && fromDialer {
		s.opening = append(s.opening, data...)
		s.dialer = n.find(func(node *harness.Node) bool { return bytes.Contains(s.opening, []byte(node.Advertise)) })
		if s.dialer == nil && len(s.opening) > 4<<10 {
			n.t.Errorf("a connection to %s does not name its dialer, so partitions would miss it", s.listener.Name)
			return 0, false
		}
	}
	from, to := s.dialer, s.listener
	if !fromDialer {
		from, to = to, from
	}
	for n.conns[source] {
		cut, delay := n.fate(from, to)
		if !cut {
			return delay, true
		}
		n.changed.Wait()
	}
	return 0, false
}
