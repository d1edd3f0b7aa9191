package meta

import (
	"context"
	"slices"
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
}

// Members describes all members, this node included, in order of admission.
func (c *Cluster) Members() []MemberStatus {
	var statuses []MemberStatus
	for _, member := range c.State().Members {
		address, _ := c.network.Address(member.ID)
		connected := c.links.Connected(member.ID)
		statuses = append(statuses, MemberStatus{member, address, connected, connected || c.gossip.Alive(member.ID)})
	}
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
			if len(next.Members) != len(state.Members) {
				c.logAdmissions(next, len(state.Members))
				c.linkTo(next)
			}
			state = next
		}
		c.logLinks(state, lost)
		c.rememberPeers()
	}
}

func (c *Cluster) logAdmissions(state *State, from int) {
	for _, member := range state.Members[from:] {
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
	if contacts := c.network.Contacts(); !slices.Equal(contacts, c.dir.identity.Peers) {
		if err := c.dir.update(func(id *identity) { id.Peers = contacts }); err != nil {
			c.log.Debug("cannot save the peers' addresses", "error", err)
		}
	}
}
