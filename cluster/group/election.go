package group

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Failover. Left alone, Raft notices a dead leader after one to three timeouts,
// and a refused or split vote costs one or two more. Instead:
//
//  1. Each follower's watcher makes Raft look exactly one timeout after the last
//     contact, so all forget the leader and start a pre-vote at about once.
//  2. A candidate asks after a short delay by rank, and asks again while it is
//     refused. So the one with the longest log need not be first, or lucky.
//  3. A replica backs one candidate at a time. Having taken a pre-vote for itself
//     it grants none; having granted one it takes none, unless the two crossed
//     and it has the lower id. So of two candidates only one goes on to a vote.
//
// Only promisedUntil bears on safety: see Reign.
type election struct {
	mu            sync.Mutex
	promisedUntil moment
	backed        raft.ServerID
	backedUntil   moment
}

// hair is the least change of the heartbeat timeout.
const hair = time.Nanosecond

func (e *election) promise(until moment) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.promisedUntil = until
}

func (g *Group) mayVote() bool {
	g.election.mu.Lock()
	defer g.election.mu.Unlock()
	return g.now() >= g.election.promisedUntil
}

// back reports whether a pre-vote for the candidate, perhaps this replica, may count.
func (g *Group) back(candidate raft.ServerID) bool {
	e, self := &g.election, g.transport.self
	e.mu.Lock()
	defer e.mu.Unlock()
	if g.now() < e.backedUntil {
		if e.backed == candidate {
			return true
		}
		if e.backed == self || candidate == self && e.backed < self {
			return false
		}
	}
	e.backed, e.backedUntil = candidate, g.now()+g.timeout/2
	return true
}

// RequestPreVote asks until the pre-vote is granted or this candidacy is over.
func (t *transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	g := t.group
	if !g.started.Load() {
		return ErrClosed // the process stalled for a timeout while Raft started
	}
	step, deadline := g.timeout/30, g.now()+2*g.timeout
	wait := step * time.Duration(slices.Index(g.voters(), t.self))
	for g.pause(wait) && g.now() < deadline && g.raft.State() == raft.Candidate && g.raft.CurrentTerm() < request.Term {
		// A successor that lost its election stays a candidate while it answers the winner's appends.
		if g.mayVote() && t.call(id, kindPreVote, request, response) == nil && (response.Term > request.Term || response.Granted && g.back(t.self)) {
			return nil
		}
		wait = min(max(step, wait+wait/4), g.timeout/6)
	}
	*response = raft.RequestPreVoteResponse{Term: request.Term}
	return nil
}

// watch drives what must happen on time, until the replica stops.
func (g *Group) watch() {
	var log leaderLog
	var barrierAt moment
	var full bool
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		changed := g.Changed()
		log.report(g)
		full = g.reportRoom(full)
		select {
		case <-g.ctx.Done():
			return
		case <-g.elected:
			barrierAt = 0
		case <-changed:
		case <-timer.C:
		}
		r := g.reign.Load()
		if r == nil {
			timer.Reset(g.checkLeader())
			continue
		}
		// Raft rejects the barrier while an earlier term's transfer winds down.
		if !r.begun.Load() && g.now() >= barrierAt {
			g.proposeBarrier()
			barrierAt = g.now() + g.timeout
		}
		r.renewLease() // a sole voter gets no acknowledgements
		r.checkRoom(full)
		timer.Reset(g.timeout / 5)
	}
}

// checkLeader starts an election if it is time, and returns when to look again.
func (g *Group) checkLeader() time.Duration {
	silence := min(time.Since(g.raft.LastContact()), g.now())
	if silence < g.timeout && !slices.Equal(g.voters(), []raft.ServerID{g.transport.self}) {
		return g.timeout - silence
	}
	if g.raft.State() == raft.Follower {
		// A lowered heartbeat timeout makes a follower check its last contact at once.
		config := g.raft.ReloadableConfig()
		for _, config.HeartbeatTimeout = range [...]time.Duration{g.timeout + hair, g.timeout} {
			_ = g.fail(g.raft.ReloadConfig(config))
		}
	}
	return g.timeout / 5
}
