package group

import (
	"fmt"

	"github.com/hashicorp/raft"
)

// A full disk. A log that cannot get its next segment keeps the end of its last
// one for elections and changes of members, and takes no proposal into it. So the
// group keeps a leader, and with it reads. Writes go on for as long as a majority
// has room: followers say when they have none, and a leader without any hands over.

var errFollowersFull = fmt.Errorf("%w, on a majority of the replicas", ErrDiskFull)

// room returns ErrDiskFull if the log should not take so many bytes of proposals.
func (s *store) room(bytes int) error {
	if err := s.log.Room(bytes); err != nil && bytes > 0 {
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	}
	return nil
}

// full reports whether the log cannot grow, though it may have some room left.
func (s *store) full() bool { return s.log.Room(MaxProposalBytes) != nil }

// reportRoom writes one line when the log runs out of disk space and one when that passes.
func (g *Group) reportRoom(wasFull bool) (full bool) {
	err := g.store.log.Room(MaxProposalBytes)
	if err != nil && !wasFull {
		g.logger.Error("the log cannot grow, so this replica will refuse writes until there is disk space", "error", err)
	} else if err == nil && wasFull {
		g.logger.Info("the log has disk space again")
	}
	return err != nil
}

// checkRoom keeps the reign from proposing what its followers could not store.
func (r *Reign) checkRoom(selfFull bool) {
	g := r.group
	voters := g.voters()
	spare := (len(voters) - 1) / 2
	full, away := r.countUnable(voters)
	r.cramped.Store(full > 0 && full+away > spare)
	if selfFull && full+away < spare && g.Reign() == r && len(r.successors(nil)) > 0 {
		g.workers.Go(func() { _ = g.HandOver(g.ctx) }) // if it fails, the next check tries again
	}
}

// countUnable counts the other voters that would not store a proposal.
func (r *Reign) countUnable(voters []raft.ServerID) (full, away int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range voters {
		if f := r.follower(id); f.full {
			full++
		} else if id != r.group.transport.self && !r.group.recent(f.answered) {
			away++
		}
	}
	return full, away
}
