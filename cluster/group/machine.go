package group

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// machine is the owner's state machine as Raft sees it. It also knows what has
// really been applied: Raft's own applied index means queued.
type machine struct {
	group   *Group
	applied atomic.Uint64

	applying sync.Mutex        // over calls to the owner, which capture makes from outside Raft
	position raft.SnapshotMeta // what a snapshot taken now would say of itself

	mu       sync.Mutex
	goal     uint64 // a leader's commit index, or 0
	goalSet  moment
	freshFor moment // until when the last goal reached counts
}

func (m *machine) Apply(entry *raft.Log) any {
	g := m.group
	m.applying.Lock()
	defer m.applying.Unlock()
	if g.ctx.Err() != nil {
		return nil
	}
	if len(entry.Data) > 0 {
		g.config.StateMachine.Apply(entry.Term, entry.Data)
	}
	m.reach(entry.Index, entry.Term)
	if r := g.reignOf(entry.Term); r != nil && len(entry.Data) == 0 {
		r.begin()
	}
	return nil
}

func (m *machine) reach(index, term uint64) {
	m.position.Index, m.position.Term = index, term
	m.applied.Store(index)
}

// StoreConfiguration makes Raft count configuration entries as applied, without
// which it refuses snapshots until the next proposal.
func (m *machine) StoreConfiguration(index uint64, configuration raft.Configuration) {
	m.applying.Lock()
	defer m.applying.Unlock()
	var entry raft.Log
	if m.group.fail(m.group.store.GetLog(index, &entry)) == nil {
		m.position.Configuration, m.position.ConfigurationIndex = configuration, index
		m.reach(index, entry.Term)
	}
}

// capture takes a snapshot between two entries, and says where.
func (m *machine) capture(at *raft.SnapshotMeta) (Snapshot, error) {
	m.applying.Lock()
	defer m.applying.Unlock()
	if err := m.group.ctx.Err(); err != nil {
		return nil, err // entries may have been skipped
	}
	*at = m.position
	return m.group.config.StateMachine.Snapshot()
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	snapshot, err := m.capture(new(raft.SnapshotMeta))
	return persister{snapshot}, err
}

type persister struct{ Snapshot }

func (p persister) Persist(sink raft.SnapshotSink) error {
	_, err := p.WriteTo(sink)
	return err
}

func (m *machine) Restore(source io.ReadCloser) error {
	g := m.group
	m.applying.Lock()
	defer m.applying.Unlock()
	snapshot := g.snapshots.newest()
	if err := g.config.StateMachine.Restore(source); err != nil {
		return g.fail(fmt.Errorf("restore %s: %w", g.snapshots.describe(snapshot.ID), err))
	}
	m.position = *snapshot
	m.applied.Store(snapshot.Index)
	return nil
}

// chase takes a leader's commit index as the goal, if the last one was reached
// or is too old to count. Comparing with the newest would never hold under load.
func (m *machine) chase(committed uint64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.group.now()
	if (m.reached() || m.goal == 0 || now-m.goalSet > m.group.stallLimit()) && committed > 0 {
		m.goal, m.goalSet = committed, now
		m.reached()
	}
	return now < m.freshFor
}

func (m *machine) reached() bool {
	if m.goal == 0 || m.applied.Load() < m.goal {
		return false
	}
	m.freshFor = m.goalSet + m.group.stallLimit()
	return true
}

func (m *machine) caughtUp() bool { return m.chase(0) }
