// Package ids holds what the id service keeps in the cluster's metadata: the
// leases under which nodes make snowflakes, and whether sequences are suspended.
// Sequences themselves are data of the shards.
package ids

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/fsm"
)

const (
	stateTable   = "ids"
	suspendedKey = "suspended"
	// floorKey holds a time below which no lease may start.
	floorKey = "floor"
)

// Metadata is what this package needs of a meta.Cluster.
type Metadata interface {
	State() *meta.State
	Update(ctx context.Context, changes ...meta.Change) error
}

// Sequences says whether the cluster can vouch for its sequences.
func Sequences(state *meta.State) fsm.Sequences {
	if state.Memory {
		return fsm.SequencesVolatile
	}
	if _, suspended := state.Table(stateTable).Get(suspendedKey); suspended {
		return fsm.SequencesSuspended
	}
	return fsm.SequencesSound
}

// Suspend returns the change that stops sequences from issuing ids.
func Suspend() meta.Change { return meta.Put(stateTable, suspendedKey, []byte{1}) }

// Resume returns the change that undoes Suspend.
func Resume() meta.Change { return meta.Delete(stateTable, suspendedKey) }

// AfterRecovery returns the changes for metadata that is rebuilt from a survivor,
// which may have missed the last ids and leases.
// The floor rests on the known leases too, in case this node's clock is behind.
func AfterRecovery(latest *meta.State, now time.Time) []meta.Change {
	reached := max(sinceEpoch(now), floorOf(latest))
	for worker := range int64(workers) {
		reached = max(reached, storedLease(latest.Table(leaseTable), worker).until)
	}
	return []meta.Change{Suspend(), meta.Put(stateTable, floorKey, binary.AppendVarint(nil, reached+leaseMillis))}
}

func floorOf(state *meta.State) int64 {
	stored, _ := state.Table(stateTable).Get(floorKey)
	floor, _ := binary.Varint(stored)
	return floor
}
