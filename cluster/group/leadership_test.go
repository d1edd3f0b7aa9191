package group

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func TestSoleVoterLeadsWithoutWaitingForATimeout(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, func(c *cluster) { c.config.ElectionTimeout = time.Hour })
	leader, reign := c.leader()
	eventually(t, "it has the lease", reign.HasLease)
	if !leader.HasLease(reign.Term()) || leader.HasLease(reign.Term()+1) {
		t.Fatal("the lease is not bound to its term")
	}
	if reign.Propose(nil) == nil {
		t.Fatal("an empty proposal would never be applied")
	}
	if err := leader.HandOver(t.Context()); !errors.Is(err, ErrNoSuccessor) || leader.Reign() != reign {
		t.Fatalf("handing over to nobody: %v", err)
	}
	must(t, leader.Close())
	if _, err := leader.Lead(t.Context()); !errors.Is(err, ErrClosed) || reign.HasLease() || !errors.Is(reign.Propose([]byte("x")), ErrNotLeader) {
		t.Fatalf("a closed replica still leads: %v", err)
	}
}

func TestIsolatedLeaderLosesItsLeaseBeforeAnotherLeads(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	for range 3 {
		before := c.converge()
		old, reign := c.leader()
		old.isolated.Store(true)
		old.ledger.propose(reign, 8)
		next, _ := c.leader()
		if reign.HasLease() {
			t.Fatal("two leaders at once")
		}
		if next.ledger.count() < before.Count {
			t.Fatal("a reign began before earlier entries were applied")
		}
		<-reign.Done()
		c.write(3, 8)
		old.isolated.Store(false)
	}
	c.converge()
}

func TestLeaseCountsOnlyVotersFromTheTimeOfSending(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 2)
	c.start(c.nodes[2])
	leader, reign := c.leader()
	for leader.AddNonvoter(t.Context(), c.nodes[2].id) != nil {
		leader, reign = c.leader()
	}
	voter := c.others(leader)[0]
	must(t, voter.Close())
	eventually(t, "the lease runs out", func() bool { return !reign.HasLease() })

	// The same, on a reign that Raft cannot end first.
	r := &Reign{group: leader.Group, term: 9, followers: map[raft.ServerID]*follower{}}
	r.begun.Store(true)
	answer := func(from *node, term uint64, age time.Duration) bool {
		accepted := appendAnswer{AppendEntriesResponse: raft.AppendEntriesResponse{Term: term, Success: true}}
		r.noteAnswer(from.id.server(), &raft.AppendEntriesRequest{}, accepted, leader.now()-age, leader.timeout)
		return r.HasLease()
	}
	if answer(c.nodes[2], 9, 0) || answer(voter, 10, 0) || answer(voter, 9, leader.timeout) {
		t.Fatal("a lease came from a non-voter, another term or a slow answer")
	}
	eventually(t, "a voter's prompt answer gives the lease", func() bool { return answer(voter, 9, 0) })
}

func TestRestartedVoterKeepsItsPromise(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3, func(c *cluster) { c.config.ElectionTimeout = time.Hour })
	from, to := c.nodes[0], c.nodes[1]
	id := []byte(from.id.String())
	request := raft.RequestVoteRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: 3, ID: id, Addr: id}, Term: 5, LastLogIndex: 9, LastLogTerm: 4}
	var response raft.RequestVoteResponse
	must(t, from.transport.call(to.id.server(), kindVote, request, &response))
	if response.Granted || to.Status().Term == 5 {
		t.Fatal("voted within a timeout of starting")
	}
	to.election.promise(0)
	must(t, from.transport.call(to.id.server(), kindVote, request, &response))
	must(t, to.Close())
	c.start(to)
	if term, candidate := to.store.votes.voteTerm, to.store.votes.candidate; !response.Granted || term != 5 || string(candidate) != string(id) {
		t.Fatalf("granted: %v; saved a vote for %q in term %d", response.Granted, candidate, term)
	}
	if err := from.transport.call(to.id.server(), kindTimeoutNow, 4, new(raft.TimeoutNowResponse)); err == nil || !strings.Contains(err.Error(), "too late") {
		t.Fatalf("a hand-over from an earlier term: %v", err)
	}
	formerSelf := ReplicaID{to.id.Node, 2}
	if err := from.transport.call(formerSelf.server(), kindVote, request, &response); err == nil || !strings.Contains(err.Error(), "is not here") {
		t.Fatalf("a call to another placement: %v", err)
	}
}

func TestSurvivorWithTheLongerLogWins(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	c.converge()
	short := c.nodes[0] // first in rank
	short.isolated.Store(true)
	acknowledged := c.write(5, 8)
	leader, _ := c.leader()
	must(t, leader.Close())
	short.isolated.Store(false)
	if after := c.converge(); after.Count <= acknowledged.Count {
		t.Fatalf("%d entries were acknowledged, and %d are left", acknowledged.Count, after.Count-1)
	}
}

