package status

import (
	"cmp"
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/placement"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/slots"
)

const inMemory = "memory"

// Build describes the cluster. Reports has an entry for each node that answered.
func Build(state *meta.State, members []meta.MemberStatus, reports map[peer.NodeID]Report) Cluster {
	cluster := Cluster{ID: state.Cluster.String(), Replicas: state.Replicas, Moves: []Move{}, Durability: "disk"}
	if state.Memory {
		cluster.Durability = inMemory
	}
	for _, member := range members {
		cluster.Nodes = append(cluster.Nodes, describeNode(member, reports))
	}
	slices.SortStableFunc(cluster.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, placed := range state.Shards {
		shard := describeShard(state, placed, reports)
		cluster.Shards = append(cluster.Shards, shard)
		cluster.Keys += shard.Keys
		cluster.Moves = append(cluster.Moves, movesOf(state, placed, shard)...)
	}
	cluster.MetadataLeader = metadataLeader(state, reports)
	cluster.diagnose()
	cluster.Settled = cluster.Settled && len(cluster.Moves) == 0 && followsLayout(state, reports) && !placement.Pending(&state.Layout)
	return cluster
}

func describeNode(member meta.MemberStatus, reports map[peer.NodeID]Report) Node {
	node := Node{
		Name: member.Name, ID: member.ID.String(), Zone: member.Zone, Address: member.Address,
		id: member.ID, State: Down, Proxy: member.Dataless, Former: member.Successor != 0, Leaving: member.Leaving, Gone: member.Gone,
	}
	report, answered := reports[member.ID]
	if answered {
		node.State, node.Vitals, node.metadataDown = Up, report.Vitals, report.MetadataDown
	} else if member.Connected {
		node.State = Silent
	}
	for _, replica := range report.Replicas {
		node.Replicas++
		if replica.Leading {
			node.Leads++
		}
		node.Keys += replica.Keys()
		node.UsedBytes += replica.Stats.UsedBytes
	}
	return node
}

// Keys counts the keys in the databases that clients can select.
func (r Replica) Keys() (keys int) {
	for _, count := range r.Stats.Keys[:keyspace.Databases] {
		keys += count
	}
	return keys
}

func (r Report) replicaOf(shard slots.Shard) (Replica, bool) {
	if i := slices.IndexFunc(r.Replicas, func(r Replica) bool { return r.Shard == shard }); i >= 0 {
		return r.Replicas[i], true
	}
	return Replica{}, false
}

func describeShard(state *meta.State, placed meta.Shard, reports map[peer.NodeID]Report) Shard {
	best, bestID := foremost(placed, reports)
	shard := Shard{ID: placed.ID, Slots: placed.Ranges, Term: best.Raft.Term, LogIndex: best.Raft.LastIndex, Keys: best.Keys(), UsedBytes: best.Stats.UsedBytes}
	shard.lost = len(placed.Lost)
	for index, keys := range best.Stats.Keys[:keyspace.Databases] {
		if keys > 0 {
			shard.Databases = append(shard.Databases, Database{index, keys, best.Stats.Expires[index]})
		}
	}
	for _, id := range placed.Replicas {
		member, _ := state.Member(id.Node)
		described := Copy{Node: member.Name, NodeID: id.Node.String(), State: Behind}
		replica, running := reports[id.Node].replicaOf(placed.ID)
		follower := followerOf(best.Raft, id)
		described.Lag = follower.Lag
		switch {
		case slices.Contains(placed.Joining, id) && !slices.Contains(best.Raft.Voters, id):
			described.State = Joining
		case !running:
			described.State = Missing
		case id == bestID && best.Leading:
			described.State, shard.Leader = Leading, member.Name
		case !slices.Contains(best.Raft.Voters, id):
			described.State = Joining
		case replica.CaughtUp && follower.Reachable:
			described.State = Following
		}
		shard.Replicas = append(shard.Replicas, described)
	}
	return shard
}

// foremost returns the replica whose view counts. Reports are not taken at one
// instant, so two may claim to lead: the later term is right.
func foremost(placed meta.Shard, reports map[peer.NodeID]Report) (best Replica, bestID group.ReplicaID) {
	for _, id := range placed.Replicas {
		replica, running := reports[id.Node].replicaOf(placed.ID)
		if running && (bestID == group.ReplicaID{} || outranks(replica, best)) {
			best, bestID = replica, id
		}
	}
	return best, bestID
}

func outranks(a, b Replica) bool {
	if a.Leading != b.Leading {
		return a.Leading
	}
	return cmp.Or(cmp.Compare(a.Raft.Term, b.Raft.Term), cmp.Compare(a.Raft.AppliedIndex, b.Raft.AppliedIndex)) > 0
}

func followerOf(leader group.Status, id group.ReplicaID) group.FollowerStatus {
	if i := slices.IndexFunc(leader.Followers, func(f group.FollowerStatus) bool { return f.ID == id }); i >= 0 {
		return leader.Followers[i]
	}
	return group.FollowerStatus{}
}

// metadataLeader trusts what a node says of itself, or else of one that did not answer.
func metadataLeader(state *meta.State, reports map[peer.NodeID]Report) (name string) {
	for node, report := range reports {
		if node == report.MetadataLeader {
			return nameOf(state, node)
		} else if _, answered := reports[report.MetadataLeader]; !answered {
			name = max(name, nameOf(state, report.MetadataLeader))
		}
	}
	return name
}
