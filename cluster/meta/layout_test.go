package meta

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
)

func TestLayoutSpreadsEvenly(t *testing.T) {
	for nodes := 1; nodes <= 12; nodes++ {
		for zones := 1; zones <= 4; zones++ {
			for _, shards := range []int{1, 2, nodes, nodes + 1, 2 * nodes, 16} {
				for _, replicas := range []int{1, 2, 3, 5} {
					checkLayout(t, zones, terms{Founders: nodes, Replicas: replicas, Shards: shards})
				}
			}
		}
	}
}

func checkLayout(t *testing.T, zones int, terms terms) {
	var founders []Member
	leads, holds := map[peer.NodeID]int{}, map[peer.NodeID]int{}
	for i := range terms.Founders {
		id := peer.NodeID(i + 1)
		founders = append(founders, Member{ID: id, Name: fmt.Sprint(i), Zone: fmt.Sprint(i % zones)})
		leads[id], holds[id] = 0, 0
	}
	layout := newLayout(founders, terms)
	replicas := min(terms.Replicas, terms.Founders)
	for _, shard := range layout.Shards {
		leads[shard.Replicas[0].Node]++
		inZones, onNodes := map[string]bool{}, map[peer.NodeID]bool{}
		for _, replica := range shard.Replicas {
			holds[replica.Node]++
			inZones[founders[replica.Node-1].Zone], onNodes[replica.Node] = true, true
		}
		if len(onNodes) != replicas || len(inZones) != min(zones, replicas) {
			t.Errorf("%v, %d zones: shard %+v", terms, zones, shard)
		}
	}
	gap := func(counts map[peer.NodeID]int) int {
		sorted := slices.Sorted(maps.Values(counts))
		return sorted[len(sorted)-1] - sorted[0]
	}
	// Where zones differ in size, keeping replicas apart comes before an even load.
	if gap(leads) > 1 || terms.Founders%zones == 0 && gap(holds) > 1 {
		t.Errorf("%v, %d zones: leaders %v, replicas %v", terms, zones, leads, holds)
	}
}

func TestPlanVoters(t *testing.T) {
	// One letter for each member, of which the first leads. A capital is reachable and caught up.
	// v: voter; n: non-voter; p: dataless; -: not in the group; x: in the group, and no member;
	// s: voter that is to go, and holds a shard; e: the same, and holds none; l: connected non-voter that lags.
	for _, c := range []struct {
		members, zones string
		action         voterAction
		member         int
	}{
		{"V-", "", addNonvoter, 1}, {"VN", "", noAction, 0}, {"VNn", "", noAction, 0}, {"VNN", "", promote, 1},
		{"VVN", "", promote, 2}, {"VVVN", "", noAction, 0}, {"VVvN", "", noAction, 0}, {"VVVNN", "", promote, 3},
		{"VVVVVN", "", noAction, 0}, {"VPP", "", noAction, 0}, {"VVVVn", "", noAction, 0}, {"VVVV", "", remove, 1},
		{"VVsN", "", promote, 3}, {"VVsV", "", remove, 2}, {"VvsV", "", remove, 2}, {"VvSV", "", remove, 2},
		{"VvSv", "", noAction, 0}, {"VVs", "", noAction, 0}, {"VVe", "", remove, 2}, {"VvE", "", noAction, 0},
		{"EN", "", promote, 1}, {"EV", "", remove, 0}, {"En", "", noAction, 0}, {"VVVx", "", remove, 3},
		{"VVVN", "aabc", promote, 3}, {"VVVV", "aabc", remove, 1}, {"VVVN", "aabb", noAction, 0},
		{"VvVN", "aabc", noAction, 0}, {"VVVVVN", "aaabbc", promote, 5}, {"VVVVVV", "baaabc", remove, 1},
		{"VVel", "", noAction, 0}, {"VVen", "", remove, 2}, {"VEl", "", remove, 1},
	} {
		layout, status := &Layout{Shards: []Shard{{}}}, group.Status{Leader: group.ReplicaID{Node: 1}}
		var members []MemberStatus
		for i, letter := range c.members {
			id, up, kind := group.ReplicaID{Node: peer.NodeID(i + 1)}, letter < 'a', letter|0x20
			member := Member{ID: id.Node, Replica: id, Dataless: kind == 'p', Leaving: kind == 's' || kind == 'e'}
			if c.zones != "" {
				member.Zone = c.zones[i : i+1]
			}
			if kind != 'x' {
				members = append(members, MemberStatus{Member: member, Connected: kind == 'l'})
			}
			if kind == 's' {
				layout.Shards[0].Replicas = append(layout.Shards[0].Replicas, id)
			}
			if i > 0 && kind != '-' {
				status.Followers = append(status.Followers, group.FollowerStatus{ID: id, Voter: kind != 'n' && kind != 'p' && kind != 'l', Reachable: up, CaughtUp: up})
			}
		}
		action, replica := planVoters(layout, members, status)
		if action != c.action || action != noAction && int(replica.Node) != c.member+1 {
			t.Errorf("%s in zones %q: got action %d on %v", c.members, c.zones, action, replica)
		}
	}
}

func TestFoundersAreCountedByAddress(t *testing.T) {
	var probes []probe
	for _, p := range [][2]string{{"a", "127.0.0.1:1"}, {"a", "[::1]:1"}, {"all", "127.0.0.1:1"}, {"all", "127.0.0.2:1"}, {"all", "127.0.0.3:1"}, {"all", "127.0.0.4:1"}} {
		probes = append(probes, probe{seed: p[0], address: netip.MustParseAddrPort(p[1])})
	}
	var got []string
	for _, p := range firstAddresses(probes, 3) {
		got = append(got, p.address.String())
	}
	if !slices.Equal(got, []string{"127.0.0.1:1", "127.0.0.2:1", "127.0.0.3:1"}) {
		t.Error(got)
	}
}
