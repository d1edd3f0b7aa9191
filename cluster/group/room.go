package group

import (
	"fmt"
	"math"

	"github.com/hashicorp/raft"
)

// A full disk. A log that cannot get its next segment has most of its last
// one left. Followers say how much that is, and a leader in that state hands over,
// so writes go on for as long as a majority has disk space. After that the reign is
// Cramped, and its owner should propose only the little that reads depend on. The
// very end is kept for elections and changes of members, so the group keeps a leader.

const (
	unlimitedRoom = math.MaxInt
	// proposalOverhead covers a proposal's record, and a seal before it.
	proposalOverhead = 128
)

var errFollowersFull = fmt.Errorf("%w, on a majority of the replicas", ErrDiskFull)

// room returns ErrDiskFull if the log should not take so many bytes of proposals.
func (s *store) room(bytes int) error {
	if room, shortage := s.log.Room(); bytes > room {
		return fmt.Errorf("%w: %w", ErrDiskFull, shortage)
	}
	return nil
}

// reportRoom writes one line when the log runs out of disk space and one when that passes.
func (g *Group) reportRoom(wasFull bool) (full bool) {
	_, err := g.store.log.Room()
	if err != nil && !wasFull {
		g.logger.Error("the log cannot grow, so this replica will refuse writes until there is disk space", "error", err)
	} else if err == nil && wasFull {
		g.logger.Info("the log has disk space again")
	}
	return err != nil
}

// Cramped reports whether no majority has disk space. Small proposals still pass for a while.
func (r *Reign) Cramped() bool { return r.cramped.Load() }

// checkRoom acts on a lack of disk space, here or at the followers.
func (r *Reign) checkRoom(selfFull bool) {
	g := r.group
	cramped := r.updateCramped()
	if !cramped || g.raft.CommitIndex() == g.raft.LastIndex() || g.raft.CommitIndex() != r.stuckIndex {
		r.stuckIndex, r.stuckSince = g.raft.CommitIndex(), g.now()
	} else if g.now()-r.stuckSince > g.stallLimit() && r.end() {
		r.deposed.Store(true) // an entry went out before the followers knew, and its callers must not wait for ever
	}
	if selfFull && !cramped && g.Reign() == r && len(r.successors(nil)) > 0 {
		g.workers.Go(func() { _ = g.HandOver(g.ctx) }) // if it fails, the next check tries again
	}
}

func (r *Reign) updateCramped() bool {
	cramped := !r.majorityHasRoom(unlimitedRoom)
	r.cramped.Store(cramped)
	return cramped
}

// majorityHasRoom reports false if a lack of room would keep so many bytes from committing.
func (r *Reign) majorityHasRoom(bytes int) bool {
	g := r.group
	voters := g.voters()
	ownRoom, _ := g.store.log.Room()
	full, away := 0, 0
	for _, id := range voters {
		if f := r.standing(id, ownRoom); f.room < bytes {
			full++
		} else if g.now()-f.heard > g.stallLimit() {
			away++
		}
	}
	return full == 0 || full+away <= (len(voters)-1)/2
}

// standing returns what is known of a voter, which may be this replica.
func (r *Reign) standing(id raft.ServerID, ownRoom int) (f follower) {
	if id == r.group.transport.self {
		return follower{room: ownRoom, heard: r.group.now()}
	}
	r.note(id, func(current *follower) { f = *current })
	return f
}
