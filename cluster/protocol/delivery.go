package protocol

import (
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// Slot returns the key's slot.
func (k Key) Slot() slots.Slot { return slots.Of([]byte(k.Name)) }

// NodeWatch is a Watch and the node of its connection.
type NodeWatch struct {
	Node peer.NodeID
	Watch
}

// Delivery is what one shard's leader sends to another while slots move.
type Delivery struct {
	fsm.Parcel
	// Watches are those that still held when the slots were fenced.
	Watches []NodeWatch
}

// AppendTo appends the delivery's encoding.
func (d *Delivery) AppendTo(dst []byte) []byte {
	dst = wire.AppendCount(d.Parcel.AppendTo(dst), len(d.Watches))
	for _, w := range d.Watches {
		dst = w.AppendTo(wire.AppendUint64(dst, uint64(w.Node)))
	}
	return dst
}

// ReadDelivery reads what AppendTo wrote.
func ReadDelivery(in *wire.Reader) Delivery {
	return Delivery{fsm.ReadParcel(in), wire.ReadList(in, func(in *wire.Reader) NodeWatch {
		return NodeWatch{peer.NodeID(in.Uint64()), ReadWatch(in)}
	})}
}
