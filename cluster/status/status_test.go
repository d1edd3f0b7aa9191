package status

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/slots"
)

// scene is a cluster in which node i is named "ni" and leads shard i, and every
// node holds every shard.
type scene struct {
	state   meta.State
	reports map[peer.NodeID]Report
	linked  map[peer.NodeID]bool
}

func newScene(nodes int) *scene {
	s := &scene{reports: map[peer.NodeID]Report{}, linked: map[peer.NodeID]bool{}}
	s.state.Layout = meta.Layout{Cluster: 7, HashSeed: 123456789, Replicas: 3}
	var voters []group.ReplicaID
	var followers []group.FollowerStatus
	for i := 1; i <= nodes; i++ {
		id := group.ReplicaID{Node: peer.NodeID(i)}
		voters, followers = append(voters, id), append(followers, group.FollowerStatus{ID: id, Voter: true, Reachable: true, CaughtUp: true})
		s.state.Members = append(s.state.Members, meta.Member{ID: id.Node, Name: fmt.Sprint("n", i)})
		s.linked[id.Node] = true
	}
	ranges := map[slots.Shard][]slots.Range{}
	for i, owned := range slots.Split(nodes) {
		shard := slots.Shard(i + 1)
		ranges[shard] = []slots.Range{owned}
		s.state.Shards = append(s.state.Shards, meta.Shard{ID: shard, Ranges: ranges[shard], Quota: owned.Len(), Replicas: slices.Concat(voters[i:], voters[:i])})
		for _, id := range voters {
			replica := Replica{Shard: shard, ID: id, Share: slots.SetOf(owned).Share(), Leading: int(id.Node) == i+1, CaughtUp: true, Raft: group.Status{Term: 2, Voters: voters}}
			replica.Raft.Followers = append(replica.Raft.Followers, followers...)
			replica.Stats.Keys[0], replica.Stats.Keys[5], replica.Stats.Keys[keyspace.Databases] = 10, 1, 1000
			s.reports[id.Node] = Report{Replicas: append(s.reports[id.Node].Replicas, replica), MetadataLeader: 1}
		}
	}
	s.state.Slots, _ = slots.NewMap(1, ranges)
	return s
}

func (s *scene) replica(node peer.NodeID, shard int) *Replica {
	return &s.reports[node].Replicas[shard-1]
}

func (s *scene) lose(node peer.NodeID) {
	delete(s.reports, node)
	delete(s.linked, node)
}

func (s *scene) build() Cluster {
	var members []meta.MemberStatus
	for _, member := range s.state.Members {
		members = append(members, meta.MemberStatus{Member: member, Address: member.Name + ":7946", Connected: s.linked[member.ID]})
	}
	return Build(&s.state, members, s.reports)
}

