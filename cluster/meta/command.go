package meta

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

type operation uint8

const (
	opPut operation = iota + 1
	opDelete
	opClear
	opIfVersion
	opAdmit
	opAmend
	opConclude
)

// Change is one step of an update.
type Change struct {
	op         operation
	table, key string
	value      []byte
	version    uint64

	member   Member      // to admit
	replaces peer.NodeID // the holder of its name, who did not answer; or zero

	amendment  *amendment
	conclusion *conclusion
}

// Put sets a key of a table.
func Put(table, key string, value []byte) Change {
	return Change{op: opPut, table: table, key: key, value: value}
}

// Delete removes a key from a table.
func Delete(table, key string) Change { return Change{op: opDelete, table: table, key: key} }

// Clear removes all keys from a table.
func Clear(table string) Change { return Change{op: opClear, table: table} }

// IfVersion makes the whole update fail with ErrConflict unless the table had
// this version before it.
func IfVersion(table string, version uint64) Change {
	return Change{op: opIfVersion, table: table, version: version}
}

// command is a Raft entry of the metadata group. A node has one under way at a
// time and numbers them upwards, so its last receipt is enough to apply each once.
type command struct {
	revision uint64 // that it makes; set by the leader
	origin   peer.NodeID
	sequence uint64
	changes  []Change
}

type receipt struct {
	Sequence uint64 `json:"sequence"`
	Revision uint64 `json:"revision"`
	Conflict bool   `json:"conflict,omitempty"`
}

func (c command) encode() []byte {
	b := wire.AppendUint64(wire.AppendUint64([]byte{formatVersion}, uint64(c.origin)), c.sequence)
	b = wire.AppendCount(wire.AppendUint64(b, c.revision), len(c.changes))
	for _, change := range c.changes {
		switch b = append(b, byte(change.op)); change.op {
		case opAdmit:
			b = wire.AppendUint64(wire.AppendBytes(b, toJSON(change.member)), uint64(change.replaces))
		case opAmend:
			b = wire.AppendBytes(b, toJSON(change.amendment))
		case opConclude:
			b = wire.AppendBytes(b, toJSON(change.conclusion))
		default:
			b = wire.AppendBytes(wire.AppendBytes(b, change.table), change.key)
			b = binary.AppendUvarint(wire.AppendBytes(b, change.value), change.version)
		}
	}
	return b
}

func decodeCommand(data []byte) (command, error) {
	r := wire.NewReader(data)
	if err := checkVersion("a metadata entry", int(r.Byte())); err != nil {
		return command{}, err
	}
	c := command{origin: peer.NodeID(r.Uint64()), sequence: r.Uint64(), revision: r.Uint64()}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		change := Change{op: operation(r.Byte())}
		switch change.op {
		case opAdmit:
			readJSON(&r, &change.member)
			change.replaces = peer.NodeID(r.Uint64())
		case opAmend:
			change.amendment = new(amendment)
			readJSON(&r, change.amendment)
		case opConclude:
			change.conclusion = new(conclusion)
			readJSON(&r, change.conclusion)
		case opPut, opDelete, opClear, opIfVersion:
			change.table, change.key, change.value, change.version = r.Text(), r.Text(), bytes.Clone(r.Bytes()), r.Uvarint()
		default:
			r.Fail()
		}
		c.changes = append(c.changes, change)
	}
	return c, r.Finish()
}

// apply returns the state after a command, and the changes that took effect.
func (s *State) apply(c command) (*State, []Change) {
	next := *s
	next.Revision, next.changed = c.revision, make(chan struct{})
	conflict := slices.ContainsFunc(c.changes, s.conflicts)
	next.receipts = maps.Clone(s.receipts)
	next.receipts[c.origin] = receipt{c.sequence, c.revision, conflict}
	if conflict {
		return &next, nil
	}
	next.tables = maps.Clone(s.tables)
	for _, change := range c.changes {
		switch change.op {
		case opPut:
			next.writable(change.table).Set(change.key, change.value)
		case opDelete:
			next.writable(change.table).Delete(change.key)
		case opClear:
			next.tables[change.table] = Table{version: c.revision}
		case opAdmit:
			next.admit(change.member, change.replaces)
		case opAmend:
			next.amend(change.amendment, c.origin)
		case opConclude:
			next.conclude(change.conclusion)
		case opIfVersion:
		}
	}
	return &next, c.changes
}

func (s *State) conflicts(change Change) bool {
	switch change.op {
	case opIfVersion:
		return s.Table(change.table).version != change.version
	case opAmend:
		return s.Version != change.amendment.Version
	case opAdmit:
		_, admitted := s.Member(change.member.ID)
		holder, _ := s.Named(change.member.Name)
		return admitted || holder.ID != change.replaces
	default:
		return false
	}
}

// writable returns a table's entries for a state that is still being made.
func (s *State) writable(name string) *btree.Map[string, []byte] {
	table := s.tables[name]
	if table.entries == nil {
		table.entries = new(btree.Map[string, []byte])
	} else if table.version != s.Revision {
		table.entries = table.entries.Copy() // lazy: nodes are copied as they are written
	}
	table.version = s.Revision
	s.tables[name] = table
	return table.entries
}

func (l *Layout) admit(member Member, replaces peer.NodeID) {
	if l.Version++; member.Replica.Node != member.ID {
		member.Replica = l.mintReplica(member.ID)
	}
	l.Members = append(slices.Clone(l.Members), member)
	for i := range l.Members {
		if l.Members[i].ID == replaces {
			l.Members[i].Successor = member.ID
		}
	}
}
