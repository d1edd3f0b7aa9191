package shard

import (
	"context"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/internal/fault"
)

const reshapeInterval = 50 * time.Millisecond

// reshape makes the Raft group what the layout says, whenever that is this
// replica's task. It goes by what it finds, so any leader can take over at any step.
func (r *replica) reshape() {
	for r.ctx.Err() == nil {
		state := r.host.Meta.State()
		var again <-chan time.Time
		if shard, _ := state.Shard(r.shard); shard.Changing() {
			if again = time.After(reshapeInterval); shard.Survivor == r.group.Self() || r.group.Reign() != nil {
				r.reshapeOnce()
			}
		}
		select {
		case <-r.ctx.Done():
		case <-state.Changed():
		case <-again:
		}
	}
}

func (r *replica) reshapeOnce() {
	ctx, cancel := context.WithTimeout(r.ctx, amendTimeout)
	defer cancel()
	// An old layout could undo what another leader has done since.
	err := r.host.Meta.Sync(ctx)
	if shard, _ := r.host.Meta.State().Shard(r.shard); err == nil {
		switch self := r.group.Self(); shard.Survivor {
		case group.ReplicaID{}:
			err = r.changeMembers(ctx, shard)
		case self:
			if err = r.group.CarryOn(ctx); err == nil {
				err = r.host.Meta.Amend(ctx, func(l *meta.Layout) error {
					l.CarriedOn(r.shard, self)
					return nil
				})
			}
		}
	}
	if err != nil {
		r.logger.Debug("a change of replicas must be tried again", "error", err)
	}
}

// changeMembers takes the next step. A voter goes only once every new replica
// votes, and only if most of those that stay are within reach.
func (r *replica) changeMembers(ctx context.Context, shard meta.Shard) error {
	status := r.group.Status()
	if r.group.Reign() == nil {
		return nil
	}
	wanted := slices.DeleteFunc(slices.Clone(shard.Replicas), func(id group.ReplicaID) bool { return slices.Contains(shard.Leaving, id) })
	unwanted := func(id group.ReplicaID) bool { return !slices.Contains(wanted, id) }
	if i := slices.IndexFunc(status.Nonvoters, unwanted); i >= 0 {
		return r.group.Remove(ctx, status.Nonvoters[i])
	}
	for _, id := range wanted {
		if !slices.Contains(status.Voters, id) && !slices.Contains(status.Nonvoters, id) {
			defer fault.Reach("replica-added")
			return r.group.AddNonvoter(ctx, id)
		}
	}
	if i := slices.IndexFunc(status.Followers, func(f group.FollowerStatus) bool { return !f.Voter && f.CaughtUp }); i >= 0 {
		defer fault.Reach("replica-promoted")
		return r.group.Promote(ctx, status.Followers[i].ID)
	}
	surplus := slices.DeleteFunc(slices.Clone(status.Voters), func(id group.ReplicaID) bool { return !unwanted(id) })
	switch {
	case len(status.Nonvoters) > 0:
		return nil
	case len(surplus) == 0:
		return r.host.Meta.SettleReplicas(ctx, shard)
	case unwanted(r.group.Self()):
		return r.group.HandOver(ctx, wanted...)
	}
	if i := slices.IndexFunc(surplus, status.KeepsMajorityWithout); i >= 0 {
		defer fault.Reach("replica-removed")
		return r.group.Remove(ctx, surplus[i])
	}
	return nil
}
