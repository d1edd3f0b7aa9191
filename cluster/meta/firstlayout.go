package meta

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

// newLayout draws up the founding record of a cluster.
func newLayout(founders []Member, terms terms) *Layout {
	var seed [8]byte
	_, _ = rand.Read(seed[:]) // documented never to fail
	l := &Layout{
		Cluster:  peer.NewClusterID(),
		HashSeed: binary.LittleEndian.Uint64(seed[:]),
		Replicas: terms.Replicas,
		Members:  alternateZones(founders),
		Epoch:    1,
		Memory:   terms.Memory,
	}
	voters := wantedVoters(len(founders))
	if len(founders) == 2 { // either disk must be enough to know the cluster by
		voters = 2
	}
	for i := range l.Members {
		member := &l.Members[i]
		if member.Replica = l.mintReplica(member.ID); i < voters {
			l.FirstVoters = append(l.FirstVoters, member.Replica)
		}
	}
	ranges := slots.Split(terms.Shards)
	for i, holders := range spread(l.Members, terms.Shards, min(terms.Replicas, len(founders))) {
		shard := Shard{ID: slots.Shard(i + 1), Ranges: []slots.Range{ranges[i]}, Quota: ranges[i].Len()}
		for _, holder := range holders {
			shard.Replicas = append(shard.Replicas, l.mintReplica(l.Members[holder].ID))
		}
		shard.FirstVoters, shard.FirstRanges = shard.Replicas, shard.Ranges
		l.Shards = append(l.Shards, shard)
	}
	return l
}

// alternateZones orders members so that each zone has its turn before any has another.
func alternateZones(members []Member) []Member {
	members = slices.SortedFunc(slices.Values(members), func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Name, b.Name))
	})
	turn, taken := map[peer.NodeID]int{}, map[string]int{}
	for _, member := range members {
		turn[member.ID] = taken[member.Zone]
		taken[member.Zone]++
	}
	slices.SortStableFunc(members, func(a, b Member) int { return turn[a.ID] - turn[b.ID] })
	return members
}

// spread returns for each shard the indexes of the members that hold it, leader
// first. Leaders go round the members. Each further replica goes to the zone that
// has the fewest of that shard, and there to the member that holds the least.
func spread(members []Member, shards, replicas int) [][]int {
	holders, load := make([][]int, shards), make([]int, len(members))
	for shard := range holders {
		holders[shard] = []int{shard % len(members)}
		load[shard%len(members)]++
	}
	for shard, chosen := range holders {
		inZone := map[string]int{members[chosen[0]].Zone: 1}
		for len(chosen) < replicas {
			var free []int
			for step := range members {
				if i := (shard + step) % len(members); !slices.Contains(chosen, i) {
					free = append(free, i)
				}
			}
			best := slices.MinFunc(free, func(a, b int) int {
				return cmp.Or(inZone[members[a].Zone]-inZone[members[b].Zone], load[a]-load[b])
			})
			chosen = append(chosen, best)
			inZone[members[best].Zone]++
			load[best]++
		}
		holders[shard] = chosen
	}
	return holders
}