func TestDiagnosis(t *testing.T) {
	for name, c := range map[string]struct {
		nodes  int
		change func(*scene)
		health Health
		says   []string
	}{
		"all is well": {3, func(*scene) {}, Healthy, nil},
		"one node":    {1, func(*scene) {}, Healthy, []string{"Start 2 more nodes"}},
		"a leader has just died": {3, func(s *scene) { s.lose(3) }, Unavailable,
			[]string{"election is under way for shard 3", "n3 is down or unreachable; it was last at n3:7946"}},
		"its shard has a new leader": {3, func(s *scene) { s.lose(3); s.replica(1, 3).Leading = true }, Degraded,
			[]string{"n3 is down"}},
		"a majority is gone": {3, func(s *scene) { s.lose(2); s.lose(3); s.replica(1, 1).Leading = false }, Unavailable,
			[]string{"shards 1, 2 and 3 answer to elect a leader, so 100% of the slots are not served. Bring back n2 and n3", "n2 is down", "n3 is down"}},
		"a node stalls": {3, func(s *scene) { delete(s.reports, 3); s.replica(1, 3).Leading = true }, Degraded,
			[]string{"n3 is connected"}},
		"a follower lags": {3, func(s *scene) { s.replica(2, 1).CaughtUp = false }, Degraded, []string{"n2 is catching up on shard 1."}},
		"a leader cannot reach a follower": {3, func(s *scene) { s.replica(1, 1).Raft.Followers[2].Reachable = false }, Degraded,
			[]string{"n3 is catching up on shard 1."}},
		"a replica is not open": {3, func(s *scene) { s.reports[1] = Report{Replicas: s.reports[1].Replicas[:2], MetadataLeader: 1} }, Degraded,
			[]string{"n1 is up, but does not run its replica of shard 3"}},
		"a new node has no data yet": {1, func(s *scene) {
			s.state.Members, s.reports[2] = append(s.state.Members, meta.Member{ID: 2, Name: "n2"}), Report{}
		}, Degraded, []string{"fewer than 2 replicas of shard 1", "Start 1 more node "}},
		"a proxy is no node": {1, func(s *scene) {
			s.state.Members, s.reports[2] = append(s.state.Members, meta.Member{ID: 2, Name: "p", Dataless: true}), Report{}
		}, Healthy, []string{"Start 2 more nodes"}},
		"a proxy has died": {3, func(s *scene) {
			s.state.Members = append(s.state.Members, meta.Member{ID: 4, Name: "p", Dataless: true})
		}, Healthy, []string{"The proxy p does not answer"}},
		"two of three share a zone": {3, func(s *scene) { s.state.Members[0].Zone, s.state.Members[2].Zone = "east", "east" }, Healthy,
			[]string{"zone east, whose loss would stop shards 1, 2 and 3"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(c.nodes)
			c.change(s)
			got := s.build()
			if got.Health != c.health || got.Settled != (c.health == Healthy) || len(got.Problems) != len(c.says) {
				t.Fatalf("got %s, settled %v, %q", got.Health, got.Settled, got.Problems)
			}
			for i, problem := range got.Problems {
				if !strings.Contains(problem.What+" "+problem.Action, c.says[i]) {
					t.Errorf("%q does not say %q", problem, c.says[i])
				}
			}
		})
	}
}

func TestMovesAreShownAndAreNoWeakness(t *testing.T) {
	s := newScene(3)
	s.state.Members, s.reports[4] = append(s.state.Members, meta.Member{ID: 4, Name: "n4"}), Report{}
	if got := s.build(); got.Settled || len(got.Moves) > 0 {
		t.Errorf("before the first move: settled %v, %v", got.Settled, got.Moves)
	}
	s.state.MoveReplica(1, 2, 4)
	s.state.BeginMove(2, 3, 100)
	s.replica(3, 3).Leading, s.replica(1, 3).Leading = false, true
	want := []Move{
		{ReplicaMove, 1, "n2", "n4", "Shard 1 is moving from n2 to n4."},
		{SlotMove, 2, "2", "3", "Shard 2 is handing slots to shard 3, with 100 to go."},
		{LeaderMove, 3, "n1", "n3", "The lead of shard 3 is passing from n1 to n3."},
	}
	if got := s.build(); got.Settled || got.Health != Healthy || !slices.Equal(got.Moves, want) {
		t.Errorf("%s, settled %v, %v, %v", got.Health, got.Settled, got.Moves, got.Problems)
	}
}

func TestOfTwoLeadersTheLaterCounts(t *testing.T) {
	s := newScene(3)
	s.replica(2, 1).Leading, s.replica(2, 1).Raft.Term = true, 3
	if shard := s.build().Shards[0]; shard.Leader != "n2" || shard.Term != 3 {
		t.Errorf("got %+v", shard)
	}
}

func TestCountsLeaveOutSequencesAndTheJSONHoldsNoSeed(t *testing.T) {
	cluster := newScene(3).build()
	if cluster.Keys != 33 || cluster.Nodes[0].Keys != 33 || cluster.Shards[0].Keys != 11 || len(cluster.Shards[0].Databases) != 2 {
		t.Errorf("got %+v", cluster)
	}
	if text, err := json.Marshal(cluster); err != nil || strings.Contains(string(text), "123456789") {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestALongListIsCutShort(t *testing.T) {
	if got := list(strings.Fields("a b c d e f g h i j")); got != "a, b, c, d, e, f, g and 3 others" {
		t.Error(got)
	}
}
