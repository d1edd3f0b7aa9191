package wave

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/slots"
)

// Watching reports whether the next Exec has keys to check.
func (c *Client) Watching() bool { return c.watched != nil }

// Watch adds keys to those that the next Exec checks, and returns an error reply
// or nil. Keys that it failed to watch make that Exec fail too.
func (c *Client) Watch(names [][]byte) []byte {
	if c.watched == nil {
		c.watch, c.watched = protocol.Watch{ID: rand.Uint64()}, map[protocol.Key]struct{}{}
	}
	before := len(c.watch.Keys)
	for _, name := range names {
		key := protocol.Key{DB: c.DB, Name: string(name)}
		if _, watched := c.watched[key]; !watched {
			c.watched[key], c.watch.Keys = struct{}{}, append(c.watch.Keys, key)
		}
	}
	deadline := c.Router.Deadline(time.Now())
	for pending := c.watch.Keys[before:]; len(pending) > 0; {
		groups := byShard(pending, c.Router.Slots())
		pending = nil
		for shard, keys := range groups {
			if slices.Contains(c.down, shard) {
				return c.failureReply(fsm.Unavailable, nil, shard)
			}
			asked := protocol.Watch{ID: c.watch.ID, Keys: keys}
			reply, err := c.Router.To(shard).Call(protocol.WatchKeys, asked.AppendTo(protocol.NewRequest(nil, shard)), deadline)
			switch watcher := (leader{shard, reply.From}); {
			case err != nil, reply.Status != protocol.OK && !c.Router.AwaitMove(deadline):
				return c.failureReply(fsm.Unavailable, nil, shard)
			case reply.Status != protocol.OK:
				pending = append(pending, keys...)
			case !slices.Contains(c.watchers, watcher):
				c.watchers = append(c.watchers, watcher)
			}
		}
	}
	return nil
}

// Watched returns the number of watched keys.
func (c *Client) Watched() int { return len(c.watch.Keys) }

// Unwatch ends the watch. Call it before dropping the client.
func (c *Client) Unwatch() {
	ended := protocol.Watch{ID: c.watch.ID}
	for _, l := range c.watchers {
		c.Router.To(l.shard).Tell(l.node, protocol.Unwatch, ended.AppendTo(protocol.NewRequest(nil, l.shard)))
	}
	c.watch, c.watched, c.watchers = protocol.Watch{}, nil, c.watchers[:0]
}

func byShard(keys []protocol.Key, m *slots.Map) map[slots.Shard][]protocol.Key {
	groups := map[slots.Shard][]protocol.Key{}
	for _, key := range keys {
		owner := m.Owner(slots.Of([]byte(key.Name)))
		groups[owner] = append(groups[owner], key)
	}
	return groups
}
