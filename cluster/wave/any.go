package wave

import (
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/slots"
)

// runOnAny asks shards in random order until one has an answer. It takes no lock.
func (c *Client) runOnAny(first *fsm.Command, m *slots.Map) {
	connection, last := c.Connection, &lastReply{Connection: c.Connection}
	c.Connection = last
	reply, _ := spread.FirstAnswer(m, func(shard slots.Shard) ([]byte, error) {
		r := c.spare()
		r.shard, r.commands = shard, []fsm.Command{*first}
		c.dispatch([]*run{r})
		c.giveReply(r)
		return last.reply, nil // a failure is a reply too
	})
	c.Connection = connection
	connection.Reply(first, reply)
}

// lastReply keeps a reply from its connection.
type lastReply struct {
	Connection
	reply []byte
}

func (l *lastReply) Reply(_ *fsm.Command, reply []byte) { l.reply = append(l.reply[:0], reply...) }
