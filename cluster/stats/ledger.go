package stats

import (
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// Reading is the counts of one run of a node.
type Reading struct {
	RunID  string
	Counts Counts
}

// Ledger sums up the counts of all nodes. A sum that fell whenever a node was
// away would look like a restart, and its return like a burst of traffic. So the
// ledger goes on counting what it last heard of each run of each node.
//
// It is safe for concurrent use, and its zero value is empty.
type Ledger struct {
	mu     sync.Mutex
	latest map[peer.NodeID]Reading
	ended  Counts
}

// Enter takes a node's reading, which must not change afterwards.
func (l *Ledger) Enter(node peer.NodeID, reading Reading) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.latest == nil {
		l.latest = map[peer.NodeID]Reading{}
	}
	if earlier := l.latest[node]; earlier.RunID != reading.RunID {
		l.ended.Add(earlier.Counts)
	}
	l.latest[node] = reading
}

// Sum returns the counts of the cluster.
func (l *Ledger) Sum() (sum Counts) {
	l.mu.Lock()
	defer l.mu.Unlock()
	sum.Add(l.ended)
	for _, reading := range l.latest {
		sum.Add(reading.Counts)
	}
	return sum
}

// Reset forgets every reading.
func (l *Ledger) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest, l.ended = nil, Counts{}
}
