package command

import (
	"strconv"

	"github.com/flotilla-cache/flotilla/fsm/hash"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

func hashRows() []Spec {
	return []Spec{
		{Name: "hset", Arity: -4, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: hset,
			Summary: "Sets fields of a hash, and counts the new ones."},
		{Name: "hmset", Arity: -4, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: hmset,
			Summary: "Sets fields of a hash."},
		{Name: "hsetnx", Arity: 4, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: hsetnx,
			Summary: "Sets a field of a hash unless it exists."},
		{Name: "hincrby", Arity: 4, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyReadWrite), Run: hincrby,
			Summary: "Adds an integer to a field of a hash."},
		{Name: "hincrbyfloat", Arity: 4, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyReadWrite), Run: hincrbyfloat,
			Summary: "Adds a floating-point number to a field of a hash."},
		{Name: "hdel", Arity: -3, Flags: Write | Fast, KeyAt: oneKey(KeyWrite), Run: hdel,
			Summary: "Removes fields from a hash."},
		{Name: "hget", Arity: 3, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: readingHash(hget),
			Summary: "Returns the value of a field of a hash."},
		{Name: "hmget", Arity: -3, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: readingHash(hmget),
			Summary: "Returns the values of several fields of a hash."},
		{Name: "hexists", Arity: 3, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyInspect), Run: readingHash(hexists),
			Summary: "Tells whether a hash has a field."},
		{Name: "hstrlen", Arity: 3, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyInspect), Run: readingHash(hstrlen),
			Summary: "Returns the length of the value of a field of a hash."},
		{Name: "hlen", Arity: 2, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyInspect), Run: readingHash(hlen),
			Summary: "Counts the fields of a hash.",
			Differs: []string{"Expired fields are never counted, because any command on a hash first removes them."}},
		{Name: "hgetall", Arity: 2, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: readingHash(hgetall),
			Summary: "Returns all fields of a hash with their values.",
			Differs: []string{"A small hash keeps the order of insertion when its fields get deadlines, where Redis sorts by them. Neither promises an order."}},
		{Name: "hkeys", Arity: 2, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: readingHash(hkeys),
			Summary: "Returns all fields of a hash."},
		{Name: "hvals", Arity: 2, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: readingHash(hvals),
			Summary: "Returns all values of a hash."},
		{Name: "hrandfield", Arity: -2, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: hrandfield,
			Summary: "Returns random fields of a hash.", Differs: []string{differsRandomPick}},
		{Name: "hscan", Arity: -3, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: hscan,
			Summary: "Returns a page of the fields of a hash."},
	}
}

func hashCodec() keyspace.Codec {
	return keyspace.Codec{NewDecoder: hash.NewDecoder, Encoding: hash.Encoding, NextDeadline: hash.NextDeadline, Purge: purgeHash}
}

// readingHash makes a handler of a reply that needs only the hash at the key.
func readingHash(reply func(*Call, hash.Hash)) Handler {
	return func(c *Call) error {
		h, err := c.readHash()
		if err == nil {
			reply(c, h)
		}
		return err
	}
}

func (c *Call) readHash() (hash.Hash, error) {
	v, err := c.Read(c.Args[1], keyspace.Hash)
	return hash.Open(v), err
}

func (c *Call) editHash() (hash.Hash, error) {
	v, err := c.Edit(c.Args[1], keyspace.Hash)
	return hash.Edit(v, c.Scratch(), c.Seed()), err
}

func (c *Call) saveHash(h *hash.Hash, events ...string) {
	c.saveCollection(c.Args[1], h.Value(), h.Len(), keyspace.ClassHash, events...)
}

func hset(c *Call) error {
	added, err := setFields(c)
	c.Reply.Count(added)
	return err
}

func hmset(c *Call) error {
	_, err := setFields(c)
	c.Reply.OK()
	return err
}

func setFields(c *Call) (added int, err error) {
	if len(c.Args)%2 != 0 {
		return 0, c.Spec.ArityError()
	}
	h, err := c.editHash()
	if err != nil {
		return 0, err
	}
	for pairs := c.Args[2:]; len(pairs) > 0; pairs = pairs[2:] {
		if h.Set(pairs[0], pairs[1]) {
			added++
		}
	}
	c.saveHash(&h, "hset")
	return added, nil
}

func hsetnx(c *Call) error {
	h, err := c.editHash()
	if err != nil {
		return err
	}
	_, exists := h.Get(c.Args[2])
	if !exists {
		h.Set(c.Args[2], c.Args[3])
		c.saveHash(&h, "hset")
	}
	c.Reply.Flag(!exists)
	return nil
}