// handOver retries only what a busy machine can cause.
func (c *cluster) handOver(to *node) {
	c.t.Helper()
	eventually(c.t, "leadership is handed over", func() bool {
		leader, _ := c.leader()
		return leader == to || leader.CanHandOver(to.id) && leader.HandOver(c.t.Context(), to.id) == nil
	})
}

func TestHandOver(t *testing.T) {
	t.Parallel()
	// A hand-over takes three syncs of a real file, which must fit in the timeout.
	c := newCluster(t, 3, 3, func(c *cluster) { c.config.ElectionTimeout = 2 * time.Second })
	for range 4 {
		c.write(2, 8)
		old, reign := c.leader()
		to := c.others(old)[1]
		c.handOver(to)
		if reign.HasLease() || !reign.over() {
			t.Fatal("the old reign goes on")
		}
		if known, _ := old.Leader(); known != to.id {
			t.Fatalf("the leader is %v, not %v", known, to.id)
		}
	}
	leader, reign := c.leader()
	gone := c.others(leader)[0]
	must(t, gone.Close())
	eventually(t, "the closed voter is unfit", func() bool { return !leader.CanHandOver(gone.id) })
	if err := leader.HandOver(t.Context(), gone.id); !errors.Is(err, ErrNoSuccessor) && !reign.over() {
		t.Fatal(err)
	}
}

func TestHandOverToAFrozenVoterLeavesTheGroupWorking(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	c.converge()
	var old, frozen *node
	eventually(t, "a hand-over fails", func() bool {
		old, _ = c.leader()
		frozen = c.others(old)[0]
		frozen.isolated.Store(true)
		err := old.HandOver(t.Context(), frozen.id)
		refused := errors.Is(err, ErrNoSuccessor) || errors.Is(err, ErrNotLeader)
		frozen.isolated.Store(err != nil && !refused)
		return err != nil && !refused
	})
	c.write(1, 8)
	frozen.isolated.Store(false)
	c.handOver(old)
	c.converge()
}

func TestGrowFromOneVoterAndShrinkBack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1)
	c.write(5, 8)
	for _, n := range c.nodes[1:] {
		c.onLeader("a non-voter is added", func(leader *node) error { return leader.AddNonvoter(t.Context(), n.id) })
		if leader, _ := c.leader(); leader.Promote(t.Context(), n.id) == nil {
			t.Fatal("promoted a replica that is not running")
		}
		c.start(n)
		c.onLeader("it is promoted", func(leader *node) error { return leader.Promote(t.Context(), n.id) })
	}
	c.converge()
	last := c.nodes[2]
	c.handOver(last)
	for _, n := range c.others(last) {
		c.onLeader("it is removed", func(leader *node) error { return leader.Remove(t.Context(), n.id) })
		must(t, n.Close())
	}
	c.converge()
	if status := last.Status(); status.Role != Leader || !slices.Equal(status.Voters, []ReplicaID{last.id}) || len(status.Followers) > 0 {
		t.Fatalf("%+v", status)
	}
}

// BenchmarkFailover reports the pause in writes, under load, at the default timeout.
func BenchmarkFailover(b *testing.B) {
	for _, fault := range []string{"closed", "frozen", "handed-over"} {
		b.Run(fault, func(b *testing.B) {
			c := newCluster(b, 3, 3, realFiles, func(c *cluster) { c.config.ElectionTimeout = 0 })
			var pauses []time.Duration
			for b.Loop() {
				c.converge()
				c.write(20, 64)
				old, reign := c.leader()
				old.ledger.propose(reign, 64)
				start := time.Now()
				switch fault {
				case "closed":
					must(b, old.Close())
				case "frozen":
					old.isolated.Store(true)
				default:
					must(b, old.HandOver(b.Context()))
				}
				c.write(1, 64)
				pauses = append(pauses, time.Since(start))
				if old.isolated.Store(false); fault == "closed" {
					c.start(old)
				}
			}
			slices.Sort(pauses)
			b.ReportMetric(pauses[len(pauses)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(pauses[len(pauses)-1].Seconds()*1000, "worst-ms")
		})
	}
}

func BenchmarkCommit(b *testing.B) {
	c := newCluster(b, 3, 3, realFiles)
	c.converge()
	b.ReportAllocs()
	for b.Loop() {
		c.write(1, 4<<10)
	}
}

func BenchmarkHasLease(b *testing.B) {
	leader, reign := newCluster(b, 1, 1).leader()
	for b.Loop() {
		leader.HasLease(reign.Term())
	}
}
