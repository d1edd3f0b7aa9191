package placement

import (
	"cmp"
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/slots"
)

// replicaMove gives a shard a replica on one node, in place of that on another
// if there is one.
type replicaMove struct {
	shard    slots.Shard
	from, to *node
}

func (p *planner) intend(shard int, from, to *node) replicaMove {
	p.assign(shard, from, to)
	return replicaMove{slots.Shard(shard + 1), from, to}
}

// startMoves starts those moves whose shard and target are free. A shard's
// moves keep their order, as each was chosen with those before it in mind.
func (p *planner) startMoves(moves []replicaMove) {
	held := map[slots.Shard]bool{}
	for _, m := range moves {
		if !held[m.shard] && !p.layout.Shards[m.shard-1].Changing() && m.to.copying < copiesPerNode {
			p.moveReplica(m)
		}
		held[m.shard] = true
	}
}

// repair replaces the replicas of outgoing nodes and adds those that are
// missing. It reports whether every shard can go on, and no repair was due for
// which there is a node.
func (p *planner) repair() bool {
	var moves []replicaMove
	sound := true
	for i, shard := range p.layout.Shards {
		if !p.hasMajority(shard) || shard.Survivor != (group.ReplicaID{}) {
			sound = false
			continue
		}
		if j := slices.IndexFunc(shard.Joining, p.isOutgoing); j >= 0 {
			p.abandon(shard.ID, shard.Joining[j])
			sound = false
			continue
		}
		moves = append(moves, p.repairs(i)...)
		if len(p.holders[i]) < p.layout.Replicas || slices.ContainsFunc(p.holders[i], (*node).outgoing) {
			if shortage, found := p.shortageOf(i); found {
				p.shortages = append(p.shortages, shortage)
			}
			sound = sound && !slices.ContainsFunc(p.hosts, func(n *node) bool { return !slices.Contains(p.holders[i], n) })
		}
	}
	p.startMoves(moves)
	return len(moves) == 0 && sound
}

func (p *planner) repairs(shard int) (moves []replicaMove) {
	// A node that cannot answer is replaced before one that is only being drained.
	outgoing := slices.DeleteFunc(slices.Clone(p.holders[shard]), func(n *node) bool { return !n.outgoing() })
	slices.SortStableFunc(outgoing, func(a, b *node) int { return cmp.Compare(b.health, a.health) })
	for _, from := range outgoing {
		if to := p.bestHost(shard, from); to != nil {
			moves = append(moves, p.intend(shard, from, to))
		}
	}
	for len(p.holders[shard]) < p.layout.Replicas {
		to := p.bestHost(shard, nil)
		if to == nil {
			break
		}
		moves = append(moves, p.intend(shard, nil, to))
	}
	return moves
}

// hasMajority reports whether a shard can have a leader, which alone can change it.
func (p *planner) hasMajority(shard meta.Shard) bool {
	margin := -len(shard.Lost)
	for _, replica := range shard.Replicas {
		switch {
		case slices.Contains(shard.Joining, replica):
		case p.byID[replica.Node].health == Up:
			margin++
		default:
			margin--
		}
	}
	return margin > 0
}

// neighbours counts the holders in a zone, leaving one out.
func neighbours(holders []*node, zone string, except *node) (n int) {
	for _, holder := range holders {
		if holder != except && holder.Zone == zone {
			n++
		}
	}
	return n
}

// bestHost picks a further node for a shard, among those with the memory: from
// the zone with the fewest of its other replicas, the one that holds the least.
// It may find none.
func (p *planner) bestHost(shard int, replaced *node) (best *node) {
	holders, fewest := p.holders[shard], 0
	for _, n := range p.hosts {
		if slices.Contains(holders, n) {
			continue
		}
		near := neighbours(holders, n.Zone, replaced)
		// The replicas of a new shard are mostly passed on to new nodes, so their size does not count.
		better := best == nil || cmp.Or(near-fewest, n.holds-best.holds) < 0 || replaced != nil && near == fewest && p.compareLoads(n, best) < 0
		if better && p.fits(shard, n) {
			best, fewest = n, near
		}
	}
	return best
}

