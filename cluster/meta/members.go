package meta

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// MemberStatus is a member as this node sees it now.
type MemberStatus struct {
	Member
	Address string
	// Connected means that this node's link to it is up.
	Connected bool
	// Alive means that it is connected, or that gossip has heard of it in the last few seconds.
	Alive bool
	// Away is how long it has not been alive, as far as this run of this node knows.
	Away time.Duration
	// Gone means that it has been away for longer than Config.ReplaceAfter.
	Gone bool
}

// absences remembers since when each member has not been alive.
type absences struct {
	mu    sync.Mutex
	since map[peer.NodeID]time.Time
	last  time.Time
}

// watchGap is the longest pause between two looks at the members. After a longer
// one it was this node that was away, and it knows nothing of the others.
const watchGap = 5 * time.Second

// Members describes all members, this node included, in order of admission.
func (c *Cluster) Members() []MemberStatus {
	a := &c.absences
	a.mu.Lock()
	defer a.mu.Unlock()
	now, since := time.Now(), map[peer.NodeID]time.Time{}
	// Without a leader, the silence may as well be this node's own isolation.
	if _, led := c.Group().Leader(); now.Sub(a.last) > watchGap || !led && len(c.links.ConnectedNodes()) == 0 {
		a.since = nil
	}
	var statuses []MemberStatus
	for _, member := range c.State().Members {
		status := MemberStatus{Member: member, Connected: c.links.Connected(member.ID)}
		status.Address, _ = c.network.Address(member.ID)
		if status.Alive = status.Connected || c.gossip.Alive(member.ID); !status.Alive {
			since[member.ID] = cmp.Or(a.since[member.ID], now)
			status.Away = now.Sub(since[member.ID])
			status.Gone = status.Away > c.config.ReplaceAfter
		}
		statuses = append(statuses, status)
	}
	a.since, a.last = since, now
	return statuses
}

// linkTo keeps links to the members of a state.
func (c *Cluster) linkTo(state *State) {
	ids := make([]peer.NodeID, len(state.Members))
	for i, member := range state.Members {
		ids[i] = member.ID
		c.network.Learn(member.FirstContact)
	}
	c.links.SetMembers(ids)
}

// followMembers acts on each change of members or links after the given state.
func (c *Cluster) followMembers(ctx context.Context, state *State) {
	lost := map[peer.NodeID]bool{} // has an entry for each member once connected
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C: // gossip may have brought an address
		case <-c.linkChanged:
		case <-state.Changed():
			next := c.State()
			if !slices.Equal(next.Members, state.Members) {
				c.noteMembers(state, next, lost)
				c.linkTo(next)
			}
			state = next
		}
		c.Members() // notes absences
		c.logLinks(state, lost)
		c.rememberPeers()
	}
}

func (c *Cluster) noteMembers(before, state *State, lost map[peer.NodeID]bool) {
	for _, member := range before.Members {
		if _, stays := state.Member(member.ID); !stays {
			c.log.Info("member left", "name", member.Name, "id", member.ID)
			c.network.Forget(member.ID)
			delete(lost, member.ID)
		}
	}
	for _, member := range state.Members {
		if _, known := before.Member(member.ID); known {
			continue
		}
		log := c.log.With("name", member.Name, "id", member.ID, "address", member.FirstContact.Address)
		if former, found := find(state.Members, func(m Member) bool { return m.Successor == member.ID }); found {
			log.Warn("member joined with an empty disk, under the name of one that does not answer", "former", former.ID)
		} else {
			log.Info("member joined")
		}
	}
}

func (c *Cluster) logLinks(state *State, lost map[peer.NodeID]bool) {
	for _, member := range state.Members {
		wasLost, met := lost[member.ID]
		connected := c.links.Connected(member.ID)
		if met && wasLost == connected {
			address, _ := c.network.Address(member.ID)
			if connected {
				c.log.Info("member is back", "name", member.Name, "address", address)
			} else {
				c.log.Warn("member is unreachable", "name", member.Name, "address", address)
			}
		}
		if met || connected {
			lost[member.ID] = !connected
		}
	}
}

func (c *Cluster) noteLink(peer.NodeID) {
	select {
	case c.linkChanged <- struct{}{}:
	default:
	}
}

// rememberPeers saves the members' addresses, so that a restart needs no --join.
// A failure is only worth a retry: the addresses are hints.
func (c *Cluster) rememberPeers() {
	if err := c.dir.update(func(id *identity) { id.Peers = c.network.Contacts() }); err != nil {
		c.log.Debug("cannot save the peers' addresses", "error", err)
	}
}
