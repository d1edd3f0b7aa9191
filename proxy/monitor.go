package proxy

import (
	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/trace"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// monitor answers once every node knows to tell of its commands.
func (c *conn) monitor(*fsm.Command) error {
	if c.nested {
		return command.Error("ERR MONITOR isn't allowed for DENY BLOCKING client")
	}
	if c.monitoring == nil {
		c.monitoring = c.data.Bus.NewSession(monitorFeed{subscriber{c.out}})
		c.monitoring.Subscribe(bus.Monitors, [][]byte{[]byte(trace.Channel)}, func([]byte, int) { c.reply.OK() })
	}
	return nil
}

func (c *conn) stopMonitoring() {
	if c.monitoring != nil {
		c.monitoring.UnsubscribeAll()
		c.monitoring = nil
	}
}

// tellMonitors costs one load from memory unless somebody in the cluster listens.
func (c *conn) tellMonitors(commands []fsm.Command) {
	if !c.data.Bus.Wanted(bus.Monitors) {
		return
	}
	var messages []bus.Message
	address := c.socket.RemoteAddr().String()
	for i := range commands {
		messages = trace.Append(messages, &commands[i], c.data.DB, address)
	}
	c.data.Bus.Publish(messages, nil)
}

// monitorFeed writes the lines of MONITOR to its client.
type monitorFeed struct{ subscriber }

func (f monitorFeed) Deliver(m bus.Message) {
	f.Push(func(w *resp.Writer) { w.Simple(string(m.Payload)) })
}
