package budget

import (
	"math"
	"strconv"

	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

// Plan is every node's budget, and the shards that share it. It never changes.
type Plan struct {
	state  *meta.State
	nodes  map[peer.NodeID]*nodePlan
	shards []shardPlan // by id
}

type nodePlan struct {
	bytes  int64
	shards []slots.Shard
}

type shardPlan struct {
	slots int64
	// nodes leaves out those whose budget is not known yet.
	nodes []*nodePlan
}

// newPlan does not wait for the metadata to learn of own, the Config of self.
func newPlan(state *meta.State, self peer.NodeID, own Config) *Plan {
	p := &Plan{state: state, nodes: map[peer.NodeID]*nodePlan{}, shards: make([]shardPlan, len(state.Shards)+1)}
	for _, member := range state.Members {
		if config, known := storedConfig(state, member.Name); known {
			p.nodes[member.ID] = &nodePlan{bytes: bytesOf(state, member.Name, config)}
		}
	}
	member, _ := state.Member(self)
	p.nodes[self] = &nodePlan{bytes: bytesOf(state, member.Name, own)}
	for _, shard := range state.Shards {
		planned := &p.shards[shard.ID]
		planned.slots = int64(shard.SlotCount())
		for _, replica := range shard.Replicas {
			if node := p.nodes[replica.Node]; node != nil {
				node.shards, planned.nodes = append(node.shards, shard.ID), append(planned.nodes, node)
			}
		}
	}
	return p
}

func bytesOf(state *meta.State, name string, config Config) int64 {
	set, isSet := state.Table(catalog.SettingsTable).Get(catalog.MaxMemory)
	if _, flagIsNewer := state.Table(catalog.NewerMaxMemoryTable).Get(name); isSet && !flagIsNewer {
		config.Bytes, _ = strconv.ParseInt(string(set), 10, 64)
	}
	return config.bytes()
}

// Bytes returns a node's budget, or zero if it has yet to publish one.
func (p *Plan) Bytes(node peer.NodeID) int64 {
	if planned := p.nodes[node]; planned != nil {
		return planned.bytes
	}
	return 0
}

// UsableBytes returns how much data, counted once and spread evenly over the
// slots, fills the first node.
func (p *Plan) UsableBytes() int64 {
	usable := float64(math.MaxInt64 / 2)
	for _, node := range p.nodes {
		var held int64
		for _, shard := range node.shards {
			held += p.shards[shard].slots
		}
		if held > 0 {
			usable = min(usable, float64(node.bytes)*slots.Count/float64(held))
		}
	}
	return int64(usable)
}
