package wave

import (
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/route"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/slots"
)

// way is how a run travels.
type way int

const (
	// underLease is for reads alone. Beside a write, a read goes in the log, so
	// that its retry cannot see that later write.
	underLease way = iota
	throughLog
	asProgram
	// nearby is underLease after READONLY, for a run's first try.
	nearby
)

// run is a wave's commands for one shard.
type run struct {
	shard slots.Shard
	way   way
	// commands are those whose replies are still due. The first next replies of
	// the ticket have been given.
	commands []fsm.Command
	next     int
	program  protocol.Program
	ticket   route.Ticket
	// own is the memory of commands that are not adjacent in the pipeline.
	own []fsm.Command
}

// runFor returns the shard's run among the first used, or else starts one.
func (c *Client) runFor(shard slots.Shard, used *int) *run {
	for _, r := range c.runs[:*used] {
		if r.shard == shard {
			return r
		}
	}
	if *used == len(c.runs) {
		c.runs = append(c.runs, new(run))
	}
	r := c.runs[*used]
	r.shard, r.way, r.own = shard, underLease, r.own[:0]
	*used++
	return r
}

// runSideBySide runs the leading plain commands that each need one shard, and
// returns their number.
func (c *Client) runSideBySide(commands []fsm.Command, m *slots.Map) int {
	used, writes := 0, waveWrites{}
	c.order = c.order[:0]
	for i := range commands {
		next := &commands[i]
		home, whole := spread.Home(next, m)
		if !whole || !spread.Plain(next) || len(c.down) > 0 && c.held(next, m) {
			break
		}
		before := used
		r := c.runFor(home, &used)
		if !writes.admit(next.Spec, r) {
			used = before
			break
		}
		c.order = append(c.order, r)
	}
	c.share(commands[:len(c.order)], used)
	for _, r := range c.runs[:used] {
		if c.Stale && !c.Caches && r.way == underLease {
			r.way = nearby
		}
	}
	c.dispatch(c.runs[:used])
	for _, r := range c.order {
		c.giveReply(r)
	}
	return len(c.order)
}

// waveWrites sums up the writes of a wave.
type waveWrites struct {
	runs int
	// only is their command, if all are the same.
	only *command.Spec
}

// admit reports whether a command may join a run of the wave. A signal waits for
// the writes of other runs, unless all are just like it, as in a run of pushes.
func (w *waveWrites) admit(spec *command.Spec, r *run) bool {
	if !spec.Is(command.Write) {
		return true
	}
	if w.runs == 0 {
		w.only = spec
	} else if w.only != spec {
		w.only = nil
	}
	if r.way != throughLog {
		w.runs++
	}
	if spec.Is(command.Signals) && w.runs > 1 && w.only == nil {
		return false
	}
	r.way = throughLog
	return true
}

// share gives each of the runs its commands.
func (c *Client) share(commands []fsm.Command, used int) {
	if used == 1 {
		c.runs[0].commands = commands
		return
	}
	for i, r := range c.order {
		r.own = append(r.own, commands[i])
	}
	for _, r := range c.runs[:used] {
		r.commands = r.own
	}
}

// runInOneShard runs the leading scripts that start in the same shard, and
// returns their number. As they may use any key, nothing runs beside them.
func (c *Client) runInOneShard(commands []fsm.Command, m *slots.Map) int {
	shard, _ := spread.Home(&commands[0], m)
	n := 0
	for ; n < len(commands) && !spread.Plain(&commands[n]); n++ {
		if home, whole := spread.Home(&commands[n], m); !whole || home != shard {
			break
		}
	}
	if n == 0 {
		return 0
	}
	c.remember(commands[:n])
	used := 0
	r := c.runFor(shard, &used)
	r.way, r.commands = asProgram, commands[:n]
	c.dispatch(c.runs[:1])
	for range n {
		c.giveReply(r)
	}
	return n
}

// remember makes the scripts of EVAL known to EVALSHA.
func (c *Client) remember(commands []fsm.Command) {
	for i := range commands {
		if program.IsScript(&commands[i]) && program.HasSource(&commands[i]) {
			c.Catalog.Remember(commands[i].Args[1])
		}
	}
}

func (c *Client) dispatch(runs []*run) {
	for _, r := range runs {
		r.program = c.program(r.commands)
		p, to := &r.program, c.Router.To(r.shard)
		switch r.next = 0; r.way {
		case underLease:
			to.Read(&p.Run, &r.ticket, &c.done)
		case nearby:
			r.way = underLease
			to.ReadNearby(&p.Run, &r.ticket, &c.done)
		case throughLog:
			to.Write(&p.Run, &r.ticket, &c.done)
		case asProgram:
			to.Evaluate(p, &r.ticket, &c.done)
		}
	}
	c.done.Wait()
	if len(runs) == 1 {
		c.settle(&runs[0].ticket.Outcome)
	}
}

