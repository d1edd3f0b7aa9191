package node

import (
	"context"
	"fmt"
	"strings"

	"github.com/flotilla-cache/flotilla/cluster"
	"github.com/flotilla-cache/flotilla/cluster/budget"
	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/heap"
	"github.com/flotilla-cache/flotilla/internal/size"
)

// leastBudgetBytes catches a size whose unit was left out.
const leastBudgetBytes = 1 << 20

// Memory holds the flags that bound a node's data.
type Memory struct {
	Max    size.Bytes `name:"maxmemory" placeholder:"SIZE" help:"Memory for the data of all this node's replicas, such as 2gb or 2Gi. Default: 70% of the container's or machine's memory, less 64 MiB."`
	Policy string     `name:"maxmemory-policy" placeholder:"POLICY" help:"What to evict when memory is full: noeviction (the default), allkeys-lru, allkeys-lfu, allkeys-random, volatile-lru, volatile-lfu, volatile-random or volatile-ttl."`
	// Neighbours is how many other nodes run in this process, and share its default budget.
	Neighbours int `kong:"-"`
}

func (m Memory) addTo(config *cluster.Config) error {
	available, err := heap.Available()
	switch {
	case err != nil:
		return fmt.Errorf("cannot tell how much memory the machine has: %w", err)
	case m.Max > 0 && m.Max < leastBudgetBytes:
		return fmt.Errorf("--maxmemory is %d bytes, and must be at least 1mb: is its unit missing?", m.Max)
	}
	config.Budget = budget.Config{Bytes: int64(m.Max), DefaultBytes: heap.BudgetWithin(available) / int64(1+m.Neighbours)}
	if m.Policy == "" {
		return nil
	}
	policy, err := keyspace.ParsePolicy(strings.TrimSpace(m.Policy))
	if err != nil {
		return fmt.Errorf("--maxmemory-policy: %w", err)
	}
	if config.Settings == nil {
		config.Settings = catalog.Start{}
	}
	config.Settings[catalog.MaxMemoryPolicy] = policy.String()
	return nil
}

// GovernMemory keeps the process within the budgets of its nodes, until ctx ends.
func GovernMemory(ctx context.Context, nodes ...*Node) {
	heap.Govern(ctx, func() (load heap.Load) {
		for _, n := range nodes {
			budget, mapped, onHeap := n.cluster.Memory()
			load.BudgetBytes += budget
			load.MappedBytes += mapped
			load.HeapBytes += onHeap
		}
		return load
	})
}
