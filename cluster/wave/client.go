// Package wave runs one connection's data commands on the shards that own their
// keys, and gives the replies in order.
//
// A pipeline is cut into waves, of which one is in flight at a time. A wave's
// commands for one shard form a run, and its runs go side by side. A run may stop
// early. What is left of it has certainly not run, and is sent again by whichever
// way suits the reason, once its replies are the next ones due.
package wave

import (
	"fmt"
	"slices"
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/acl"
	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/route"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/cluster/txn"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
)

// Backend is what all of a node's clients share.
type Backend struct {
	program.Environment
	Router      *route.Router
	Coordinator *txn.Coordinator
}

// Connection is the caller's side of a Client.
type Connection interface {
	// Reply takes the reply to the next command, and must not keep it.
	Reply(c *fsm.Command, reply []byte)
	// Serve is the program.Service of the connection's scripts.
	Serve(c *fsm.Command, out *resp.Writer)
	// ScriptsRead takes the keys that scripts have read, if Tracked is set.
	ScriptsRead(keys []string)
	// ScriptsDenied takes the commands that scripts were not allowed.
	ScriptsDenied(denials []acl.Denial)
}

// Client is one connection's way to the data. One goroutine uses it.
type Client struct {
	*Backend
	Connection Connection
	// ID is the connection's cluster-wide id.
	ID      uint64
	DB      int
	Version resp.Version
	Tracked bool
	// Caches overrides Stale: a value whose invalidation has passed would stay cached.
	Caches  bool
	NoTouch bool
	// Stale lets reads go to the nearest replica.
	Stale bool
	// Permissions are those of a restricted user, for its scripts.
	Permissions string

	// runs is reused, and order holds the run of each command of the wave.
	runs  []*run
	order []*run
	done  sync.WaitGroup
	// down lists the shards that have failed commands of the current pipeline.
	down    []slots.Shard
	failure resp.Writer

	watch protocol.Watch
	// watched holds the keys of watch, and watchers the leaders that know of it.
	watched  map[protocol.Key]struct{}
	watchers []leader
}

// leader is a node that answered as a shard's leader.
type leader struct {
	shard slots.Shard
	node  peer.NodeID
}

// Run runs data commands and scripts that do not block.
func (c *Client) Run(commands []fsm.Command) {
	for len(commands) > 0 {
		m := c.Router.Slots()
		var n int
		switch first := &commands[0]; {
		case len(c.down) > 0 && c.held(first, m):
			c.Connection.Reply(first, c.failureReply(fsm.Unavailable, commands[:1], c.down[0]))
			n = 1
		default:
			if n = c.runSideBySide(commands, m); n == 0 {
				n = c.runInOneShard(commands, m)
			}
			if n == 0 {
				n = c.runAcross(commands, m)
			}
		}
		commands = commands[n:]
	}
}

func (c *Client) program(commands []fsm.Command) protocol.Program {
	run := fsm.Run{DB: c.DB, Version: c.Version, NoTouch: c.NoTouch, Client: c.ID, Commands: commands}
	return protocol.Program{Run: run, Tracked: c.Tracked, Permissions: c.Permissions}
}

// settle does what a committed outcome leaves to the connection's node.
func (c *Client) settle(out *protocol.Outcome) {
	if len(out.Messages) > 0 {
		c.Bus.Publish(out.Messages, nil)
	}
	if len(out.Denials) > 0 {
		c.Connection.ScriptsDenied(out.Denials)
	}
	if len(out.Reads) > 0 {
		c.Connection.ScriptsRead(out.Reads)
	}
}

// Publish sends messages, and returns their numbers of receivers. It gives an
// error reply instead if the messages would overtake a write that has failed.
func (c *Client) Publish(messages []bus.Message, counts []int) ([]int, []byte) {
	if len(c.down) > 0 {
		return nil, c.failureReply(fsm.Unavailable, nil, c.down[0])
	}
	return c.Bus.Publish(messages, counts), nil
}

// held reports whether a command must fail because an earlier one has: it may
// need the same shard, or would tell others of writes that did not happen.
func (c *Client) held(first *fsm.Command, m *slots.Map) bool {
	home, whole := spread.Home(first, m)
	return !whole || !spread.Plain(first) || first.Spec.Is(command.Signals) || slices.Contains(c.down, home)
}

// Resume lets commands through again that earlier failures held back. Unless the
// pipeline has ended, it does so only for shards that have a leader again.
func (c *Client) Resume(pipelineEnded bool) {
	c.down = slices.DeleteFunc(c.down, func(shard slots.Shard) bool { return pipelineEnded || c.Router.To(shard).HasLeader() })
}

// failureReply returns the reply to a unit that a shard did not answer. A read
// is never in doubt, as it has nothing to apply.
func (c *Client) failureReply(stop fsm.Stop, unit []fsm.Command, shard slots.Shard) []byte {
	if !slices.Contains(c.down, shard) {
		c.down = append(c.down, shard)
	}
	c.failure.Rewind(0)
	if stop == fsm.Uncertain && !program.ReadOnly(unit) {
		c.failure.Error(fmt.Sprintf("UNCERTAIN shard %d did not answer within %v: the command may or may not have been applied", shard, c.Router.Timeout()))
	} else {
		c.failure.Error(fmt.Sprintf("UNAVAILABLE shard %d made no progress for %v: the command was not applied", shard, c.Router.Timeout()))
	}
	return c.failure.Buf
}
