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
					checkLayout(t, zones, terms{nodes, replicas, shards})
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
	// One letter for each member after the leader. A capital is reachable and caught up.
	// v: voter; n: non-voter; s: voter whose name has a new holder; -: not in the group.
	for members, want := range map[string]struct {
		action voterAction
		member int
	}{
		"-": {addNonvoter, 1}, "N": {}, "Nn": {}, "NN": {promote, 1}, "VN": {promote, 2},
		"VVN": {}, "VvN": {}, "VVNN": {promote, 3}, "VVVVN": {},
		"VsN": {promote, 3}, "VsV": {remove, 2}, "vsV": {}, "VSN": {},
	} {
		list := []Member{{ID: 1, Replica: group.ReplicaID{Node: 1}}}
		status := group.Status{Leader: list[0].Replica, Voters: []group.ReplicaID{list[0].Replica}}
		for i, letter := range members {
			id, up, kind := peer.NodeID(i+2), letter < 'a', letter|0x20
			member := Member{ID: id, Replica: group.ReplicaID{Node: id}}
			if kind == 's' {
				member.Successor = 99
			}
			if list = append(list, member); kind == '-' {
				continue
			}
			status.Followers = append(status.Followers, group.FollowerStatus{ID: member.Replica, Voter: kind != 'n', Reachable: up, CaughtUp: up})
			if kind != 'n' {
				status.Voters = append(status.Voters, member.Replica)
			}
		}
		action, replica := planVoters(list, status, func(peer.NodeID) bool { return false })
		if action != want.action || action != noAction && replica != list[want.member].Replica {
			t.Errorf("%s: got action %d on %v", members, action, replica)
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
