package placement

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

// limit gives each shard 10 MiB, and the nodes their budgets in MiB.
func (w *world) limit(budgets ...int64) {
	w.seen.Memory = &Memory{Shards: map[slots.Shard]int64{}, Budgets: map[peer.NodeID]int64{}}
	for _, shard := range w.layout.Shards {
		w.seen.Memory.Shards[shard.ID] = 10 << 20
	}
	for i, budget := range budgets {
		w.seen.Memory.Budgets[peer.NodeID(i+1)] = budget << 20
	}
}

func TestRepairsGoWhereThereIsMemory(t *testing.T) {
	for name, c := range map[string]struct {
		zones, shards, gone string
		budgets             []int64
		want, short         string
	}{
		"past a small node":        {"-----", "abc", "c", []int64{10, 10, 10, 9, 10}, "move shard 1 from c to e", "[]"},
		"even into a crowded zone": {"xyzzx", "abc", "c", []int64{10, 10, 10, 9, 10}, "move shard 1 from c to e", "[]"},
		"as many as fit": {"----", "abc bca", "c", []int64{20, 20, 20, 15}, "move shard 1 from c to d",
			"[no node has the memory for the 10 MiB of shard 2: d would hold 20 MiB, and has a maxmemory of 15 MiB]"},
		"nothing else moves meanwhile": {"---", "a", "", []int64{10, 8, 9}, "",
			"[no node has the memory for the 10 MiB of shard 1: c would hold 10 MiB, and has a maxmemory of 9.0 MiB]"},
		"a full node's like":       {"----", "abc", "c", []int64{9, 9, 9, 9}, "move shard 1 from c to d", "[]"},
		"not before it is known":   {"----", "abc", "c", []int64{10, 10, 10, 0}, "", "[]"},
		"no node is not no memory": {"---", "abc", "c", []int64{10, 10, 10}, "", "[]"},
	} {
		w := newWorld(t, c.zones, c.shards)
		w.mark(Gone, c.gone)
		w.limit(c.budgets...)
		if got := strings.Join(w.plan(), "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if got := fmt.Sprint(Shortages(w.layout, w.seen)); got != c.short {
			t.Errorf("%s: got %s, want %s", name, got, c.short)
		}
	}
}

func TestARemovalNeedsMemoryForEachReplica(t *testing.T) {
	w := newWorld(t, "-----", "abc abc")
	w.limit(100, 100, 100, 15, 9)
	if err := CheckRemoval(w.layout, w.seen, idOf('a')); err == nil || !strings.Contains(err.Error(), "memory for the 10 MiB of shard 2") {
		t.Errorf("got %v", err)
	}
	w.limit(100, 100, 100, 15, 10)
	if err := CheckRemoval(w.layout, w.seen, idOf('a')); err != nil {
		t.Error(err)
	}
}
