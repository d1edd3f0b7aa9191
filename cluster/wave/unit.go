package wave

import (
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/slots"
)

// Exec runs data commands, scripts and SELECTs atomically, unless a watched key
// has changed, and ends the watch.
func (c *Client) Exec(commands []fsm.Command) Ending {
	c.remember(commands)
	p := c.program(commands)
	p.Atomic, p.Watch = true, c.watch
	out := c.runUnit(&p)
	c.Unwatch()
	return Ending{Refusal: out.Refusal, result: &out.Result}
}

// Ending is what became of a transaction. It is valid until the client's next use.
type Ending struct {
	// Refusal, if not empty, is the whole reply.
	Refusal []byte
	result  *fsm.Result
	first   int
}

// Reply returns the reply to the transaction's i-th command.
func (e Ending) Reply(i int) []byte { return e.result.Reply(e.first + i) }

// runUnit runs a program of one unit, inside a shard if it can. Unless it has
// Yielded, a failure is its Refusal.
func (c *Client) runUnit(p *protocol.Program) *protocol.Outcome {
	ticket := &c.spare().ticket
	out := &ticket.Outcome
	out.Reset(p.Version)
	shard, whole := homeOf(p.Commands, p.Watch.Keys, c.Router.Slots())
	switch {
	case len(c.down) > 0:
		shard, out.Stop = c.down[0], fsm.Unavailable
	case len(p.Commands) == 0 && len(p.Watch.Keys) == 0:
	case whole:
		for out.Stop = fsm.Full; out.Stop == fsm.Full; c.done.Wait() {
			c.Router.To(shard).Evaluate(p, ticket, &c.done)
		}
		if out.Stop == fsm.Locked {
			c.Router.To(shard).EvaluateInTurn(p, ticket)
		}
	default:
		out.Stop = fsm.Elsewhere
	}
	if out.Stop == fsm.Elsewhere || out.Stop == fsm.Moved {
		shard = c.Coordinator.Run(p, c.Connection.Serve, out)
	}
	if out.Stop == fsm.Unavailable || out.Stop == fsm.Uncertain {
		out.Refusal = c.failureReply(out.Stop, p.Commands, shard)
	}
	c.settle(out)
	return out
}

// homeOf returns the one shard that has every key that a unit names.
func homeOf(unit []fsm.Command, watched []protocol.Key, m *slots.Map) (home slots.Shard, whole bool) {
	whole = true
	note := func(shard slots.Shard, ok bool) {
		whole, home = whole && ok && (home == 0 || home == shard), shard
	}
	for i := range unit {
		if c := &unit[i]; len(c.Keys) > 0 || spread.Sweeps(c) {
			note(spread.Home(c, m))
		}
	}
	for _, key := range watched {
		note(m.Owner(slots.Of([]byte(key.Name))), true)
	}
	return home, whole && home != 0
}