// compareLoads orders nodes by their replicas, and then by the slots in those. An
// uneven result would have to be mended by moving slots, to every replica of a shard.
func (p *planner) compareLoads(a, b *node) int {
	if a.holds != b.holds {
		return a.holds - b.holds
	}
	return p.quotasOn(a) - p.quotasOn(b)
}

func (p *planner) quotasOn(n *node) (sum int) {
	for _, shard := range n.shards {
		sum += p.quotaOf(shard)
	}
	return sum
}

// quotaOf takes a new shard to get an equal share.
func (p *planner) quotaOf(shard int) int {
	placed, _ := p.layout.Shard(slots.Shard(shard + 1))
	return cmp.Or(placed.Quota, slots.Count/len(p.holders))
}

// addShards founds shards until there is one for each node.
func (p *planner) addShards() {
	for !p.layout.FixedShards && len(p.layout.Shards) < min(len(p.hosts), meta.MaxShards) {
		shard := len(p.holders)
		p.holders = append(p.holders, nil)
		for range min(p.layout.Replicas, len(p.hosts)) {
			p.assign(shard, nil, p.bestHost(shard, nil))
		}
		leads := p.leaderCounts()
		p.addShard(slices.SortedStableFunc(slices.Values(p.holders[shard]), func(a, b *node) int { return leads[a] - leads[b] }))
	}
}

// balanceReplicas returns the moves that spread each shard over the zones, and
// then even out the nodes' counts as far as the zones allow.
func (p *planner) balanceReplicas() (moves []replicaMove) {
	for shard := range p.holders {
		for from, to := p.nextSpread(shard); to != nil; from, to = p.nextSpread(shard) {
			moves = append(moves, p.intend(shard, from, to))
		}
	}
	for shard, from, to := p.nextLevelling(); to != nil; shard, from, to = p.nextLevelling() {
		moves = append(moves, p.intend(shard, from, to))
	}
	return moves
}

func (p *planner) nextSpread(shard int) (from, to *node) {
	holders := p.holders[shard]
	from = slices.MaxFunc(holders, func(a, b *node) int {
		return cmp.Or(neighbours(holders, a.Zone, nil)-neighbours(holders, b.Zone, nil), a.holds-b.holds)
	})
	if near := neighbours(holders, from.Zone, from); near > 0 {
		if to = p.bestHost(shard, from); to != nil && neighbours(holders, to.Zone, from) < near {
			return from, to
		}
	}
	return nil, nil
}

// nextLevelling finds a replica to pass from as full a node as possible to as
// empty a one, which holds at least two fewer. If zones stand in the way of all
// such moves, it goes to a third node that can pass another replica on.
func (p *planner) nextLevelling() (shard int, from, to *node) {
	byLoad := slices.SortedStableFunc(slices.Values(p.hosts), p.compareLoads)
	var blocked [][2]*node
	for _, from := range slices.Backward(byLoad) {
		for _, to := range byLoad {
			if from.holds-to.holds < 2 {
				break
			}
			if shard := p.passable(from, to); shard >= 0 {
				return shard, from, to
			}
			blocked = append(blocked, [2]*node{from, to})
		}
	}
	for _, pair := range blocked {
		for _, third := range byLoad {
			if shard := p.passable(pair[0], third); shard >= 0 && third.holds == pair[0].holds-1 && p.passable(third, pair[1]) >= 0 {
				return shard, pair[0], third
			}
		}
	}
	return 0, nil, nil
}

// passable returns the largest shard that one node can pass to another without crowding a zone, or -1.
func (p *planner) passable(from, to *node) int {
	largest := -1
	for _, shard := range from.shards {
		holders := p.holders[shard]
		free := !slices.Contains(holders, to) && neighbours(holders, to.Zone, from) <= neighbours(holders, from.Zone, from)
		if free && (largest < 0 || p.quotaOf(shard) > p.quotaOf(largest)) {
			largest = shard
		}
	}
	return largest
}
