package zset

import (
	"github.com/flotilla-cache/flotilla/fsm/dict"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/pack"
	"github.com/flotilla-cache/flotilla/fsm/tree"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Codec returns what the keyspace must know about sorted sets.
func Codec() keyspace.Codec {
	return keyspace.Codec{
		NewDecoder: func(seed uint64) keyspace.Decoder { return newObject(seed) },
		Weight:     func(v keyspace.Value) int { return v.Object.(*object).entries.Len() * keyspace.ElementWeight },
		Encoding: func(v keyspace.Value) string {
			if v.Object != nil {
				return "skiplist"
			}
			return "listpack"
		},
	}
}

// object is the large form, and its own decoder. It is encoded as one pack.Seq
// of its entries, in order.
type object struct {
	entries tree.Tree
	// scores maps each member to the start of its entry.
	scores *dict.Dict
	seed   uint64
}

func newObject(seed uint64) *object { return &object{scores: dict.New(seed), seed: seed} }

// append adds an entry that comes after all others, and reports whether its member is new.
func (o *object) append(entry []byte) bool {
	o.entries.Append(entry)
	return o.index(entry)
}

func (o *object) index(entry []byte) bool {
	member, _ := split(entry)
	return o.scores.Set(member, entry[:len(entry)-len(member)])
}

// delete removes a range of ranks. Only the map needs work for each member, so
// when most of them go it is built again from those that stay.
func (o *object) delete(from, to int) {
	if to-from > o.entries.Len()/2 {
		o.entries.Delete(from, to)
		o.scores = dict.New(o.seed)
		for entry := range o.entries.All() {
			o.index(entry)
		}
		return
	}
	for entry := range o.entries.Range(from, to, false) {
		member, _ := split(entry)
		o.scores.Delete(member)
	}
	o.entries.Delete(from, to)
}

func (o *object) Clone() keyspace.Object { return &object{o.entries.Clone(), o.scores.Clone(), o.seed} }

func (o *object) Size() int { return o.entries.Size() + o.scores.Size() }

func (o *object) Encode(emit func(piece []byte) error) error { return o.entries.Encode(emit) }

func (o *object) Add(piece []byte) error {
	if _, ok := pack.Check(piece); !ok {
		return wire.ErrMalformed
	}
	var previous []byte
	if n := o.entries.Len(); n > 0 {
		previous = o.entries.At(n - 1)
	}
	for entry := range pack.Seq(piece).All() {
		if !wellFormed(entry) {
			return wire.ErrMalformed
		}
		if member, score := split(entry); (previous != nil && !precedes(previous, member, score)) || !o.append(entry) {
			return wire.ErrMalformed
		}
		previous = entry
	}
	return nil
}

func (o *object) Finish() (keyspace.Object, error) {
	if o.entries.Len() == 0 {
		return nil, wire.ErrMalformed
	}
	return o, nil
}
