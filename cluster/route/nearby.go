package route

import (
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// ReadNearby is Read at this node's replica, or else at one in its zone, or else
// at the leader. What is left of a run that stops early is for the leader.
func (r *Route) ReadNearby(run *fsm.Run, t *Ticket, done *sync.WaitGroup) {
	if t.Outcome.Reset(run.Version); r.router.ReadStale(r.shard, run, &t.Outcome.Result) {
		return
	}
	neighbour := r.neighbour()
	if neighbour == 0 {
		r.Read(run, t, done)
		return
	}
	t.encoded, t.done = run.AppendTo(protocol.NewRequest(t.encoded, r.shard)), done
	done.Add(1)
	version := run.Version
	r.router.links.Go(neighbour, protocol.ReadStale, t.encoded, func(reply []byte, err error) {
		in := wire.NewReader(reply)
		if t.Outcome.Result.Decode(&in); err != nil || in.Err() != nil {
			t.Outcome.Reset(version)
			t.Outcome.Stop = fsm.Full
		}
		t.finish()
	})
}

// neighbour returns a node in this node's zone that has a replica. Even if that one
// leads, it is asked as a replica, which answers after it has lost its majority too.
func (r *Route) neighbour() peer.NodeID {
	state, links := r.router.state(), r.router.links
	self, _ := state.Member(links.Self())
	if self.Zone == "" {
		return 0
	}
	shard, _ := state.Shard(r.shard)
	for _, replica := range shard.Replicas {
		if member, _ := state.Member(replica.Node); member.Zone == self.Zone && member.ID != self.ID && links.Connected(member.ID) {
			return member.ID
		}
	}
	return 0
}
