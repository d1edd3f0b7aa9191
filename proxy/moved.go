package proxy

import (
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/slots"
)

// moved returns the MOVED reply to a command on the cluster port, or nil.
//
// Any node can serve any command, so MOVED only ever saves a hop. It is sent when
// another node has just answered as the leader of all the command's keys. In every
// doubt the command is served here, which makes a failover a pause and keeps
// clients from being sent to and fro.
//
// A verdict on a shard holds until the pipeline ends. Otherwise a later command
// could run here before the client had sent an earlier one on.
func (c *conn) moved(cmd *fsm.Command) error {
	if c.port.mode != Cluster || len(cmd.Keys) == 0 {
		return nil
	}
	state := c.server.Cluster.Meta().State()
	shard, whole := spread.Home(cmd, state.Slots)
	if !whole {
		return nil
	}
	address, judged := c.verdicts[shard]
	if !judged {
		replicas := c.server.Cluster.Shards()
		if replicas.Leads(shard) || c.multi.open || c.data.Watched() > 0 ||
			c.data.Stale && cmd.Spec.Is(command.ReadOnly) && replicas.Readable(shard) {
			return nil
		}
		if c.verdicts == nil {
			c.verdicts = map[slots.Shard]string{}
		}
		address = c.server.betterAddress(state, shard)
		c.verdicts[shard] = address
	}
	if address == "" {
		return nil
	}
	return errorf("MOVED %d %s", cmd.Slot, address)
}

// betterAddress returns the cluster port of a shard's leader, if that is sure.
func (s *Server) betterAddress(state *meta.State, shard slots.Shard) string {
	// Nodes hear of a hand-over one after another, and would point at each other.
	if slices.ContainsFunc(state.Moves, func(m meta.Move) bool { return m.From == shard }) {
		return ""
	}
	// Forwarding corrects a wrong guess, and a probe would cost every pipeline a round trip.
	if guess := s.backend.Router.To(shard).Leader(); guess != 0 && !hasClusterPort(s.directory.Of(guess)) {
		return ""
	}
	if leader := s.directory.Of(s.leaderOf(shard)); hasClusterPort(leader) && leader.Node != s.Cluster.Meta().Self() {
		return redisAddress(leader.Host, leader.Cluster)
	}
	return ""
}
