// Package steward runs the cluster. On whichever node leads the metadata group it
// observes the members, asks package placement for the next steps, and writes them
// into the layout, from which each node and each shard's leader takes its own work.
// It keeps nothing that a successor would miss.
package steward

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/placement"
	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/slots"
)

const (
	stepTimeout = 5 * time.Second
	// These count election timeouts. calmAfter lets nodes that start together
	// arrive before anything moves, and leaderlessAfter outlasts an election.
	calmAfter       = 3
	leaderlessAfter = 4
)

// Steward is one node's part in running the cluster.
type Steward struct {
	Meta *meta.Cluster
	// Reports asks the nodes about their replicas.
	Reports func(context.Context) map[peer.NodeID]status.Report
	// Memory returns nil if the cluster evicts to fit its budgets.
	Memory          func() *placement.Memory
	ElectionTimeout time.Duration
	Logger          *slog.Logger

	cancel  context.CancelFunc
	running sync.WaitGroup
}

// watch is what a steward has seen during one reign.
type watch struct {
	health    map[peer.NodeID]placement.Health
	changedAt time.Time
	// leaderless says since when each shard has had no leader, and with which replicas.
	leaderless map[slots.Shard]outage
}

type outage struct {
	since    time.Time
	replicas []group.ReplicaID
}

// Start has the steward plan whenever this node leads the metadata group.
func (s *Steward) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	s.running.Go(func() { s.run(ctx) })
}

// Stop undoes Start, if there was one.
func (s *Steward) Stop() {
	if s.cancel != nil {
		s.cancel()
	}
	s.running.Wait()
}

func (s *Steward) run(ctx context.Context) {
	for {
		reign, err := s.Meta.Lead(ctx)
		if err != nil || ctx.Err() != nil {
			return
		}
		for w := new(watch); ctx.Err() == nil && s.Meta.Group().Reign() == reign; {
			state := s.Meta.State()
			s.step(ctx, state, w)
			select {
			case <-ctx.Done():
			case <-state.Changed():
			case <-time.After(s.ElectionTimeout / 2):
			}
		}
	}
}

func (s *Steward) step(ctx context.Context, state *meta.State, w *watch) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	seen := s.observe()
	if !maps.Equal(seen.Health, w.health) {
		w.health, w.changedAt = seen.Health, time.Now()
	}
	seen.Restless = time.Since(w.changedAt) < calmAfter*s.ElectionTimeout
	seen.Leaderless = s.findLeaderless(ctx, state, w)
	steps := placement.Plan(&state.Layout, seen)
	if len(steps) == 0 {
		return
	}
	err := s.Meta.Amend(ctx, func(l *meta.Layout) error {
		if l.Version != state.Version {
			return meta.ErrConflict // what was seen belongs to the older layout
		}
		for _, step := range steps {
			step.Apply(l)
		}
		return nil
	})
	for i := 0; i < len(steps) && err == nil; i++ {
		s.Logger.Info("placement", "step", steps[i].What)
	}
}

// Shortages returns the shards whose repair waits for memory. Any node may call it.
func (s *Steward) Shortages() []placement.Shortage {
	return placement.Shortages(&s.Meta.State().Layout, s.observe())
}

func (s *Steward) observe() placement.Observation {
	seen := placement.Observation{Health: map[peer.NodeID]placement.Health{}, Voters: s.Meta.Group().Status().Voters, Memory: s.Memory()}
	for _, member := range s.Meta.Members() {
		switch {
		case member.Connected:
			seen.Health[member.ID] = placement.Up
		case member.Gone:
			seen.Health[member.ID] = placement.Gone
		default:
			seen.Health[member.ID] = placement.Away
		}
	}
	return seen
}

// findLeaderless asks the nodes only if a shard that may carry on has lost something.
func (s *Steward) findLeaderless(ctx context.Context, state *meta.State, w *watch) map[slots.Shard][]placement.Remnant {
	var reports map[peer.NodeID]status.Report
	found, outages := map[slots.Shard][]placement.Remnant{}, map[slots.Shard]outage{}
	for _, shard := range state.Shards {
		absent := slices.ContainsFunc(shard.Replicas, func(r group.ReplicaID) bool { return w.health[r.Node] != placement.Up })
		if !state.MayCarryOn(shard) || !absent && !shard.Changing() {
			continue
		}
		if reports == nil {
			ctx, cancel := context.WithTimeout(ctx, leaderlessAfter*s.ElectionTimeout)
			reports = s.Reports(ctx)
			cancel()
		}
		remnants, led := remnantsOf(shard, reports)
		if led {
			continue
		}
		o := w.leaderless[shard.ID]
		if !slices.Equal(o.replicas, shard.Replicas) {
			o = outage{time.Now(), shard.Replicas}
		}
		if outages[shard.ID] = o; time.Since(o.since) >= leaderlessAfter*s.ElectionTimeout {
			found[shard.ID] = remnants
		}
	}
	w.leaderless = outages
	return found
}

func remnantsOf(shard meta.Shard, reports map[peer.NodeID]status.Report) (remnants []placement.Remnant, led bool) {
	for _, id := range shard.Replicas {
		for _, replica := range reports[id.Node].Replicas {
			if replica.Shard == shard.ID && replica.ID == id {
				remnants, led = append(remnants, placement.Remnant{ID: id, Raft: replica.Raft}), led || replica.Leading
			}
		}
	}
	return remnants, led
}
