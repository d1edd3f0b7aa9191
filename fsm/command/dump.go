package command

import (
	"errors"
	"iter"
	"math"

	"github.com/flotilla-cache/flotilla/fsm/hash"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/list"
	sets "github.com/flotilla-cache/flotilla/fsm/set"
	"github.com/flotilla-cache/flotilla/fsm/stream"
	"github.com/flotilla-cache/flotilla/fsm/zset"
	"github.com/flotilla-cache/flotilla/internal/rdb"
)

func dumpRows() []Spec {
	return []Spec{
		{Name: "dump", Arity: 2, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: dump,
			Summary: "Returns a key's value in Redis's serialized form.",
			Differs: []string{
				"The bytes differ, though Redis reads them: each value has the oldest encoding that holds it, uncompressed, so that older servers load it too. " +
					"A stream with groups or removed entries needs Redis 7.2 or Valkey, and a hash with expiring fields needs Redis 7.4.",
				"A stream that holds a text of exactly 16,378, 2,097,146 or 268,435,450 bytes is written as Redis 7.4 writes it, which Redis 8 and Valkey 9 refuse. " +
					"No form suits both, and RESTORE reads either.",
			}},
		{Name: "restore", Arity: -4, Flags: Write | DenyOOM | Signals, ACL: ACLDangerous, KeyAt: oneKey(KeyOverwrite), Run: restore,
			Summary: "Creates a key from what DUMP returned here, in Redis up to 8.8 or in Valkey up to 9.",
			Differs: []string{
				"Every payload is checked in full (Redis lets a cut value run on into the footer), and one that expands to more than 4 GiB is refused, since all replicas must load it.",
				"Module values and Redis 8's arrays are refused. A Redis 8 stream loses its records of idempotent producers, " +
					"and entries released by XNACK go to a consumer whose name is empty. These have no counterpart here.",
			}},
	}
}

const errBadPayload Error = "ERR Bad data format"

func dump(c *Call) error {
	if e := c.ReadAny(c.Args[1]); e.Exists() {
		c.Reply.Bulk(RDBValue(e.Value).Payload())
	} else {
		c.Reply.Null()
	}
	return nil
}

// RDBValue describes a value for writing. It may not change until that is done.
func RDBValue(v keyspace.Value) rdb.Value {
	switch v.Type {
	case keyspace.List:
		l := list.Open(v)
		return rdb.CollectionValue(rdb.List, namedItems(l.All()))
	case keyspace.Set:
		s := sets.Open(v)
		return rdb.CollectionValue(rdb.Set, namedItems(s.All()))
	case keyspace.ZSet:
		z := zset.Open(v)
		return rdb.CollectionValue(rdb.SortedSet, func(yield func(rdb.Item) bool) {
			z.All()(func(member []byte, score float64) bool { return yield(rdb.Item{Name: member, Score: score}) })
		})
	case keyspace.Hash:
		return rdb.CollectionValue(rdb.Hash, fieldItems(v))
	case keyspace.Stream:
		return v.Object.(*stream.Stream).RDB()
	default:
		return rdb.StringValue(stringBytes(v))
	}
}

func namedItems(names iter.Seq[[]byte]) iter.Seq[rdb.Item] {
	return func(yield func(rdb.Item) bool) {
		names(func(name []byte) bool { return yield(rdb.Item{Name: name}) })
	}
}

func fieldItems(v keyspace.Value) iter.Seq[rdb.Item] {
	h, expiring := hash.Open(v), hash.NextDeadline(v) != 0
	return func(yield func(rdb.Item) bool) {
		h.All()(func(field, value []byte) bool {
			item := rdb.Item{Name: field, Value: value}
			if expiring {
				item.Deadline, _ = h.Deadline(field)
			}
			return yield(item)
		})
	}
}

