package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// maxAppendEntries is small because Raft queues 128 times as many ahead of the state machine.
	maxAppendEntries = 16
	closeTimeout     = 5 * time.Second
)

// Group is one replica of a Raft group, safe for concurrent use.
type Group struct {
	config  Config
	timeout time.Duration
	logger  *slog.Logger
	opened  time.Time

	raft      *raft.Raft
	started   atomic.Bool // raft is set; its goroutines start a moment earlier
	store     *store
	snapshots snapshotStore
	machine   *machine
	transport *transport
	election  election

	ctx     context.Context // ends at Close or on a failure, with that as its cause
	cancel  context.CancelCauseFunc
	failed  chan struct{}
	failure sync.Once
	workers sync.WaitGroup
	close   func() error

	reign     atomic.Pointer[Reign] // from the election on, before it has begun
	leader    atomic.Pointer[ReplicaID]
	elected   chan struct{}
	proposeMu sync.Mutex
	capturing sync.Mutex // a state machine need not have two snapshots at once

	mu      sync.Mutex
	changed chan struct{}
}

func newGroup(config Config) *Group {
	g := &Group{
		config: config, timeout: config.ElectionTimeout, logger: config.Logger, opened: time.Now(),
		failed: make(chan struct{}), elected: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	g.machine = &machine{group: g}
	return g
}

func (g *Group) openFiles() (err error) {
	if g.snapshots, err = openSnapshots(g); err == nil {
		g.store, err = openStore(g)
	}
	return err
}

func open(host *Host, config Config) (*Group, error) {
	if config.ElectionTimeout < MinElectionTimeout {
		return nil, fmt.Errorf("the election timeout is %v, and must be at least %v", config.ElectionTimeout, MinElectionTimeout)
	}
	g := newGroup(config)
	g.transport = newTransport(g, host.dial)
	g.election.promise(g.timeout) // a former life may have promised so just before it died
	if config.Log == MemoryLog {
		g.snapshots, g.store = newLiveSnapshots(g), &store{group: g, log: &memoryLog{}, votes: &voteStore{group: g}}
	} else if err := g.openFiles(); err != nil {
		return nil, err
	}
	if err := g.startRaft(); err != nil {
		return nil, errors.Join(err, g.store.close())
	}
	g.close = sync.OnceValue(func() error {
		defer host.release(config.Group)
		return g.shutDown()
	})
	g.workers.Go(g.watch)
	g.workers.Go(func() {
		<-g.ctx.Done()
		_ = g.raft.Shutdown().Error() // only waits
	})
	g.workers.Go(g.keepLogShort)
	return g, nil
}

func (g *Group) startRaft() error {
	config := &raft.Config{
		ProtocolVersion:    raft.ProtocolVersionMax,
		LocalID:            g.config.Self.server(),
		HeartbeatTimeout:   g.timeout,
		ElectionTimeout:    g.timeout + hair,
		LeaderLeaseTimeout: g.timeout,
		CommitTimeout:      g.timeout / 6,
		MaxAppendEntries:   maxAppendEntries,
		BatchApplyCh:       true,
		// Raft counts entries, so keepLogShort takes over snapshots and compaction.
		TrailingLogs:      math.MaxUint64,
		SnapshotThreshold: math.MaxUint64,
		SnapshotInterval:  24 * time.Hour,
		Logger:            raftLogger(g.logger),
		NoLegacyTelemetry: true,
	}
	if err := g.found(); err != nil {
		return err
	}
	r, err := raft.NewRaft(config, g.machine, g.store, g.store.votes, g.snapshots, g.transport)
	if err != nil {
		return cmp.Or(g.Err(), err)
	}
	g.raft = r
	g.started.Store(true)
	if err := g.Err(); err != nil {
		return errors.Join(err, r.Shutdown().Error())
	}
	r.RegisterObserver(raft.NewObserver(nil, false, g.observe))
	g.observe(&raft.Observation{Data: r.State()})
	return nil
}

// found writes the first configuration. raft.BootstrapCluster saves the term
// first, and a crash after that would leave a replica that can never be founded.
func (g *Group) found() error {
	if last, err := g.store.LastIndex(); err != nil || last > 0 || g.snapshots.newest().Index > 0 || len(g.config.Voters) == 0 {
		return err
	}
	founders := slices.SortedFunc(slices.Values(g.config.Voters), func(a, b ReplicaID) int { return cmp.Compare(a.server(), b.server()) })
	// Term 0 needs no saved term, and no leader ever has it.
	return g.store.StoreLog(configurationEntry(1, 0, slices.Compact(founders)...))
}

// observe runs on Raft's own goroutine, before it acts on the change. So a
// leader's lease is gone before it can vote for another.
func (g *Group) observe(observation *raft.Observation) bool {
	switch change := observation.Data.(type) {
	case raft.RaftState:
		if change == raft.Leader {
			g.takeOffice()
		} else if r := g.reign.Swap(nil); r != nil {
			r.end()
		}
	case raft.LeaderObservation:
		g.noteLeader(change.LeaderID)
	case raft.PeerObservation:
		if change.Removed {
			g.transport.forget(change.Peer.ID)
		}
	}
	return false
}

func (g *Group) noteLeader(server raft.ServerID) {
	if server == "" {
		g.leader.Store(nil)
	} else {
		id := replicaOf(server)
		g.leader.Store(&id)
	}
	g.announce()
}

func (g *Group) announce() {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.changed)
	g.changed = make(chan struct{})
}

