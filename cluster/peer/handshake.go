package peer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// The handshake has three steps, and reads no byte beyond its own.
//
//  1. Both ends send a preamble in the clear: the magic, the oldest and newest
//     protocol versions that they speak, and whether they have a secret. Its
//     layout never changes, so any two builds can name their difference.
//  2. With a secret, TLS starts.
//  3. The dialer sends a hello and the listener answers with its own, even if it
//     will refuse. Each end judges the pair, so each can say what is wrong.
const (
	magic         = "FLOT"
	oldestVersion = 1
	newestVersion = 1
)

// Refusal is a handshake that failed for a reason that only an operator can mend.
type Refusal struct {
	Reason string
	// OtherCluster is set if the peer is a member of another cluster.
	OtherCluster bool
}

func (r *Refusal) Error() string { return r.Reason }

func refuse(format string, args ...any) *Refusal {
	return &Refusal{Reason: fmt.Sprintf(format, args...)}
}

var errNotReady = errors.New("not ready for this service")

type hello struct {
	Contact
	cluster ClusterID
	target  NodeID  // from a dialer: the node it wants, or zero for any
	service Service // from a listener: empty unless it offers the one asked for
}

// handshake plays the dialer's part if it is given a request, else the
// listener's. It closes tcp if it fails.
func (n *Network) handshake(ctx context.Context, tcp net.Conn, request *hello) (conn net.Conn, theirs hello, err error) {
	stop := context.AfterFunc(ctx, func() { _ = tcp.Close() })
	if conn, err = n.secure(tcp, request != nil); err == nil {
		if request != nil {
			theirs, err = n.ask(conn, *request)
		} else {
			theirs, err = n.answer(conn)
		}
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = tcp.Close()
		if conn != nil {
			_ = conn.Close() // unbinds it from its key
		}
		return nil, hello{}, err
	}
	return conn, theirs, nil
}

func (n *Network) secure(tcp net.Conn, dialer bool) (net.Conn, error) {
	keys := n.keys()
	preamble := wire.AppendBool(append([]byte(magic), oldestVersion, newestVersion), len(keys) > 0)
	if _, err := tcp.Write(preamble); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(tcp, preamble); err != nil {
		return nil, err
	}
	r := wire.NewReader(preamble)
	theirMagic, oldest, newest, hasSecret := r.Take(len(magic)), r.Byte(), r.Byte(), r.Bool()
	switch {
	case string(theirMagic) != magic:
		return nil, refuse("it does not speak Flotilla's peer protocol")
	case oldest > newestVersion || newest < oldestVersion:
		return nil, refuse("it speaks peer protocol versions %d to %d, and this node %d to %d",
			oldest, newest, oldestVersion, newestVersion)
	case hasSecret && len(keys) == 0:
		return nil, refuse("it has a cluster secret and this node has none")
	case !hasSecret && len(keys) > 0:
		return nil, refuse("it has no cluster secret and this node has one")
	case !hasSecret:
		return tcp, nil
	}
	conn, err := keys.secure(tcp, dialer)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (n *Network) ask(conn net.Conn, ours hello) (theirs hello, err error) {
	ours.Contact, ours.cluster = n.self, n.Cluster()
	if err = ours.write(conn); err != nil {
		return theirs, err
	}
	if theirs, err = readHello(conn); err != nil {
		return theirs, err
	}
	return theirs, n.judge(ours, theirs)
}

func (n *Network) answer(conn net.Conn) (theirs hello, err error) {
	if theirs, err = readHello(conn); err != nil {
		return theirs, err
	}
	ours := hello{Contact: n.self, cluster: n.Cluster()}
	if n.handler(theirs.service) != nil {
		ours.service = theirs.service
	}
	verdict := n.judge(ours, theirs)
	if err = ours.write(conn); err != nil {
		return theirs, err
	}
	return theirs, verdict
}

// judge decides whether a connection may go on, and notes where a node of this
// cluster is. Both ends reach the same verdict.
func (n *Network) judge(ours, theirs hello) error {
	bothMembers := ours.cluster != 0 && theirs.cluster != 0
	if bothMembers && ours.cluster != theirs.cluster {
		refusal := refuse("it belongs to cluster %v, and this node to cluster %v", theirs.cluster, ours.cluster)
		refusal.OtherCluster = true
		return refusal
	}
	if bothMembers {
		n.record(theirs.Contact, true)
	}
	switch {
	case ours.target != 0 && ours.target != theirs.Node:
		return refuse("node %v now has the address that node %v had", theirs.Node, ours.target)
	case theirs.target != 0 && theirs.target != ours.Node:
		return refuse("it wants node %v, and this is node %v", theirs.target, ours.Node)
	case ours.service != theirs.service || !bothMembers && ours.service != ServiceJoin:
		return errNotReady
	}
	return nil
}

func (h hello) write(w io.Writer) error {
	b := make([]byte, 2, 128)
	for _, number := range []uint64{uint64(h.cluster), uint64(h.Node), uint64(h.target), h.Boot} {
		b = wire.AppendUint64(b, number)
	}
	b = wire.AppendBytes(wire.AppendBytes(b, h.Address), h.service)
	binary.LittleEndian.PutUint16(b, uint16(len(b)-2))
	_, err := w.Write(b)
	return err
}

func readHello(conn io.Reader) (h hello, err error) {
	var size [2]byte
	if _, err := io.ReadFull(conn, size[:]); err != nil {
		return h, err
	}
	body := make([]byte, binary.LittleEndian.Uint16(size[:]))
	if _, err := io.ReadFull(conn, body); err != nil {
		return h, err
	}
	r := wire.NewReader(body)
	h.cluster, h.Node, h.target, h.Boot = ClusterID(r.Uint64()), NodeID(r.Uint64()), NodeID(r.Uint64()), r.Uint64()
	h.Address, h.service = r.Text(), Service(r.Text())
	return h, r.Err() // later versions may add fields
}

// refusals remembers what has been logged, since a refused peer tries again for ever.
type refusals struct {
	mu     sync.Mutex
	logged map[[2]string]bool
}

const maxRefusals = 1024

func (n *Network) reportRefusal(peer string, err error) {
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok {
		return
	}
	r, key := &n.refusals, [2]string{peer, refusal.Reason}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.logged[key] {
		return
	}
	if r.logged == nil || len(r.logged) >= maxRefusals {
		r.logged = map[[2]string]bool{}
	}
	r.logged[key] = true
	n.log.Warn("refused a peer", "peer", peer, "reason", refusal.Reason)
}
