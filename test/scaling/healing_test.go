package scaling

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/test/harness"
)

func TestALostNodeIsReplacedOnlyWhereThereIsRoomAndJoinsAfreshIfItReturns(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, options(3, "--replace-after", "1s"))
	first, lost := c.Nodes[0], c.Nodes[2]
	fill(t, first)
	stale, err := filepath.Glob(filepath.Join(lost.Dir, "shards", "*"))
	if err != nil || len(stale) != 3 {
		t.Fatalf("its replicas are %v, %v", stale, err)
	}
	lose(c, lost)
	gone := awaitStatus(t, first, "it to count as gone", func(s status.Cluster) bool { return s.Nodes[2].Gone })
	if slices.ContainsFunc(gone.Shards, func(s status.Shard) bool { return len(s.Replicas) != 3 }) || gone.Settled {
		t.Fatalf("without room, the cluster is %+v", gone)
	}
	flotilla(t, []string{"status", "--addr", first.Addr}, 0, "n3 is down", "--join")

	load := startLoad(t, first, true)
	grow(c, 3)
	expectBalanced(t, settle(t, c))
	c.Nodes = append(c.Nodes, lost)
	lost.Start()
	lost.AwaitLog("joins afresh", 1)
	expectBalanced(t, settle(t, c))
	load.finish()
	expectFilled(t, lost)
	for _, folder := range stale {
		if _, err := os.Stat(folder); err == nil {
			t.Errorf("%s is still there", folder)
		}
	}
}

func TestAReplicaWaitsForANodeWithTheMemory(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, options(1, "--replicas", "2"))
	conn := c.Nodes[0].Dial()
	conn.Must("SET", "key", strings.Repeat("x", 3<<20))
	c.Add().Start("--maxmemory", "2mb")
	waiting := awaitStatus(t, c.Nodes[0], "the reason", func(s status.Cluster) bool {
		return len(s.Problems) > 0 && strings.Contains(s.Problems[0].What, "n2 would hold 3.0 MiB, and has a maxmemory of 2.0 MiB")
	})
	if len(waiting.Shards[0].Replicas) != 1 || waiting.Health != status.Degraded {
		t.Fatalf("without memory, the cluster is %+v", waiting)
	}
	conn.Must("SET", "writes", "go on")
	conn.Must("CONFIG", "SET", "maxmemory", "16mb")
	expectBalanced(t, settle(t, c))
}

func TestFoundersThatRestartEmptyJoinAsNewMembers(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, options(3))
	fill(t, c.Nodes[0])
	before := settle(t, c)
	for _, node := range c.Nodes {
		wipe(t, node)
		node.Start()
		node.WaitReady() // which must be enough for the next to go
	}
	after := settle(t, c)
	expectBalanced(t, after)
	expectFilled(t, c.Nodes[0])
	for i, node := range after.Nodes {
		if after.ID != before.ID || node.ID == before.Nodes[i].ID {
			t.Errorf("%s of cluster %s became %s of %s", before.Nodes[i].ID, before.ID, node.ID, after.ID)
		}
	}
}

func TestANodeOfAnotherClusterOnAReusedAddressIsRefused(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, options(3))
	away, conn := c.Nodes[2], c.Nodes[0].Dial()
	conn.Must("SET", "key", "ours")
	away.Kill()

	stranger := harness.NewCluster(t, options(1)).Nodes[0]
	stranger.Name, stranger.PeerAddr = away.Name, away.PeerAddr
	stranger.Start()
	stranger.WaitReady()
	stranger.Dial().Must("SET", "key", "theirs")
	c.Nodes[0].AwaitLog("it belongs to cluster", 1)
	awaitStatus(t, c.Nodes[0], "n3 to stay down", func(s status.Cluster) bool { return len(s.Nodes) == 3 && s.Nodes[2].State == status.Down })
	awaitStatus(t, stranger, "it to stay alone", func(s status.Cluster) bool { return len(s.Nodes) == 1 })
	conn.Expect("ours", "GET", "key")
	stranger.Dial().Expect("theirs", "GET", "key")
}

func TestLosingAZoneLosesNothing(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, options(3))
	for i, zone := range []string{"a", "b", "c", "c", "b", "a"} {
		if i == 3 {
			c.WaitSettled()
			fill(t, c.Nodes[0])
		}
		if i >= 3 {
			c.Add()
		}
		c.Nodes[i].Start("--zone", zone)
	}
	expectBalanced(t, settle(t, c))
	load := startLoad(t, c.Nodes[1], true)
	lose(c, c.Nodes[0], c.Nodes[5])
	load.finish()
	expectFilled(t, c.Nodes[1])
}

