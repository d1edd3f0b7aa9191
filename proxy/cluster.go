package proxy

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/endpoints"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
)

// replicaHandlers are those of every port. They turn cluster clients away.
func replicaHandlers() map[string]handler {
	handlers := clusterHandlers()
	for name := range handlers {
		handlers[name] = func(*conn, *fsm.Command) error {
			return command.Error("ERR This instance has cluster support disabled")
		}
	}
	for name, stale := range map[string]bool{"readonly": true, "readwrite": false} {
		handlers[name] = func(c *conn, _ *fsm.Command) error {
			c.data.Stale = stale
			return c.ok(nil)
		}
	}
	return handlers
}

func clusterHandlers() map[string]handler {
	return map[string]handler{
		"cluster|slots": (*conn).clusterSlots, "cluster|shards": (*conn).clusterShards,
		"cluster|nodes": (*conn).clusterNodes, "cluster|info": (*conn).clusterInfo,
		"cluster|myid": (*conn).myID, "cluster|myshardid": (*conn).myID,
		"cluster|countkeysinslot": (*conn).countKeysInSlot, "cluster|getkeysinslot": (*conn).getKeysInSlot,
		"cluster|keyslot": func(c *conn, cmd *fsm.Command) error {
			c.reply.Int(int64(slots.Of(cmd.Args[2])))
			return nil
		},
		"asking": func(c *conn, _ *fsm.Command) error { return c.ok(nil) },
	}
}

func (c *conn) myID(*fsm.Command) error {
	c.reply.BulkString(redisID(c.server.Cluster.Meta().Self()))
	return nil
}

func hasClusterPort(e endpoints.Endpoint) bool { return e.Cluster != 0 }

// primary is a node as cluster clients see it.
type primary struct {
	endpoints.Endpoint
	shards []slots.Shard
	ranges []slots.Range
}

// topology is the cluster as its clients see it.
type topology struct {
	state     *meta.State
	primaries []primary
	// leaderless counts the slots whose shard has no leader now.
	leaderless int
}

// topology gives each shard to its leader. A shard whose leader is unknown or has
// no cluster port goes to a stand-in that forwards, so every slot has a live node.
func (s *Server) topology() topology {
	t := topology{state: s.Cluster.Meta().State()}
	leaders := make([]peer.NodeID, len(t.state.Shards))
	var probes sync.WaitGroup
	for i, shard := range t.state.Shards {
		probes.Go(func() { leaders[i] = s.leaderOf(shard.ID) })
	}
	probes.Wait()
	for _, e := range s.directory.All(hasClusterPort) {
		t.primaries = append(t.primaries, primary{Endpoint: e})
	}
	if len(t.primaries) == 0 {
		return t
	}
	for i, shard := range t.state.Shards {
		at := slices.IndexFunc(t.primaries, func(p primary) bool { return p.Node == leaders[i] })
		if at < 0 {
			at = i % len(t.primaries)
		}
		p := &t.primaries[at]
		p.shards, p.ranges = append(p.shards, shard.ID), append(p.ranges, shard.Ranges...)
		if leaders[i] == 0 {
			t.leaderless += slots.SetOf(shard.Ranges...).Len()
		}
	}
	for i := range t.primaries {
		t.primaries[i].ranges = slots.SetOf(t.primaries[i].ranges...).Ranges()
	}
	return t
}

// leaderOf returns the node that has just answered as a shard's leader, or zero.
func (s *Server) leaderOf(shard slots.Shard) peer.NodeID {
	if route := s.backend.Router.To(shard); route.HasLeader() {
		return route.Leader()
	}
	return 0
}

func (c *conn) clusterSlots(*fsm.Command) error {
	type owned struct {
		slots.Range
		by endpoints.Endpoint
	}
	var all []owned
	for _, p := range c.server.topology().primaries {
		for _, r := range p.ranges {
			all = append(all, owned{r, p.Endpoint})
		}
	}
	slices.SortFunc(all, func(a, b owned) int { return int(a.First) - int(b.First) })
	w := c.reply
	w.Array(len(all))
	for _, r := range all {
		w.Array(3)
		writeRange(w, r.Range)
		w.Array(4)
		w.BulkString(r.by.Host)
		w.Count(r.by.Cluster)
		w.BulkString(redisID(r.by.Node))
		w.Map(0)
	}
	return nil
}

func writeRange(w *resp.Writer, r slots.Range) {
	w.Int(int64(r.First))
	w.Int(int64(r.Last))
}

func (c *conn) clusterShards(*fsm.Command) error {
	w, primaries := c.reply, c.server.topology().primaries
	w.Array(len(primaries))
	for _, p := range primaries {
		w.Map(2)
		w.BulkString("slots")
		w.Array(2 * len(p.ranges))
		for _, r := range p.ranges {
			writeRange(w, r)
		}
		w.BulkString("nodes")
		w.Array(1)
		w.Map(7)
		writeWords(w, "id", redisID(p.Node), map[bool]string{false: "port", true: "tls-port"}[p.TLS])
		w.Count(p.Cluster)
		writeWords(w, "ip", p.Host, "endpoint", p.Host, "role", "master", "replication-offset")
		w.Int(0)
		writeWords(w, "health", "online")
	}
	return nil
}

func (c *conn) clusterNodes(*fsm.Command) error {
	var text strings.Builder
	t := c.server.topology()
	for _, p := range t.primaries {
		flags := "master"
		if p.Node == c.server.Cluster.Meta().Self() {
			flags = "myself,master"
		}
		fmt.Fprintf(&text, "%s %s@0 %s - 0 0 %d connected", redisID(p.Node), redisAddress(p.Host, p.Cluster), flags, t.state.Epoch)
		for _, r := range p.ranges {
			if fmt.Fprint(&text, " ", r.First); r.Last > r.First {
				fmt.Fprint(&text, "-", r.Last)
			}
		}
		text.WriteByte('\n')
	}
	c.reply.Verbatim(text.String())
	return nil
}

// clusterInfo says "ok" even while a shard is down, which costs only its own
// keys: clients that read "fail" would stop using all the others.
func (c *conn) clusterInfo(*fsm.Command) error {
	t, size := c.server.topology(), 0
	for _, p := range t.primaries {
		size += min(len(p.ranges), 1)
	}
	c.reply.Verbatim(fmt.Sprintf("cluster_state:ok\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%d\r\ncluster_slots_pfail:%d\r\n"+
		"cluster_slots_fail:0\r\ncluster_known_nodes:%d\r\ncluster_size:%d\r\ncluster_current_epoch:%d\r\ncluster_my_epoch:%[6]d\r\n",
		slots.Count, slots.Count-t.leaderless, t.leaderless, len(t.primaries), size, t.state.Epoch))
	return nil
}
