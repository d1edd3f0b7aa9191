package stream

import (
	"slices"

	"github.com/flotilla-cache/flotilla/internal/rdb"
)

// FromRDB reads a stream of type t. The result means nothing if d fails.
// Pending entries that belong to no consumer go to one whose name is empty.
func FromRDB(d *rdb.Decoder, t rdb.Type) *Stream {
	s := New()
	state := d.ReadStream(t, func(id rdb.StreamID, pairs [][]byte) { s.Add(ID(id), pairs) })
	if d.Err() != nil {
		return s
	}
	s.Last, s.MaxDeleted, s.Added = ID(state.Last), ID(state.MaxDeleted), state.Added
	for _, g := range state.Groups {
		if state.Legacy {
			g.EntriesRead = s.addedUpTo(ID(g.Last))
		}
		e := s.AddGroup(g.Name, ID(g.Last), g.EntriesRead)
		for i, c := range g.Consumers {
			added, _ := e.See([]byte(c.Name), c.SeenMs)
			e.MarkActive(added.Name, c.ActiveMs)
			g.Consumers[i].Name = added.Name // One copy of the name serves all pending entries.
		}
		for _, p := range g.Pending {
			consumer := ""
			if p.Consumer == rdb.Released {
				e.See(nil, p.DeliveredMs)
			} else {
				consumer = g.Consumers[p.Consumer].Name
			}
			e.SetPending(Pending{ID(p.ID), consumer, p.DeliveredMs, p.Deliveries})
		}
	}
	return s
}

// RDB describes the stream for writing. It may not change until that is done.
func (s *Stream) RDB() rdb.Value {
	state := rdb.StreamState{Last: rdb.StreamID(s.Last), MaxDeleted: rdb.StreamID(s.MaxDeleted), Added: s.Added}
	for g := range s.Groups {
		state.Groups = append(state.Groups, g.rdb())
	}
	return rdb.StreamValue(func(yield func(rdb.StreamID, [][]byte) bool) {
		var pairs [][]byte
		for e := range s.Range(ID{}, MaxID(), false) {
			if pairs = slices.AppendSeq(pairs[:0], e.Texts); !yield(rdb.StreamID(e.ID), pairs) {
				return
			}
		}
	}, s.length, state)
}

func (g *Group) rdb() rdb.StreamGroup {
	group := rdb.StreamGroup{Name: g.Name, Last: rdb.StreamID(g.Last), EntriesRead: g.EntriesRead}
	index := make(map[string]int, g.ConsumerCount())
	for c := range g.Consumers {
		index[c.Name] = len(group.Consumers)
		group.Consumers = append(group.Consumers, rdb.StreamConsumer{Name: c.Name, SeenMs: c.SeenMs, ActiveMs: c.ActiveMs})
	}
	for p := range g.pending.Scan {
		group.Pending = append(group.Pending, rdb.StreamPending{
			ID: rdb.StreamID(p.ID), DeliveredMs: p.DeliveredMs, Deliveries: p.Deliveries, Consumer: index[p.Consumer],
		})
	}
	return group
}
