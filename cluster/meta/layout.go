package meta

import (
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

// Clone returns a layout on which the methods below may be called. They replace
// a shard's slices and never write into them, so those stay shared.
func (l *Layout) Clone() *Layout {
	clone := *l
	clone.Members, clone.Shards, clone.Moves = slices.Clone(l.Members), slices.Clone(l.Shards), slices.Clone(l.Moves)
	return &clone
}

// Holds reports whether a node has a replica of any shard.
func (l *Layout) Holds(node peer.NodeID) bool { return l.ReplicasOn(node) > 0 }

// ReplicasOn counts a node's replicas of shards.
func (l *Layout) ReplicasOn(node peer.NodeID) (n int) {
	for i := range l.Shards {
		if slices.ContainsFunc(l.Shards[i].Replicas, func(r group.ReplicaID) bool { return r.Node == node }) {
			n++
		}
	}
	return n
}

// MoveOf returns the move of which a shard is the source or the target.
func (l *Layout) MoveOf(shard slots.Shard) (Move, bool) {
	return find(l.Moves, func(m Move) bool { return m.From == shard || m.To == shard })
}

// Changing reports whether the shard's leader has replicas to add or drop.
func (s Shard) Changing() bool {
	return len(s.Joining)+len(s.Leaving)+len(s.Lost) > 0 || s.Recovering || s.Survivor != group.ReplicaID{}
}

// Voters returns the replicas whose votes Raft counts, as far as the layout knows.
func (s Shard) Voters() []group.ReplicaID {
	return append(without(s.Replicas, s.Joining...), s.Lost...)
}

// SlotCount returns the number of slots that the shard owns.
func (s Shard) SlotCount() (n int) {
	for _, r := range s.Ranges {
		n += r.Len()
	}
	return n
}

// Dismiss marks a member as leaving.
func (l *Layout) Dismiss(node peer.NodeID) {
	for i := range l.Members {
		if l.Members[i].ID == node {
			l.Members[i].Leaving = true
		}
	}
}

// Retire ends the membership of a node that holds no shard.
func (l *Layout) Retire(node peer.NodeID) {
	l.Members = slices.DeleteFunc(l.Members, func(m Member) bool { return m.ID == node })
}

// AddShard founds a shard without slots on the given nodes, its leader first.
func (l *Layout) AddShard(nodes []peer.NodeID) {
	l.Shards = append(l.Shards, Shard{})
	l.Refound(slots.Shard(len(l.Shards)), nodes)
}

// MoveReplica starts a replica of a shard on one node, in place of that on
// another. With zero for from, the shard gains a replica.
func (l *Layout) MoveReplica(id slots.Shard, from, to peer.NodeID) {
	s, replica := &l.Shards[id-1], l.mintReplica(to)
	s.Joining = append(slices.Clip(s.Joining), replica)
	s.Replicas = append(slices.Clone(s.Replicas), replica)
	if i := slices.IndexFunc(s.Replicas, func(r group.ReplicaID) bool { return r.Node == from }); i >= 0 {
		s.Leaving = append(slices.Clip(s.Leaving), s.Replicas[i])
		s.Replicas[i], s.Replicas[len(s.Replicas)-1] = replica, s.Replicas[i]
	}
}

// AbandonReplica turns back a replica that was joining a shard. Any whose place
// it was to take stay.
func (l *Layout) AbandonReplica(id slots.Shard, replica group.ReplicaID) {
	s := &l.Shards[id-1]
	s.Joining, s.Leaving = without(s.Joining, replica), []group.ReplicaID{replica}
	s.Replicas = append(without(s.Replicas, replica), replica)
}

// RenewReplica gives up a replica whose data is lost, for an empty one on its node.
func (l *Layout) RenewReplica(id slots.Shard, lost group.ReplicaID) {
	s := &l.Shards[id-1]
	i, leaving := slices.Index(s.Replicas, lost), slices.Contains(s.Leaving, lost)
	if i < 0 {
		return
	}
	if s.lose(lost); !leaving {
		renewed := l.mintReplica(lost.Node)
		s.Replicas, s.Joining = slices.Insert(s.Replicas, i, renewed), append(s.Joining, renewed)
	}
}

// lose takes a replica off the lists, which it leaves unshared.
func (s *Shard) lose(lost group.ReplicaID) {
	if !slices.Contains(s.Joining, lost) {
		s.Lost = append(slices.Clip(s.Lost), lost)
	}
	if s.Survivor == lost {
		s.Survivor = group.ReplicaID{}
	}
	s.Replicas, s.Joining, s.Leaving = without(s.Replicas, lost), without(s.Joining, lost), without(s.Leaving, lost)
}

// MayCarryOn reports whether a shard may give up writes to get a leader again.
func (l *Layout) MayCarryOn(shard Shard) bool { return l.Memory || shard.Recovering }

// CarryOn makes one replica the whole of a shard whose majority is gone.
func (l *Layout) CarryOn(id slots.Shard, survivor group.ReplicaID) {
	l.callOffMove(id)
	s := &l.Shards[id-1]
	s.Replicas, s.Survivor, s.Joining, s.Leaving, s.Lost = []group.ReplicaID{survivor}, survivor, nil, nil, nil
}

// CarriedOn records that a survivor has become its shard's only voter.
func (l *Layout) CarriedOn(id slots.Shard, survivor group.ReplicaID) {
	if s := &l.Shards[id-1]; s.Survivor == survivor {
		s.Survivor = group.ReplicaID{}
	}
}

// Refound starts a shard again, empty, on the given nodes.
func (l *Layout) Refound(id slots.Shard, nodes []peer.NodeID) {
	l.callOffMove(id)
	s := &l.Shards[id-1]
	*s = Shard{ID: id, Ranges: s.Ranges, Quota: s.Quota, FirstRanges: s.Ranges}
	for _, node := range nodes {
		s.Replicas = append(s.Replicas, l.mintReplica(node))
	}
	s.FirstVoters = s.Replicas
}

// callOffMove ends a shard's move with no slot moved.
func (l *Layout) callOffMove(shard slots.Shard) {
	if move, found := l.MoveOf(shard); found {
		l.FinishMove(move.ID, nil)
	}
}

// SettleReplicas records that a shard's Raft group is as its entry asked, unless
// the entry has changed since.
func (l *Layout) SettleReplicas(asked Shard) {
	s := &l.Shards[asked.ID-1]
	if slices.Equal(s.Replicas, asked.Replicas) && slices.Equal(s.Joining, asked.Joining) && slices.Equal(s.Leaving, asked.Leaving) && s.Survivor == asked.Survivor {
		s.Replicas, s.Joining, s.Leaving, s.Lost, s.Recovering = without(s.Replicas, s.Leaving...), nil, nil, nil, false
	}
}

// PreferLeader puts a shard's replica on a node first.
func (l *Layout) PreferLeader(id slots.Shard, node peer.NodeID) {
	s := &l.Shards[id-1]
	if replica, held := s.ReplicaOn(node); held {
		s.Replicas = append([]group.ReplicaID{replica}, without(s.Replicas, replica)...)
	}
}

// BeginMove asks for up to n slots to pass between two shards that have no move.
func (l *Layout) BeginMove(from, to slots.Shard, n int) {
	l.Placements++
	l.Moves = append(l.Moves, Move{ID: l.Placements, From: from, To: to, Slots: n})
}

// FinishMove ends a move, unless it has ended, and gives its target the slots
// that its source has released.
func (l *Layout) FinishMove(id uint64, moved []slots.Range) {
	i := slices.IndexFunc(l.Moves, func(m Move) bool { return m.ID == id })
	if i < 0 {
		return
	}
	from, to, set := &l.Shards[l.Moves[i].From-1], &l.Shards[l.Moves[i].To-1], slots.SetOf(moved...)
	from.Ranges, to.Ranges = slots.SetOf(from.Ranges...).Without(set).Ranges(), slots.SetOf(to.Ranges...).With(set).Ranges()
	l.Moves, l.Epoch = slices.Delete(l.Moves, i, i+1), l.Epoch+1
}

func without(replicas []group.ReplicaID, unwanted ...group.ReplicaID) []group.ReplicaID {
	return slices.DeleteFunc(slices.Clone(replicas), func(r group.ReplicaID) bool { return slices.Contains(unwanted, r) })
}
