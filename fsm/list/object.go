package list

import (
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/pack"
	"github.com/flotilla-cache/flotilla/fsm/tree"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Codec returns what the keyspace must know about lists.
func Codec() keyspace.Codec {
	return keyspace.Codec{
		NewDecoder: func(uint64) keyspace.Decoder { return &object{} },
		Weight:     func(v keyspace.Value) int { return v.Object.(*object).elements.Len() * keyspace.ElementWeight },
		Encoding: func(v keyspace.Value) string {
			if v.Object != nil {
				return "quicklist"
			}
			return "listpack"
		},
	}
}

// object is the large form, and its own decoder. It is encoded as one pack.Seq.
type object struct{ elements tree.Tree }

func (o *object) Clone() keyspace.Object { return &object{o.elements.Clone()} }

func (o *object) Size() int { return o.elements.Size() }

func (o *object) Encode(emit func(piece []byte) error) error { return o.elements.Encode(emit) }

func (o *object) Add(piece []byte) error {
	if _, ok := pack.Check(piece); !ok {
		return wire.ErrMalformed
	}
	for element := range pack.Seq(piece).All() {
		o.elements.Append(element)
	}
	return nil
}

func (o *object) Finish() (keyspace.Object, error) {
	if o.elements.Len() == 0 {
		return nil, wire.ErrMalformed
	}
	return o, nil
}
