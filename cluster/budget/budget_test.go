package budget

import (
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

const gib = 1 << 30

// planOf gives four shards a quarter of the slots each.
func planOf(nodes ...*nodePlan) *Plan {
	p := &Plan{nodes: map[peer.NodeID]*nodePlan{}, shards: make([]shardPlan, 5)}
	for i, node := range nodes {
		p.nodes[peer.NodeID(i)] = node
		for _, shard := range node.shards {
			p.shards[shard].slots, p.shards[shard].nodes = slots.Count/4, append(p.shards[shard].nodes, node)
		}
	}
	return p
}

func TestLimits(t *testing.T) {
	large, small := &nodePlan{12 * gib, []slots.Shard{1, 2, 3}}, &nodePlan{8 * gib, []slots.Shard{1, 4}}
	for name, c := range map[string]struct {
		plan *Plan
		uses [5]Use
		want int64
	}{
		"alone, it has the whole node":            {planOf(large), [5]Use{}, 12},
		"it has what others leave":                {planOf(large), [5]Use{2: {1 * gib, true}, 3: {2 * gib, true}}, 9},
		"it takes its share from those who yield": {planOf(large), [5]Use{2: {6 * gib, true}, 3: {6 * gib, true}}, 4},
		"it takes nothing from those who cannot":  {planOf(large), [5]Use{2: {6 * gib, false}, 3: {5 * gib, false}}, 1},
		"it shares what those leave":              {planOf(large), [5]Use{2: {6 * gib, false}, 3: {6 * gib, true}}, 3},
		"an overfull node leaves it nothing":      {planOf(large), [5]Use{2: {13 * gib, false}}, 0},
		"it fits its tightest node":               {planOf(large, small), [5]Use{2: {1 * gib, true}, 4: {3 * gib, true}}, 5},
	} {
		if got := c.plan.limit(1, func(shard slots.Shard) Use { return c.uses[shard] }); got != c.want*gib {
			t.Errorf("%s: the limit is %d, want %d GiB", name, got, c.want)
		}
	}
}

func TestUsableBytesFillTheFirstNode(t *testing.T) {
	plan := planOf(&nodePlan{9 * gib, []slots.Shard{1, 2, 3}}, &nodePlan{8 * gib, []slots.Shard{1, 4}}, &nodePlan{bytes: 1})
	if got := plan.UsableBytes(); got != 12*gib {
		t.Errorf("%d bytes are usable", got)
	}
}

func TestALeadersWordOutranksTheReplicaForAWhile(t *testing.T) {
	b := New(Config{}, nil)
	b.NoteReplica(1, 10)
	first := b.use(1)
	b.NoteLeader(1, Use{20, true})
	b.NoteReplica(1, 10)
	told := b.use(1)
	b.started = b.started.Add(-2 * silence)
	if b.NoteReplica(1, 10); first != (Use{Bytes: 10}) || told != (Use{20, true}) || b.use(1) != first {
		t.Errorf("the use was %v, %v and %v", first, told, b.use(1))
	}
}
