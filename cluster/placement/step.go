package placement

import (
	"fmt"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

// Step is one change of the layout.
type Step struct {
	// What describes it to an operator.
	What  string
	apply func(*meta.Layout)
}

// Apply makes the change, in a clone of the layout that it was planned for,
// after the steps before it.
func (s Step) Apply(l *meta.Layout) { s.apply(l) }

// take adds a step to the plan, whose later steps see its effect.
func (p *planner) take(apply func(*meta.Layout), format string, args ...any) {
	apply(p.layout)
	p.steps = append(p.steps, Step{fmt.Sprintf(format, args...), apply})
}

func (p *planner) retire(n *node) {
	p.take(func(l *meta.Layout) { l.Retire(n.ID) }, "retire %s", n.Name)
}

func identify(nodes []*node) (ids []peer.NodeID, names []string) {
	for _, n := range nodes {
		ids, names = append(ids, n.ID), append(names, n.Name)
	}
	return ids, names
}

func (p *planner) addShard(holders []*node) {
	ids, names := identify(holders)
	p.take(func(l *meta.Layout) { l.AddShard(ids) }, "found shard %d on %v", len(p.layout.Shards)+1, names)
}

func (p *planner) moveReplica(m replicaMove) {
	m.to.copying++
	if m.from == nil {
		p.take(func(l *meta.Layout) { l.MoveReplica(m.shard, 0, m.to.ID) }, "copy shard %d to %s", m.shard, m.to.Name)
		return
	}
	p.take(func(l *meta.Layout) { l.MoveReplica(m.shard, m.from.ID, m.to.ID) },
		"move shard %d from %s to %s", m.shard, m.from.Name, m.to.Name)
}

func (p *planner) abandon(shard slots.Shard, replica group.ReplicaID) {
	p.take(func(l *meta.Layout) { l.AbandonReplica(shard, replica) },
		"stop copying shard %d to %s", shard, p.byID[replica.Node].Name)
}

func (p *planner) setQuotas(quotas []int) {
	p.take(func(l *meta.Layout) {
		for i, quota := range quotas {
			l.Shards[i].Quota = quota
		}
	}, "share the slots out among %d shards", len(quotas))
}

func (p *planner) moveSlots(from, to slots.Shard, n int) {
	p.take(func(l *meta.Layout) { l.BeginMove(from, to, n) }, "move slots from shard %d to shard %d, with %d to go", from, to, n)
}

func (p *planner) preferLeader(shard slots.Shard, n *node) {
	p.take(func(l *meta.Layout) { l.PreferLeader(shard, n.ID) }, "let %s lead shard %d", n.Name, shard)
}

func (p *planner) carryOnFrom(shard slots.Shard, survivor group.ReplicaID) {
	p.take(func(l *meta.Layout) { l.CarryOn(shard, survivor) },
		"carry shard %d on from %s alone, as its majority is gone; its latest writes may be lost", shard, p.byID[survivor.Node].Name)
}

func (p *planner) refound(shard slots.Shard, holders []*node) {
	ids, names := identify(holders)
	p.take(func(l *meta.Layout) { l.Refound(shard, ids) }, "start shard %d again, empty, on %v, as no replica is left", shard, names)
}
