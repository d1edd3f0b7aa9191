package placement

import (
	"fmt"
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// CheckRemoval says why draining a member would be unsafe or could not end, or
// returns nil.
func CheckRemoval(layout *meta.Layout, seen Observation, id peer.NodeID) error {
	p := newPlanner(layout, seen)
	leaver := p.byID[id]
	p.hosts = slices.DeleteFunc(p.hosts, func(n *node) bool { return n == leaver })
	// Those that others are leaving need their room first.
	for shard, holders := range p.holders {
		for _, other := range holders {
			if other != leaver && other.outgoing() {
				if to := p.bestHost(shard, other); to != nil {
					p.assign(shard, other, to)
				}
			}
		}
	}
	for _, shard := range slices.Clone(leaver.shards) {
		holders := p.holders[shard]
		// Removing a node that is down is how a cache is told not to wait for it.
		if !p.hasMajority(layout.Shards[shard]) && (!layout.Memory || leaver.health == Up) {
			return fmt.Errorf("shard %d has no majority that could hand its replica on; `flotilla status` says what to do", shard+1)
		}
		to := p.bestHost(shard, leaver)
		switch shortage, short := p.shortageOf(shard); {
		case to == nil && short:
			return fmt.Errorf("%v; raise it, or start another node with --join first", shortage)
		case to == nil && p.absentee() != nil && p.absentee() != leaver:
			return fmt.Errorf("no running node is free to take its replica of shard %d; bring back %s, or start another node with --join",
				shard+1, p.absentee().Name)
		case to == nil:
			return fmt.Errorf("too few nodes would be left for the %d replicas of shard %d; start another with --join first",
				len(holders), shard+1)
		case leaver.health == Up && neighbours(holders, to.Zone, leaver) > neighbours(holders, leaver.Zone, leaver) && to.Zone != "":
			return fmt.Errorf("shard %d would have more than one replica in the zone %q; start another node in %q first, or stop this one to give the zone up",
				shard+1, to.Zone, leaver.Zone)
		}
		p.assign(shard, leaver, to)
	}
	return nil
}

// absentee returns a node with replicas that is not up, or nil.
func (p *planner) absentee() *node {
	if i := slices.IndexFunc(p.nodes, func(n *node) bool { return n.health != Up && p.layout.Holds(n.ID) }); i >= 0 {
		return p.nodes[i]
	}
	return nil
}
