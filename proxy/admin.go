package proxy

import (
	"bytes"
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/internal/glob"
	"github.com/flotilla-cache/flotilla/internal/resp"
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

func (c *conn) configGet(cmd *fsm.Command) error {
	view, start, count := c.data.Catalog.View(), c.reply.Mark(), 0
	for _, setting := range catalog.Settings() {
		if slices.ContainsFunc(cmd.Args[2:], func(pattern []byte) bool { return glob.Match(bytes.ToLower(pattern), []byte(setting.Name)) }) {
			c.reply.BulkString(setting.Name)
			c.reply.BulkString(c.setting(view, setting.Name))
			count++
		}
	}
	c.reply.Wrap(start, (*resp.Writer).Map, count)
	return nil
}

// setting returns a parameter's value, of which some depend on the node.
func (c *conn) setting(view *catalog.View, name string) string {
	host, port, _ := net.SplitHostPort(c.socket.LocalAddr().String())
	switch {
	case name == catalog.MaxMemory:
		return strconv.FormatInt(c.server.Cluster.Budget().Bytes(), 10)
	case name == catalog.MaxClients:
		return strconv.Itoa(c.server.maxClients())
	case name == catalog.RequirePass && !view.Users.Default().NeedsNoPassword():
		return "(redacted)"
	case name == "bind":
		return host
	case name == "port":
		return port
	case name == "appendonly" && c.server.Cluster.Meta().State().Memory:
		return "no"
	}
	return view.Setting(name)
}

func (c *conn) configSet(cmd *fsm.Command) error {
	if len(cmd.Args)%2 != 0 {
		return errSyntax
	}
	if len(cmd.Args) == 4 && is(cmd.Args[2], catalog.RequirePass) {
		return c.requirePass(cmd.Args[3])
	}
	var pairs []string
	for _, arg := range cmd.Args[2:] {
		pairs = append(pairs, string(arg))
	}
	defer c.server.trackers.Trim()
	return c.ok(c.data.Catalog.Set(pairs))
}

func (c *conn) clusterStatus(*fsm.Command) error {
	ctx, cancel := pollContext()
	defer cancel()
	encoded, err := json.Marshal(c.server.Cluster.Status(ctx))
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

// assuredReplicas returns how many replicas beside its leader hold any write that
// has been acknowledged.
func (s *Server) assuredReplicas() int {
	state := s.Cluster.Meta().State()
	voters := state.Replicas
	for _, shard := range state.Shards {
		voters = min(voters, len(shard.Replicas)-len(shard.Joining))
	}
	return voters / 2
}

// checkWait checks the last two arguments of WAIT and WAITAOF.
func checkWait(replicas, timeout []byte) error {
	if _, ok := resp.ParseInt(replicas); !ok {
		return errNotInteger
	}
	switch millis, ok := resp.ParseInt(timeout); {
	case !ok:
		return command.Error("ERR timeout is not an integer or out of range")
	case millis < 0:
		return command.Error("ERR timeout is negative")
	}
	return nil
}

func (c *conn) waitForReplicas(cmd *fsm.Command) error {
	err := checkWait(cmd.Args[1], cmd.Args[2])
	if err == nil {
		c.reply.Count(c.server.assuredReplicas())
	}
	return err
}

func (c *conn) waitForDisks(cmd *fsm.Command) error {
	local, ok := resp.ParseInt(cmd.Args[1])
	if !ok {
		return errNotInteger
	} else if local != 0 && local != 1 {
		return command.Error("ERR value is out of range, value must between 0 and 1")
	}
	if err := checkWait(cmd.Args[2], cmd.Args[3]); err != nil {
		return err
	}
	durable, replicas := !c.server.Cluster.Meta().State().Memory, 0
	if durable {
		replicas = c.server.assuredReplicas()
	} else if local == 1 {
		return command.Error("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")
	}
	c.reply.Array(2)
	c.reply.Flag(durable)
	c.reply.Count(replicas)
	return nil
}