// giveReply gives the reply to a run's next command.
func (c *Client) giveReply(r *run) {
	out, first := &r.ticket.Outcome, &r.commands[0]
	var deadline time.Time
	for r.next == out.Len() {
		if out.Stop == fsm.Unavailable || out.Stop == fsm.Uncertain {
			c.Connection.Reply(first, c.failureReply(out.Stop, r.commands[:1], r.shard))
			r.commands = r.commands[1:]
			return
		}
		c.resume(r, &deadline)
	}
	c.Connection.Reply(first, out.Reply(r.next))
	r.commands, r.next = r.commands[1:], r.next+1
}

// resume sends what is left of a run that has stopped, or its first command.
func (c *Client) resume(r *run, deadline *time.Time) {
	out := &r.ticket.Outcome
	switch out.Stop {
	case fsm.NeedsLog:
		r.way = throughLog
	case fsm.Locked:
		p := c.program(r.commands)
		c.Router.To(r.shard).EvaluateInTurn(&p, &r.ticket)
		r.next = 0
		c.settle(out)
		return
	case fsm.Moved:
		if c.follow(r, deadline) {
			break
		}
		fallthrough
	case fsm.Elsewhere:
		c.coordinateFirst(r)
		return
	default:
	}
	c.dispatch([]*run{r})
}

// follow waits for the slot map that says where a run's keys went. It reports
// false if they are no longer in one shard, or time is up.
func (c *Client) follow(r *run, deadline *time.Time) bool {
	if deadline.IsZero() {
		*deadline = c.Router.Deadline(time.Now())
	}
	home, whole := spread.Home(&r.commands[0], c.Router.Slots())
	if !whole || home == r.shard && !c.Router.AwaitMove(*deadline) {
		return false
	}
	r.shard = home
	return true
}

// coordinateFirst runs a run's first command across shards. The rest go their usual way.
func (c *Client) coordinateFirst(r *run) {
	out, p := &r.ticket.Outcome, c.program(r.commands[:1])
	failed := c.Coordinator.Run(&p, c.Connection.Serve, out)
	if r.next = 0; out.Stop != fsm.Done {
		r.shard = failed
		return
	}
	c.settle(out)
	out.Stop = fsm.Full
}

// A transaction made of a pipeline's commands stays within these.
const (
	maxJoinedKeys  = 4096
	maxJoinedBytes = fsm.RecordBytes
)

// runAcross runs the first command, which needs several shards, and returns the
// number of commands run. Like commands that follow it share its transaction.
func (c *Client) runAcross(commands []fsm.Command, m *slots.Map) int {
	first := &commands[0]
	if first.Spec.Spread == command.AnyShard {
		c.runOnAny(first, m)
		return 1
	}
	n := joinable(commands)
	c.remember(commands[:n])
	p, out := c.program(commands[:n]), &c.spare().ticket.Outcome
	p.Atomic = n > 1
	failed := c.Coordinator.Run(&p, c.Connection.Serve, out)
	if len(out.Refusal) > 0 {
		// Together they were too large.
		for i := range n {
			c.runAcross(commands[i:i+1], m)
		}
		return n
	}
	c.settle(out)
	for i := range n {
		if out.Stop == fsm.Done {
			c.Connection.Reply(&commands[i], out.Reply(i))
		} else {
			c.Connection.Reply(&commands[i], c.failureReply(out.Stop, commands[i:i+1], failed))
		}
	}
	return n
}

// joinable counts the leading commands that are cut up by key, and all read or
// all write. It is at least 1.
func joinable(commands []fsm.Command) int {
	keys, size := 0, 0
	end := slices.IndexFunc(commands, func(c fsm.Command) bool {
		keys += len(c.Keys)
		for _, arg := range c.Args {
			size += len(arg)
		}
		return c.Spec.Spread != command.Split || !spread.Cuttable(&c) || keys > maxJoinedKeys || size > maxJoinedBytes ||
			c.Spec.Is(command.Write) != commands[0].Spec.Is(command.Write)
	})
	if end < 0 {
		return len(commands)
	}
	return max(end, 1)
}

// spare returns a run for work outside a wave.
func (c *Client) spare() *run {
	used := 0
	return c.runFor(0, &used)
}
