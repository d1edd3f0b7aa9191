package placement

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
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

func newSimulation(t testing.TB, zones, fixedShards int, seed uint64) *simulation {
	s := &simulation{newWorld(t, "0", strings.Repeat("a ", max(fixedShards, 1))), rand.New(rand.NewPCG(seed, 0)), zones}
	s.layout.FixedShards = fixedShards > 0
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
		s := newSimulation(t, zones, 0, 1)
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

// costOfNewShards is what old nodes must receive when shards are made, however those
// are placed: each replica takes all of a shard's slots, and only one can be on each new node.
func costOfNewShards(from, to *meta.Layout) (copies int) {
	onOldNodes := to.Replicas
	for _, member := range to.Members {
		if _, old := from.Member(member.ID); !old {
			onOldNodes--
		}
	}
	for _, shard := range to.Shards[len(from.Shards):] {
		copies += min(shard.SlotCount(), slots.Count/len(to.Shards)) * max(onOldNodes, 0)
	}
	return copies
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
	for _, c := range []struct{ zones, fixedShards int }{{1, 0}, {3, 0}, {5, 0}, {3, min(5**simulatedNodes, meta.MaxShards)}} {
		s := newSimulation(t, c.zones, c.fixedShards, 2)
		events, newShards, share, fullest := 0, 0, 0, 0.0
		for s.copied = 0; len(s.present()) < *simulatedNodes; events++ {
			before, loads := s.layout.Clone(), s.loads()
			s.disturb()
			s.settle()
			s.checkSettled()
			newShards, share = newShards+costOfNewShards(before, s.layout), share+shareOfChanged(loads, s.loads())
			fullest = max(fullest, s.fullestInZone())
		}
		ratio := float64(s.copied) / float64(share+newShards)
		t.Logf("%+v, %d events: copied %.2f x the least, %.2f x the share of the nodes that came or went; fullest node %.3f x the mean",
			c, events, ratio, float64(s.copied)/float64(share), fullest)
		if ratio > 1.2 || fullest > 1.1 {
			t.Errorf("%+v: too much moved, or a node is too full", c)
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
	s := newSimulation(b, 3, 0, 1)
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
