package proxy

import (
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// redisVersion is the release of Redis whose commands and replies these are.
const redisVersion = "7.4.0"

func sessionHandlers() map[string]handler {
	return map[string]handler{
		"hello": (*conn).hello,
		"auth":  (*conn).auth,
		"reset": (*conn).reset,
		"ping":  (*conn).ping,
		"quit": func(c *conn, _ *fsm.Command) error {
			c.closing = true
			c.quit.Store(true)
			return c.ok(nil)
		},
		"select": func(c *conn, cmd *fsm.Command) error {
			program.Select(cmd, &c.data.DB, c.reply)
			return nil
		},
		"echo": func(c *conn, cmd *fsm.Command) error {
			c.reply.Bulk(cmd.Args[1])
			return nil
		},
	}
}

func (c *conn) hello(cmd *fsm.Command) error {
	version, options := c.data.Version, cmd.Args[1:]
	if len(options) > 0 {
		switch n, ok := resp.ParseInt(options[0]); {
		case !ok:
			return command.Error("ERR Protocol version is not an integer or out of range")
		case n != int64(resp.V2) && n != int64(resp.V3):
			return command.Error("NOPROTO unsupported protocol version")
		default:
			version, options = resp.Version(n), options[1:]
		}
	}
	if err := c.applyHelloOptions(options); err != nil {
		return err
	}
	c.takePushes()
	c.setVersion(version)
	w := c.reply
	w.Map(7)
	writeWords(w, "server", "redis", "version", redisVersion, "proto")
	w.Int(int64(version))
	w.BulkString("id")
	w.Int(int64(c.id))
	writeWords(w, "mode", c.port.mode.String(), "role", "master", "modules")
	w.Array(0)
	return nil
}

func (c *conn) applyHelloOptions(options [][]byte) error {
	var credentials [][]byte
	name := c.profile.name
	for len(options) > 0 {
		switch {
		case is(options[0], "auth") && len(options) > 2:
			credentials, options = options[1:3], options[3:]
		case is(options[0], "setname") && len(options) > 1:
			if !isPrintable(options[1]) {
				return errClientName
			}
			name, options = string(options[1]), options[2:]
		default:
			return errorf("ERR Syntax error in HELLO option '%s'", options[0])
		}
	}
	if credentials != nil {
		if err := c.logIn(credentials[0], credentials[1]); err != nil {
			return err
		}
	}
	if !c.authenticated && c.port.mode != Sentinel {
		return command.Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> " +
			"option can be used to authenticate the client and select the RESP protocol version at the same time")
	}
	c.profile.name = name
	return nil
}

func (c *conn) reset(*fsm.Command) error {
	c.endTransaction()
	c.stopTracking()
	c.stopMonitoring()
	c.data.NoTouch = false
	c.unsubscribeAll()
	c.takePushes()
	c.setVersion(resp.V2)
	c.setReplyMode(repliesOn)
	c.logOut()
	c.data.DB, c.data.Stale, c.profile.name, c.profile.noEvict = 0, false, "", false
	c.reply.Simple("RESET")
	return nil
}

func (c *conn) ping(cmd *fsm.Command) error {
	switch args := cmd.Args[1:]; {
	case len(args) > 1:
		return cmd.Spec.ArityError()
	case c.onlyListens():
		c.takePushes()
		c.reply.Array(2)
		c.reply.BulkString("pong")
		c.reply.Bulk(append(args, nil)[0])
	case len(args) == 1:
		c.reply.Bulk(args[0])
	default:
		c.reply.Simple("PONG")
	}
	return nil
}

// replyMode is what CLIENT REPLY has set.
type replyMode int

const (
	repliesOn replyMode = iota
	repliesOff
	skipNext
)

func (c *conn) setReplyMode(mode replyMode) {
	if c.replyMode, c.reply = mode, &c.replies; mode == repliesOff {
		c.reply = &c.muted
	}
}

func (c *conn) clientReply(cmd *fsm.Command) error {
	switch mode := cmd.Args[2]; {
	case c.nested:
		// It would leave a hole in the reply to EXEC.
		return command.Error("ERR CLIENT REPLY is not allowed inside a transaction")
	case is(mode, "on"):
		c.setReplyMode(repliesOn)
		c.reply.OK()
	case is(mode, "off"):
		c.setReplyMode(repliesOff)
	case !is(mode, "skip"):
		return errSyntax
	case c.replyMode != repliesOff:
		c.setReplyMode(skipNext)
	}
	return nil
}
