package group

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-cache/flotilla/cluster/disk/disktest"
	"github.com/flotilla-cache/flotilla/cluster/raftlog"
)

func (c *cluster) writeUntilCompacted(past uint64, nodes ...*node) {
	c.t.Helper()
	for _, n := range nodes {
		eventually(c.t, "the log is compacted", func() bool {
			c.write(4, 1<<10)
			first, _ := n.store.FirstIndex()
			return first > past+1
		})
	}
}

func TestRestartFromSnapshotAndLog(t *testing.T) {
	t.Parallel()
	for _, kind := range []LogKind{SegmentLog, BoltLog} {
		c := newCluster(t, 3, 3, realFiles, snapshotEvery(16<<10), func(c *cluster) { c.config.Log = kind })
		c.converge()
		away := c.nodes[2]
		must(t, away.Close())
		c.writeUntilCompacted(away.Status().LastIndex, c.others(away)...)
		c.start(away)
		before := c.converge()
		for _, n := range c.nodes {
			must(t, n.Close())
		}
		c.config.Voters = []ReplicaID{away.id} // counts only where there is no state
		for _, n := range c.nodes {
			c.start(n)
		}
		if after := c.converge(); after.Count <= before.Count || len(away.Status().Voters) != 3 {
			t.Fatalf("log kind %d: %d entries became %d; %+v", kind, before.Count, after.Count, away.Status())
		}
		must(t, away.Close())
		away.id.Placement++
		if err := c.open(away); err == nil || !strings.Contains(err.Error(), "belongs to") {
			t.Fatalf("opening another replica's files: %v", err)
		}
	}
}

// load keeps one proposal in flight on whichever replica reigns, until the returned
// function is called. acknowledged is the count after the last one applied.
func (c *cluster) load(size int, acknowledged *atomic.Uint64) (stop func()) {
	var stopped atomic.Bool
	var writers sync.WaitGroup
	for _, n := range c.nodes {
		g, ledger := n.Group, n.ledger
		writers.Go(func() {
			for g != nil && !stopped.Load() {
				if r := g.Reign(); r == nil {
					time.Sleep(2 * time.Millisecond)
				} else if state, ok := ledger.commit(r, size); ok && state.Count > acknowledged.Load() {
					acknowledged.Store(state.Count)
				}
			}
		})
	}
	return func() {
		stopped.Store(true)
		writers.Wait()
	}
}

func TestPowerLossOnEveryNodeLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		c := newCluster(t, size, size, snapshotEvery(8<<10), func(c *cluster) { c.config.ElectionTimeout /= 2 })
		random := rand.New(rand.NewPCG(uint64(size), 0))
		for round := range 8 {
			// Odd rounds lose power at a change of names, which is snapshot and segment work.
			var acknowledged, changes atomic.Uint64
			fatal, off, restored := 1+random.Uint64N(12), make(chan struct{}), make(chan struct{})
			for _, n := range c.nodes {
				n.disk.Before(func(op disktest.Op, _ string) error {
					counts := acknowledged.Load() > 0 && (round%2 == 0 || op == disktest.Rename)
					if counts && changes.Add(1) == fatal {
						close(off)
					}
					if changes.Load() < fatal {
						time.Sleep(50 * time.Microsecond)
						return nil
					}
					<-restored
					return errors.New("no power")
				})
			}
			stop := c.load(100, &acknowledged)
			<-off
			time.Sleep(5 * time.Millisecond) // room for a wrong acknowledgement
			promised := acknowledged.Load()
			for _, n := range c.nodes {
				n.disk = n.disk.AfterPowerLoss(random)
			}
			close(restored)
			for _, n := range c.nodes {
				_ = n.Close() // its disk is gone
			}
			stop()
			for _, n := range c.nodes {
				c.start(n)
			}
			if leader, _ := c.leader(); leader.ledger.count() < promised {
				t.Fatalf("%d entries were acknowledged, and %d are left", promised, leader.ledger.count())
			}
		}
		c.converge()
	}
}

// hang blocks the syncs of nodes until the returned function is called.
func hang(nodes ...*node) (release func()) {
	released := make(chan struct{})
	for _, n := range nodes {
		n.disk.Before(func(op disktest.Op, _ string) error {
			if op == disktest.Sync {
				<-released
			}
			return nil
		})
	}
	return sync.OnceFunc(func() { close(released) })
}

func TestNothingCommitsUnsyncedAndAHungDiskEndsTheReign(t *testing.T) {
	t.Parallel()
	for _, hung := range []string{"leader", "followers"} {
		t.Run(hung, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3, 3)
			c.converge()
			leader, reign := c.leader()
			nodes := []*node{leader}
			if hung == "followers" {
				nodes = c.others(leader)
			}
			release := hang(nodes...)
			defer release()
			if _, applied := leader.ledger.commit(reign, 8); applied && leader.Status().Term == reign.Term() {
				t.Fatal("committed without the sync")
			}
			if hung == "leader" {
				c.write(1, 8)
			}
			release()
			c.converge()
		})
	}
}

