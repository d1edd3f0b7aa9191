package command

import (
	"math"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/glob"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

func databaseRows() []Spec {
	const (
		shardByShard = "It visits the shards one by one, so that it holds up none for long, and is not a snapshot."
		alwaysAsync  = "SYNC and ASYNC are alike: the keys go at once and their memory follows, so that no shard stalls."
		risky        = ACLKeyspace | ACLDangerous
	)
	return []Spec{
		{Name: "keys", Arity: 2, Flags: ReadOnly, ACL: risky, Run: listKeys, Spread: EveryShard, Merge: MergeConcat,
			Summary: "Returns all keys that match a pattern.", Differs: []string{shardByShard}},
		{Name: "scan", Arity: -2, Flags: ReadOnly, Run: scanKeys, Spread: ByCursor,
			Summary: "Returns keys a page at a time. A cursor is good on every node and across a failover.",
			Differs: []string{"A page ends where a shard's run of slots does, since one shard serves it. So even a few keys may take several pages."}},
		{Name: "randomkey", Arity: 1, Flags: ReadOnly, Run: randomkey, Spread: AnyShard,
			Summary: "Returns a random key.",
			Differs: []string{"It picks a shard, a slot and then a key, so that it asks only one shard. Keys are not all equally likely."}},
		{Name: "dbsize", Arity: 1, Flags: ReadOnly | Fast, ACL: ACLKeyspace, Group: GroupServer, Run: dbsize, Spread: EveryShard, Merge: MergeSum,
			Summary: "Counts the keys of the database.", Differs: []string{shardByShard}},
		{Name: "flushdb", Arity: -1, Flags: Write, ACL: risky, Group: GroupServer, Run: flushdb, Spread: EveryShard,
			Summary: "Deletes all keys of the database.", Differs: []string{alwaysAsync}},
		{Name: "flushall", Arity: -1, Flags: Write, ACL: risky, Group: GroupServer, Run: flushall, Spread: EveryShard,
			Summary: "Deletes all keys of all databases.", Differs: []string{alwaysAsync}},
		{Name: "swapdb", Arity: 3, Flags: Write | Fast, ACL: risky, Group: GroupServer, Run: swapdb, Spread: EveryShard,
			Summary: "Trades the content of two databases."},
	}
}

// writeKeys returns a visitor that writes the keys that pass o and counts them in n.
func (c *Call) writeKeys(o *scanOptions, n *int) func([]byte, keyspace.Type) {
	return func(key []byte, t keyspace.Type) {
		if (!o.typed || is(o.typeName, t.String())) && o.matches(key) {
			c.Reply.Bulk(key)
			*n++
		}
	}
}

func listKeys(c *Call) error {
	if err := glob.Check(c.Args[1]); err != nil {
		return err
	}
	options := scanOptions{pattern: c.Args[1], filtered: string(c.Args[1]) != "*"}
	start, n := c.Reply.Mark(), 0
	c.Keys(c.writeKeys(&options, &n))
	c.Reply.Wrap(start, (*resp.Writer).Array, n)
	return nil
}

func scanKeys(c *Call) error {
	cursor, err := ParseCursor(c.Args[1])
	if err != nil {
		return err
	}
	options, err := parseScanOptions(c.Args[2:], keyspace.None)
	if err != nil {
		return err
	}
	start, n := c.Reply.Mark(), 0
	cursor = c.Scan(cursor, options.count, c.writeKeys(&options, &n))
	c.finishScan(start, cursor, n)
	return nil
}

func randomkey(c *Call) error {
	if key, ok := c.RandomKey(c.Rand()); ok {
		c.Reply.Bulk(key)
	} else {
		c.Reply.Null()
	}
	return nil
}

func dbsize(c *Call) error {
	c.Reply.Count(c.Len())
	return nil
}

func flushdb(c *Call) error { return c.flushDatabases(c.DB(), c.DB()+1) }

func flushall(c *Call) error { return c.flushDatabases(0, keyspace.Databases) }

func (c *Call) flushDatabases(start, end int) error {
	if len(c.Args) > 2 || (len(c.Args) == 2 && !is(c.Args[1], "sync") && !is(c.Args[1], "async")) {
		return errSyntax
	}
	for db := start; db < end; db++ {
		c.Flush(db)
	}
	c.Reply.OK()
	return nil
}

func swapdb(c *Call) error {
	a, err := parseIntIn(c.Args[1], math.MinInt32, math.MaxInt32, Error("ERR invalid first DB index"))
	if err != nil {
		return err
	}
	b, err := parseIntIn(c.Args[2], math.MinInt32, math.MaxInt32, Error("ERR invalid second DB index"))
	if err != nil {
		return err
	}
	if !selectable(a) || !selectable(b) {
		return errNoSuchDB
	}
	c.Swap(int(a), int(b))
	c.Reply.OK()
	return nil
}
