package cluster

import (
	"github.com/flotilla-cache/flotilla/cluster/budget"
	"github.com/flotilla-cache/flotilla/cluster/ids"
)

// Budget returns the cluster's budgets, for use after Join.
func (n *Node) Budget() *budget.Budget { return n.shards.Budget }

// Snowflakes returns the node's maker of snowflakes, for use after Join.
func (n *Node) Snowflakes() *ids.Snowflakes { return n.snowflakes }

// Memory returns the node's budget, and what its data holds outside the Go heap and in it.
func (n *Node) Memory() (budgetBytes, mappedBytes, heapBytes int64) {
	mappedBytes, heapBytes = n.shards.Memory()
	return n.shards.Budget.Bytes(), mappedBytes, heapBytes
}
