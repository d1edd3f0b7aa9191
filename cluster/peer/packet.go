package peer

import (
	"bytes"
	"net"
	"net/netip"
)

// Packets are sealed here and not by memberlist, whose keyring changes in place
// under its readers when a key is removed.

// WritePacket sends a UDP packet, sealed with the first secret if there is one.
func (n *Network) WritePacket(packet []byte, to netip.AddrPort) error {
	if keys := n.keys(); len(keys) > 0 {
		packet = keys[0].packets.Seal(nil, nil, packet, nil)
	}
	_, err := n.packets.WriteToUDPAddrPort(packet, to)
	return err
}

// ReadPacket waits for a UDP packet, using buffer as scratch space. The caller
// owns the result, which is empty if no secret of this node sealed it.
func (n *Network) ReadPacket(buffer []byte) (packet []byte, from *net.UDPAddr, err error) {
	size, from, err := n.packets.ReadFromUDP(buffer)
	keys := n.keys()
	if err != nil || len(keys) == 0 {
		return bytes.Clone(buffer[:size]), from, err
	}
	for _, k := range keys {
		if packet, err = k.packets.Open(nil, nil, buffer[:size], nil); err == nil {
			break
		}
	}
	return packet, from, nil
}
