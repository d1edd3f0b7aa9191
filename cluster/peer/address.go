package peer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-sockaddr"
)

// Contact says where a node was during one of its boots.
type Contact struct {
	Node    NodeID `json:"node"`
	Boot    uint64 `json:"boot"`
	Address string `json:"address"`
}

// Address returns the latest known address of a node.
func (n *Network) Address(node NodeID) (address string, known bool) {
	contact, known := n.Contact(node)
	return contact.Address, known
}

// Contact returns the latest that is known of where a node is.
func (n *Network) Contact(node NodeID) (contact Contact, known bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	contact, known = n.contacts[node]
	return contact, known
}

// Contacts lists all known addresses, this node's included, in order of id.
func (n *Network) Contacts() []Contact {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.SortedFunc(maps.Values(n.contacts), func(a, b Contact) int { return cmp.Compare(a.Node, b.Node) })
}

// Learn takes in an address heard second-hand, unless a later one is known.
func (n *Network) Learn(contact Contact) { n.record(contact, false) }

// Forget drops the address of a node that has left the cluster.
func (n *Network) Forget(node NodeID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if node != n.self.Node {
		delete(n.contacts, node)
	}
}

// record notes an address. What a node says of itself always wins.
func (n *Network) record(contact Contact, firstHand bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	old, known := n.contacts[contact.Node]
	if contact.Node == n.self.Node || contact == old || known && !firstHand && contact.Boot <= old.Boot {
		return
	}
	n.contacts[contact.Node] = contact
	if n.onContact != nil {
		n.onContact(contact.Node)
	}
}

// bind opens one port number for both TCP and UDP.
func bind(address string) (*net.TCPListener, *net.UDPConn, error) {
	wanted, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, nil, err
	}
	for triesLeft := 20; ; triesLeft-- {
		listener, err := net.ListenTCP("tcp", wanted)
		if err != nil {
			return nil, nil, err
		}
		packets, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(listener.Addr().(*net.TCPAddr).AddrPort()))
		if err == nil {
			return listener, packets, nil
		}
		_ = listener.Close()
		// A port that the system picked for TCP may be taken for UDP.
		if wanted.Port != 0 || triesLeft == 0 {
			return nil, nil, err
		}
	}
}

// advertised completes the configured address, which may lack a port or be
// empty, from the bound one.
func advertised(configured string, bound *net.TCPAddr) (string, error) {
	host, port, err := net.SplitHostPort(configured)
	if err != nil {
		host, port = strings.Trim(configured, "[]"), strconv.Itoa(bound.Port)
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || net.ParseIP(host).IsUnspecified() {
		return "", fmt.Errorf("peers cannot dial --advertise %q: give this node's host or host:port", configured)
	}
	switch {
	case host != "":
	case bound.IP.IsUnspecified():
		if host, _ = sockaddr.GetPrivateIP(); host == "" {
			return "", errors.New("this machine has no private address to tell its peers: set --advertise")
		}
	default:
		host = bound.IP.String()
	}
	return net.JoinHostPort(host, port), nil
}
