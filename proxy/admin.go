package proxy

import (
	"encoding/json"
	"strings"

	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/clock"
)

func serverHandlers() map[string]handler {
	describe := func(c *conn, cmd *fsm.Command) error { return c.data.Table.Describe(cmd.Spec, cmd.Args, c.reply) }
	return map[string]handler{
		"command": describe, "command|count": describe, "command|info": describe, "command|docs": describe,
		"command|list": describe, "command|getkeys": describe, "command|getkeysandflags": describe,
		"config|get": (*conn).configGet, "config|set": (*conn).configSet,
		"wait": (*conn).waitForReplicas, "waitaof": (*conn).waitForDisks,
		"info": (*conn).info, "flotilla|status": (*conn).clusterStatus, "flotilla|remove": (*conn).removeNode,
		"monitor": (*conn).monitor, "lolwut": (*conn).lolwut,
		"config|rewrite": func(c *conn, _ *fsm.Command) error { return c.ok(nil) },
		"config|resetstat": func(c *conn, _ *fsm.Command) error {
			askAll(c.server.resetting, struct{}{})
			return c.ok(nil)
		},
		"lastsave": func(c *conn, _ *fsm.Command) error {
			c.reply.Int(c.data.Stats.Started.Unix())
			return nil
		},
		"module|list": func(c *conn, _ *fsm.Command) error {
			c.reply.Array(0)
			return nil
		},
		"flotilla|backup": (*conn).nextBackupPiece,
		"time": func(c *conn, _ *fsm.Command) error {
			program.WriteTime(clock.Now().UnixMicro(), c.reply)
			return nil
		},
		"role": func(c *conn, _ *fsm.Command) error {
			c.reply.Array(3)
			c.reply.BulkString("master")
			c.reply.Int(0)
			c.reply.Array(0)
			return nil
		},
	}
}

func (c *conn) clusterStatus(*fsm.Command) error {
	encoded, err := json.Marshal(c.server.status())
	if err != nil {
		return errorf("ERR %v", err)
	}
	c.reply.Bulk(encoded)
	return nil
}

func (c *conn) lolwut(*fsm.Command) error {
	const mostBoats = 8
	boats, picture := min(len(c.server.Cluster.Meta().State().Members), mostBoats), ""
	for _, row := range []string{`   |\   `, `   |_\  `, `~\____/~`} {
		picture += strings.Repeat(row, boats) + "\n"
	}
	c.reply.Verbatim(picture + "Flotilla " + c.server.Version + ", speaking Redis ver. " + redisVersion + "\n")
	return nil
}

func (c *conn) removeNode(cmd *fsm.Command) error {
	removed, replicas, err := c.server.Cluster.Steward().Remove(string(cmd.Args[2]))
	if err != nil {
		return errorf("ERR %v", err)
	}
	c.reply.Array(2)
	c.reply.Flag(removed)
	c.reply.Count(replicas)
	return nil
}
