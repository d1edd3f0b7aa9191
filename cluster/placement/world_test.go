package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

// world stands in for a cluster: it carries steps out, and counts what they copy.
type world struct {
	t      testing.TB
	layout *meta.Layout
	seen   Observation
	lastID peer.NodeID
	// copied counts each slot that a replica receives.
	copied int
	// abandoned has the replicas that were turned back before they had a vote.
	abandoned map[group.ReplicaID]bool
}

// newWorld makes nodes named a, b, c and so on, in zones with a letter each, and
// equal shards on the nodes that each word names.
func newWorld(t testing.TB, zones, shards string) *world {
	w := &world{t: t, layout: &meta.Layout{Replicas: 3}, seen: Observation{Health: map[peer.NodeID]Health{}}, abandoned: map[group.ReplicaID]bool{}}
	for _, zone := range zones {
		w.join(strings.Trim(string(zone), "-"))
	}
	words := strings.Fields(shards)
	for i, r := range slots.Split(len(words)) {
		var holders []peer.NodeID
		for _, name := range words[i] {
			holders = append(holders, idOf(name))
		}
		w.layout.AddShard(holders)
		w.layout.Shards[i].Ranges, w.layout.Shards[i].Quota = []slots.Range{r}, r.Len()
	}
	return w
}

func idOf(name rune) peer.NodeID { return peer.NodeID(name - 'a' + 1) }

func (w *world) join(zone string) {
	name := fmt.Sprint("n", w.lastID)
	if w.lastID < 26 {
		name = string(rune('a' + w.lastID))
	}
	w.lastID++
	w.layout.Members = append(w.layout.Members, meta.Member{ID: w.lastID, Name: name, Zone: zone})
}

func (w *world) mark(health Health, names string) {
	for _, name := range names {
		w.seen.Health[idOf(name)] = health
	}
}

func (w *world) plan() (whats []string) {
	for _, step := range Plan(w.layout, w.seen) {
		step.Apply(w.layout)
		whats = append(whats, step.What)
	}
	return whats
}

// carryOut finishes those changes under way that pick chooses, as the shards'
// leaders would, and reports whether any could have been.
func (w *world) carryOut(pick func() bool) (possible bool) {
	for _, shard := range w.layout.Shards {
		stuck := slices.ContainsFunc(shard.Joining, func(r group.ReplicaID) bool { return w.seen.Health[r.Node] != Up })
		if shard.Changing() && !stuck && w.tolerance(shard).nodes >= 0 {
			if possible = true; pick() {
				w.copied += len(shard.Joining) * shard.SlotCount()
				w.layout.SettleReplicas(shard)
			}
		}
	}
	for _, move := range slices.Clone(w.layout.Moves) {
		from, to := w.layout.Shards[move.From-1], w.layout.Shards[move.To-1]
		if w.tolerance(from).nodes >= 0 && w.tolerance(to).nodes >= 0 {
			if possible = true; pick() {
				w.copied += move.Slots * len(to.Replicas)
				w.layout.FinishMove(move.ID, slots.SetOf(from.Ranges...).Last(move.Slots).Ranges())
			}
		}
	}
	return possible
}

// tolerance says how many more nodes a shard can lose, and how many of its
// running voters the loss of one zone would leave.
type tolerance struct{ nodes, afterZone int }

func (w *world) tolerance(shard meta.Shard) tolerance {
	voters, up, inZone, crowd := 0, 0, map[string]int{}, 0
	for _, replica := range shard.Replicas {
		if slices.Contains(shard.Joining, replica) || w.abandoned[replica] {
			continue
		}
		if voters++; w.seen.Health[replica.Node] == Up {
			member, _ := w.layout.Member(replica.Node)
			up++
			inZone[member.Zone]++
			crowd = max(crowd, inZone[member.Zone])
		}
	}
	return tolerance{up - voters/2 - 1, up - crowd}
}

// round plans and carries out once. It fails if a shard, or a slot that moves,
// is less safe than before.
func (w *world) round(pick func() bool) (active bool) {
	w.t.Helper()
	before := w.layout.Clone()
	active = len(w.plan()) > 0
	for i, shard := range before.Shards {
		for _, replica := range shard.Joining {
			w.abandoned[replica] = slices.Contains(w.layout.Shards[i].Leaving, replica)
		}
	}
	for _, move := range w.layout.Moves {
		_, old := before.MoveOf(move.From)
		from, to := w.tolerance(w.layout.Shards[move.From-1]), w.tolerance(w.layout.Shards[move.To-1])
		if !old && (to.nodes < from.nodes || to.afterZone < from.afterZone) {
			w.t.Fatalf("%+v takes slots from a shard with %+v to one with %+v", move, from, to)
		}
	}
	var was []tolerance
	planned := w.layout.Clone()
	for _, shard := range planned.Shards {
		was = append(was, w.tolerance(shard))
	}
	active = w.carryOut(pick) || active
	for i, shard := range planned.Shards {
		if !shard.Changing() {
			continue
		}
		if now := w.tolerance(w.layout.Shards[i]); now.nodes < was[i].nodes || now.afterZone < was[i].afterZone {
			w.t.Fatalf("shard %+v went from %+v to %+v", shard, was[i], now)
		}
	}
	return active
}

func (w *world) settle() {
	w.t.Helper()
	for rounds := 0; w.round(func() bool { return true }); rounds++ {
		if rounds > 2000 {
			w.t.Fatalf("no end to the moves: %v", w.plan())
		}
	}
}

// loads returns the slots in each node's replicas.
func (w *world) loads() map[peer.NodeID]int {
	loads := map[peer.NodeID]int{}
	for _, member := range w.layout.Members {
		loads[member.ID] = 0
	}
	for _, shard := range w.layout.Shards {
		for _, replica := range shard.Replicas {
			loads[replica.Node] += shard.SlotCount()
		}
	}
	return loads
}

// fullest returns the largest load over the mean.
func (w *world) fullest() float64 {
	most, total := 0, 0
	for _, load := range w.loads() {
		most, total = max(most, load), total+load
	}
	return float64(most*len(w.layout.Members)) / float64(total)
}