func (c *Call) parseRestoreOptions(args [][]byte) (replace, absolute bool, usage keyspace.Usage, err error) {
	idle, frequency := int64(0), int64(keyspace.InitialCount)
	for hasIdle, hasFrequency := false, false; len(args) > 0 && err == nil; args = args[1:] {
		switch hasValue := len(args) > 1; {
		case is(args[0], "replace"):
			replace = true
		case is(args[0], "absttl"):
			absolute = true
		case hasValue && !hasFrequency && is(args[0], "idletime"):
			hasIdle, args = true, args[1:]
			if idle, err = parseInt(args[0]); idle < 0 {
				err = Error("ERR Invalid IDLETIME value, must be >= 0")
			}
		case hasValue && !hasIdle && is(args[0], "freq"):
			hasFrequency, args = true, args[1:]
			if frequency, err = parseInt(args[0]); frequency < 0 || frequency > math.MaxUint8 {
				err = Error("ERR Invalid FREQ value, must be >= 0 and <= 255")
			}
		default:
			err = errSyntax
		}
	}
	return replace, absolute, keyspace.Usage{LastUsed: c.Now() - min(idle, c.Now()/1000)*1000, Count: uint8(frequency)}, err
}

// parseRestoreDeadline returns zero for a key that is not to expire.
func (c *Call) parseRestoreDeadline(arg []byte, absolute bool) (int64, error) {
	ttl, err := parseInt(arg)
	switch {
	case ttl < 0:
		return 0, Error("ERR Invalid TTL value, must be >= 0")
	case ttl == 0 || absolute:
		return ttl, err
	case ttl > math.MaxInt64-c.Now():
		return 0, Error("ERR invalid expire time in 'restore' command")
	default:
		return c.Now() + ttl, nil
	}
}

func restore(c *Call) error {
	key := c.Args[1]
	replace, absolute, usage, err := c.parseRestoreOptions(c.Args[4:])
	if err != nil {
		return err
	}
	if c.Peek(key).Exists() && !replace {
		return Error("BUSYKEY Target key name already exists.")
	}
	deadline, err := c.parseRestoreDeadline(c.Args[2], absolute)
	if err != nil {
		return err
	}
	v, err := c.decodePayload(c.Args[3])
	if err != nil {
		return err
	}
	if deadline != 0 && deadline <= c.Now() {
		c.deleteKey(key)
	} else {
		c.Replace(key, v, deadline)
		c.SetUsage(key, usage)
		c.Notify(keyspace.ClassGeneric, "restore", key)
	}
	c.Reply.OK()
	return nil
}

func (c *Call) decodePayload(payload []byte) (keyspace.Value, error) {
	d, version, err := rdb.Open(payload)
	if err != nil {
		return keyspace.Value{}, Error("ERR DUMP payload version or checksum are wrong")
	}
	t, ok := d.Next()
	if !ok || t.Kind(version) == rdb.Unsupported {
		return keyspace.Value{}, errBadPayload
	}
	v := c.decodeValue(d, t, t.Kind(version))
	switch _, leftOver := d.Next(); {
	case errors.Is(d.Err(), rdb.ErrTooLarge):
		return v, errorf("%s: %v", errBadPayload, d.Err())
	case d.Err() != nil || leftOver:
		return v, errBadPayload
	}
	return v, nil
}

// decodeValue builds a value, which means nothing if d fails.
func (c *Call) decodeValue(d *rdb.Decoder, t rdb.Type, kind rdb.Kind) keyspace.Value {
	switch kind {
	case rdb.List:
		l := list.Edit(keyspace.Value{}, c.Scratch())
		d.ReadItems(t, func(item rdb.Item) bool {
			l.Push(item.Name)
			return true
		})
		return l.Value()
	case rdb.Set:
		s := sets.Edit(keyspace.Value{}, c.Scratch(), c.Seed())
		d.ReadItems(t, func(item rdb.Item) bool { return s.Add(item.Name) })
		return s.Value()
	case rdb.SortedSet:
		z := zset.Edit(keyspace.Value{}, c.Scratch(), c.Seed())
		d.ReadItems(t, func(item rdb.Item) bool { return z.Put(item.Name, item.Score) })
		return z.Value()
	case rdb.Hash:
		h := hash.Edit(keyspace.Value{}, c.Scratch(), c.Seed())
		d.ReadItems(t, func(item rdb.Item) bool {
			added := h.Set(item.Name, item.Value)
			if item.Deadline != 0 {
				h.SetDeadline(item.Name, min(item.Deadline, maxFieldDeadline))
			}
			return added
		})
		return h.Value()
	case rdb.Stream:
		return streamValue(stream.FromRDB(d, t))
	default:
		return stringValue(d.ReadString(c.Scratch()))
	}
}