func hincrby(c *Call) error {
	increment, err := parseInt(c.Args[3])
	if err != nil {
		return err
	}
	h, err := c.editHash()
	if err != nil {
		return err
	}
	var n int64
	if old, exists := h.Get(c.Args[2]); exists {
		if n, err = parseIntOr(old, Error("ERR hash value is not an integer")); err != nil {
			return err
		}
	}
	if n, err = addInts(n, increment); err != nil {
		return err
	}
	var digits [20]byte
	h.Update(c.Args[2], strconv.AppendInt(digits[:0], n, 10))
	c.saveHash(&h, "hincrby")
	c.Reply.Int(n)
	return nil
}

func hincrbyfloat(c *Call) error {
	increment, ok := parseLongDouble(c.Args[3])
	if !ok {
		return errNotFloat
	}
	if increment.isInf() {
		return Error("ERR value is NaN or Infinity")
	}
	h, err := c.editHash()
	if err != nil {
		return err
	}
	var n longDouble
	if old, exists := h.Get(c.Args[2]); exists {
		if n, ok = parseLongDouble(old); !ok {
			return Error("ERR hash value is not a float")
		}
	}
	sum, err := addLongDoubles(n, increment)
	if err != nil {
		return err
	}
	h.Update(c.Args[2], sum)
	c.saveHash(&h, "hincrbyfloat")
	c.Reply.Bulk(sum)
	return nil
}

func hdel(c *Call) error {
	h, err := c.editHash()
	if err != nil {
		return err
	}
	before := h.Len()
	for _, field := range c.Args[2:] {
		h.Delete(field)
	}
	if h.Len() < before {
		c.saveHash(&h, "hdel")
	}
	c.Reply.Count(before - h.Len())
	return nil
}

// replyField writes the value of field, and reports whether it has one.
func (c *Call) replyField(h *hash.Hash, field []byte) bool {
	value, exists := h.Get(field)
	if exists {
		c.Reply.Bulk(value)
	} else {
		c.Reply.Null()
	}
	return exists
}

func hget(c *Call, h hash.Hash) { c.replyField(&h, c.Args[2]) }

func hmget(c *Call, h hash.Hash) {
	c.Reply.Array(len(c.Args) - 2)
	for _, field := range c.Args[2:] {
		c.replyField(&h, field)
	}
}

func hexists(c *Call, h hash.Hash) {
	_, exists := h.Get(c.Args[2])
	c.Reply.Flag(exists)
}

func hstrlen(c *Call, h hash.Hash) {
	value, _ := h.Get(c.Args[2])
	c.Reply.Count(len(value))
}

func hlen(c *Call, h hash.Hash) { c.Reply.Count(h.Len()) }

func hgetall(c *Call, h hash.Hash) {
	c.Reply.Map(h.Len())
	for field, value := range h.All() {
		c.Reply.Bulk(field)
		c.Reply.Bulk(value)
	}
}

func hkeys(c *Call, h hash.Hash) {
	c.Reply.Array(h.Len())
	for field := range h.All() {
		c.Reply.Bulk(field)
	}
}

func hvals(c *Call, h hash.Hash) {
	c.Reply.Array(h.Len())
	for _, value := range h.All() {
		c.Reply.Bulk(value)
	}
}

func hrandfield(c *Call) error {
	if len(c.Args) == 2 {
		return randomField(c)
	}
	want, err := parseRandomCount(c.Args[2:], "withvalues")
	if err != nil {
		return err
	}
	h, err := c.readHash()
	if err != nil {
		return err
	}
	return c.replyRandom(want, h.Len(), func(rank int) {
		field, value := h.At(rank)
		if c.Reply.Bulk(field); want.paired {
			c.Reply.Bulk(value)
		}
	})
}

func randomField(c *Call) error {
	h, err := c.readHash()
	if h.Len() == 0 {
		c.Reply.Null()
		return err
	}
	field, _ := h.At(c.Rand().IntN(h.Len()))
	c.Reply.Bulk(field)
	return nil
}

func hscan(c *Call) error {
	v, cursor, options, err := c.startScan(keyspace.Hash)
	if err != nil {
		return err
	}
	h, start, n := hash.Open(v), c.Reply.Mark(), 0
	cursor = h.Scan(cursor, options.count, func(field, value []byte) {
		if !options.matches(field) {
			return
		}
		c.Reply.Bulk(field)
		if n++; !options.noValues {
			c.Reply.Bulk(value)
			n++
		}
	})
	c.finishScan(start, cursor, n)
	return nil
}
