package proxy

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
)

// pause is a CLIENT PAUSE in force on this node. It never changes.
//
// A connection says that it is running and then looks for a pause; a pause is set
// and then waits for those that are running. So no command slips between the two.
type pause struct {
	until time.Time
	all   bool
	// over ends when the time is up, or the pause is lifted or replaced.
	over context.Context
	lift context.CancelFunc
}

// pausing is CLIENT PAUSE or UNPAUSE on its way to every node.
type pausing struct {
	For       time.Duration
	All, Lift bool
}

func (p *pause) holds(commands []fsm.Command, environment *program.Environment) bool {
	return p.over.Err() == nil && (p.all || slices.ContainsFunc(commands, func(c fsm.Command) bool { return environment.MayWrite(&c) }))
}

// awaitPause reports false if the client has gone.
func (c *conn) awaitPause(commands []fsm.Command) bool {
	defer c.countAs(stats.BlockedClients, false)
	for p := c.server.pause.Load(); p != nil && p.holds(commands, &c.data.Environment); p = c.server.pause.Load() {
		c.running.Store(false)
		c.countAs(stats.BlockedClients, true)
		if c.out.Release(&c.replies) != nil {
			return false
		}
		<-p.over.Done()
		if c.out.Hold(); c.in.Abandoned() || c.server.conn(c.id) == nil {
			return false
		}
		c.running.Store(true)
	}
	return true
}

func (c *conn) clientPause(cmd *fsm.Command) error {
	request := pausing{All: true}
	switch mode := cmd.Args[3:]; {
	case len(mode) > 1:
		return errSubcommand(cmd)
	case len(mode) == 0, is(mode[0], "all"):
	case is(mode[0], "write"):
		request.All = false
	default:
		return command.Error("ERR CLIENT PAUSE mode must be WRITE or ALL")
	}
	millis, err := command.ParseMillis(cmd.Args[2])
	if err != nil {
		return err
	}
	request.For = time.Duration(min(millis, math.MaxInt64/2/int64(time.Millisecond))) * time.Millisecond
	return c.askToPause(request)
}

func (c *conn) clientUnpause(*fsm.Command) error { return c.askToPause(pausing{Lift: true}) }

func (c *conn) askToPause(request pausing) error {
	c.running.Store(false)
	askAll(c.server.pausing, request)
	return c.ok(nil)
}

// applyPause returns once the commands that had begun have ended, or it is too
// late for an answer. Of two pauses, the longer time and the stricter mode hold.
func (s *Server) applyPause(request pausing) struct{} {
	if s.setPause(request); request.Lift {
		return struct{}{}
	}
	deadline := time.Now().Add(pollTimeout)
	for _, c := range s.allConns() {
		for c.running.Load() && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
	}
	return struct{}{}
}

func (s *Server) setPause(request pausing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := &pause{until: time.Now().Add(request.For), all: request.All}
	if last := s.pause.Load(); last != nil && last.over.Err() == nil {
		defer last.lift()
		if next.all = next.all || last.all; last.until.After(next.until) {
			next.until = last.until
		}
	}
	if request.Lift {
		s.pause.Store(nil)
		return
	}
	next.over, next.lift = context.WithDeadline(s.stopping, next.until)
	s.pause.Store(next)
	context.AfterFunc(next.over, func() { s.pause.CompareAndSwap(next, nil) })
}
