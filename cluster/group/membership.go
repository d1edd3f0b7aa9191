package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const voterPause = 2 * time.Millisecond

// CanHandOver reports whether this replica reigns and id is a reachable, caught-up voter.
func (g *Group) CanHandOver(id ReplicaID) bool {
	r := g.Reign()
	return r != nil && len(r.successors([]ReplicaID{id})) > 0
}

// successors returns the voters fit to lead, best first: among the given ones
// in their order, or else among all by lag.
func (r *Reign) successors(among []ReplicaID) []FollowerStatus {
	fit := slices.DeleteFunc(r.followerStatuses(), func(f FollowerStatus) bool {
		return !f.Voter || !f.CaughtUp || len(among) > 0 && !slices.Contains(among, f.ID)
	})
	slices.SortFunc(fit, func(a, b FollowerStatus) int {
		return cmp.Or(cmp.Compare(slices.Index(among, a.ID), slices.Index(among, b.ID)), cmp.Compare(a.Lag, b.Lag))
	})
	return fit
}

// HandOver passes leadership to the first of the given voters that is reachable
// and caught up, or to any such voter if none is given, and waits until it leads.
// ErrNotLeader and ErrNoSuccessor change nothing. Otherwise the reign ends, and
// if the successor fails the group holds an ordinary election.
func (g *Group) HandOver(ctx context.Context, among ...ReplicaID) error {
	r := g.Reign()
	if r == nil {
		return ErrNotLeader
	}
	fit := r.successors(among)
	if len(fit) == 0 {
		return ErrNoSuccessor
	}
	// Ending the reign also allows only one transfer a term. A second, to a
	// stalled peer, would leave Raft rejecting writes for good.
	if !r.end() {
		return ErrNotLeader
	}
	ctx, cancel := context.WithTimeout(ctx, 2*g.timeout)
	defer cancel()
	to := fit[0].ID
	err := g.outcome(ctx, func() raft.Future {
		transfer := g.raft.LeadershipTransferToServer(to.server(), to.address())
		if transfer.Error() != nil {
			r.deposed.Store(true) // a term whose lease was given up is of no more use
		}
		return transfer
	})
	if err == nil {
		err = g.await(ctx, func() bool {
			leader, known := g.Leader()
			return known && leader != g.config.Self
		})
	}
	if err != nil {
		return fmt.Errorf("hand group %d over to %v: %w", g.config.Group, to, err)
	}
	return nil
}

// AwaitVoters waits until every voter, not only a majority, has stored all that
// is committed now.
func (r *Reign) AwaitVoters(ctx context.Context) error {
	for committed := r.group.raft.CommitIndex(); !r.over(); {
		lags := func(id raft.ServerID) (behind bool) {
			if id != r.group.transport.self {
				r.note(id, func(f *follower) { behind = f.match < committed })
			}
			return behind
		}
		if !slices.ContainsFunc(r.group.voters(), lags) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(voterPause):
		}
	}
	return ErrNotLeader
}

// AddNonvoter starts replicating to id. Like the other changes it works on the
// leader only, waits for the change to commit, may be repeated, and may have
// taken effect despite an error.
func (g *Group) AddNonvoter(ctx context.Context, id ReplicaID) error {
	return g.outcome(ctx, func() raft.Future { return g.raft.AddNonvoter(id.server(), id.address(), 0, g.stallLimit()) })
}

// Promote gives a non-voter a vote. It refuses one that is not caught up, which
// could stall the group.
func (g *Group) Promote(ctx context.Context, id ReplicaID) error {
	r := g.Reign()
	if r == nil {
		return ErrNotLeader
	}
	ready := func(f FollowerStatus) bool { return f.ID == id && (f.Voter || f.CaughtUp) }
	if id != g.config.Self && !slices.ContainsFunc(r.followerStatuses(), ready) {
		return fmt.Errorf("replica %v of group %d is not a reachable, caught-up member", id, g.config.Group)
	}
	return g.outcome(ctx, func() raft.Future {
		// Raft sends the change before it counts the new voter, and ignores an
		// acknowledgement that comes between. If the majority needs that one, an idle
		// group could never commit this change or take another. One more entry mends it.
		defer g.proposeBarrier()
		return g.raft.AddVoter(id.server(), id.address(), 0, g.stallLimit())
	})
}

// Remove takes a replica out of the group. Removing the leader costs an
// election, so hand over first.
func (g *Group) Remove(ctx context.Context, id ReplicaID) error {
	return g.outcome(ctx, func() raft.Future { return g.raft.RemoveServer(id.server(), 0, g.stallLimit()) })
}

// outcome waits for a Raft future, which knows no context and can hang at shutdown.
func (g *Group) outcome(ctx context.Context, start func() raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- start().Error() }()
	select {
	case err := <-done:
		if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipTransferInProgress) {
			return ErrNotLeader
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-g.ctx.Done():
		return context.Cause(g.ctx)
	}
}
