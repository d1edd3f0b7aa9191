package placement

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

var simulatedNodes = flag.Int("nodes", 40, "the size to which the simulated clusters grow")

type simulation struct {
	*world
	random *rand.Rand
	zones  int
}

func newSimulation(t testing.TB, zones int, seed uint64) *simulation {
	s := &simulation{newWorld(t, "0", "a"), rand.New(rand.NewPCG(seed, 0)), zones}
	for range 5 {
		s.add()
	}
	s.settle()
	return s
}

func (s *simulation) present() []meta.Member {
	return slices.DeleteFunc(slices.Clone(s.layout.Members), func(m meta.Member) bool { return m.Outgoing() || s.seen.Health[m.ID] != Up })
}

func (s *simulation) inZone(zone string) (n int) {
	for _, member := range s.present() {
		if member.Zone == zone {
			n++
		}
	}
	return n
}

// add starts a node in the smallest zone, as an operator would.
func (s *simulation) add() {
	smallest := "0"
	for zone := range s.zones {
		if name := fmt.Sprint(zone); s.inZone(name) < s.inZone(smallest) {
			smallest = name
		}
	}
	s.join(smallest)
}

// disturb starts a few nodes, or loses or drains one that the cluster can spare.
func (s *simulation) disturb() {
	present := s.present()
	victim := present[s.random.IntN(len(present))]
	spare := len(present) > 6 && s.inZone(victim.Zone) > 1 && !slices.ContainsFunc(s.layout.Shards, func(shard meta.Shard) bool {
		_, held := shard.ReplicaOn(victim.ID)
		return held && s.tolerance(shard).nodes < 1
	})
	switch choice := s.random.IntN(6); {
	case choice == 0 && spare:
		s.seen.Health[victim.ID] = Gone
	case choice == 1 && spare && CheckRemoval(s.layout, s.seen, victim.ID) == nil:
		s.layout.Dismiss(victim.ID)
	default:
		for range 1 + s.random.IntN(2) {
			s.add()
		}
	}
}

func (s *simulation) checkSettled() {
	s.t.Helper()
	owned := 0
	for _, shard := range s.layout.Shards {
		owned += shard.SlotCount()
		if got := s.tolerance(shard); len(shard.Replicas) != 3 || got.nodes != 1 || s.zones >= 3 && got.afterZone != 2 {
			s.t.Fatalf("shard %+v has %+v", shard, got)
		}
	}
	if owned != slots.Count || Pending(s.layout) || len(s.present()) != len(s.layout.Members) || len(s.layout.Shards) < len(s.layout.Members) {
		s.t.Fatalf("not settled: %d slots in %d shards on %d nodes", owned, len(s.layout.Shards), len(s.layout.Members))
	}
}

// Nodes come and go while earlier moves are half done.
func TestSimulatedTurmoilConvergesAndNeverWeakensAShard(t *testing.T) {
	for _, zones := range []int{1, 3, 5} {
		s := newSimulation(t, zones, 1)
		for len(s.present()) < *simulatedNodes {
			for range 6 {
				s.disturb()
				for range s.random.IntN(8) {
					s.round(func() bool { return s.random.IntN(2) == 0 })
				}
			}
			s.settle()
			s.checkSettled()
		}
	}
}

// leastCopies is a lower bound on the slots that replicas must receive on any way
// from one layout to another with the same sizes of shards and loads of nodes.
// Each replica of a shard that grows needs the new slots. Whatever else a node
// gains must come in whole replicas, as must all that the nodes which left held.
func leastCopies(from, to *meta.Layout) int {
	grown, gained, left := 0, map[peer.NodeID]int{}, 0
	for i, shard := range to.Shards {
		kept := 0
		if i < len(from.Shards) {
			kept = min(from.Shards[i].SlotCount(), shard.SlotCount())
			for j, replica := range from.Shards[i].Replicas {
				gained[replica.Node] -= kept
				gained[shard.Replicas[j].Node] += kept
				if _, stays := to.Member(replica.Node); !stays {
					left += kept
				}
			}
		}
		grown += (shard.SlotCount() - kept) * len(shard.Replicas)
	}
	whole := 0
	for _, n := range gained {
		whole += max(n, 0)
	}
	return grown + max(whole, left)
}

// shareOfChanged is the load of the nodes that are in only one of two layouts.
// No scheme could copy less, even one without shards.
func shareOfChanged(before, after map[peer.NodeID]int) (share int) {
	for _, pair := range [][2]map[peer.NodeID]int{{before, after}, {after, before}} {
		for node, load := range pair[0] {
			if _, both := pair[1][node]; !both {
				share += load
			}
		}
	}
	return share
}

func TestSimulatedGrowthMovesLittle(t *testing.T) {
	for _, zones := range []int{1, 3, 5} {
		s := newSimulation(t, zones, 2)
		events, least, share, fullest := 0, 0, 0, 0.0
		for s.copied = 0; len(s.present()) < *simulatedNodes; events++ {
			before, loads := s.layout.Clone(), s.loads()
			s.disturb()
			s.settle()
			s.checkSettled()
			least, share = least+leastCopies(before, s.layout), share+shareOfChanged(loads, s.loads())
			fullest = max(fullest, s.fullestInZone())
		}
		ratio := float64(s.copied) / float64(least)
		t.Logf("%d zones, %d events: copied %.2f x the least for such shards, %.2f x the share of the nodes that came or went; fullest node %.3f x the mean",
			zones, events, ratio, float64(s.copied)/float64(share), fullest)
		if ratio > 1.2 || fullest > 1.1 {
			t.Errorf("%d zones: too much moved, or a node is too full", zones)
		}
	}
}

// fullestInZone is fullest, but a zone whose nodes must hold more than their
// share, to keep replicas apart, goes by its own mean.
func (s *simulation) fullestInZone() (fullest float64) {
	loads, mean := s.loads(), float64(3*slots.Count)/float64(len(s.layout.Members))
	for _, member := range s.layout.Members {
		fair := mean
		if s.zones == 3 {
			fair = max(mean, slots.Count/float64(s.inZone(member.Zone)))
		}
		fullest = max(fullest, float64(loads[member.ID])/fair)
	}
	return fullest
}

// BenchmarkPlan times the plan of a settled cluster of -nodes nodes, which its
// metadata leader makes several times a second, and sizes its layout.
func BenchmarkPlan(b *testing.B) {
	s := newSimulation(b, 3, 1)
	for len(s.layout.Members) < *simulatedNodes {
		s.add()
		s.settle()
	}
	for b.Loop() {
		Plan(s.layout, s.seen)
	}
	encoded, _ := json.Marshal(s.layout)
	b.ReportMetric(float64(len(encoded)), "layout-bytes")
}
