package shard

import (
	"context"
	"errors"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
)

const (
	balanceInterval = 100 * time.Millisecond
	// steadyChecks is how many checks in a row must find the preferred leader
	// caught up, so that one that comes and goes is left alone.
	steadyChecks    = 4
	handOverTimeout = 2 * time.Second
	successorPause  = 5 * time.Millisecond
	// successorPatience is how long a leaving node waits for a follower to catch up.
	successorPatience = time.Second
)

// balance returns the leadership to the shard's preferred replica, which is what
// spreads leaders over the nodes.
func (r *replica) balance() {
	steady := 0
	for range ticks(r.ctx, balanceInterval) {
		shard, _ := r.host.Meta.State().Shard(r.shard)
		if steady++; len(shard.Replicas) == 0 || !r.group.CanHandOver(shard.Replicas[0]) {
			steady = 0
		}
		ctx, cancel := context.WithTimeout(r.ctx, handOverTimeout)
		if r.host.leaving.Load() {
			r.stepAside(ctx)
		} else if steady >= steadyChecks && r.willing(ctx, shard.Replicas[0]) {
			steady = 0
			r.giveBack(shard.Replicas[0])
		}
		cancel()
	}
}

func (r *replica) giveBack(preferred group.ReplicaID) {
	r.brief(preferred.Node)
	ctx, cancel := context.WithTimeout(r.ctx, handOverTimeout)
	defer cancel()
	_ = r.group.HandOver(ctx, preferred) // tried again once it has been steady again
}

func (r *replica) willing(ctx context.Context, id group.ReplicaID) bool {
	reply, err := r.host.links.Call(ctx, id.Node, protocol.Willing, nil)
	return err == nil && len(reply) == 1 && reply[0] != 0
}

// stepAside hands the leadership to any replica whose node is not leaving too.
func (r *replica) stepAside(ctx context.Context) {
	for patience := time.Now().Add(successorPatience); r.group.Reign() != nil && ctx.Err() == nil; time.Sleep(successorPause) {
		var successors []group.ReplicaID
		for _, follower := range r.group.Status().Followers {
			if follower.Voter && follower.Reachable && r.willing(ctx, follower.ID) {
				successors = append(successors, follower.ID)
			}
		}
		if len(successors) == 0 || time.Now().After(patience) || !errors.Is(r.group.HandOver(ctx, successors...), group.ErrNoSuccessor) {
			return
		}
	}
}
