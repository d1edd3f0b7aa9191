package wave

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/route"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/slots"
)

const (
	// A command gives way to woken waiters for up to maxYields pauses.
	yieldPause = 500 * time.Microsecond
	maxYields  = 200
)

// Waiting is a blocking command that has found nothing yet.
type Waiting struct {
	client  *Client
	command fsm.Command
	waiter  protocol.Waiter
	// TimedOut is the reply to give if the wait ends with nothing.
	TimedOut []byte
	// Timeout is how long the command may wait, or zero for ever.
	Timeout time.Duration

	slots *slots.Map
	// asleep says in which shards a call is waiting, and leaders where any has been.
	asleep  map[slots.Shard]bool
	leaders []leader
	woken   chan wakeUp
}

type wakeUp struct {
	shard slots.Shard
	reply route.Reply
	err   error
}

// Try runs a blocking command once. It returns its reply, which is valid until
// the client's next use, or else a wait that the caller must Close. It returns
// neither if the client is no longer present after giving way to older waiters.
func (c *Client) Try(blocking *fsm.Command, present func() bool) ([]byte, *Waiting) {
	since := clock.Now().UnixNano()
	out := c.runPolitely(blocking, since, present)
	if out == nil {
		return nil, nil
	}
	if reply := replyOf(out); reply != nil {
		return reply, nil
	}
	w := &Waiting{
		client: c, command: *blocking, TimedOut: bytes.Clone(out.Reply(0)),
		Timeout: time.Duration(min(out.Wait.TimeoutMillis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond,
		waiter:  protocol.Waiter{ID: rand.Uint64(), Client: c.ID, Since: since, Type: out.Wait.Type, Takes: blocking.Spec.Is(command.Write), Group: out.Wait.Group},
	}
	if len(out.Wait.RetryArgs) > 0 {
		w.command = fsm.NewCommand(blocking.Spec, out.Wait.RetryArgs, nil)
	}
	for i, key := range blocking.Keys {
		// The target of a move is only written.
		if key.Mode != command.KeyWrite {
			w.waiter.Keys = append(w.waiter.Keys, protocol.Key{DB: c.DB, Name: string(blocking.Key(i))})
		}
	}
	w.lineUp()
	return nil, w
}

// runPolitely lets older waiters that have been woken go first. A woken command
// needs it too: it looks at all its keys, not only the one that woke it. It returns
// nil if the command is no longer wanted after giving way.
func (c *Client) runPolitely(blocking *fsm.Command, since int64, wanted func() bool) *protocol.Outcome {
	ticket := &c.spare().ticket
	ticket.Since = since
	defer func() { ticket.Since = 0 }()
	p := c.program([]fsm.Command{*blocking})
	p.Polite = blocking.Spec.Is(command.Write)
	out := c.runUnit(&p)
	for yields := 1; out.Stop == fsm.Yielded; yields++ {
		if time.Sleep(yieldPause); !wanted() {
			return nil
		}
		p.Polite = yields < maxYields
		out = c.runUnit(&p)
	}
	return out
}

// replyOf returns nil if the command would block.
func replyOf(out *protocol.Outcome) []byte {
	switch {
	case len(out.Refusal) > 0:
		return out.Refusal
	case out.Wait != nil:
		return nil
	}
	return out.Reply(0)
}

// lineUp has a call wait in each shard that has one of the keys.
func (w *Waiting) lineUp() {
	router := w.client.Router
	if m := router.Slots(); m != w.slots {
		w.Close()
		_, whole := spread.Home(&w.command, m)
		w.waiter.Crosses = !whole
		w.slots, w.asleep, w.woken = m, map[slots.Shard]bool{}, make(chan wakeUp, len(m.Shards()))
	}
	for shard, keys := range byShard(w.waiter.Keys, w.slots) {
		if w.asleep[shard] {
			continue
		}
		asked, woken := w.waiter, w.woken
		asked.Keys, w.asleep[shard] = keys, true
		node := router.To(shard).Go(protocol.WaiterSleep, asked.AppendTo(protocol.NewRequest(nil, shard)), func(reply route.Reply, err error) {
			woken <- wakeUp{shard, reply, err}
		})
		if l := (leader{shard, node}); !slices.Contains(w.leaders, l) {
			w.leaders = append(w.leaders, l)
		}
	}
}

// Wait returns the command's reply, or nil once ctx has ended. Before each try it
// asks present whether the client is still there to take an element, and after a
// try that found nothing it calls asleep.
func (w *Waiting) Wait(ctx context.Context, present func() bool, asleep func()) []byte {
	c, wanted := w.client, func() bool { return ctx.Err() == nil && present() }
	for {
		select {
		case <-ctx.Done():
			return nil
		case up := <-w.woken:
			w.asleep[up.shard] = false
			if up.reply.Status == protocol.NotOwned {
				c.Router.AwaitMove(c.Router.Deadline(time.Now()))
			}
			// A wait has nothing to lose, so it outlives any outage.
			for led := up.err == nil; !led && ctx.Err() == nil; {
				led = c.Router.To(up.shard).AwaitLeader(time.Now().Add(leaderCheckInterval))
			}
		}
		if !wanted() {
			return nil
		}
		out := c.runPolitely(&w.command, w.waiter.Since, wanted)
		if out == nil {
			return nil
		}
		if reply := replyOf(out); reply != nil {
			return reply
		}
		w.lineUp()
		asleep()
	}
}

// leaderCheckInterval is how often a wait without a leader looks at its timeout.
const leaderCheckInterval = 50 * time.Millisecond

// Close gives up the waiter's places.
func (w *Waiting) Close() {
	left := protocol.Waiter{ID: w.waiter.ID}
	for _, l := range w.leaders {
		w.client.Router.To(l.shard).Tell(l.node, protocol.WaiterLeave, left.AppendTo(protocol.NewRequest(nil, l.shard)))
	}
	w.leaders = nil
}
