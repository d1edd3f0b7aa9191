package shard

import (
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// call is a request to a sequencer, or else a task for its goroutine.
type call struct {
	peer.Request
	kind peer.Kind
	// body is the payload after the shard's number.
	body []byte
	task func()
}

// inbox queues a sequencer's calls. Its length is bounded by the cluster's
// connections, each of which waits for its answer.
type inbox struct {
	arrived chan struct{}

	mu     sync.Mutex
	calls  []call
	closed bool
}

// put reports false if the sequencer has ended.
func (in *inbox) put(c call) bool {
	in.mu.Lock()
	open, first := !in.closed, len(in.calls) == 0
	if open {
		in.calls = append(in.calls, c)
	}
	in.mu.Unlock()
	if first {
		signal(in.arrived)
	}
	return open
}

// take returns the calls, and reuses spare for the next.
func (in *inbox) take(spare []call) []call {
	clear(spare)
	in.mu.Lock()
	defer in.mu.Unlock()
	calls := in.calls
	in.calls = spare[:0]
	return calls
}

// close returns the calls that were never taken.
func (in *inbox) close() []call {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	return in.calls
}
