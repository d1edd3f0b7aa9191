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

	mu       sync.Mutex
	goal     uint64 // a leader's commit index, or 0
	goalSet  moment
	freshFor moment // until when the last goal reached counts
}

func (m *machine) Apply(entry *raft.Log) any {
	g := m.group
	if g.ctx.Err() != nil {
		return nil
	}
	if len(entry.Data) > 0 {
		g.config.StateMachine.Apply(entry.Term, entry.Data)
	}
	m.applied.Store(entry.Index)
	if r := g.reignOf(entry.Term); r != nil && len(entry.Data) == 0 {
		r.begin()
	}
	return nil
}

// StoreConfiguration makes Raft count configuration entries as applied, without
// which it refuses snapshots until the next proposal.
func (m *machine) StoreConfiguration(index uint64, _ raft.Configuration) { m.applied.Store(index) }

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	if err := m.group.ctx.Err(); err != nil {
		return nil, err // entries may have been skipped
	}
	snapshot, err := m.group.config.StateMachine.Snapshot()
	return persister{snapshot}, err
}

type persister struct{ Snapshot }

func (p persister) Persist(sink raft.SnapshotSink) error {
	_, err := p.WriteTo(sink)
	return err
}

func (m *machine) Restore(source io.ReadCloser) error {
	g := m.group
	snapshot := g.snapshots.newest()
	if err := g.config.StateMachine.Restore(source); err != nil {
		return g.fail(fmt.Errorf("restore %s: %w", g.snapshots.dir.Path(snapshot.ID), err))
	}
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
