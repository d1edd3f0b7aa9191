package shard

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/slots"
)

const (
	maintainInterval = 100 * time.Millisecond
	maintainPause    = 2 * time.Millisecond
	// maintainBudget keeps one hold of the write lock well under a millisecond.
	maintainBudget = 1024
)

// replica is this node's copy of one shard.
type replica struct {
	host   *Host
	shard  slots.Shard
	seed   uint64
	logger *slog.Logger
	group  *group.Group

	// mu guards the machine: Apply writes it, and all others read.
	mu          sync.RWMutex
	machine     *fsm.Machine
	appliedTerm uint64
	// broken is set once an entry has failed to apply, or the replica has closed.
	broken bool

	// leader is set while this replica reigns and has recovered its locks.
	leader atomic.Pointer[sequencer]
	// attempts numbers its tries at moving slots.
	attempts     atomic.Uint64
	onceCaughtUp atomic.Bool

	// hints come from the leader.
	hints chan peer.Request
	// hinting says that followers were briefed, at briefedAt, and have had hints since.
	hinting   bool
	briefedAt time.Time
	// mappedBytes and heapBytes are what the data held at the last upkeep.
	mappedBytes, heapBytes atomic.Int64

	ctx     context.Context // ends at close
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

func openReplica(h *Host, shard meta.Shard) (*replica, error) {
	self, _ := shard.ReplicaOn(h.links.Self())
	r := &replica{host: h, shard: shard.ID, seed: h.Meta.State().HashSeed, logger: h.Logger.With("shard", shard.ID)}
	r.machine = fsm.New(h.Table, r.seed, shard.FirstRanges)
	config := group.Config{
		Group: uint64(shard.ID), Self: self, StateMachine: r, Log: group.SegmentLog,
		Dir:             h.folder(shard.ID, self),
		ElectionTimeout: h.ElectionTimeout, SnapshotBytes: h.SnapshotBytes, Logger: r.logger,
	}
	if h.Meta.State().Memory {
		config.Log = group.MemoryLog
	}
	if slices.Contains(shard.FirstVoters, self) {
		config.Voters = shard.FirstVoters
	}
	var err error
	if r.group, err = h.Meta.Host().Open(config); err != nil {
		r.machine.Close()
		return nil, err
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.workers.Go(r.lead)
	r.hints = make(chan peer.Request, queuedHints)
	r.workers.Go(r.maintain)
	r.workers.Go(r.applyHints)
	r.workers.Go(r.balance)
	r.workers.Go(r.reshape)
	return r, nil
}

func (r *replica) close() error {
	r.cancel()
	err := r.group.Close()
	r.workers.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broken = true
	r.machine.Close()
	return err
}

// lead serves each of the replica's reigns, until the replica stops.
func (r *replica) lead() {
	for {
		reign, err := r.group.Lead(r.ctx)
		if err != nil || r.ctx.Err() != nil {
			return
		}
		newSequencer(r, reign).run()
	}
}

// maintain gives freed memory back, a little at a time. While keys drain away one
// compaction follows another, so it hurries only if the node holds more than its budget.
func (r *replica) maintain() {
	for range ticks(r.ctx, maintainInterval) {
		r.passOnUses()
		mappedBytes, heapBytes := r.host.Memory()
		hurry := mappedBytes+heapBytes > r.host.Budget.Bytes()
		for began := time.Now(); r.maintainOnce() && time.Since(began) < maintainInterval; {
			if hurry {
				runtime.Gosched()
			} else {
				time.Sleep(maintainPause)
			}
		}
	}
}

func (r *replica) maintainOnce() (more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.machine.Store().Maintain(maintainBudget)
}

// ticks yields at an interval until ctx ends.
func ticks(ctx context.Context, interval time.Duration) func(func() bool) {
	return func(yield func() bool) {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				if !yield() {
					return
				}
			}
		}
	}
}

func (r *replica) describe() status.Replica {
	described := status.Replica{Shard: r.shard, ID: r.group.Self(), Raft: r.group.Status(), Leading: r.leader.Load() != nil, CaughtUp: r.group.CaughtUp()}
	r.mu.RLock()
	defer r.mu.RUnlock()
	described.Stats = r.machine.Store().Stats()
	for db := range described.Stats.Keys {
		keys, expires := r.machine.Store().Hidden(db)
		described.Stats.Keys[db] -= keys
		described.Stats.Expires[db] -= expires
	}
	described.Share = r.machine.Share()
	return described
}

// Apply implements group.StateMachine.
func (r *replica) Apply(term uint64, record []byte) {
	s := r.leader.Load()
	if s != nil && s.reign.Term() != term {
		s = nil
	}
	if r.apply(s, term, record) && s != nil {
		signal(s.applied)
	}
}

// apply lists events only for the sequencer that proposed the record, if it is here.
func (r *replica) apply(proposer *sequencer, term uint64, record []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.broken {
		return false
	}
	var events keyspace.EventKind
	if proposer != nil {
		events = keyspace.EventKind(proposer.wanted.Load()) | r.host.Listener.Wanted()
	}
	r.appliedTerm = term
	r.followPolicy()
	expired, evicted := r.machine.Store().Removals()
	applied, err := r.machine.Apply(term, record, events)
	if err != nil {
		r.broken = true
		r.host.fail(fmt.Errorf("shard %d: %w", r.shard, err))
	}
	r.count(proposer != nil, expired, evicted)
	return applied
}

// count counts what an entry did, at the leader alone, so that neither the other
// replicas nor a replay count it again.
func (r *replica) count(leading bool, expiredBefore, evictedBefore uint64) {
	hits, misses := r.machine.TakeCounts()
	if changes := r.machine.TakeChanges(); leading {
		expired, evicted := r.machine.Store().Removals()
		r.host.count(hits, misses)
		r.host.Stats.Add(stats.Changes, changes)
		r.host.Stats.Add(stats.ExpiredKeys, int(expired-expiredBefore))
		r.host.Stats.Add(stats.EvictedKeys, int(evicted-evictedBefore))
	}
}

// Snapshot implements group.StateMachine.
func (r *replica) Snapshot() (group.Snapshot, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.broken {
		return nil, group.ErrClosed
	}
	s, err := r.machine.Snapshot(&r.mu)
	return snapshot{s}, err
}

// Restore implements group.StateMachine.
func (r *replica) Restore(from io.Reader) error {
	// The old state goes first, as memory may not hold both. A failure is final anyway.
	r.replace(fsm.New(r.host.Table, r.seed, nil))
	machine, err := fsm.Load(r.host.Table, r.seed, from, clock.Now().UnixMilli())
	if err != nil {
		return err
	}
	r.replace(machine)
	return nil
}

func (r *replica) replace(machine *fsm.Machine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.broken {
		r.machine, machine = machine, r.machine
	}
	machine.Close()
}

type snapshot struct{ *fsm.Snapshot }

func (s snapshot) WriteTo(w io.Writer) (int64, error) {
	counted := countingWriter{Writer: w}
	err := s.Stream(&counted)
	return counted.written, err
}

func (s snapshot) Release() { s.Close() }

type countingWriter struct {
	io.Writer
	written int64
}

func (w *countingWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	w.written += int64(n)
	return n, err
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
