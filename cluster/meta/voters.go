package meta

import (
	"context"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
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

// planVoters returns the leader's next change to the metadata group. Every member
// follows the group. Voters are added only when there are enough caught-up members
// to reach three or five, and a voter goes only when its name has a new holder and
// the voters that remain have a majority within reach.
func planVoters(members []Member, status group.Status, connected func(peer.NodeID) bool) (voterAction, group.ReplicaID) {
	var candidates, superseded []Member
	voters, reachable, inZone := 0, 0, map[string]int{}
	for _, member := range members {
		follower, follows := find(status.Followers, func(f group.FollowerStatus) bool { return f.ID == member.Replica })
		leads := member.Replica == status.Leader
		switch {
		case !leads && !follows:
			if member.Successor == 0 || connected(member.ID) {
				return addNonvoter, member.Replica
			}
		case member.Successor != 0 && !leads && !follower.Reachable:
			superseded = append(superseded, member)
		case leads || follower.Voter:
			voters++
			inZone[member.Zone]++
			if leads || follower.Reachable {
				reachable++
			}
		case follower.CaughtUp && member.Successor == 0:
			candidates = append(candidates, member)
		}
	}
	if voters < wantedVoters(voters+len(candidates)) {
		return promote, slices.MinFunc(candidates, func(a, b Member) int { return inZone[a.Zone] - inZone[b.Zone] }).Replica
	}
	if len(superseded) > 0 && reachable > len(status.Voters)/2 {
		return remove, superseded[0].Replica
	}
	return noAction, group.ReplicaID{}
}

// keepVoters carries out planVoters whenever this node leads.
func (c *Cluster) keepVoters(ctx context.Context) {
	for {
		if _, err := c.group.Lead(ctx); err != nil || ctx.Err() != nil {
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
	switch action, replica := planVoters(state.Members, c.group.Status(), c.links.Connected); action {
	case addNonvoter:
		return c.group.AddNonvoter(ctx, replica) == nil
	case promote:
		return c.group.Promote(ctx, replica) == nil
	case remove:
		return c.group.Remove(ctx, replica) == nil
	default:
		return false
	}
}
