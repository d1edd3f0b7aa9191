package fsm

import (
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// remove applies an item that expires or evicts a key, and some more of its kind
// that follow. Nobody has used such keys lately, so their cache misses are overlapped.
func (m *Machine) remove(kind itemKind, in *wire.Reader, now int64) {
	var policies [prefetchKeys]keyspace.Policy
	refs := m.runner.refs[:0]
	for {
		db, key := readDB(in), in.Bytes()
		if kind == itemEvict {
			policies[len(refs)] = keyspace.Policy(in.Byte())
		}
		refs = append(refs, keyspace.KeyRef{DB: db, Slot: slots.Of(key), Key: key})
		ahead := *in
		if len(refs) == prefetchKeys || itemKind(ahead.Byte()) != kind {
			break
		}
		*in = ahead
	}
	m.store.Prefetch(refs)
	for i, ref := range refs {
		if kind == itemEvict {
			m.gateFor(ref.DB, ref.Key, now).Evict(ref.Key, policies[i])
		} else {
			m.expire(ref.DB, ref.Key, now)
		}
	}
	m.attribute(0)
	clear(refs)
}
