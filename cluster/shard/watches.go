package shard

import (
	"maps"
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// nodeLocalID is an id that is unique on its node.
type nodeLocalID struct {
	node peer.NodeID
	id   uint64
}

// watches holds the WATCHes that began in this reign. EXEC fails for any other,
// so a failover can abort a transaction needlessly but never hide a write.
type watches struct {
	byID  map[nodeLocalID]*watch
	byKey map[protocol.Key]map[*watch]struct{}
}

type watch struct {
	// keys says whether each key existed when it was first watched.
	keys    map[protocol.Key]bool
	changed bool
}

func (ws *watches) init() {
	ws.byID, ws.byKey = map[nodeLocalID]*watch{}, map[protocol.Key]map[*watch]struct{}{}
}

func (ws *watches) wanted() keyspace.EventKind {
	if len(ws.byID) == 0 {
		return 0
	}
	return keyspace.KeyChanged | keyspace.Flushed | keyspace.Swapped
}

func (s *sequencer) changeWatch(c call) {
	in := wire.NewReader(c.body)
	asked := protocol.ReadWatch(&in)
	id := nodeLocalID{c.From, asked.ID}
	switch {
	case c.kind == protocol.Unwatch:
		s.afterwards = append(s.afterwards, func() { s.watches.drop(id) })
		s.answerNow(c, protocol.OK, nil)
		return
	case !s.ownsAll(asked.Keys):
		s.answerNow(c, protocol.NotOwned, nil)
		return
	}
	// The removal of a key that had already expired is no change.
	for _, key := range asked.Keys {
		if _, due := s.peek(key); due {
			s.upkeep.expirable = append(s.upkeep.expirable, key)
		}
	}
	s.afterwards = append(s.afterwards, func() {
		if s.host.links.Connected(id.node) {
			s.watches.add(id, asked.Keys, s.exists)
		}
	})
	s.answerLater(c, nil)
}

func (ws *watches) add(id nodeLocalID, keys []protocol.Key, exists func(protocol.Key) bool) {
	w := ws.byID[id]
	if w == nil {
		w = &watch{keys: map[protocol.Key]bool{}}
		ws.byID[id] = w
	}
	for _, key := range keys {
		if ws.byKey[key] == nil {
			ws.byKey[key] = map[*watch]struct{}{}
		}
		ws.byKey[key][w], w.keys[key] = struct{}{}, exists(key)
	}
}

// forget takes keys out of a watch, which then fails for them.
func (ws *watches) forget(id nodeLocalID, keys []protocol.Key) {
	w := ws.byID[id]
	if w == nil {
		return
	}
	for _, key := range keys {
		delete(w.keys, key)
		if delete(ws.byKey[key], w); len(ws.byKey[key]) == 0 {
			delete(ws.byKey, key)
		}
	}
	if len(w.keys) == 0 {
		delete(ws.byID, id)
	}
}

func (ws *watches) drop(id nodeLocalID) {
	if w := ws.byID[id]; w != nil {
		ws.forget(id, slices.Collect(maps.Keys(w.keys)))
	}
}

func (ws *watches) dropNode(node peer.NodeID) {
	for id := range ws.byID {
		if id.node == node {
			ws.drop(id)
		}
	}
}

func (ws *watches) observe(events []keyspace.Event, exists func(protocol.Key) bool) {
	for i := 0; i < len(events) && len(ws.byKey) > 0; i++ {
		switch e := &events[i]; e.Kind {
		case keyspace.KeyChanged:
			for w := range ws.byKey[protocol.Key{DB: e.DB, Name: string(e.Key)}] {
				w.changed = true
			}
		case keyspace.Flushed, keyspace.Swapped:
			for _, w := range ws.byID {
				for key, existed := range w.keys {
					w.changed = w.changed || key.DB == e.DB && (existed || e.Kind == keyspace.Swapped && exists(key))
				}
			}
		default:
		}
	}
}

// watchHolds reports whether none of the keys has changed or expired since it was watched.
func (s *sequencer) watchHolds(node peer.NodeID, asked protocol.Watch) bool {
	if len(asked.Keys) == 0 {
		return true
	}
	w := s.watches.byID[nodeLocalID{node, asked.ID}]
	if w == nil || w.changed {
		return false
	}
	for _, key := range asked.Keys {
		_, watched := w.keys[key]
		if _, due := s.peek(key); due || !watched {
			return false
		}
	}
	return true
}
