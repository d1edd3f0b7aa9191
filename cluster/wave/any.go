package wave

import (
	"math/rand/v2"

	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/slots"
)

// runOnAny asks shards in random order until one has an answer. It takes no lock.
func (c *Client) runOnAny(first *fsm.Command, m *slots.Map) {
	connection, last := c.Connection, &lastReply{Connection: c.Connection}
	c.Connection = last
	for _, i := range rand.Perm(len(m.Shards())) {
		r := c.spare()
		r.shard, r.commands = m.Shards()[i], []fsm.Command{*first}
		c.dispatch([]*run{r})
		if c.giveReply(r); !spread.IsNull(last.reply) {
			break
		}
	}
	c.Connection = connection
	connection.Reply(first, last.reply)
}

// lastReply keeps a reply from its connection.
type lastReply struct {
	Connection
	reply []byte
}

func (l *lastReply) Reply(_ *fsm.Command, reply []byte) { l.reply = append(l.reply[:0], reply...) }