func TestFailedSyncStopsOnlyThatReplica(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	leader, _ := c.leader()
	broken := errors.New("input/output error")
	leader.disk.Before(func(disktest.Op, string) error { return broken })
	c.write(2, 8)
	<-leader.Failed()
	if !errors.Is(leader.Err(), broken) || leader.Reign() != nil || leader.CaughtUp() {
		t.Fatalf("%v; %+v", leader.Err(), leader.Status())
	}
	c.converge()
	if IsDamage(leader.Err()) {
		t.Fatal("a failed sync was taken for damage")
	}
	must(t, leader.Close())
	leader.disk.Before(nil)
	c.start(leader)
	c.converge()
}

func TestFailedWriteOfTheTermDoesNotPanic(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	old, _ := c.leader()
	broken := c.others(old)[0]
	must(t, broken.store.votes.db.Close())
	must(t, old.Close())
	<-broken.Failed()
	c.start(old)
	c.converge()
}

func TestCatchUpBySnapshotUnderLoadWithBoundedDisk(t *testing.T) {
	t.Parallel()
	const snapshotBytes = 512 << 10
	c := newCluster(t, 3, 3, snapshotEvery(64<<10), func(c *cluster) { c.padding = snapshotBytes })
	c.converge()
	away := c.nodes[2]
	must(t, away.Close())
	for _, n := range c.nodes {
		n.disk.Before(func(disktest.Op, string) error {
			time.Sleep(500 * time.Microsecond)
			return nil
		})
	}
	var acknowledged atomic.Uint64
	stop := c.load(8<<10, &acknowledged)
	defer stop()
	eventually(t, "many logs' worth is written", func() bool { return acknowledged.Load() > 1000 })
	for _, n := range c.others(away) {
		used := 0
		for _, size := range n.disk.Sizes() {
			used += size
		}
		if used > 10*snapshotBytes {
			t.Errorf("%d bytes on disk for a state of %d", used, snapshotBytes)
		}
	}
	c.start(away)
	eventually(t, "the replica catches up", func() bool { return away.CaughtUp() && away.ledger.count() > 1000 })
	stop()
	c.converge()
	if _, restores := away.ledger.read(); restores == 0 {
		t.Fatal("no snapshot was needed")
	}
}

func TestStaleTailPastTheSnapshotIsReplaced(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3, snapshotEvery(16<<10))
	c.converge()
	old, reign := c.leader()
	old.isolated.Store(true)
	for range 2000 {
		old.ledger.propose(reign, 8)
	}
	<-reign.Done()
	must(t, old.Close())
	c.writeUntilCompacted(c.write(1, 8).Count+20, c.others(old)...)
	old.isolated.Store(false)
	c.start(old)
	c.converge()
	if _, restores := old.ledger.read(); restores == 0 {
		t.Fatal("no snapshot was needed")
	}
}

func TestAppendsAreBoundedInBytes(t *testing.T) {
	t.Parallel()
	big := &raft.Log{Data: make([]byte, maxAppendBytes+1)}
	half := &raft.Log{Data: big.Data[:maxAppendBytes/2]}
	for want, entries := range map[int][]*raft.Log{1: {big, half}, 2: {half, half, half}} {
		request := raft.AppendEntriesRequest{Entries: entries}
		if limitEntries(&request); len(request.Entries) != want {
			t.Errorf("kept %d entries, want %d", len(request.Entries), want)
		}
	}
	c := newCluster(t, 3, 3)
	c.write(1, len(big.Data))
	c.converge()
}

func TestDamagedSnapshotIsNamedAndCrashRemainsAreRemoved(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, snapshotEvery(16<<10), func(c *cluster) { c.padding = blockBytes })
	n := c.nodes[0]
	c.writeUntilCompacted(0, n)
	must(t, n.Close())
	dir := n.disk.Dir(filepath.Join(n.dir, "snapshots"))
	path := dir.Path(n.snapshots.newest().ID)
	for _, offset := range []int{0, 3, 20, snapshotHeaderBytes + 9, 1000, n.disk.Sizes()[path] - 1} {
		n.disk.FlipBit(path, offset)
		var damage *raftlog.DamageError
		if err := c.open(n); !errors.As(err, &damage) || damage.Path != path || damage.Offset > int64(offset) {
			t.Fatalf("a flip at %d gave: %v", offset, err)
		}
		n.disk.FlipBit(path, offset)
	}
	_, err := dir.Create("1" + temporarySuffix)
	must(t, err)
	c.start(n)
	if _, err := dir.Open("1" + temporarySuffix); err == nil {
		t.Fatal("a crash's temporary file is still there")
	}
	c.converge()
}

func TestReplicaThatLostPartOfItsFilesIsRefused(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"log", "snapshots", boltFile} {
		c := newCluster(t, 1, 1, realFiles, snapshotEvery(16<<10))
		n := c.nodes[0]
		c.writeUntilCompacted(0, n)
		must(t, n.Close())
		path := filepath.Join(n.dir, part)
		must(t, os.RemoveAll(path))
		for range 2 {
			var damage *raftlog.DamageError
			if err := c.open(n); !errors.As(err, &damage) || damage.Path != path {
				t.Fatalf("opening without %s: %v", part, err)
			}
		}
	}
}
