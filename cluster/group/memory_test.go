package group

import (
	"errors"
	"os"
	"sync/atomic"
	"testing"
)

func inMemory(c *cluster) { c.config.Log = MemoryLog }

// onLeader repeats a change of members until a leader has made it.
func (c *cluster) onLeader(what string, change func(*node) error) {
	c.t.Helper()
	eventually(c.t, what, func() bool {
		leader, _ := c.leader()
		return change(leader) == nil
	})
}

// rebuild brings a closed replica back as an empty one under a new id, in place of its old self.
func (c *cluster) rebuild(n *node) {
	c.t.Helper()
	ctx, old := c.t.Context(), n.id
	n.id.Placement++
	n.dir = c.t.TempDir()
	c.start(n)
	c.onLeader("it is added", func(leader *node) error { return leader.AddNonvoter(ctx, n.id) })
	c.onLeader("it is promoted", func(leader *node) error { return leader.Promote(ctx, n.id) })
	c.onLeader("its old self is removed", func(leader *node) error { return leader.Remove(ctx, old) })
}

func TestMemoryReplicasRefillUnderLoadAndWriteNoFile(t *testing.T) {
	t.Parallel()
	const snapshotBytes = 256 << 10
	c := newCluster(t, 3, 3, inMemory, realFiles, snapshotEvery(snapshotBytes), func(c *cluster) { c.padding = 3 * blockBytes })
	for _, n := range c.nodes {
		must(t, n.Close())
		c.writeUntilCompacted(c.write(1, 8).Count, c.others(n)...)
		var acknowledged atomic.Uint64
		stop := c.load(100, &acknowledged)
		c.rebuild(n)
		stop()
		if state := c.converge(); state.Count < acknowledged.Load() {
			t.Fatalf("%d entries were acknowledged, and %d are left", acknowledged.Load(), state.Count)
		}
		if _, restores := n.ledger.read(); restores == 0 {
			t.Fatal("no snapshot was needed")
		}
	}
	c.write(40, 16<<10)
	for _, n := range c.nodes {
		eventually(t, "the log is short", func() bool { return n.Status().LogBytes < snapshotBytes/4 })
		if files, err := os.ReadDir(n.dir); err != nil || len(files) > 0 {
			t.Fatalf("files %v, %v", files, err)
		}
	}
}

func TestLaggingMemoryReplicaCatchesUpAndLeads(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3, inMemory, snapshotEvery(16<<10))
	c.converge()
	lagging, reign := c.leader()
	lagging.isolated.Store(true)
	for range 1000 {
		lagging.ledger.propose(reign, 8)
	}
	c.writeUntilCompacted(c.write(1, 8).Count+20, c.others(lagging)...)
	lagging.isolated.Store(false)
	c.handOver(lagging)
	c.converge()
}

func TestSurvivorCarriesOn(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string]LogKind{"memory": MemoryLog, "segments": SegmentLog} {
		for _, role := range []Role{Leader, Follower} {
			t.Run(name+" "+string(role), func(t *testing.T) {
				t.Parallel()
				c := newCluster(t, 3, 3, snapshotEvery(16<<10), func(c *cluster) { c.config.Log = kind })
				c.writeUntilCompacted(0, c.nodes...)
				before := c.converge()
				survivor, _ := c.leader()
				if role == Follower {
					survivor = c.others(survivor)[0]
				}
				for _, n := range c.others(survivor) {
					must(t, n.Close())
				}
				must(t, errors.Join(survivor.CarryOn(t.Context()), survivor.CarryOn(t.Context())))
				if state, _ := survivor.ledger.read(); state != before {
					t.Fatalf("the state %v became %v", before, state)
				}
				for _, n := range c.others(survivor) {
					c.rebuild(n)
				}
				c.converge()
			})
		}
	}
}
