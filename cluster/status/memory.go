package status

import (
	"fmt"

	"github.com/flotilla-cache/flotilla/cluster/peer"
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