func TestRecoverGoesOnWithTheSurvivors(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, options(5))
	fill(t, c.Nodes[0])
	c.Nodes[0].Dial().Expect("1", "ID.NEXT", "orders")
	settle(t, c)
	before := awaitStatus(t, c.Nodes[0], "every replica to have every write", func(s status.Cluster) bool {
		return s.Settled && !slices.ContainsFunc(s.Shards, func(shard status.Shard) bool {
			return slices.ContainsFunc(shard.Replicas, func(r status.Copy) bool { return r.Lag > 0 })
		})
	})

	// Two survive that between them have a replica of every shard.
	var survivors, lost []*harness.Node
	for i, a := range c.Nodes {
		for _, b := range c.Nodes[:i] {
			if !slices.ContainsFunc(before.Shards, func(s status.Shard) bool {
				return !slices.ContainsFunc(s.Replicas, func(r status.Copy) bool { return r.Node == a.Name || r.Node == b.Name })
			}) {
				survivors = []*harness.Node{a, b}
			}
		}
	}
	lost = slices.DeleteFunc(slices.Clone(c.Nodes), func(n *harness.Node) bool { return slices.Contains(survivors, n) })
	lose(c, lost...)
	names := survivors[0].Name + ", " + survivors[1].Name
	recovery := func(node *harness.Node, more ...string) []string {
		return append([]string{"recover", "--data-dir", node.Dir, "--survivors", names}, more...)
	}
	flotilla(t, recovery(survivors[0]), 1, "in use")
	c.Kill()
	flotilla(t, recovery(lost[0]), 1, "must include")
	flotilla(t, recovery(survivors[0]), 1, "keeps 1 of 3 replicas: its LATEST WRITES may be lost", "nothing has changed")
	for _, node := range survivors {
		flotilla(t, recovery(node, "--yes"), 0, "will start as part of")
	}
	c.Start()
	lost[0].Start()
	lost[0].AwaitLog("it belongs to cluster", 1)
	wipe(t, lost[0])
	c.Nodes = append(c.Nodes, lost[0])
	c.Start()
	if after := settle(t, c); after.ID == before.ID {
		t.Error("the cluster has kept its id")
	}
	expectFilled(t, lost[0])

	conn := c.Nodes[0].Dial()
	if _, err := conn.Do("ID.NEXT", "orders"); err == nil || !strings.Contains(err.Error(), "ID.RESUME") {
		t.Fatalf("ID.NEXT gave %v", err)
	}
	conn.Must("ID.RAISE", "orders", "1000")
	conn.Must("ID.RESUME")
	conn.Expect("1001", "ID.NEXT", "orders")
}

func TestAMemoryClusterRefillsAndCarriesOn(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, options(3, "--durability", "memory"))
	fill(t, c.Nodes[0])
	if _, err := c.Nodes[0].Dial().Do("ID.NEXT", "orders"); err == nil || !strings.Contains(err.Error(), "memory") {
		t.Fatalf("ID.NEXT gave %v", err)
	}
	restart := func(nodes ...*harness.Node) {
		t.Helper()
		for _, node := range nodes {
			node.Kill()
		}
		c.Start()
	}
	load := startLoad(t, c.Nodes[0], false)
	restart(c.Nodes[1])
	load.finish()
	restart(c.Nodes[0], c.Nodes[2])
	expectBalanced(t, settle(t, c))
	expectFilled(t, c.Nodes[0])

	restart(c.Nodes...)
	c.Nodes[0].Dial().Expect("0", "DBSIZE")
	fill(t, c.Nodes[1])
	expectFilled(t, c.Nodes[2])
	for _, node := range c.Nodes {
		if _, err := os.Stat(filepath.Join(node.Dir, "shards")); err == nil {
			t.Errorf("%s has written shards to its disk", node.Name)
		}
	}
}

func TestACacheWithOneReplicaLosesOnlyARestartedNodesKeys(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, options(3, "--durability", "memory", "--replicas", "1"))
	cluster, conn := c.WaitSettled(), c.Nodes[0].Dial()
	expectOnlyLost := func(node *harness.Node, trouble func()) {
		t.Helper()
		for _, key := range cluster.Keys("key") {
			conn.Must("SET", key, "1")
		}
		trouble()
		for _, key := range cluster.Keys("key") {
			want := 2
			if cluster.ShardOf(key).Leader == node.Name {
				want = 1
			}
			conn.Expect(strconv.Itoa(want), "INCR", key)
		}
		cluster = c.WaitSettled()
	}
	restarted, removed := c.Nodes[1], c.Nodes[2]
	expectOnlyLost(restarted, func() {
		restarted.Kill()
		restarted.Start()
	})
	expectOnlyLost(removed, func() {
		lose(c, removed)
		flotilla(t, removal(c.Nodes[0], removed), 0, "Removed n3")
	})
}
