package meta

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// machine holds the current State, and is the metadata group's state machine.
//
// The state is often ahead of this node's Raft log: it comes from disk at a
// restart, from a member at a join, and committed commands arrive over links
// before Raft delivers them. So a command names the revision that it makes, and
// applies only to the one before. The leader names the one after its own, so in
// the log that is always the first command to name it, whichever way it comes.
type machine struct {
	state atomic.Pointer[State]
	self  peer.NodeID
	store store
	log   *slog.Logger

	mu      sync.Mutex // orders changes
	unsaved bool       // the store has missed one
}

// Apply applies a committed command, if it is the next.
func (m *machine) Apply(_ uint64, data []byte) {
	c, err := decodeCommand(data)
	if err != nil {
		m.log.Error("cannot follow the cluster's metadata any further", "error", err)
		return
	}
	m.apply(c)
}

func (m *machine) apply(c command) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if state := m.state.Load(); c.revision == state.Revision+1 {
		m.publish(state.apply(c))
	}
}

// publish saves a state and makes it current. The caller holds mu. A failure to
// save loses nothing, since Raft delivers everything again after a restart.
//
// A state that does not list this node is not saved, so that a restart always
// finds the node's own record, and then learns of its removal again.
func (m *machine) publish(state *State, changes []Change) {
	var err error
	if _, listed := state.Member(m.self); !listed {
		m.unsaved = true
		close(m.state.Swap(state).changed)
		return
	}
	if m.unsaved {
		err = m.store.replace(state)
	} else {
		err = m.store.advance(state, changes)
	}
	if m.unsaved = err != nil; m.unsaved {
		m.log.Error("cannot save the cluster's metadata", "error", err)
	}
	close(m.state.Swap(state).changed)
}

// Snapshot captures the current state.
func (m *machine) Snapshot() (group.Snapshot, error) { return snapshot{m.state.Load()}, nil }

// Restore takes a snapshot's state, if it is newer.
func (m *machine) Restore(r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	state, err := decodeState(data)
	if err != nil {
		return err
	}
	m.leapTo(state)
	return nil
}

// leapTo takes a decided state, if it is newer.
func (m *machine) leapTo(state *State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if state.Revision > m.state.Load().Revision {
		m.unsaved = true
		m.publish(state, nil)
	}
}

// reach waits for a state of at least the given revision. It gives up, with nil,
// when ctx ends or abandon is closed.
func (m *machine) reach(ctx context.Context, revision uint64, abandon <-chan struct{}) *State {
	for {
		state := m.state.Load()
		if state.Revision >= revision {
			return state
		}
		select {
		case <-state.changed:
		case <-abandon:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

type snapshot struct{ state *State }

func (s snapshot) WriteTo(w io.Writer) (int64, error) {
	return bytes.NewReader(s.state.encode()).WriteTo(w)
}

func (snapshot) Release() {}
