// Package group runs Raft groups: hashicorp/raft with a transport, stores and
// timers of our own that close the ways in which it can lose data or hang.
//
// An entry is applied only once a majority of voters has synced it, or with a
// MemoryLog holds it. A leader serves during a Reign, and may read without the
// log while it has the lease. A replica whose disk fails or is damaged falls
// silent and says so through Failed.
package group

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-cache/flotilla/cluster/disk"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/raftlog"
	"github.com/flotilla-cache/flotilla/internal/histogram"
)

// Defaults and limits.
const (
	DefaultElectionTimeout = 300 * time.Millisecond
	MinElectionTimeout     = 10 * time.Millisecond
	DefaultSnapshotBytes   = 64 << 20
	MaxProposalBytes       = raftlog.MaxEntryBytes
)

// Errors that callers act on.
var (
	ErrClosed      = errors.New("the replica is closed")
	ErrNotLeader   = errors.New("this replica is not the leader")
	ErrDiskFull    = errors.New("the disk has no room for more writes")
	ErrNoSuccessor = errors.New("no voter is reachable and caught up")
)

// IsDamage reports whether an error from Open or Err means that the replica's
// files are bad, so that it must be rebuilt under a new id. After any other
// error it is safe to open the replica again.
func IsDamage(err error) bool {
	_, is := errors.AsType[*raftlog.DamageError](err)
	return is
}

// ReplicaID names one life of one replica. A replica that loses its files must
// return under a new Placement: under the old one it could undo acknowledged writes.
type ReplicaID struct {
	Node      peer.NodeID
	Placement uint64
}

func (id ReplicaID) String() string { return fmt.Sprintf("%016x.%d", uint64(id.Node), id.Placement) }

// The id is the Raft address too: followers know their leader by address when
// they refuse votes, and a node's real address may change.
func (id ReplicaID) server() raft.ServerID       { return raft.ServerID(id.String()) }
func (id ReplicaID) address() raft.ServerAddress { return raft.ServerAddress(id.String()) }

// replicaOf parses a Raft id, which only this package mints.
func replicaOf(server raft.ServerID) ReplicaID {
	nodeText, placementText, _ := strings.Cut(string(server), ".")
	node, _ := strconv.ParseUint(nodeText, 16, 64)
	placement, _ := strconv.ParseUint(placementText, 10, 64)
	return ReplicaID{peer.NodeID(node), placement}
}

// StateMachine is what a group replicates. Its methods are called one at a
// time, and may be called before Open returns.
type StateMachine interface {
	// Apply runs a committed proposal. The data never changes and may be kept.
	// After a restart, all since the last snapshot is applied again.
	Apply(term uint64, data []byte)
	// Snapshot captures the state. It holds Apply up, so it must be quick.
	Snapshot() (Snapshot, error)
	// Restore replaces the state with what a Snapshot wrote.
	Restore(r io.Reader) error
}

// Snapshot is a captured state. WriteTo overlaps Apply and Restore, and is called
// at most once. Release is always called, last.
type Snapshot interface {
	io.WriterTo
	Release()
}

// LogKind says where a replica keeps its log.
type LogKind int

const (
	// SegmentLog is the fast one, for shards.
	SegmentLog LogKind = iota
	// BoltLog shares the file of term and vote, for a group that seldom writes.
	BoltLog
	// MemoryLog writes nothing to disk, and Dir is unused. The replica forgets its
	// entries and votes when it closes, so its id must never be opened again.
	MemoryLog
)

// Config describes one replica.
type Config struct {
	Group uint64
	Self  ReplicaID
	// Dir belongs to this replica alone, and is created if need be.
	Dir string
	// Voters founds the group if Dir holds no state; every founder must give the
	// same set. It is empty for a replica that waits for AddNonvoter.
	Voters       []ReplicaID
	StateMachine StateMachine
	Log          LogKind
	// ElectionTimeout is how long a leader may be silent. Where replicas differ,
	// the lease goes by the shorter.
	ElectionTimeout time.Duration
	// SnapshotBytes is the least growth of the log between two snapshots.
	SnapshotBytes int64
	Logger        *slog.Logger

	openDir func(path string) (disk.Dir, error)
	nameOf  func(peer.NodeID) string
	syncs   *histogram.Histogram
}

func (c Config) withDefaults() Config {
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, DefaultElectionTimeout)
	c.SnapshotBytes = cmp.Or(c.SnapshotBytes, DefaultSnapshotBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.openDir == nil {
		c.openDir = disk.OpenDir
	}
	return c
}

// Role is a replica's part in its group.
type Role string

// The roles.
const (
	Follower  Role = "follower"
	Candidate Role = "candidate"
	Leader    Role = "leader"
	Stopped   Role = "shutdown"
)

// Status is one replica's view of its group.
type Status struct {
	Role   Role
	Term   uint64
	Leader ReplicaID // zero if none is known

	LastTerm uint64 // of the last entry

	LastIndex, CommitIndex, AppliedIndex, SnapshotIndex uint64
	LogBytes, SnapshotBytes                             int64

	// Voters and Nonvoters are the latest configuration, committed or not.
	Voters, Nonvoters []ReplicaID
	// Followers describes the other replicas, on the leader only.
	Followers []FollowerStatus
}

// KeepsMajorityWithout reports whether a leader has most voters within reach if one goes.
func (s Status) KeepsMajorityWithout(id ReplicaID) bool {
	margin := 0
	for _, f := range append(slices.Clip(s.Followers), FollowerStatus{ID: s.Leader, Voter: true, Reachable: true}) {
		switch {
		case !f.Voter || f.ID == id:
		case f.Reachable:
			margin++
		default:
			margin--
		}
	}
	return margin > 0
}

// FollowerStatus is what a leader knows of another replica.
type FollowerStatus struct {
	ID        ReplicaID
	Voter     bool
	Reachable bool
	CaughtUp  bool   // reachable, with disk space, and keeping up in its log and in applying it
	Lag       uint64 // in entries
}

// moment is a reading of the monotonic clock, as the time since a group opened.
type moment = time.Duration
