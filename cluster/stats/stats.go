// Package stats counts what one node does, for INFO, the metrics and the dashboard.
//
// Counting must cost a command next to nothing. So a goroutine notes its commands
// in a Tally of its own, and records a whole batch at once in a Stripe, of which
// there are enough that two cores seldom want the same.
package stats

import (
	"crypto/rand"
	"encoding/hex"
	"maps"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/histogram"
)

// Counter is a number that only rises, until Reset.
type Counter int

// The counters. Nodes send them by position, so new ones go last.
const (
	Connections Counter = iota
	RejectedConnections
	DeniedCommands
	DeniedKeys
	DeniedChannels
	DeniedLogins
	// DroppedClients left too much unread.
	DroppedClients
	InputBytes
	OutputBytes
	// The rest count at a shard's leader, so each event counts on one node.
	Hits
	Misses
	// Changes are commands that changed something.
	Changes
	ExpiredKeys
	EvictedKeys

	counterCount
)

// Gauge is a number of connections.
type Gauge int

// The gauges. Nodes send them by position, so new ones go last.
const (
	Clients Gauge = iota
	BlockedClients
	Subscribers
	Watchers

	gaugeCount
)

// Gauges holds a value for each Gauge.
type Gauges [gaugeCount]int64

const (
	stripesPerCore = 4
	// maxErrorCodes bounds the codes that are counted apart: scripts invent them.
	maxErrorCodes = 128
)

// Node holds a node's counts. It is safe for concurrent use.
type Node struct {
	// RunID differs for each start of a node.
	RunID   string
	Started time.Time

	table   *command.Table
	stripes []Stripe
	next    atomic.Uint32
	gauges  [gaugeCount]atomic.Int64

	mu           sync.Mutex
	errors       map[string]uint64
	errorReplies uint64
}

// Stripe holds a part of a node's counts. It is safe for concurrent use.
type Stripe struct {
	node     *Node
	counters [counterCount]atomic.Uint64

	mu       sync.Mutex
	commands []*Command // by the ID of a row, and nil until it is used
	_        [64]byte   // keeps the next stripe off this cache line
}

// New returns a node's counts, all zero.
func New(table *command.Table) *Node {
	var id [20]byte
	rand.Read(id[:])
	n := &Node{
		RunID: hex.EncodeToString(id[:]), Started: time.Now(),
		table: table, stripes: make([]Stripe, stripesPerCore*runtime.GOMAXPROCS(0)), errors: map[string]uint64{},
	}
	for i := range n.stripes {
		n.stripes[i].node, n.stripes[i].commands = n, make([]*Command, len(table.All()))
	}
	return n
}

// Stripe returns each stripe in turn. A caller that counts often keeps its own.
func (n *Node) Stripe() *Stripe { return &n.stripes[n.next.Add(1)%uint32(len(n.stripes))] }

// Add raises a counter.
func (n *Node) Add(counter Counter, by int) { n.stripes[0].Add(counter, by) }

// Add raises a counter.
func (s *Stripe) Add(counter Counter, by int) {
	if by > 0 {
		s.counters[counter].Add(uint64(by))
	}
}

// Move raises or lowers a gauge.
func (n *Node) Move(gauge Gauge, by int64) { n.gauges[gauge].Add(by) }

// Gauges returns the gauges.
func (n *Node) Gauges() (gauges Gauges) {
	for i := range gauges {
		gauges[i] = n.gauges[i].Load()
	}
	return gauges
}

// Read returns the counts so far.
func (n *Node) Read() Counts {
	counts := Counts{Commands: map[string]Command{}}
	for i := range n.stripes {
		s := &n.stripes[i]
		for counter := range s.counters {
			counts.Counters[counter] += s.counters[counter].Load()
		}
		s.mu.Lock()
		for id, row := range s.commands {
			if row != nil {
				counts.addCommand(n.table.All()[id].Name, *row)
			}
		}
		s.mu.Unlock()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	counts.Errors, counts.ErrorReplies = maps.Clone(n.errors), n.errorReplies
	return counts
}

// Reset sets all but the gauges to zero.
func (n *Node) Reset() {
	for i := range n.stripes {
		s := &n.stripes[i]
		for counter := range s.counters {
			s.counters[counter].Store(0)
		}
		s.mu.Lock()
		clear(s.commands)
		s.mu.Unlock()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.errors)
	n.errorReplies = 0
}

// Counts is a reading of one node, or the sum of several.
type Counts struct {
	Counters [counterCount]uint64
	// Commands has those that have been used, by their names in the table.
	Commands map[string]Command
	// Errors counts error replies by their first word. ErrorReplies also counts
	// those that came after too many different words.
	Errors       map[string]uint64
	ErrorReplies uint64
}

// Command counts the uses of one command.
type Command struct {
	// Calls include the Failed ones, but not the Rejected, which never ran.
	Calls, Failed, Rejected uint64
	// Latency leaves out calls from scripts, which are not timed.
	Latency histogram.Counts
}

func (c *Command) add(other Command) {
	c.Calls += other.Calls
	c.Failed += other.Failed
	c.Rejected += other.Rejected
	c.Latency.Add(other.Latency)
}

func (c *Counts) addCommand(name string, row Command) {
	row.add(c.Commands[name])
	c.Commands[name] = row
}

// Add adds another reading, and keeps nothing of it.
func (c *Counts) Add(other Counts) {
	if c.Commands == nil {
		c.Commands, c.Errors = map[string]Command{}, map[string]uint64{}
	}
	for counter, n := range other.Counters {
		c.Counters[counter] += n
	}
	for name, row := range other.Commands {
		c.addCommand(name, row)
	}
	for code, n := range other.Errors {
		c.Errors[code] += n
	}
	c.ErrorReplies += other.ErrorReplies
}

// Total sums up all commands.
func (c *Counts) Total() (total Command) {
	for _, row := range c.Commands {
		total.add(row)
	}
	return total
}
