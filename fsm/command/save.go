package command

import (
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// saveCollection stores a changed collection of n elements, or deletes it if it
// is empty, and sends the notifications in Redis's order.
func (c *Call) saveCollection(key []byte, v keyspace.Value, n int, class keyspace.Class, events ...string) {
	if n > 0 {
		c.Put(key, v)
	}
	for _, event := range events {
		c.Notify(class, event, key)
	}
	if n == 0 {
		// HSETEX can create a key and empty it, which Redis also announces.
		c.Delete(key)
		c.Notify(keyspace.ClassGeneric, "del", key)
	}
}

// storeResult replaces key with a collection of n elements, and replies n.
func (c *Call) storeResult(key []byte, n int, v keyspace.Value, class keyspace.Class, event string) {
	c.Reply.Count(n)
	if n > 0 {
		c.Replace(key, v, 0)
		c.Notify(class, event, key)
	} else if c.Peek(key).Exists() {
		c.deleteKey(key)
	}
}

// deleteKey deletes a key that the handler has looked up, such as a collection
// that it has emptied, and sends "del" if the key was there.
func (c *Call) deleteKey(key []byte) bool {
	deleted := c.Delete(key)
	if deleted {
		c.Notify(keyspace.ClassGeneric, "del", key)
	}
	return deleted
}
