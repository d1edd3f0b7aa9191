package scaling

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func TestFromOneNodeToThreeToSixAndBack(t *testing.T) {
	t.Parallel()
	// A removal is rightly refused while a busy machine has a link down.
	c := harness.StartCluster(t, options(1, "--election-timeout", cmp.Or(*electionTimeout, "2s")))
	fill(t, c.Nodes[0])
	load := startLoad(t, c.Nodes[0], true)
	began := time.Now()
	expectSettled := func() {
		t.Helper()
		cluster := settle(t, c)
		t.Logf("settled after %v", time.Since(began).Round(time.Millisecond))
		expectBalanced(t, cluster)
		load.advance()
		began = time.Now()
	}
	grow(c, 3)
	expectSettled()
	other := startLoad(t, c.Nodes[2], true)
	grow(c, 6)
	expectSettled()

	// All at once, and each through the node that goes.
	leavers := []*harness.Node{c.Nodes[1], c.Nodes[3], c.Nodes[5]}
	var removals []*harness.Process
	for _, node := range leavers {
		removals = append(removals, harness.Start(t, "remove", harness.Command(harness.Binary(t), removal(node, node)...)))
		c.Nodes = c.Others(node)
	}
	for i, node := range leavers {
		if code := removals[i].Wait(); code != 0 || !strings.Contains(removals[i].Log(), "Removed "+node.Name) || node.Wait() != 0 {
			t.Fatalf("removing %s: %s", node.Name, removals[i].Log())
		}
	}
	expectSettled()
	load.finish()
	other.finish()
	expectFilled(t, c.Nodes[1])

	flotilla(t, removal(c.Nodes[0], c.Nodes[1]), 1, "too few nodes")
	flotilla(t, removal(c.Nodes[0], leavers[0]), 1, "no member is named", "n1, n3, n5")
	flotilla(t, leavers[0].CommandLine()[1:], 1, "was removed")
}

func TestWatchesAndBlockedClientsMoveWithTheirSlot(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Steady(1, "--replicas", "1"))
	writer := c.Nodes[0].Dial()
	var watchers []*harness.Conn
	for i := range 3 {
		watchers = append(watchers, c.Nodes[0].Dial())
		watchers[i].Must("WATCH", lastSlotKey(fmt.Sprint("watched", i)))
	}
	list, consumer := lastSlotKey("list"), c.Nodes[0].Dial()
	consumer.Send("BLPOP", list, "0")
	check(t, consumer.Flush())

	writer.Must("SET", lastSlotKey("watched1"), "before the move")
	grow(c, 2)
	if c.WaitSettled().ShardOf(list).ID != 2 {
		t.Fatal("the slot has not moved")
	}
	writer.Must("SET", lastSlotKey("watched2"), "after the move")

	for i, want := range []string{"[PONG]", "(nil)", "(nil)"} {
		watchers[i].Must("MULTI")
		watchers[i].Must("PING")
		watchers[i].Expect(want, "EXEC")
	}
	writer.Must("RPUSH", list, "job")
	if reply, err := consumer.Receive(); err != nil || !strings.HasSuffix(harness.Format(reply), " job]") {
		t.Fatalf("BLPOP gave %q, %v", reply.Raw, err)
	}
}

func TestFlushesAndSwapsMissNoSlotThatMoves(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, options(1, "--replicas", "1"))
	fill(t, c.Nodes[0])
	l := &load{t: t, node: c.Nodes[0]}
	t.Cleanup(l.abandon)
	const keys = 64
	l.start("flushes", func(c *client, round int) error {
		set, get := []string{"MSET"}, []string{"EXISTS"}
		for i := range keys {
			set, get = append(set, strconv.Itoa(i), "value"), append(get, strconv.Itoa(i))
		}
		replies, err := c.all([]string{"SELECT", "2"}, set, []string{"SWAPDB", "2", "3"}, get,
			[]string{"SELECT", "3"}, get, []string{"FLUSHDB"}, get)
		if err == nil && !slices.Equal([]int64{replies[3].Int, replies[5].Int, replies[7].Int}, []int64{0, keys, 0}) {
			return fmt.Errorf("round %d found %d, %d and %d keys", round, replies[3].Int, replies[5].Int, replies[7].Int)
		}
		return err
	})
	grow(c, 3)
	expectBalanced(t, settle(t, c))
	l.finish()
	expectFilled(t, c.Nodes[2])
}

func TestRemoveRefusesWhatWouldNotFitInMemory(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, options(2, "--replicas", "1", "--maxmemory", "4mb"))
	stayer, leaver, conn := c.Nodes[0], c.Nodes[1], c.Nodes[0].Dial()
	for _, key := range c.WaitSettled().Keys("key") {
		conn.Must("SET", key, strings.Repeat("x", 3<<20))
	}
	flotilla(t, removal(stayer, leaver), 1, "maxmemory of 4.0 MiB")
	conn.Must("CONFIG", "SET", "maxmemory", "16mb")
	flotilla(t, removal(stayer, leaver), 0, "Removed n2")
	leaver.Wait()
	conn.Expect("2", "DBSIZE")
}
