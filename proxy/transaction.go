package proxy

import (
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/wave"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

const (
	// maxQueuedBytes leaves room for a transaction in one frame between nodes.
	maxQueuedBytes = fsm.MaxReplyBytes
	// Queued commands and their arguments cost this much beyond their text.
	commandOverheadBytes  = 128
	argumentOverheadBytes = 40
)

// transaction is what a connection has queued since MULTI.
type transaction struct {
	open, doomed bool
	queued       []fsm.Command
	bytes        int
}

func transactionHandlers() map[string]handler {
	return map[string]handler{
		"exec": (*conn).exec,
		"multi": func(c *conn, _ *fsm.Command) error {
			if c.multi.open {
				return command.Error("ERR MULTI calls can not be nested")
			}
			c.multi.open = true
			return c.ok(nil)
		},
		"discard": func(c *conn, _ *fsm.Command) error {
			if !c.multi.open {
				return command.Error("ERR DISCARD without MULTI")
			}
			c.endTransaction()
			return c.ok(nil)
		},
		"watch": func(c *conn, cmd *fsm.Command) error {
			if c.multi.open {
				return command.Error("ERR WATCH inside MULTI is not allowed")
			}
			for _, key := range cmd.Args[1:] {
				c.held.watchedBytes += len(key) + nameOverheadBytes
			}
			if failure := c.data.Watch(cmd.Args[1:]); failure != nil {
				c.reply.Raw(failure)
				return nil
			}
			return c.ok(nil)
		},
		"unwatch": func(c *conn, _ *fsm.Command) error {
			c.data.Unwatch()
			return c.ok(nil)
		},
	}
}

// endsQueuing reports whether a command runs at once inside MULTI.
func endsQueuing(spec *command.Spec) bool {
	switch spec.Name {
	case "exec", "discard", "multi", "watch", "quit", "reset":
		return true
	}
	return false
}

func (c *conn) enqueue(cmd *fsm.Command) {
	t := &c.multi
	size := argumentBytes(cmd)
	if t.bytes += size + commandOverheadBytes + argumentOverheadBytes*len(cmd.Args); t.bytes > maxQueuedBytes {
		t.queued = nil
		c.refuse(cmd.Spec, errorf("ERR a transaction is limited to %d MiB of commands", maxQueuedBytes>>20))
		return
	}
	if c.reply.Simple("QUEUED"); t.doomed {
		return
	}
	text, args := make([]byte, 0, size), make([][]byte, len(cmd.Args))
	for i, arg := range cmd.Args {
		text = wire.Append(text, arg)
		args[i] = slices.Clip(text[len(text)-len(arg):])
	}
	t.queued = append(t.queued, fsm.Command{Spec: cmd.Spec, Args: args, Keys: slices.Clone(cmd.Keys), Slot: cmd.Slot})
}

func (c *conn) endTransaction() {
	c.multi = transaction{}
	c.data.Unwatch()
}

// isAtomic reports whether a queued command is part of what commits. The others
// touch no key, and run afterwards.
func isAtomic(cmd fsm.Command) bool { return isData(cmd.Spec) || cmd.Spec.Name == "select" }

func (c *conn) exec(*fsm.Command) error {
	t := c.multi
	defer func() { c.multi = transaction{} }()
	switch {
	case !t.open:
		return command.Error("ERR EXEC without MULTI")
	case t.doomed:
		c.data.Unwatch()
		return command.Error("EXECABORT Transaction discarded because of previous errors.")
	}
	atomic := make([]fsm.Command, 0, len(t.queued))
	refusals := c.screenQueued(t.queued)
	for i, cmd := range t.queued {
		if refusals[i] != nil {
			continue
		}
		if isAtomic(cmd) {
			atomic = append(atomic, cmd)
		} else if cmd.Spec.Name == "script|load" {
			// A later command may need it. Its error comes when it runs in its turn.
			_, _ = c.data.Catalog.LoadScript(cmd.Args[2])
		}
	}
	if c.tracking.tracker != nil {
		defer c.trackReads(atomic)()
		defer c.gatherBroadcasts()()
	}
	ended := c.data.Exec(atomic)
	if len(ended.Refusal) == 0 {
		c.tellMonitors(t.queued)
	}
	c.writeExecReply(t.queued, refusals, ended)
	return nil
}

func (c *conn) writeExecReply(queued []fsm.Command, refusals map[int]error, ended wave.Ending) {
	if len(ended.Refusal) > 0 {
		c.reply.Raw(ended.Refusal)
		return
	}
	c.nested = true
	defer func() { c.nested = false }()
	c.reply.Array(len(queued))
	next := 0
	for i := range queued {
		cmd := &queued[i]
		if refusals[i] != nil {
			c.reply.Error(refusals[i].Error())
			continue
		}
		if !isAtomic(*cmd) {
			c.runCounted(cmd)
			continue
		}
		if !isData(cmd.Spec) {
			program.Select(cmd, &c.data.DB, new(resp.Writer))
		}
		c.Reply(cmd, ended.Reply(next))
		next++
	}
}
