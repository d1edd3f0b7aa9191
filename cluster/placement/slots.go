package placement

import (
	"slices"

	"github.com/flotilla-cache/flotilla/slots"
)

// A node's load is the slots in its replicas. Limits are in percent of its fair share.
const (
	// Quotas are tuned once a node is above tuneAbove, until none is above tuneDownTo.
	tuneAbove  = 109
	tuneDownTo = 108
	// A node's excess is its load above comfortable.
	comfortable = 106
)

// shareSlots sets the shards' quotas. New shards get an equal share, out of the
// largest. Where equal shards cannot load the nodes evenly, as with six on five
// nodes, those on the fullest nodes shrink. Quotas are kept in the layout and
// changed only from there, so a balance that is good enough stays as it is.
func (p *planner) shareSlots() {
	quotas := make([]int, len(p.layout.Shards))
	for i, shard := range p.layout.Shards {
		quotas[i] = shard.Quota
	}
	before := slices.Clone(quotas)
	for i := range quotas {
		for before[i] == 0 && quotas[i] < slots.Count/len(quotas) {
			quotas[slices.Index(quotas, slices.Max(quotas))]--
			quotas[i]++
		}
	}
	t := newTuner(p, quotas)
	for limit := tuneAbove; t.exceeds(limit) && t.shift(); {
		limit = tuneDownTo
	}
	if !slices.Equal(quotas, before) {
		p.setQuotas(quotas)
	}
}

// tuner lowers the sum of the squares of the nodes' excesses. That is convex, so
// small shifts between two shards lead to its least value, and cannot go round.
type tuner struct {
	*planner
	quotas []int
}

func newTuner(p *planner, quotas []int) tuner {
	holds, nodes, all := map[string]int{}, map[string]int{}, 0
	for _, n := range p.hosts {
		holds[n.Zone] += n.holds
		nodes[n.Zone]++
		all += n.holds
		for _, shard := range n.shards {
			n.load += quotas[shard]
		}
	}
	for _, n := range p.hosts {
		// A small zone that has a replica of every shard must hold more than the mean.
		if n.fair = all * slots.Count / len(quotas) / len(p.hosts); len(nodes) <= p.layout.Replicas {
			n.fair = max(n.fair, holds[n.Zone]*slots.Count/len(quotas)/nodes[n.Zone])
		}
	}
	return tuner{p, quotas}
}

func (t tuner) exceeds(limit int) bool {
	return slices.ContainsFunc(t.hosts, func(n *node) bool { return 100*n.load > limit*n.fair })
}

// shift passes a few slots from the shard whose holders have the most excess to
// the one whose holders have the least, if that helps. No shard falls below a
// quarter of the mean or grows beyond twice it, since a leader's work goes with it.
func (t tuner) shift() bool {
	mean := slots.Count / len(t.quotas)
	amount := max(1, mean/128)
	from, to, most, least := -1, -1, 0, 0
	for shard, quota := range t.quotas {
		if gain := -t.cost(shard, -amount); quota-amount >= mean/4 && gain > most {
			from, most = shard, gain
		}
	}
	if from < 0 {
		return false
	}
	t.resize(from, -amount)
	for shard, quota := range t.quotas {
		if cost := t.cost(shard, amount); quota+amount <= 2*mean && cost < most && (to < 0 || cost < least) {
			to, least = shard, cost
		}
	}
	if to < 0 {
		t.resize(from, amount)
		return false
	}
	t.resize(to, amount)
	return true
}

// cost is by how much the sum would rise if a shard had so many more slots.
func (t tuner) cost(shard, more int) (rise int) {
	for _, n := range t.holders[shard] {
		excess := n.load - n.fair*comfortable/100
		before, after := max(excess, 0), max(excess+more, 0)
		rise += after*after - before*before
	}
	return rise
}

func (t tuner) resize(shard, more int) {
	t.quotas[shard] += more
	for _, n := range t.holders[shard] {
		n.load += more
	}
}

// startSlotMoves pairs shards that are over their quota with shards that are
// under it, those furthest off first.
func (p *planner) startSlotMoves() {
	var free []int
	surplus := make([]int, len(p.layout.Shards))
	for i, shard := range p.layout.Shards {
		surplus[i] = shard.SlotCount() - shard.Quota
		if _, busy := p.layout.MoveOf(shard.ID); !busy && surplus[i] != 0 {
			free = append(free, i)
		}
	}
	slices.SortStableFunc(free, func(a, b int) int { return surplus[b] - surplus[a] })
	for ; len(free) >= 2; free = free[1 : len(free)-1] {
		from, to := free[0], free[len(free)-1]
		if n := min(surplus[from], -surplus[to]); n > 0 {
			p.moveSlots(slots.Shard(from+1), slots.Shard(to+1), n)
		}
	}
}
