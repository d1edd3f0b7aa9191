package placement

import (
	"cmp"
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/slots"
)

// Remnant is a running replica of a shard that has no leader.
type Remnant struct {
	ID   group.ReplicaID
	Raft group.Status
}

// carryOn revives the shards whose majority is known to be gone. Silence alone is
// no such knowledge: the others may be serving beyond a partition.
func (p *planner) carryOn(leaderless map[slots.Shard][]Remnant) {
	for i, shard := range p.layout.Shards {
		remnants, listed := leaderless[shard.ID]
		if !listed || !p.layout.MayCarryOn(shard) {
			continue
		}
		best := slices.MaxFunc(append([]Remnant{{}}, remnants...), func(a, b Remnant) int {
			return cmp.Or(cmp.Compare(a.Raft.LastTerm, b.Raft.LastTerm), cmp.Compare(a.Raft.LastIndex, b.Raft.LastIndex))
		})
		// A voter knows of promotions that the layout has yet to hear of.
		stuck := p.mostAreGone(shard, shard.Voters()) || slices.Contains(shard.Voters(), best.ID) && p.mostAreGone(shard, best.Raft.Voters)
		switch {
		case !stuck, !p.isGone(shard, shard.Survivor):
		case !p.layout.Memory && len(remnants) < len(shard.Replicas): // one that is silent may have more on its disk
		case best.Raft.LastIndex > 0:
			p.carryOnFrom(shard.ID, best.ID)
		default:
			if holders := p.freshHolders(i); len(holders) > 0 {
				p.refound(shard.ID, holders)
			}
		}
	}
}

func (p *planner) mostAreGone(shard meta.Shard, voters []group.ReplicaID) bool {
	left := slices.DeleteFunc(slices.Clone(voters), func(r group.ReplicaID) bool { return p.isGone(shard, r) })
	return len(voters) > 0 && 2*len(left) <= len(voters)
}

func (p *planner) isGone(shard meta.Shard, replica group.ReplicaID) bool {
	n := p.byID[replica.Node]
	return !slices.Contains(shard.Replicas, replica) || p.layout.Memory && n.outgoing() && n.health != Up
}

// freshHolders keeps a shard where it is, as far as those nodes can host it.
func (p *planner) freshHolders(shard int) []*node {
	p.memory = nil // it starts empty, and this plan places nothing else
	p.repairs(shard)
	return slices.DeleteFunc(slices.Clone(p.holders[shard]), func(n *node) bool { return !slices.Contains(p.hosts, n) })
}
