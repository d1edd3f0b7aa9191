package proxy

import (
	"math"
	"slices"
	"strconv"

	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
)

// scanStep is how many keys one step of an inner scan looks at.
const scanStep = 512

// partHandlers cover only this node's slots, on the cluster port. Cluster clients
// send these commands to every node, and add the replies up.
func partHandlers() map[string]handler {
	return map[string]handler{"dbsize": (*conn).countOwnKeys, "keys": (*conn).listOwnKeys, "scan": (*conn).scanOwnKeys}
}

func (s *Server) ownPart() primary {
	for _, p := range s.topology().primaries {
		if p.Node == s.Cluster.Meta().Self() {
			return p
		}
	}
	return primary{}
}

func (c *conn) countOwnKeys(*fsm.Command) error {
	own, count := c.server.ownPart(), 0
	for _, shard := range c.server.status().Shards {
		if !slices.Contains(own.shards, shard.ID) {
			continue
		}
		if shard.Leader == "" {
			// A scan waits for the election, as any command does.
			if err := c.walk(shard.Slots, nil, func([]byte) bool { count++; return true }); err != nil {
				return err
			}
			continue
		}
		for _, db := range shard.Databases {
			if db.Index == c.data.DB {
				count += db.Keys
			}
		}
	}
	c.reply.Count(count)
	return nil
}

func (c *conn) listOwnKeys(cmd *fsm.Command) error {
	return c.listKeys(c.server.ownPart().ranges, cmd.Args[1], math.MaxInt64)
}

func (c *conn) scanOwnKeys(cmd *fsm.Command) error {
	cursor, err := command.ParseCursor(cmd.Args[1])
	if err != nil {
		return err
	}
	for _, r := range c.server.ownPart().ranges {
		if slot := keyspace.CursorSlot(cursor); slot <= r.Last {
			if slot < r.First {
				cmd.Args[1] = strconv.AppendUint(nil, keyspace.SlotCursor(r.First), 10)
			}
			c.reply.Raw(c.runAside(*cmd))
			return nil
		}
	}
	c.reply.Array(2)
	c.reply.BulkString("0")
	c.reply.Array(0)
	return nil
}

func (c *conn) countKeysInSlot(cmd *fsm.Command) error {
	slot, ok := resp.ParseInt(cmd.Args[2])
	if !ok {
		return errNotInteger
	} else if slot < 0 || slot >= slots.Count {
		return command.Error("ERR Invalid slot")
	}
	count := 0
	err := c.walk(oneSlot(slot), nil, func([]byte) bool { count++; return true })
	if err == nil {
		c.reply.Count(count)
	}
	return err
}

func (c *conn) getKeysInSlot(cmd *fsm.Command) error {
	slot, isSlot := resp.ParseInt(cmd.Args[2])
	limit, isCount := resp.ParseInt(cmd.Args[3])
	if !isSlot || !isCount {
		return errNotInteger
	} else if slot < 0 || slot >= slots.Count || limit < 0 {
		return command.Error("ERR Invalid slot or number of keys")
	}
	return c.listKeys(oneSlot(slot), nil, limit)
}

func oneSlot(slot int64) []slots.Range {
	return []slots.Range{{First: slots.Slot(slot), Last: slots.Slot(slot)}}
}

func (c *conn) listKeys(ranges []slots.Range, pattern []byte, limit int64) error {
	var list resp.Writer
	count := 0
	err := c.walk(ranges, pattern, func(key []byte) bool {
		if int64(count) == limit {
			return false
		}
		list.Bulk(key)
		count++
		return len(list.Buf) <= fsm.MaxReplyBytes
	})
	if len(list.Buf) > fsm.MaxReplyBytes {
		return command.Error(fsm.ErrReplyTooLarge)
	}
	if err == nil {
		c.reply.Array(count)
		c.reply.Raw(list.Buf)
	}
	return err
}

// walk visits the keys in ranges that match pattern, if there is one, until visit
// returns false.
func (c *conn) walk(ranges []slots.Range, pattern []byte, visit func(key []byte) bool) error {
	if c.nested {
		return command.Error("ERR this command is not allowed inside a transaction or a script")
	}
	for _, r := range ranges {
		for cursor := keyspace.SlotCursor(r.First); keyspace.CursorSlot(cursor) <= r.Last; {
			step := c.scan(cursor, pattern)
			if step.Kind == resp.Error {
				return command.Error(step.Text)
			}
			for _, key := range step.Items[1].Items {
				if slots.Of(key.Text) <= r.Last && !visit(key.Text) {
					return nil
				}
			}
			if cursor, _ = command.ParseCursor(step.Items[0].Text); cursor == 0 {
				break
			}
		}
	}
	return nil
}

func (c *conn) scan(cursor uint64, pattern []byte) resp.Value {
	args := [][]byte{[]byte("scan"), strconv.AppendUint(nil, cursor, 10), []byte("count"), []byte(strconv.Itoa(scanStep))}
	if pattern != nil {
		args = append(args, []byte("match"), pattern)
	}
	return spread.Parse(c.runAside(fsm.NewCommand(c.data.Table.Named("scan"), args, nil)))
}

// runAside returns a data command's reply, in place of sending and counting it.
func (c *conn) runAside(cmd fsm.Command) []byte {
	kept := &keptReply{conn: c}
	c.data.Connection = kept
	c.data.Run([]fsm.Command{cmd})
	c.data.Connection = c
	return kept.bytes
}

type keptReply struct {
	*conn
	bytes []byte
}

func (k *keptReply) Reply(_ *fsm.Command, reply []byte) { k.bytes = slices.Clone(reply) }
