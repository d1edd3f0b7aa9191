package gossip

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
)

func listen(t *testing.T, node peer.NodeID, boot uint64, cluster peer.ClusterID) *peer.Network {
	t.Helper()
	network, err := peer.Listen(peer.Config{Self: node, Boot: boot, Cluster: cluster, Listen: "127.0.0.1:0", Secret: "s3cret"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = network.Close() })
	return network
}

func start(t *testing.T, network *peer.Network, seeds ...string) *Gossip {
	t.Helper()
	g, err := Start(network, seeds, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	return g
}

func awaitSighting(t *testing.T, g *Gossip, of *peer.Network) {
	t.Helper()
	for deadline := time.Now().Add(15 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if address, _ := g.network.Address(of.Self()); address == of.Advertised() && g.Alive(of.Self()) {
			return
		}
	}
	t.Fatalf("node %v never saw node %v at %s", g.network.Self(), of.Self(), of.Advertised())
}

func TestNewAddressSpreadsAtOnce(t *testing.T) {
	seed, before, after := listen(t, 1, 1, 7), listen(t, 3, 1, 7), listen(t, 3, 2, 7)
	start(t, seed)
	watcher := start(t, listen(t, 2, 1, 7), seed.Advertised())
	first := start(t, before, seed.Advertised())
	awaitSighting(t, watcher, before)
	_ = first.Close()
	start(t, after, seed.Advertised())
	awaitSighting(t, watcher, after)
}

func TestKeepsTryingSeedsByNameAndKeepsClustersApart(t *testing.T) {
	late, foreign := listen(t, 2, 1, 7), listen(t, 3, 1, 8)
	stranger := start(t, foreign)
	early := start(t, listen(t, 1, 1, 7), strings.Replace(late.Advertised(), "127.0.0.1", "localhost", 1), foreign.Advertised())
	early.joinMissing(t.Context())
	start(t, late)
	awaitSighting(t, early, late)
	if early.Alive(3) || stranger.Alive(1) {
		t.Error("two clusters gossip with each other")
	}
}
