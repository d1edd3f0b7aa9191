package shard

import (
	"errors"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/slots"
)

// Reservation is the right to take a snapshot of a replica, which can have only
// one at a time. Raft takes none until Release.
type Reservation struct {
	replica *replica
	Release func()
}

// ErrInSnapshot refuses a reservation for now.
var ErrInSnapshot = errors.New("the replica is in a snapshot")

// Reserve reserves this node's replica of a shard, without waiting.
func (h *Host) Reserve(shard slots.Shard) (Reservation, error) {
	r := h.all()[shard]
	if r == nil {
		return Reservation{}, group.ErrClosed
	}
	resume, ok := r.group.PauseSnapshots()
	if !ok {
		return Reservation{}, ErrInSnapshot
	}
	return Reservation{r, resume}, nil
}

// Snapshot fixes the replica's state. The caller closes it before Release.
func (v Reservation) Snapshot() (*fsm.Snapshot, error) {
	r := v.replica
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.broken {
		return nil, group.ErrClosed
	}
	return r.machine.Snapshot(&r.mu)
}
