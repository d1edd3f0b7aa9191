// Package endpoints tells each node where clients reach the others, for the
// ports that speak Redis Cluster and Sentinel. It lists only nodes that are
// connected and serving, and stores nothing.
package endpoints

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/poll"
)

// Ports says where clients reach a node. A port that it lacks is zero.
type Ports struct {
	Host                    string
	Main, Cluster, Sentinel int
	TLS                     bool
}

// Endpoint is what a node says of itself.
type Endpoint struct {
	Ports
	Node peer.NodeID
	// Since is when it began to serve, by its own clock.
	Since int64
	// Edition orders what one run of a node has said.
	Edition int
}

// Directory is one node's list. It is safe for concurrent use.
type Directory struct {
	links    *peer.Links
	exchange poll.Topic[Endpoint, Endpoint]
	changed  func()

	mu    sync.Mutex
	known map[peer.NodeID]Endpoint
}

// New returns a directory on links that have yet to start. changed, which must
// not block, follows each change of the list.
func New(links *peer.Links, desk *poll.Desk, changed func()) *Directory {
	d := &Directory{links: links, changed: changed, known: map[peer.NodeID]Endpoint{}}
	d.exchange = poll.NewTopic(desk, "endpoint", func(theirs Endpoint) Endpoint {
		d.learn(theirs)
		return d.own()
	})
	links.Watch(peer.Hooks{
		Up: func(node peer.NodeID) {
			d.exchange.Go(node, d.own(), func(theirs Endpoint, _ error) { d.learn(theirs) })
		},
		Down: d.forget,
	})
	return d
}

// Announce replaces this node's ports, and returns once the connected nodes know
// or ctx has ended. With no ports, the node is off the list.
func (d *Directory) Announce(ctx context.Context, ports Ports, since int64) {
	own := Endpoint{Ports: ports, Node: d.links.Self(), Since: since, Edition: d.own().Edition + 1}
	d.learn(own)
	for _, theirs := range d.exchange.AskAll(ctx, own) {
		d.learn(theirs)
	}
}

// Of returns a node's endpoint, which has no ports if the node is not listed.
func (d *Directory) Of(node peer.NodeID) Endpoint {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.known[node]
}

// All lists the nodes for which has is true, those that have served longest
// first. Nodes that know the same agree on the order, whatever their clocks say.
func (d *Directory) All(has func(Endpoint) bool) []Endpoint {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := slices.SortedFunc(maps.Values(d.known), func(a, b Endpoint) int {
		return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.Node, b.Node))
	})
	return slices.DeleteFunc(all, func(e Endpoint) bool { return !has(e) })
}

func (d *Directory) own() Endpoint { return d.Of(d.links.Self()) }

func (d *Directory) learn(e Endpoint) {
	defer d.changed()
	d.mu.Lock()
	defer d.mu.Unlock()
	// Word from a node may be handled after its link has gone down.
	if e.Edition > d.known[e.Node].Edition && d.links.Connected(e.Node) {
		d.known[e.Node] = e
	}
}

func (d *Directory) forget(node peer.NodeID) {
	defer d.changed()
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.known, node)
}
