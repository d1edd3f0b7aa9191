package proxy

import (
	"cmp"

	"github.com/flotilla-cache/flotilla/cluster/script"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
)

func scriptHandlers() map[string]handler {
	return map[string]handler{
		"script|load": (*conn).scriptLoad, "script|exists": (*conn).scriptExists, "script|flush": (*conn).scriptFlush,
		"script|kill": (*conn).killOverdue, "function|kill": (*conn).killOverdue,
		"script|show": (*conn).scriptShow, "function|load": (*conn).functionLoad, "function|flush": (*conn).functionFlush,
		"function|delete": func(c *conn, cmd *fsm.Command) error {
			return c.ok(c.data.Catalog.ChangeLibraries(func(l *script.Libraries) (script.Sources, error) { return l.Delete(cmd.Args[2]) }))
		},
		"function|restore": func(c *conn, cmd *fsm.Command) error {
			return c.ok(c.data.Catalog.ChangeLibraries(func(l *script.Libraries) (script.Sources, error) {
				return l.Restore(cmd.Args[1], cmd.Args[2:])
			}))
		},
		"function|list": func(c *conn, cmd *fsm.Command) error {
			c.data.Catalog.View().Libraries.List(cmd.Args[2:], c.reply)
			return nil
		},
		"function|dump": func(c *conn, _ *fsm.Command) error {
			c.data.Catalog.View().Libraries.Dump(c.reply)
			return nil
		},
		"function|stats": func(c *conn, _ *fsm.Command) error {
			c.data.Catalog.View().Libraries.Stats(c.overdueFunction(), c.reply)
			return nil
		},
	}
}

func (c *conn) scriptLoad(cmd *fsm.Command) error {
	digest, err := c.data.Catalog.LoadScript(cmd.Args[2])
	if err == nil {
		c.reply.BulkString(digest)
	}
	return err
}

func (c *conn) scriptExists(cmd *fsm.Command) error {
	c.reply.Array(len(cmd.Args) - 2)
	for _, digest := range cmd.Args[2:] {
		c.reply.Flag(c.data.Catalog.Script(digest) != nil)
	}
	return nil
}

func (c *conn) scriptShow(cmd *fsm.Command) error {
	s := c.data.Catalog.Script(cmd.Args[2])
	if s == nil {
		return command.Error("NOSCRIPT No matching script.")
	}
	c.reply.BulkString(s.Source)
	return nil
}

// isFlushMode reports whether a FLUSH subcommand has options that it may have.
func isFlushMode(options [][]byte) bool {
	return len(options) == 0 || len(options) == 1 && (is(options[0], "sync") || is(options[0], "async"))
}

func (c *conn) scriptFlush(cmd *fsm.Command) error {
	if !isFlushMode(cmd.Args[2:]) {
		return command.Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	return c.ok(c.data.Catalog.FlushScripts())
}

func (c *conn) functionFlush(cmd *fsm.Command) error {
	switch {
	case len(cmd.Args) > 3:
		return errSubcommand(cmd)
	case !isFlushMode(cmd.Args[2:]):
		return command.Error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	return c.ok(c.data.Catalog.ChangeLibraries(func(*script.Libraries) (script.Sources, error) { return nil, nil }))
}

func (c *conn) functionLoad(cmd *fsm.Command) error {
	var name string
	err := c.data.Catalog.ChangeLibraries(func(l *script.Libraries) (sources script.Sources, err error) {
		sources, name, err = l.Load(cmd.Args[2:])
		return sources, err
	})
	if err == nil {
		c.reply.BulkString(name)
	}
	return err
}

// errBusy is the reply to most commands while a script is overdue, or else nil.
func (c *conn) errBusy() error {
	if !c.data.Overdue.Busy() {
		return nil
	} else if c.overdueFunction() != nil {
		return command.Error("BUSY Redis is busy running a script. You can only call FUNCTION KILL.")
	}
	return command.Error("BUSY Redis is busy running a script. You can only call SCRIPT KILL.")
}

func (c *conn) overdueFunction() *script.Running {
	for _, s := range c.data.Overdue.Scripts() {
		if s.Function != "" {
			return &script.Running{Name: s.Function, Command: s.Command, Duration: s.Elapsed}
		}
	}
	return nil
}

// killOverdue is SCRIPT KILL and FUNCTION KILL, each for its own kind.
func (c *conn) killOverdue(cmd *fsm.Command) error {
	ctx, cancel := pollContext()
	defer cancel()
	killed := false
	for _, s := range c.data.Overdue.Scripts() {
		if (s.Function != "") == (cmd.Spec.Name == "function|kill") {
			killed = c.data.Overdue.Kill(ctx, s.ID) || killed
		}
	}
	if killed {
		return c.ok(nil)
	}
	return cmp.Or(c.errBusy(), error(command.Error("NOTBUSY No scripts in execution right now.")))
}
