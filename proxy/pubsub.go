package proxy

import (
	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/glob"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/proxy/socket"
)

func pubSubHandlers() map[string]handler {
	publish := func(c *conn, cmd *fsm.Command) error {
		c.publish([]fsm.Command{*cmd})
		return nil
	}
	return map[string]handler{
		"publish": publish, "spublish": publish,
		"subscribe": subscribe(bus.Channels), "unsubscribe": unsubscribe(bus.Channels),
		"psubscribe": subscribe(bus.Patterns), "punsubscribe": unsubscribe(bus.Patterns),
		"ssubscribe": subscribe(bus.ShardChannels), "sunsubscribe": unsubscribe(bus.ShardChannels),
		"pubsub|channels": listChannels(bus.Channels), "pubsub|shardchannels": listChannels(bus.ShardChannels),
		"pubsub|numsub": countSubscribers(bus.Channels), "pubsub|shardnumsub": countSubscribers(bus.ShardChannels),
		"pubsub|numpat": func(c *conn, _ *fsm.Command) error {
			c.reply.Count(c.data.Bus.NameCount(bus.Patterns))
			return nil
		},
	}
}

// onlyListens reports whether the connection is limited to subscribing, as its
// protocol could not tell a message from a reply.
func (c *conn) onlyListens() bool { return c.data.Version == resp.V2 && c.listening.Load() }

func suitsListener(spec *command.Spec) bool {
	return spec.Is(command.PubSub) && spec.Is(command.NoScript) || spec.Name == "ping" || spec.Name == "quit" || spec.Name == "reset"
}

// publish returns the error that it gave as every reply, or nil.
func (c *conn) publish(commands []fsm.Command) []byte {
	b := &c.batch
	b.messages = b.messages[:0]
	for i := range commands {
		b.messages = append(b.messages, program.MessageOf(&commands[i]))
	}
	counts, failure := c.data.Publish(b.messages, b.counts[:0])
	for i := range commands {
		if failure != nil {
			c.reply.Raw(failure)
		} else {
			c.reply.Count(counts[i])
		}
	}
	clear(b.messages)
	b.counts = counts
	return failure
}

func (c *conn) session() *bus.Session {
	if c.subscriptions == nil {
		c.subscriptions = c.data.Bus.NewSession(subscriber{c.out})
	}
	return c.subscriptions
}

func subscribe(space bus.Space) handler {
	return func(c *conn, cmd *fsm.Command) error {
		for _, name := range cmd.Args[1:] {
			if err := glob.Check(name); err != nil && space == bus.Patterns {
				return err
			}
		}
		session := c.session()
		c.listening.Store(true)
		session.Subscribe(space, cmd.Args[1:], c.confirm(cmd.Spec.Name, session.Count(space)))
		return nil
	}
}

func unsubscribe(space bus.Space) handler {
	return func(c *conn, cmd *fsm.Command) error {
		session, names := c.session(), cmd.Args[1:]
		if len(names) == 0 {
			names = session.Names(space)
		}
		if len(names) == 0 {
			c.startConfirmation(cmd.Spec.Name).Null()
			c.confirmations().Count(session.Count(space))
			return nil
		}
		session.Unsubscribe(space, names, c.confirm(cmd.Spec.Name, session.Count(space)))
		c.listening.Store(session.Count(bus.Channels)+session.Count(bus.ShardChannels) > 0)
		c.takePushes()
		return nil
	}
}

func (c *conn) unsubscribeAll() {
	if c.listening.Swap(false) {
		c.subscriptions.UnsubscribeAll()
		c.held.subscribedBytes = 0
	}
}

func (c *conn) confirm(kind string, before int) bus.Confirm {
	return func(name []byte, count int) {
		c.held.subscribedBytes += (count - before) * (len(name) + nameOverheadBytes)
		before = count
		c.startConfirmation(kind).Bulk(name)
		c.confirmations().Count(count)
	}
}

func (c *conn) startConfirmation(kind string) *resp.Writer {
	c.takePushes()
	w := c.confirmations()
	w.Push(3)
	w.BulkString(kind)
	return w
}

// confirmations returns where they go: CLIENT REPLY does not silence them.
func (c *conn) confirmations() *resp.Writer {
	if c.nested {
		return c.reply
	}
	return &c.replies
}

// takePushes lets the messages that have arrived go before the next reply.
func (c *conn) takePushes() {
	if !c.nested {
		c.out.TakePushes(&c.replies)
	}
}

func listChannels(space bus.Space) handler {
	return func(c *conn, cmd *fsm.Command) error {
		var pattern []byte
		if len(cmd.Args) > 3 {
			return errSubcommand(cmd)
		} else if len(cmd.Args) == 3 {
			pattern = append([]byte{}, cmd.Args[2]...)
		}
		if err := glob.Check(pattern); err != nil {
			return err
		}
		writeStrings(c.reply, c.data.Bus.Names(space, pattern))
		return nil
	}
}

func countSubscribers(space bus.Space) handler {
	return func(c *conn, cmd *fsm.Command) error {
		c.reply.Array(2 * len(cmd.Args[2:]))
		for _, name := range cmd.Args[2:] {
			c.reply.Bulk(name)
			c.reply.Count(c.data.Bus.Subscribers(space, name))
		}
		return nil
	}
}

// subscriber writes a session's messages to its client.
type subscriber struct{ *socket.Output }

func (s subscriber) Deliver(m bus.Message) {
	s.Push(func(w *resp.Writer) {
		switch m.Space {
		case bus.Patterns:
			w.Push(4)
			w.BulkString("pmessage")
			w.Bulk(m.Pattern)
		case bus.ShardChannels:
			w.Push(3)
			w.BulkString("smessage")
		default:
			w.Push(3)
			w.BulkString("message")
		}
		w.Bulk(m.Channel)
		w.Bulk(m.Payload)
	})
}

func (s subscriber) Overflow() { s.Drop(socket.ErrSlowSubscriber) }
