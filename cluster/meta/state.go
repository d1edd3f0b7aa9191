package meta

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

// Member is a node that the cluster has admitted.
type Member struct {
	ID   peer.NodeID `json:"id"`
	Name string      `json:"name"`
	Zone string      `json:"zone,omitempty"`
	// FirstContact is where it was when admitted. The peer network knows where it is now.
	FirstContact peer.Contact `json:"first_contact"`
	// Replica is its replica of the metadata group.
	Replica group.ReplicaID `json:"replica"`
	// Successor is the member that took its name while it did not answer. Until
	// its replicas are replaced, they count again should it return with its disk.
	Successor peer.NodeID `json:"successor,omitempty"`
	// Dataless marks a member that holds no shard and never votes.
	Dataless bool `json:"dataless,omitempty"`
	// Leaving is set once an operator has asked for its removal.
	Leaving bool `json:"leaving,omitempty"`
}

// Outgoing reports whether the member is to go as soon as it holds nothing.
func (m Member) Outgoing() bool { return m.Leaving || m.Successor != 0 }

// Shard says what a shard owns and where it lives.
type Shard struct {
	ID     slots.Shard   `json:"id"`
	Ranges []slots.Range `json:"ranges"`
	// Quota is how many slots it should own. It is zero until that is decided.
	Quota int `json:"quota"`
	// Replicas are those that nodes must keep, starting with the preferred leader.
	// One goes from the list only when Raft has dropped it or its data is lost.
	Replicas []group.ReplicaID `json:"replicas"`
	// Joining and Leaving are those of Replicas that the shard's leader has yet
	// to make voters, or to drop.
	Joining []group.ReplicaID `json:"joining,omitempty"`
	Leaving []group.ReplicaID `json:"leaving,omitempty"`
	// Lost are former replicas whose data is gone, and on whose votes Raft may still count.
	Lost []group.ReplicaID `json:"lost,omitempty"`
	// Recovering means that an operator has allowed it to do without Lost.
	Recovering bool `json:"recovering,omitempty"`
	// Survivor is a replica that has yet to carry on alone, without a majority.
	Survivor group.ReplicaID `json:"survivor,omitzero"`
	// FirstVoters and FirstRanges are what the shard began with. A replica starts
	// from them, and its log brings it up to date.
	FirstVoters []group.ReplicaID `json:"first_voters"`
	FirstRanges []slots.Range     `json:"first_ranges"`
}

// Move is a transfer of slots that is under way. A shard has one at a time, and
// its source's leader picks the slots and carries it out.
type Move struct {
	// ID is above that of every earlier move.
	ID   uint64      `json:"id"`
	From slots.Shard `json:"from"`
	To   slots.Shard `json:"to"`
	// Slots is the most that may move.
	Slots int `json:"slots"`
}

// ReplicaOn returns the shard's replica on a node, if it has one there.
func (s Shard) ReplicaOn(node peer.NodeID) (group.ReplicaID, bool) {
	return find(s.Replicas, func(r group.ReplicaID) bool { return r.Node == node })
}

// Layout is who is in the cluster and who holds what.
type Layout struct {
	Cluster peer.ClusterID `json:"cluster"`
	// HashSeed is the secret with which every replica hashes keys.
	HashSeed uint64 `json:"hash_seed"`
	// Replicas is how many replicas a shard should have. A cluster with fewer
	// founders has fewer.
	Replicas int      `json:"replicas"`
	Members  []Member `json:"members"` // in order of admission
	Shards   []Shard  `json:"shards"`  // in order of id, from 1 and without gaps
	Moves    []Move   `json:"moves,omitempty"`
	// FixedShards means that no shard is added as the cluster grows.
	FixedShards bool `json:"fixed_shards,omitempty"`
	// Memory means that shards write nothing to disk.
	Memory bool `json:"memory,omitempty"`
	// Version rises with every change of the layout.
	Version uint64 `json:"version"`
	// Epoch is that of the slot map.
	Epoch uint64 `json:"epoch"`
	// FirstVoters is the configuration with which the metadata group began.
	FirstVoters []group.ReplicaID `json:"first_voters"`
	// Placements counts the ids of replicas and moves minted so far, so that none is used twice.
	Placements uint64 `json:"placements"`
}

// Member looks a member up by id.
func (l *Layout) Member(id peer.NodeID) (Member, bool) {
	return find(l.Members, func(m Member) bool { return m.ID == id })
}

// Named returns the member that now holds a name.
func (l *Layout) Named(name string) (Member, bool) {
	return find(l.Members, func(m Member) bool { return m.Name == name && m.Successor == 0 })
}

// Shard looks a shard up by id.
func (l *Layout) Shard(id slots.Shard) (Shard, bool) {
	if id == 0 || int(id) > len(l.Shards) {
		return Shard{}, false
	}
	return l.Shards[id-1], true
}

func (l *Layout) mintReplica(node peer.NodeID) group.ReplicaID {
	l.Placements++
	return group.ReplicaID{Node: node, Placement: l.Placements}
}

func (l *Layout) slotMap() (*slots.Map, error) {
	owned := make(map[slots.Shard][]slots.Range, len(l.Shards))
	for _, shard := range l.Shards {
		owned[shard.ID] = shard.Ranges
	}
	return slots.NewMap(l.Epoch, owned)
}

// State is all that the metadata group has decided, up to some point. Nothing
// that can be reached from a State ever changes, and callers must keep it so.
type State struct {
	Layout
	// Revision counts the updates so far. Zero is the founding record.
	Revision uint64
	Slots    *slots.Map

	tables   map[string]Table
	receipts map[peer.NodeID]receipt
	changed  chan struct{}
}

// Changed is closed once a newer State is current.
func (s *State) Changed() <-chan struct{} { return s.changed }

// Table returns a table. One that was never written is empty.
func (s *State) Table(name string) Table { return s.tables[name] }

// Table maps keys to bytes. Successive versions share all that they have in common.
type Table struct {
	version uint64
	entries *btree.Map[string, []byte] // nil if empty
}

// Version rises with each update of the table, from zero.
func (t Table) Version() uint64 { return t.version }

// Len returns the number of keys.
func (t Table) Len() int {
	if t.entries == nil {
		return 0
	}
	return t.entries.Len()
}

// Get returns the value of key.
func (t Table) Get(key string) (value []byte, found bool) {
	if t.entries == nil {
		return nil, false
	}
	return t.entries.Get(key)
}

// All yields the entries in order of key.
func (t Table) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		if t.entries != nil {
			t.entries.Scan(yield)
		}
	}
}

func find[T any](items []T, match func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	return item, false
}
