package placement

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

// overshoot allows for the last writes, by which a full node passes its budget.
const overshoot = 1.01

// Memory is what shards use and nodes may use, in bytes. It matters only where
// nothing is evicted: there a node beyond its budget stops the writes of all its shards.
type Memory struct {
	Shards map[slots.Shard]int64
	// Budgets has zero for a node that cannot be judged yet. No repair goes to it.
	Budgets map[peer.NodeID]int64
}

func (p *planner) sizeOf(shard int) int64 { return p.memory.Shards[slots.Shard(shard+1)] }

// usedOn is what a node will use once its replicas have arrived.
func (p *planner) usedOn(n *node) (bytes int64) {
	for _, shard := range n.shards {
		bytes += p.sizeOf(shard)
	}
	return bytes
}

// fits reports whether a node has the memory for a shard. It may get as full as
// the shard's running holders are, or a full node could never be replaced by its like.
func (p *planner) fits(shard int, n *node) bool {
	if p.memory == nil || len(p.layout.Shards) <= shard {
		return true
	}
	fullest := 1.0
	for _, holder := range p.holders[shard] {
		if budget := p.memory.Budgets[holder.ID]; budget > 0 && holder.health == Up {
			fullest = max(fullest, float64(p.usedOn(holder))/float64(budget))
		}
	}
	budget := p.memory.Budgets[n.ID]
	return budget > 0 && float64(p.usedOn(n)+p.sizeOf(shard)) <= overshoot*fullest*float64(budget)
}

// Shortage is a shard for which there are free nodes, but none with the memory.
type Shortage struct {
	Shard slots.Shard
	Bytes int64
	// Node comes closest. With the shard it would use Needed, and may use Budget.
	Node           string
	Needed, Budget int64
}

// String gives the reason as part of a sentence.
func (s Shortage) String() string {
	return fmt.Sprintf("no node has the memory for the %s of shard %d: %s would hold %s, and has a maxmemory of %s",
		humanize.IBytes(uint64(s.Bytes)), s.Shard, s.Node, humanize.IBytes(uint64(s.Needed)), humanize.IBytes(uint64(s.Budget)))
}

// Shortages returns the shards whose repair waits for memory.
func Shortages(layout *meta.Layout, seen Observation) []Shortage {
	p := newPlanner(layout, seen)
	p.repair()
	return p.shortages
}

// shortageOf explains why bestHost has found no node, if memory is the reason.
func (p *planner) shortageOf(shard int) (Shortage, bool) {
	var free []Shortage
	for _, n := range p.hosts {
		if p.memory != nil && p.memory.Budgets[n.ID] > 0 && !slices.Contains(p.holders[shard], n) {
			free = append(free, Shortage{slots.Shard(shard + 1), p.sizeOf(shard), n.Name, p.usedOn(n) + p.sizeOf(shard), p.memory.Budgets[n.ID]})
		}
	}
	if len(free) == 0 {
		return Shortage{}, false
	}
	return slices.MinFunc(free, func(a, b Shortage) int { return cmp.Compare(a.Needed-a.Budget, b.Needed-b.Budget) }), true
}