// Changed returns a channel that is closed when Leader or Reign next changes.
// Take it before asking them.
func (g *Group) Changed() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.changed
}

// await waits until a condition on Leader or Reign holds.
func (g *Group) await(ctx context.Context, holds func() bool) error {
	for {
		changed := g.Changed()
		if holds() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-g.ctx.Done():
			return context.Cause(g.ctx)
		}
	}
}

// Leader returns the leader that this replica knows of, which may be itself.
func (g *Group) Leader() (ReplicaID, bool) {
	if id := g.leader.Load(); id != nil {
		return *id, true
	}
	return ReplicaID{}, false
}

// Self returns this replica's id.
func (g *Group) Self() ReplicaID { return g.config.Self }

// CaughtUp reports whether this replica has applied all that a current leader
// had committed a moment ago.
func (g *Group) CaughtUp() bool {
	return g.ctx.Err() == nil && (g.Reign() != nil || g.machine.caughtUp())
}

// Status returns this replica's view of the group.
func (g *Group) Status() Status {
	snapshot := g.snapshots.newest()
	status := Status{
		Role: Role(strings.ToLower(g.raft.State().String())), Term: g.raft.CurrentTerm(),
		CommitIndex: g.raft.CommitIndex(), AppliedIndex: g.machine.applied.Load(),
		SnapshotIndex: snapshot.Index, SnapshotBytes: snapshot.Size, LogBytes: g.store.log.BytesAfter(0),
	}
	status.Leader, _ = g.Leader()
	status.LastIndex, status.LastTerm = g.store.last()
	status.Voters, status.Nonvoters = bySuffrage(g.servers())
	if r := g.reign.Load(); r != nil {
		status.Followers = r.followerStatuses()
	}
	return status
}

func bySuffrage(servers []raft.Server) (voters, nonvoters []ReplicaID) {
	for _, server := range servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, replicaOf(server.ID))
		} else {
			nonvoters = append(nonvoters, replicaOf(server.ID))
		}
	}
	return voters, nonvoters
}

// servers returns the latest configuration, which nobody may change.
func (g *Group) servers() []raft.Server { return g.raft.GetConfiguration().Configuration().Servers }

// voters returns the ids of the latest configuration's voters.
func (g *Group) voters() []raft.ServerID {
	servers := g.servers()
	voters := make([]raft.ServerID, 0, len(servers))
	for _, server := range servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, server.ID)
		}
	}
	return voters
}

func (g *Group) now() moment { return time.Since(g.opened) }

// pause sleeps, and reports whether the replica still runs.
func (g *Group) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-g.ctx.Done():
		return false
	}
}

// Failed returns a channel that is closed when the replica has stopped because
// its disk or its state machine failed. It must still be closed.
func (g *Group) Failed() <-chan struct{} { return g.failed }

// Err returns why the replica failed, or nil.
func (g *Group) Err() error {
	select {
	case <-g.failed:
		return context.Cause(g.ctx)
	default:
		return nil
	}
}

// fail stops the replica if err is not nil, and returns err. From its return
// on, nothing is sent, answered, stored or applied.
func (g *Group) fail(err error) error {
	if err == nil || g.ctx.Err() != nil {
		return err
	}
	g.failure.Do(func() {
		g.stop(err)
		close(g.failed)
		if g.started.Load() {
			g.logger.Error("replica failed and has stopped", "error", err)
		}
	})
	return err
}

func (g *Group) stop(cause error) {
	g.cancel(cause)
	if r := g.reign.Load(); r != nil {
		r.end()
	}
}

// Close stops the replica without handing over. It returns an error rather than
// wait long for a hung disk or state machine.
func (g *Group) Close() error { return g.close() }

func (g *Group) shutDown() error {
	g.stop(ErrClosed)
	done := make(chan error, 1)
	go func() {
		g.workers.Wait()
		g.transport.awaitServers()
		done <- g.store.close()
	}()
	select {
	case err := <-done:
		if g.Err() != nil {
			return nil // Failed has told of it
		}
		return err
	case <-time.After(closeTimeout):
		return fmt.Errorf("group %d did not stop within %v: its disk or state machine hangs", g.config.Group, closeTimeout)
	}
}
