package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func failoverRows(b *bench) {
	const heading = "three nodes, three shards. The longest wait of 16 clients of the other nodes, from before a fault until the node is back"
	systems := once(func() lineup { return lineup{b.flotilla(3, 3)} })
	for _, fault := range []struct {
		name           string
		strike, repair func(*harness.Node)
		target         time.Duration
	}{
		{"SIGKILL", func(n *harness.Node) { n.Kill() }, func(n *harness.Node) { n.Start() }, time.Second},
		{"SIGSTOP", func(n *harness.Node) { n.Pause() }, func(n *harness.Node) { n.Resume() }, time.Second},
		{"SIGTERM", func(n *harness.Node) { n.Terminate() }, func(n *harness.Node) { n.Start() }, 200 * time.Millisecond},
	} {
		for i := range 3 {
			b.row(heading, fmt.Sprintf("%s of node %d", fault.name, i+1), func() string {
				cluster := systems()[0].cluster
				victim := cluster.Nodes[i]
				load := harness.StartCounters(b, b.leading(cluster, victim), fault.name+victim.Name, cluster.Others(victim), 8)
				defer load.Stop()
				fault.strike(victim)
				b.attempt(load.Advance)
				time.Sleep(b.Length)
				fault.repair(victim)
				cluster.WaitSettled()
				load.Advance()
				longest := load.Finish().Longest
				return fmt.Sprintf("%6d ms", longest.Milliseconds()) + verdict(longest < fault.target, fault.target.String())
			})
		}
	}
	b.row(heading, fmt.Sprintf("elections in %v of full load", b.Soak), func() string { return b.soak(systems()[0].cluster) })
}

// leading waits until the node leads a shard, for losing a follower proves little.
func (b *bench) leading(cluster *harness.Cluster, node *harness.Node) (status harness.Status) {
	harness.Eventually(b, node.Name+" to lead a shard", func() error {
		if status = cluster.WaitSettled(); !slices.Contains(status.Leaders(), node.Name) {
			return fmt.Errorf("the leaders are %v", status.Leaders())
		}
		return nil
	})
	return status
}

// soak writes through every node at once, and counts the terms that begin.
func (b *bench) soak(cluster *harness.Cluster) string {
	var before harness.Status
	for _, node := range cluster.Nodes {
		before = b.leading(cluster, node)
	}
	l := b.sets(64)
	results := make([]sample, len(cluster.Nodes))
	var generators errgroup.Group
	for i, node := range cluster.Nodes {
		generators.Go(func() (err error) {
			results[i], err = b.generate(b.commandLine(&system{addr: node.Addr}, l, l.pipeline(&system{}), "--duration", strconv.Itoa(int(b.Soak.Seconds()))))
			return err
		})
	}
	b.check(generators.Wait())
	var elections uint64
	for i, shard := range cluster.WaitSettled().Shards {
		elections += shard.Term - before.Shards[i].Term
	}
	var perSecond float64
	for _, result := range results {
		perSecond += result.perSecond
	}
	return fmt.Sprintf("%6d   %s, at %.0f SETs a second", elections, verdict(elections == 0, "none"), perSecond)
}
