package proxy

import (
	"cmp"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/cluster/trace"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/proxy/history"
)

// observation is how a connection counts and times its commands. The commands
// between begin and end run together, so they are timed together: each is taken
// to have lasted as long as its client waited for it.
type observation struct {
	stripe *stats.Stripe
	tally  stats.Tally
	// began is when the commands began, as the time since the connection opened.
	began time.Duration
	// counted says which of the node's gauges count this connection.
	counted stats.Gauges
}

// begin comes before commands that run together. It waits out a pause, and
// reports false if the client has gone meanwhile.
func (c *conn) begin(commands []fsm.Command) bool {
	if c.running.Store(true); c.closing || c.server.pause.Load() != nil && !c.awaitPause(commands) {
		c.running.Store(false)
		c.closing = true
		return false
	}
	c.startClock()
	return true
}

// startClock reads only the monotonic clock, at half the cost of time.Now.
func (c *conn) startClock() { c.observed.began = time.Since(c.opened) }

// end comes once the commands have been noted in the tally.
func (c *conn) end(commands []fsm.Command) {
	c.running.Store(false)
	took := time.Since(c.opened) - c.observed.began
	c.observed.stripe.Record(&c.observed.tally, took)
	if limits := &c.data.Catalog.View().Monitoring; took >= min(limits.SlowerThan, limits.SpikeFrom) {
		c.rememberSlow(commands, took, limits)
	}
}

// countRefusal counts a command that did not run.
func (c *conn) countRefusal(spec *command.Spec, err error) {
	c.observed.tally.Reject(spec, err)
	c.observed.stripe.Record(&c.observed.tally, stats.Untimed)
}

// runCounted is runHandler for a command that the client itself sent.
func (c *conn) runCounted(cmd *fsm.Command) {
	out, start := c.reply, len(c.reply.Buf)
	c.runHandler(cmd)
	c.observed.tally.Note(cmd.Spec, out.Buf[min(start, len(out.Buf)):])
}

// rememberSlow logs all the commands if even their shares of the time are slow.
// If not, one stands for them all, or a deep pipeline would flood the log.
func (c *conn) rememberSlow(commands []fsm.Command, took time.Duration, limits *catalog.Monitoring) {
	if len(commands) == 0 {
		return
	}
	suspect := slices.MaxFunc(commands, func(a, b fsm.Command) int {
		return cmp.Or(cmp.Compare(suspicion(&a), suspicion(&b)), cmp.Compare(argumentBytes(&a), argumentBytes(&b)))
	})
	if took >= limits.SpikeFrom {
		event := "command"
		if suspect.Spec.Is(command.Fast) {
			event = "fast-command"
		}
		c.server.spikes.Add(event, history.Spike{UnixSeconds: clock.Now().Unix(), Millis: took.Milliseconds()})
	}
	if share := took / time.Duration(len(commands)); share >= limits.SlowerThan {
		took = share
	} else if commands = []fsm.Command{suspect}; took < limits.SlowerThan {
		return
	}
	for i := range commands {
		if cmd := &commands[i]; !cmd.Spec.Is(command.SkipSlowlog) {
			c.server.slowLog.Add(history.SlowCommand{
				TookMicros: took.Microseconds(), Args: trace.Redacted(cmd), Address: c.socket.RemoteAddr().String(), Name: c.profile.name,
			}, limits.SlowLogLength)
		}
	}
}

// suspicion ranks commands by how long they can take.
func suspicion(cmd *fsm.Command) int {
	switch spec := cmd.Spec; {
	case spec.Is(command.Fast):
		return 0
	case spec.Group == command.GroupString:
		return 1
	case spec.Is(command.Script) || spec.ACL&command.ACLDangerous != 0:
		return 3
	default:
		return 2
	}
}

func argumentBytes(cmd *fsm.Command) (size int) {
	for _, arg := range cmd.Args {
		size += len(arg)
	}
	return size
}

// countAs sets whether one of the node's gauges counts this connection.
func (c *conn) countAs(gauge stats.Gauge, counts bool) {
	var now int64
	if counts {
		now = 1
	}
	if was := &c.observed.counted[gauge]; *was != now {
		c.data.Stats.Move(gauge, now-*was)
		*was = now
	}
}

// stopCounting takes a closed connection out of the gauges.
func (c *conn) stopCounting() {
	for gauge := range c.observed.counted {
		c.countAs(stats.Gauge(gauge), false)
	}
}
