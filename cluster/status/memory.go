package status

import (
	"fmt"
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/placement"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// nearlyFullPercent of a budget earns a warning, if nothing is evicted.
const nearlyFullPercent = 90

// Budgets says how much memory nodes may use.
type Budgets interface {
	Bytes(node peer.NodeID) int64
	UsableBytes() int64
}

// AddBudgets sets the cluster's use of memory beside what it may use.
func (c *Cluster) AddBudgets(budgets Budgets, policy keyspace.Policy) {
	c.UsableBytes, c.Policy = budgets.UsableBytes(), policy.String()
	for _, shard := range c.Shards {
		c.UsedBytes += int64(shard.UsedBytes)
	}
	var full []string
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if node.MaxBytes = budgets.Bytes(node.id); node.MaxBytes > 0 && int64(node.UsedBytes) > node.MaxBytes/100*nearlyFullPercent {
			full = append(full, node.Name)
		}
	}
	if len(full) > 0 && policy == keyspace.NoEviction {
		c.note(Healthy, fmt.Sprintf("Memory is over %d%% full on %s. When it is full, writes that need more fail with OOM.", nearlyFullPercent, list(full)),
			"Delete keys, raise maxmemory, add nodes, or choose a maxmemory-policy that evicts.")
	}
}

// AddShortages says which shards wait for memory before they can be repaired.
func (c *Cluster) AddShortages(shortages []placement.Shortage) {
	if len(shortages) == 0 {
		return
	}
	waiting := c.shardsWhere(func(s Shard) bool {
		return slices.ContainsFunc(shortages, func(shortage placement.Shortage) bool { return shortage.Shard == s.ID })
	})
	after := slices.IndexFunc(append(slices.Clip(c.Problems), Problem{}), func(p Problem) bool { return p.Health != Unavailable })
	c.Problems = slices.Insert(c.Problems, after, Problem{
		Degraded, fmt.Sprintf("A new replica of %s is due, but %v.", nameShards(waiting), shortages[0]),
		"Raise maxmemory, delete keys, or start another node with --join. The copy then starts by itself.",
	})
	c.Settled, c.Health = false, c.Problems[0].Health
}
