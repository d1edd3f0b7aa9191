// Package placement decides where shards, slots and leaders belong. It is pure:
// from a layout and what is seen of the nodes it gives the next steps, each a
// change of the layout that the shards' leaders then carry out. So a plan needs
// no memory, and any node can take it up after a crash.
//
// Safety comes first. A shard gets a new replica before it loses one, and
// nothing moves for balance alone while a node is away or a repair is due.
package placement

import (
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

// copiesPerNode is how many replicas a node receives at a time.
const copiesPerNode = 2

// Health is what is seen of a node.
type Health uint8

// The states of a node.
const (
	Up Health = iota
	// Away is a node that is expected back.
	Away
	// Gone is a node that has been away for too long.
	Gone
)

// Observation is what a plan rests on beside the layout. The zero value sees
// all nodes up.
type Observation struct {
	Health map[peer.NodeID]Health
	// Voters are those of the metadata group, which stay members for as long.
	Voters []group.ReplicaID
	// Restless means that nodes came or went a moment ago, and more may follow.
	Restless bool
	// Leaderless has the shards that have had no leader for a while, each with
	// those of its replicas that answer. Only one that MayCarryOn need be listed.
	Leaderless map[slots.Shard][]Remnant
	// Memory is nil if it sets no limit.
	Memory *Memory
}

// node is a member, with the replicas that it will have once those on the move
// have arrived.
type node struct {
	meta.Member
	health Health
	// holds counts its replicas, and copying those that it still receives.
	holds, copying int
	// shards lists the indexes of the shards that it holds.
	shards []int
	// load and fair are the tuner's.
	load, fair int
}

// outgoing reports whether the node's replicas must go elsewhere.
func (n *node) outgoing() bool { return n.Outgoing() || n.health == Gone }

type planner struct {
	layout *meta.Layout
	steps  []Step

	memory    *Memory
	shortages []Shortage

	nodes []*node
	byID  map[peer.NodeID]*node
	// hosts are the nodes that can take a replica now.
	hosts []*node
	// holders has, for each shard, the nodes on which it is to end up.
	holders [][]*node
}

// Plan returns the steps to take now. It may give none while earlier ones are
// under way.
func Plan(layout *meta.Layout, seen Observation) []Step {
	p := newPlanner(layout, seen)
	if p.carryOn(seen.Leaderless); len(p.steps) > 0 {
		return p.steps
	}
	p.retireMembers(seen.Voters)
	if p.repair() && !seen.Restless && len(p.hosts) > 0 && p.allPresent() {
		p.balance()
	}
	return p.steps
}

// Pending reports whether anything moves, or would if all nodes were up.
func Pending(layout *meta.Layout) bool {
	return len(layout.Moves) > 0 || slices.ContainsFunc(layout.Shards, meta.Shard.Changing) || len(Plan(layout, Observation{})) > 0
}

func newPlanner(layout *meta.Layout, seen Observation) *planner {
	p := &planner{layout: layout.Clone(), memory: seen.Memory, byID: make(map[peer.NodeID]*node, len(layout.Members))}
	for _, member := range layout.Members {
		n := &node{Member: member, health: seen.Health[member.ID]}
		p.nodes, p.byID[n.ID] = append(p.nodes, n), n
		if n.health == Up && !n.Dataless && !n.outgoing() {
			p.hosts = append(p.hosts, n)
		}
	}
	p.holders = make([][]*node, len(layout.Shards))
	for i, shard := range layout.Shards {
		for _, replica := range shard.Replicas {
			if !slices.Contains(shard.Leaving, replica) {
				p.assign(i, nil, p.byID[replica.Node])
			}
		}
		for _, replica := range shard.Joining {
			p.byID[replica.Node].copying++
		}
	}
	return p
}

// assign notes that a shard is to be on one node in place of another, or of none.
func (p *planner) assign(shard int, from, to *node) {
	to.holds, to.shards = to.holds+1, append(to.shards, shard)
	if from == nil {
		p.holders[shard] = append(p.holders[shard], to)
		return
	}
	from.holds, from.shards = from.holds-1, slices.DeleteFunc(from.shards, func(s int) bool { return s == shard })
	p.holders[shard][slices.Index(p.holders[shard], from)] = to
}

func (p *planner) retireMembers(voters []group.ReplicaID) {
	for _, n := range p.nodes {
		if n.outgoing() && !p.layout.Holds(n.ID) && !slices.Contains(voters, n.Replica) {
			p.retire(n)
		}
	}
}

// allPresent reports whether every node that has or may get replicas is a host.
func (p *planner) allPresent() bool {
	return !slices.ContainsFunc(p.nodes, func(n *node) bool {
		if n.outgoing() {
			return p.layout.Holds(n.ID)
		}
		return !n.Dataless && n.health != Up
	})
}

// balance moves slots before replicas, since a shard that gives slots away is
// then smaller to copy.
func (p *planner) balance() {
	if slices.ContainsFunc(p.layout.Shards, meta.Shard.Changing) {
		p.startMoves(p.balanceReplicas())
		return
	}
	p.addShards()
	moves := p.balanceReplicas()
	p.shareSlots()
	if p.startSlotMoves(); len(p.layout.Moves) > 0 {
		return
	}
	if p.startMoves(moves); len(moves) == 0 {
		p.balanceLeaders()
	}
}

func (p *planner) isOutgoing(replica group.ReplicaID) bool { return p.byID[replica.Node].outgoing() }
