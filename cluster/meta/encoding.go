package meta

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// formatVersion starts all that this package stores: identity, state and commands.
const formatVersion = 1

func checkVersion(what string, found int) error {
	if found != formatVersion {
		return fmt.Errorf("%s has format version %d, and this build reads version %d", what, found, formatVersion)
	}
	return nil
}

// head is all of a State but the entries of its tables. It is stored as JSON
// behind a version byte.
type head struct {
	Layout
	Revision uint64                  `json:"revision"`
	Tables   map[string]uint64       `json:"tables"` // their versions
	Receipts map[peer.NodeID]receipt `json:"receipts"`
}

// state returns a State whose tables are empty, ready to be filled.
func (h head) state() (s *State, err error) {
	s = &State{
		Layout: h.Layout, Revision: h.Revision,
		tables: map[string]Table{}, receipts: map[peer.NodeID]receipt{}, changed: make(chan struct{}),
	}
	maps.Copy(s.receipts, h.Receipts)
	for name, version := range h.Tables {
		s.tables[name] = Table{version, new(btree.Map[string, []byte])}
	}
	s.Slots, err = s.slotMap()
	return s, err
}

func (s *State) encodeHead() []byte {
	h := head{s.Layout, s.Revision, map[string]uint64{}, s.receipts}
	for name, table := range s.tables {
		h.Tables[name] = table.version
	}
	return append([]byte{formatVersion}, toJSON(h)...)
}

func decodeHead(data []byte) (*State, error) {
	r := wire.NewReader(data)
	if err := checkVersion("the cluster's metadata", int(r.Byte())); err != nil {
		return nil, err
	}
	var h head
	if err := json.Unmarshal(r.Rest(), &h); err != nil {
		return nil, fmt.Errorf("the cluster's metadata is damaged: %w", err)
	}
	return h.state()
}

// encode gives the whole state, for a Raft snapshot or a new member: the
// version, the head, and the entries of each table in order of name.
func (s *State) encode() []byte {
	b := wire.AppendBytes([]byte{formatVersion}, s.encodeHead())
	for _, name := range slices.Sorted(maps.Keys(s.tables)) {
		b = wire.AppendCount(b, s.tables[name].Len())
		for key, value := range s.tables[name].All() {
			b = wire.AppendBytes(wire.AppendBytes(b, key), value)
		}
	}
	return b
}

func decodeState(data []byte) (*State, error) {
	r := wire.NewReader(data)
	if err := checkVersion("the cluster's metadata", int(r.Byte())); err != nil {
		return nil, err
	}
	s, err := decodeHead(r.Bytes())
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(s.tables)) {
		for range r.Count() {
			s.tables[name].entries.Set(r.Text(), bytes.Clone(r.Bytes()))
		}
	}
	return s, r.Finish()
}

// toJSON encodes this package's own plain structs, which cannot fail.
func toJSON[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

func readJSON[T any](r *wire.Reader, value *T) {
	if json.Unmarshal(r.Bytes(), value) != nil {
		r.Fail()
	}
}
