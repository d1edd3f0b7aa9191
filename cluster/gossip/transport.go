package gossip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// dialTimeout replaces memberlist's ten seconds, for which one dead address
// would hold up each round of joining.
const dialTimeout = 2 * time.Second

// transport carries memberlist's packets and streams over the peer port, which
// authenticates and encrypts both.
type transport struct {
	ctx     context.Context // ends when gossip stops
	network *peer.Network
	packets chan *memberlist.Packet
	streams chan net.Conn
	own     netip.AddrPort
}

func newTransport(ctx context.Context, network *peer.Network) *transport {
	return &transport{ctx: ctx, network: network, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn)}
}

// FinalAdvertiseAddr gives the IP address that memberlist insists on. Peers
// dial the advertised name, which travels in the node's metadata.
func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	if !t.own.IsValid() {
		addresses, err := Resolve(t.ctx, t.network.Advertised())
		if err != nil {
			return nil, 0, fmt.Errorf("the advertised address does not resolve: %w", err)
		}
		t.own = addresses[0]
	}
	return t.own.Addr().AsSlice(), int(t.own.Port()), nil
}

func (t *transport) WriteTo(packet []byte, address string) (time.Time, error) {
	to, err := netip.ParseAddrPort(address)
	if err == nil {
		err = t.network.WritePacket(packet, to)
	}
	return time.Now(), err
}

func (t *transport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.ctx, min(timeout, dialTimeout))
	defer cancel()
	conn, _, err := t.network.DialAddress(ctx, address, peer.ServiceGossip)
	if err != nil {
		return nil, err
	}
	return t.closeAtStop(conn), nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

// Shutdown wakes readPackets. The port itself is the network's to close.
func (t *transport) Shutdown() error {
	return t.network.StopPackets()
}

func (t *transport) acceptStream(conn net.Conn, _ peer.NodeID) {
	select {
	case t.streams <- t.closeAtStop(conn):
	case <-t.ctx.Done():
	}
}

func (t *transport) readPackets() {
	buffer := make([]byte, 64<<10)
	for t.ctx.Err() == nil {
		packet, from, err := t.network.ReadPacket(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if len(packet) == 0 {
			continue
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: packet, From: from, Timestamp: time.Now()}:
		case <-t.ctx.Done():
		}
	}
}

// closeAtStop keeps an exchange with a frozen peer from holding up Close.
func (t *transport) closeAtStop(conn net.Conn) net.Conn {
	return stream{conn, context.AfterFunc(t.ctx, func() { _ = conn.Close() })}
}

type stream struct {
	net.Conn
	forget func() bool
}

func (s stream) Close() error {
	s.forget()
	return s.Conn.Close()
}
