package proxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/acl"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/cluster/wave"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const errUnblocked = command.Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")

var errGone = errors.New("the client has gone")

// runBlocking runs a command that may wait for data. At shutdown, it times out.
func (c *conn) runBlocking(cmd *fsm.Command) {
	if c.tracking.tracker != nil {
		defer c.trackReads([]fsm.Command{*cmd})()
	}
	reply, waiting := c.data.Try(cmd, func() bool { return !c.in.Abandoned() })
	if reply != nil {
		c.Reply(cmd, reply)
		return
	} else if waiting == nil {
		c.closing = true
		return
	}
	reply, cause := c.wait(cmd, waiting)
	c.startClock() // waiting is not slowness
	denial, denied := errors.AsType[*acl.Denial](cause)
	if denied {
		c.logDenial(*denial, acl.TopLevel)
	}
	switch {
	case reply != nil:
		c.Reply(cmd, reply)
	case denied:
		c.refuse(cmd.Spec, denial)
	case errors.Is(cause, errUnblocked):
		c.Reply(cmd, []byte("-"+errUnblocked+"\r\n"))
	case errors.Is(cause, errGone):
		c.closing = true
	default:
		c.Reply(cmd, waiting.TimedOut)
	}
}

// wait returns a blocked command's reply, or else why it has none.
func (c *conn) wait(cmd *fsm.Command, waiting *wave.Waiting) (reply []byte, cause error) {
	defer waiting.Close()
	ctx, end := context.WithCancelCause(c.server.stopping)
	defer end(nil)
	if waiting.Timeout > 0 {
		defer time.AfterFunc(waiting.Timeout, func() { end(nil) }).Stop()
	}
	c.setUnblock(end)
	defer c.setUnblock(nil)
	if c.out.Release(&c.replies) != nil {
		return nil, errGone
	}
	defer c.watchInput(end)()
	reply = waiting.Wait(ctx, func() bool {
		if c.in.Abandoned() {
			end(errGone)
		} else if err := c.screenWaiter(cmd); err != nil {
			end(err)
		}
		if c.out.Hold(); c.tracking.tracker != nil {
			c.trackReads([]fsm.Command{*cmd})()
		}
		return ctx.Err() == nil
	}, func() { c.check(c.out.Release(&c.replies)) })
	c.out.Hold()
	return reply, context.Cause(ctx)
}

// watchInput reads on while a command waits, to notice a client that leaves.
func (c *conn) watchInput(end func(error)) (stop func()) {
	c.clearDeadline()
	var reading sync.WaitGroup
	reading.Go(func() {
		if c.in.ReadAhead(); c.in.Ended() {
			end(errGone)
		}
	})
	return func() {
		c.in.Interrupt()
		reading.Wait()
		c.in.SetDeadline(time.Time{})
	}
}

func (c *conn) setUnblock(unblock func(error)) {
	c.show()
	c.running.Store(false)
	defer c.countAs(stats.BlockedClients, unblock != nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unblock = unblock
}

// endWait ends the wait of a blocked command from any goroutine, and reports
// whether there was one.
func (c *conn) endWait(cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	blocked := c.unblock != nil
	if blocked {
		c.unblock(cause)
		c.unblock = nil
	}
	return blocked
}

// unblocking is CLIENT UNBLOCK on its way to the client's node.
type unblocking struct {
	Client    uint64
	WithError bool
}

func (c *conn) clientUnblock(cmd *fsm.Command) error {
	var u unblocking
	switch reason := cmd.Args[3:]; {
	case len(reason) > 1:
		return errSubcommand(cmd)
	case len(reason) == 0, is(reason[0], "timeout"):
	case is(reason[0], "error"):
		u.WithError = true
	default:
		return command.Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, ok := resp.ParseInt(cmd.Args[2])
	if !ok {
		return errNotInteger
	}
	ctx, cancel := pollContext()
	defer cancel()
	u.Client = uint64(id)
	unblocked, _ := c.server.unblocking.Ask(ctx, c.server.nodeOf(u.Client), u) // a node out of reach has no client to speak of
	c.reply.Flag(unblocked)
	return nil
}

func (s *Server) unblockClient(u unblocking) bool {
	var cause error
	if u.WithError {
		cause = errUnblocked
	}
	c := s.conn(u.Client)
	return c != nil && c.endWait(cause)
}
