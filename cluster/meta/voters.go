package meta

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/group"
)

// wantedVoters is how many of so many nodes vote in the metadata group. An even
// number would survive no more failures than one fewer.
func wantedVoters(nodes int) int {
	switch {
	case nodes >= 5:
		return 5
	case nodes >= 3:
		return 3
	default:
		return 1
	}
}

type voterAction int

const (
	noAction voterAction = iota
	addNonvoter
	promote
	remove
)

// seat is a member's place in the metadata group, as its leader sees it.
type seat struct {
	MemberStatus
	group.FollowerStatus
}

// planVoters returns the leader's next change to the metadata group. Every member
// follows the group. Of those that stay and hold data, one, three or five vote, in
// as many zones as possible. A voter goes only after its substitute has come, and
// only if the voters that remain have a majority within reach.
func planVoters(l *Layout, members []MemberStatus, status group.Status) (voterAction, group.ReplicaID) {
	followers := append(slices.Clone(status.Followers), group.FollowerStatus{ID: status.Leader, Voter: true, Reachable: true, CaughtUp: true})
	var staying, outgoing, candidates []seat
	eligible, inZone, substituteComing := 0, map[string]int{}, false
	for _, member := range members {
		follower, follows := find(followers, func(f group.FollowerStatus) bool { return f.ID == member.Replica })
		stays := !member.Outgoing() && !member.Gone
		if stays && !member.Dataless {
			eligible++
		}
		switch s := (seat{member, follower}); {
		case !follows && (stays || member.Connected):
			return addNonvoter, member.Replica
		case follower.Voter && stays:
			staying = append(staying, s)
			inZone[member.Zone]++
		case follower.Voter:
			outgoing = append(outgoing, s)
		case follower.CaughtUp && stays && !member.Dataless:
			candidates = append(candidates, s)
		case member.Connected && stays && !member.Dataless:
			substituteComing = true
		}
	}
	byCrowding := func(a, b seat) int { return inZone[a.Zone] - inZone[b.Zone] }
	if len(staying) < wantedVoters(len(staying)+len(candidates)) && len(candidates) > 0 {
		return promote, slices.MinFunc(candidates, byCrowding).Replica
	}
	var spare []group.FollowerStatus
	for _, f := range followers {
		if !slices.ContainsFunc(members, func(m MemberStatus) bool { return m.Replica == f.ID }) {
			spare = append(spare, f)
		}
	}
	for _, s := range outgoing {
		// One that may yet return keeps its vote for as long as shards count on it too.
		// Its successor is ready once it has retired, and must have a vote by then.
		if len(staying) >= 3 || len(staying) > 0 && !l.Holds(s.Member.ID) && (!substituteComing || len(staying) >= wantedVoters(eligible)) {
			spare = append(spare, s.FollowerStatus)
		}
	}
	if len(staying) > max(3, wantedVoters(eligible)) {
		surplus := slices.MaxFunc(staying, func(a, b seat) int {
			return cmp.Or(byCrowding(a, b), compareBools(b.Reachable, a.Reachable), compareBools(b.Replica == status.Leader, a.Replica == status.Leader))
		})
		spare = append(spare, surplus.FollowerStatus)
	}
	if f, found := find(spare, func(f group.FollowerStatus) bool { return status.KeepsMajorityWithout(f.ID) }); found {
		return remove, f.ID
	}
	// A swap starts with one voter too many, and the next plan takes the surplus away.
	if len(spare) == 0 && len(staying) >= 3 && len(candidates) > 0 && !slices.ContainsFunc(staying, func(s seat) bool { return !s.CaughtUp }) {
		if best := slices.MinFunc(candidates, byCrowding); len(staying) == wantedVoters(eligible) && byCrowding(slices.MaxFunc(staying, byCrowding), best) > 1 {
			return promote, best.Replica
		}
	}
	return noAction, group.ReplicaID{}
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}

// keepVoters carries out planVoters whenever this node leads.
func (c *Cluster) keepVoters(ctx context.Context) {
	for {
		if _, err := c.Lead(ctx); err != nil {
			return
		}
		state := c.State()
		if !c.changeVoters(ctx, state) {
			select {
			case <-ctx.Done():
			case <-state.Changed():
			case <-time.After(c.config.ElectionTimeout):
			}
		}
	}
}

// changeVoters reports whether it made a change.
func (c *Cluster) changeVoters(ctx context.Context, state *State) bool {
	ctx, cancel := context.WithTimeout(ctx, serveTimeout)
	defer cancel()
	status := c.Group().Status()
	if status.Leader != c.Group().Self() {
		return false
	}
	switch action, replica := planVoters(&state.Layout, c.Members(), status); action {
	case addNonvoter:
		return c.Group().AddNonvoter(ctx, replica) == nil
	case promote:
		return c.Group().Promote(ctx, replica) == nil
	case remove:
		if replica == status.Leader {
			return c.Group().HandOver(ctx, c.stayingVoters(state)...) == nil
		}
		return c.Group().Remove(ctx, replica) == nil
	default:
		return false
	}
}

func (c *Cluster) stayingVoters(state *State) (replicas []group.ReplicaID) {
	for _, member := range state.Members {
		if !member.Outgoing() && member.ID != c.Self() {
			replicas = append(replicas, member.Replica)
		}
	}
	return replicas
}
