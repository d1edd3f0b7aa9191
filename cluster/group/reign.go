package group

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// Reign is one term of this replica's leadership. It begins once every entry of
// earlier terms has been applied here, and a term has at most one.
//
// The lease. A voter that accepts an append neither votes nor stands for one
// election timeout, even across a restart. So when a quorum has accepted appends
// sent at or after some moment, no other leader can exist until one timeout after
// it. The lease runs for nine tenths of that, leaving room for clocks' rates to
// differ. Only acknowledgements in this term, from voters, count. A hand-over
// lets voters break their promise, so the reign ends before one starts.
type Reign struct {
	group   *Group
	term    uint64
	done    chan struct{}
	begun   atomic.Bool
	expiry  atomic.Int64 // a moment
	cramped atomic.Bool  // no majority has disk space
	deposed atomic.Bool  // Raft is to step down

	// The commit index that checkRoom last saw, and since when entries have waited behind it.
	stuckIndex uint64
	stuckSince moment

	mu        sync.Mutex
	ended     bool
	followers map[raft.ServerID]*follower
}

// follower is what appends have shown of another replica. Moments are those of
// sending, and zero for never.
type follower struct {
	promisedUntil moment
	answered      moment // zero after a failure
	heard         moment // its last answer, or else the start of the reign
	level         moment // it held all that was committed, and kept up in applying it
	match         uint64
	room          int    // for proposals, in its log
	installing    uint64 // the index of a snapshot on its way, or 0
}

// takeOffice prepares the reign of a term just won.
func (g *Group) takeOffice() {
	r := &Reign{group: g, term: g.raft.CurrentTerm(), done: make(chan struct{}), followers: map[raft.ServerID]*follower{}}
	if !g.reign.CompareAndSwap(nil, r) {
		return
	}
	select {
	case g.elected <- struct{}{}:
	default:
	}
}

// reignOf returns the reign of a term that Raft still leads, begun or not, or nil.
func (g *Group) reignOf(term uint64) *Reign {
	if r := g.reign.Load(); r != nil && r.term == term {
		return r
	}
	return nil
}

// proposeBarrier appends an empty entry, whose applying begins the reign.
// raft.Barrier would do, but the wait for it can hang at shutdown.
func (g *Group) proposeBarrier() {
	g.proposeMu.Lock()
	defer g.proposeMu.Unlock()
	g.raft.Apply(nil, g.timeout)
}

func (r *Reign) begin() {
	if !r.begun.Swap(true) {
		r.renewLease()
		r.group.announce()
	}
}

// end ends the reign, and reports whether this call did.
func (r *Reign) end() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return false
	}
	r.ended = true
	r.expiry.Store(0)
	close(r.done)
	r.group.announce()
	return true
}

func (r *Reign) over() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// Reign returns the current reign, or nil if this replica has none.
func (g *Group) Reign() *Reign {
	if r := g.reign.Load(); r != nil && r.begun.Load() && !r.over() {
		return r
	}
	return nil
}

// Lead waits until this replica has a reign. It fails only when ctx ends or the replica stops.
func (g *Group) Lead(ctx context.Context) (r *Reign, err error) {
	err = g.await(ctx, func() bool {
		r = g.Reign()
		return r != nil
	})
	return r, err
}

// Term returns the reign's Raft term.
func (r *Reign) Term() uint64 { return r.term }

// Done returns a channel that is closed when the reign ends.
func (r *Reign) Done() <-chan struct{} { return r.done }

// Propose appends data, which must never change again, without waiting for the
// outcome. Proposals are applied in order, and each is applied here or the reign
// ends. One that is open when it ends may still be applied, even under a later
// term, but not once this replica's next reign has begun. After an error,
// nothing was proposed. ErrDiskFull leaves the reign and its lease as they are,
// and passes by itself once there is space.
func (r *Reign) Propose(data []byte) error {
	if len(data) == 0 || len(data) > MaxProposalBytes {
		return fmt.Errorf("a proposal holds 1 to %d bytes, not %d", MaxProposalBytes, len(data))
	}
	r.group.proposeMu.Lock()
	defer r.group.proposeMu.Unlock()
	if r.over() {
		return ErrNotLeader
	}
	if err := r.group.store.room(len(data)); err != nil {
		return err
	}
	if r.Cramped() && !r.majorityHasRoom(len(data)+proposalOverhead) {
		return errFollowersFull
	}
	r.group.raft.Apply(data, 0)
	return nil
}

// HasLease reports whether no other leader can exist yet. Ask after reading the
// state. Without the lease, read through a proposal.
func (r *Reign) HasLease() bool { return int64(r.group.now()) < r.expiry.Load() }

// HasLease reports whether this replica reigns in term and has the lease.
func (g *Group) HasLease(term uint64) bool {
	r := g.reignOf(term)
	return r != nil && r.HasLease()
}

func (r *Reign) renewLease() {
	g := r.group
	voters := g.voters()
	promises := make([]moment, len(voters))
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended || !r.begun.Load() {
		return
	}
	for i, id := range voters {
		if id == g.transport.self {
			promises[i] = g.now() + leaseFor(g.timeout)
		} else {
			promises[i] = r.follower(id).promisedUntil
		}
	}
	slices.Sort(promises)
	r.expiry.Store(int64(promises[(len(promises)-1)/2]))
}

func leaseFor(timeout time.Duration) time.Duration { return timeout / 10 * 9 }

// follower returns the record of a replica. The caller holds mu.
func (r *Reign) follower(id raft.ServerID) *follower {
	f := r.followers[id]
	if f == nil {
		f = &follower{room: unlimitedRoom, heard: r.group.now()}
		r.followers[id] = f
	}
	return f
}

func (r *Reign) note(id raft.ServerID, change func(*follower)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(r.follower(id))
}

// noteAnswer records the answer to an append sent at the given moment, by a
// replica with the given election timeout.
func (r *Reign) noteAnswer(id raft.ServerID, request *raft.AppendEntriesRequest, answer appendAnswer, sent moment, timeout time.Duration) {
	until := sent + leaseFor(min(timeout, r.group.timeout))
	r.note(id, func(f *follower) {
		f.answered, f.heard, f.room = max(f.answered, sent), max(f.heard, sent), answer.room
		if !answer.Success || answer.Term != r.term {
			return
		}
		f.promisedUntil = max(f.promisedUntil, until)
		if isHeartbeat(request) {
			return
		}
		f.match = lastIndexOf(request)
		if f.match >= request.LeaderCommitIndex && answer.caughtUp {
			f.level = sent
		}
	})
	if answer.room < unlimitedRoom {
		r.updateCramped()
	}
	if until-moment(r.expiry.Load()) > r.group.timeout/30 { // not worth the work at every append
		r.renewLease()
	}
}

func (g *Group) recent(at moment) bool { return at > 0 && g.now()-at < g.timeout }

func (r *Reign) followerStatuses() []FollowerStatus {
	g := r.group
	last := g.raft.LastIndex()
	var statuses []FollowerStatus
	for _, server := range g.servers() {
		if server.ID == g.transport.self {
			continue
		}
		r.note(server.ID, func(f *follower) {
			statuses = append(statuses, FollowerStatus{
				ID: replicaOf(server.ID), Voter: server.Suffrage == raft.Voter, Lag: last - min(f.match, last),
				Reachable: g.recent(f.answered), CaughtUp: g.recent(f.answered) && g.recent(f.level) && f.room == unlimitedRoom,
			})
		})
	}
	return statuses
}
