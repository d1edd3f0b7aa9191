package proxy

import (
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/ids"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const (
	snowflakeCommand = "id.snowflake"
	// maxSnowflakes take a node about 25 ms.
	maxSnowflakes = 100_000
)

func idHandlers() map[string]handler {
	return map[string]handler{
		snowflakeCommand: (*conn).snowflake, "id.decode": (*conn).decodeSnowflake,
		"id.suspend": func(c *conn, _ *fsm.Command) error { return c.ok(c.data.Catalog.Update(ids.Suspend())) },
		"id.resume":  func(c *conn, _ *fsm.Command) error { return c.ok(c.data.Catalog.Update(ids.Resume())) },
	}
}

// snowflake replies with strings, since JavaScript and Lua would round integers
// this large into duplicates.
func (c *conn) snowflake(cmd *fsm.Command) error {
	made := make([]int64, 1)
	if len(cmd.Args) > 2 {
		return cmd.Spec.ArityError()
	} else if len(cmd.Args) == 2 {
		count, ok := resp.ParseInt(cmd.Args[1])
		if !ok || count < 1 || count > maxSnowflakes {
			return errorf("ERR count must be an integer from 1 to %d", maxSnowflakes)
		}
		made = make([]int64, count)
	}
	if err := c.server.Cluster.Snowflakes().Fill(made); err != nil {
		return err
	}
	if len(cmd.Args) == 2 {
		c.reply.Array(len(made))
	}
	for _, id := range made {
		c.reply.BulkInt(id)
	}
	return nil
}

// snowflakeEach answers a pipeline of ID.SNOWFLAKE with one look at the clock.
func (c *conn) snowflakeEach(commands []fsm.Command) []byte {
	b := &c.batch
	b.ids = slices.Grow(b.ids[:0], len(commands))[:len(commands)]
	if err := c.server.Cluster.Snowflakes().Fill(b.ids); err != nil {
		var failure resp.Writer
		failure.Error(err.Error())
		for range commands {
			c.reply.Raw(failure.Buf)
		}
		return failure.Buf
	}
	for _, id := range b.ids {
		c.reply.BulkInt(id)
	}
	return nil
}

func (c *conn) decodeSnowflake(cmd *fsm.Command) error {
	id, ok := resp.ParseInt(cmd.Args[1])
	if !ok || id <= 0 {
		return command.Error("ERR a snowflake is an integer from 1 to 9223372036854775807")
	}
	parts := ids.Decode(id)
	c.reply.Map(3)
	c.reply.BulkString("unix-ms")
	c.reply.Int(parts.UnixMillis)
	c.reply.BulkString("worker")
	c.reply.Int(parts.Worker)
	c.reply.BulkString("sequence")
	c.reply.Int(parts.Sequence)
	return nil
}
