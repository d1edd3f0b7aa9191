package set

import (
	"github.com/flotilla-cache/flotilla/fsm/dict"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/pack"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// table is a large set: the keys of a Dict whose values are empty.
type table struct{ members *dict.Dict }

func (t table) Clone() keyspace.Object { return table{t.members.Clone()} }

func (t table) Size() int { return t.members.Size() }

func (t table) Encode(emit func(piece []byte) error) error {
	pieces := pack.Pieces{Emit: emit}
	for member := range t.members.All() {
		if err := pieces.Add(member); err != nil {
			return err
		}
	}
	return pieces.Flush()
}

// NewDecoder returns a decoder of large sets.
func NewDecoder(seed uint64) keyspace.Decoder { return decoder{dict.New(seed)} }

type decoder struct{ members *dict.Dict }

func (d decoder) Add(piece []byte) error {
	r := wire.NewReader(piece)
	for r.Len() > 0 {
		if !d.members.Set(r.Bytes(), nil) {
			return wire.ErrMalformed
		}
	}
	return r.Err()
}

func (d decoder) Finish() (keyspace.Object, error) {
	if d.members.Len() == 0 {
		return nil, wire.ErrMalformed
	}
	return table(d), nil
}
