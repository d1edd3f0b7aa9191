// Package status turns what nodes say of themselves into one picture of the
// cluster, and says in plain words what is wrong with it. It does no I/O.
//
// A Cluster is shown to anyone who can reach the HTTP port, so it never holds a
// key, a value or a secret.
package status

import (
	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/slots"
)

// Report is what one node says of itself.
type Report struct {
	Replicas []Replica
	// MetadataLeader is the node that it takes to lead the metadata group, or zero.
	MetadataLeader peer.NodeID
	// MetadataDown means that a fault of the disk has stopped its replica of the metadata.
	MetadataDown bool
	Vitals       *Vitals
}

// Replica is what a node says of its replica of one shard.
type Replica struct {
	Shard slots.Shard
	ID    group.ReplicaID
	// Share identifies the slots that it owns.
	Share slots.Share
	Raft  group.Status
	// Leading means that it serves the shard now.
	Leading  bool
	CaughtUp bool
	Stats    keyspace.Stats
}

// Health sums up a cluster, or weighs a Problem.
type Health string

// The grades of health, from best to worst.
const (
	// Healthy means that there is nothing to do.
	Healthy Health = "healthy"
	// Degraded means that every key is served, with less to spare than there should be.
	Degraded Health = "degraded"
	// Unavailable means that some keys are not served.
	Unavailable Health = "unavailable"
)

// Cluster is the cluster as one node sees it. Its JSON is a public interface.
type Cluster struct {
	ID     string `json:"id"`
	Health Health `json:"health"`
	// Settled means that every shard is fully replicated and no move is pending.
	Settled bool `json:"settled"`
	// Problems has the worst first.
	Problems []Problem `json:"problems"`
	// Moves are those under way. More may follow them until it is Settled.
	Moves []Move `json:"moves"`
	// MetadataLeader names the node that plans the moves, or is empty.
	MetadataLeader string `json:"metadata_leader"`
	// Durability is "disk" or "memory".
	Durability string `json:"durability"`
	// Replicas is how many replicas a shard should have, given enough nodes.
	Replicas int `json:"replicas"`
	// Keys counts each key once.
	Keys int `json:"keys"`
	// UsedBytes counts each key once too. UsableBytes is how far it can grow, if
	// keys are spread evenly, before the first node is full.
	UsedBytes   int64   `json:"used_bytes"`
	UsableBytes int64   `json:"usable_bytes"`
	Policy      string  `json:"maxmemory_policy"`
	Nodes       []Node  `json:"nodes"`  // in order of name
	Shards      []Shard `json:"shards"` // in order of id
}

// Problem is something that an operator should know.
type Problem struct {
	// Health is Healthy for mere advice.
	Health Health `json:"health"`
	What   string `json:"what"`
	Action string `json:"action"`
}

// NodeState says whether a node answered.
type NodeState string

// The states of a node.
const (
	Up NodeState = "up"
	// Silent is a node that others have heard from, but that did not answer this one.
	Silent NodeState = "silent"
	Down   NodeState = "down"
)

// Node is a member. Its counts are over all its replicas, and zero unless it is Up.
type Node struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	Zone string `json:"zone"`
	// Address is that of its peer port.
	Address string    `json:"address"`
	State   NodeState `json:"state"`
	// Proxy means that it holds no data and has no vote.
	Proxy bool `json:"proxy,omitempty"`
	// Leaving means that it is being removed.
	Leaving bool `json:"leaving,omitempty"`
	// Gone means that it has been away for longer than --replace-after.
	Gone bool `json:"gone,omitempty"`
	// Former means that another node has taken its name.
	Former    bool `json:"former,omitempty"`
	Replicas  int  `json:"replicas"`
	Leads     int  `json:"leads"`
	Keys      int  `json:"keys"`
	UsedBytes int  `json:"used_bytes"`
	// MaxBytes is its budget, or zero if it has yet to publish one.
	MaxBytes int64   `json:"max_bytes"`
	Vitals   *Vitals `json:"vitals,omitempty"`

	id           peer.NodeID
	metadataDown bool
}

// Shard is a Raft group. Its counts are the leader's, or without one those of
// the replica that is furthest on.
type Shard struct {
	ID    slots.Shard   `json:"id"`
	Slots []slots.Range `json:"slots"`
	// Leader is a node's name, or empty.
	Leader    string `json:"leader"`
	Term      uint64 `json:"term"`
	LogIndex  uint64 `json:"log_index"`
	Keys      int    `json:"keys"`
	UsedBytes int    `json:"used_bytes"`
	// Databases lists those that hold keys.
	Databases []Database `json:"databases,omitempty"`
	Replicas  []Copy     `json:"replicas"`

	// lost counts voters that are no longer among Replicas.
	lost int
}

// Database counts a shard's keys in one database.
type Database struct {
	Index   int `json:"index"`
	Keys    int `json:"keys"`
	Expires int `json:"expires"`
}

// CopyState says how a shard's replica is doing.
type CopyState string

// The states of a replica.
const (
	Leading   CopyState = "leader"
	Following CopyState = "follower"
	// Behind is a voter that has yet to catch up with a leader.
	Behind CopyState = "behind"
	// Joining is a new replica, which has no vote yet.
	Joining CopyState = "joining"
	// Missing is a replica whose node did not answer, or does not run it.
	Missing CopyState = "missing"
)

// Copy is one replica of a Shard.
type Copy struct {
	Node   string    `json:"node"`
	NodeID string    `json:"node_id"`
	State  CopyState `json:"state"`
	// Lag is how many log entries it is behind the leader.
	Lag uint64 `json:"lag"`
}
