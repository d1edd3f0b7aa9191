package placement

import (
	"slices"

	"github.com/flotilla-cache/flotilla/slots"
)

func (p *planner) leaderOf(shard int) *node { return p.byID[p.layout.Shards[shard].Replicas[0].Node] }

func (p *planner) leaderCounts() map[*node]int {
	leads := make(map[*node]int, len(p.hosts))
	for shard := range p.layout.Shards {
		leads[p.leaderOf(shard)]++
	}
	return leads
}

// balanceLeaders evens out how many shards the nodes lead.
func (p *planner) balanceLeaders() {
	leads := p.leaderCounts()
	for passed := true; passed; {
		passed = slices.ContainsFunc(p.hosts, func(n *node) bool { return p.passLead(n, leads) })
	}
}

// passLead lets a node lead one shard fewer, and some node that leads at least
// two fewer one more. The two may share no shard, so it searches for the
// shortest chain in which each node passes a shard on to the next.
func (p *planner) passLead(first *node, leads map[*node]int) bool {
	if leads[first] < 2 {
		return false
	}
	reachedBy := map[*node]int{first: -1}
	for queue := []*node{first}; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		if leads[n] <= leads[first]-2 {
			leads[first]--
			leads[n]++
			for n != first {
				shard := reachedBy[n]
				giver := p.leaderOf(shard)
				p.preferLeader(slots.Shard(shard+1), n)
				n = giver
			}
			return true
		}
		for _, shard := range n.shards {
			for _, next := range p.holders[shard] {
				if _, reached := reachedBy[next]; !reached && p.leaderOf(shard) == n {
					reachedBy[next], queue = shard, append(queue, next)
				}
			}
		}
	}
	return false
}
