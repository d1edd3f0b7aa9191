// Package gossip finds out which nodes of the cluster are running, and where.
// It runs memberlist on the peer port and passes every address that it hears to
// the peer network. It decides nothing: it is slow to notice a crash, and
// membership belongs to the metadata group.
package gossip

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/flotilla-cache/flotilla/cluster/peer"
)

const (
	firstRejoin = 100 * time.Millisecond
	lastRejoin  = 3 * time.Second
)

// Gossip is this node's part in the cluster's gossip.
type Gossip struct {
	network *peer.Network
	seeds   []string
	list    *memberlist.Memberlist
	roster  *roster
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

// Start gossips on a network that knows its cluster. It keeps looking for other
// nodes at the seeds, each a host:port, and at the network's known addresses.
func Start(network *peer.Network, seeds []string, logger *slog.Logger) (*Gossip, error) {
	self, _ := network.Contact(network.Self())
	g := &Gossip{network: network, seeds: seeds, roster: &roster{network: network, alive: map[string]sighting{}}}
	var err error
	if g.roster.self, err = json.Marshal(self); err != nil {
		return nil, err
	}
	if len(g.roster.self) > memberlist.MetaMaxSize { // memberlist would panic
		return nil, fmt.Errorf("the advertised address %q is too long", self.Address)
	}
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	transport := newTransport(ctx, network)

	config := memberlist.DefaultLANConfig()
	// A known name on a new address would be ignored for half a minute.
	config.Name = fmt.Sprintf("%v-%x", self.Node, rand.Uint64())
	config.Label = network.Cluster().String()
	config.Transport, config.Delegate, config.Events = transport, g.roster, g.roster
	config.Logger = slog.NewLogLogger(logger.Handler(), slog.LevelDebug)
	if g.list, err = memberlist.Create(config); err != nil {
		stop()
		return nil, fmt.Errorf("cannot start gossip: %w", err)
	}
	network.Handle(peer.ServiceGossip, transport.acceptStream)
	g.tasks.Go(transport.readPackets)
	g.tasks.Go(func() { g.keepJoining(ctx) })
	return g, nil
}

// Close stops gossiping. Others notice after some seconds, as they do a crash.
func (g *Gossip) Close() error {
	g.network.Handle(peer.ServiceGossip, nil)
	g.stop()
	err := g.list.Shutdown()
	g.tasks.Wait()
	return err
}

// Alive reports whether any node has heard from node in the last few seconds.
func (g *Gossip) Alive(node peer.NodeID) bool {
	return g.roster.has(func(s sighting) bool { return s.Node == node })
}

// keepJoining never ends, since memberlist does not heal a partition by itself
// and the seeds' names may come to mean other addresses.
func (g *Gossip) keepJoining(ctx context.Context) {
	for pause := firstRejoin; ; pause = min(2*pause, lastRejoin) {
		g.joinMissing(ctx)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (g *Gossip) joinMissing(ctx context.Context) {
	names := map[string]bool{}
	for _, seed := range g.seeds {
		names[seed] = true
	}
	for _, contact := range g.network.Contacts() {
		if !g.Alive(contact.Node) {
			names[contact.Address] = true
		}
	}
	// Side by side, so that a dead address does not hold up the live ones.
	var joins sync.WaitGroup
	for name := range names {
		joins.Go(func() {
			addresses, _ := Resolve(ctx, name)
			for _, address := range addresses {
				if !g.roster.has(func(s sighting) bool { return s.packetAddress == address.String() }) {
					joins.Go(func() { _, _ = g.list.Join([]string{address.String()}) })
				}
			}
		})
	}
	joins.Wait()
}
