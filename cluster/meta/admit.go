package meta

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// serveJoin answers one question from a node that is looking for its cluster.
func (c *Cluster) serveJoin(conn net.Conn, from peer.NodeID) {
	started := c.tasks.start(func(ctx context.Context) {
		defer closeWith(ctx, conn, welcomeTimeout)()
		var q question
		if json.NewDecoder(io.LimitReader(conn, maxQuestionBytes)).Decode(&q) != nil {
			return
		}
		a := answer{applicant: c.applicant(), Cluster: c.network.Cluster(), Terms: c.config.terms()}
		if a.Cluster == 0 {
			a.Accepted = c.accepted.Load()
		} else if q.Admit != nil && q.Admit.Contact.Node == from {
			c.admit(ctx, *q.Admit, &a)
		} else if state := c.State(); q.Revision != nil && *q.Revision < state.Revision {
			a.State = state.encode()
		}
		_, _ = conn.Write(toJSON(a))
	})
	if !started {
		_ = conn.Close()
	}
}

// admit makes an applicant a member, unless it is one, and puts the outcome in a.
func (c *Cluster) admit(ctx context.Context, who applicant, a *answer) {
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()
	if err := who.member().checkNames(); err != nil {
		a.Refused = err.Error()
		return
	}
	if _, admitted := c.State().Member(who.Contact.Node); !admitted {
		holder, taken := c.State().Named(who.Name)
		if taken && c.answers(ctx, holder) {
			address, _ := c.network.Address(holder.ID)
			a.Refused = fmt.Sprintf("the name %q belongs to the running member at %s; choose another --name", who.Name, address)
			return
		}
		if taken && holder.Dataless != who.Dataless {
			a.Refused = fmt.Sprintf("the name %q belongs to a member of the other kind, with or without data; choose another --name", who.Name)
			return
		}
		// A node that was away must not displace the one that has taken its name since.
		if taken && who.Replica != (group.ReplicaID{}) {
			a.Refused = fmt.Sprintf("the name %q has passed to another node; choose another --name", who.Name)
			return
		}
		if err := c.submit(ctx, []Change{{op: opAdmit, member: who.member(), replaces: holder.ID}}); err != nil {
			a.Delayed = err.Error()
			return
		}
	}
	c.network.Learn(who.Contact)
	a.State, a.Contacts = c.State().encode(), c.network.Contacts()
}

// answers reports whether a member is running now. Links and gossip both go on
// believing in a dead one for a while, so it dials.
func (c *Cluster) answers(ctx context.Context, member Member) bool {
	c.network.Learn(member.FirstContact) // it may have been admitted this instant
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := c.network.Dial(ctx, member.ID, peer.ServiceJoin)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil || member.ID == c.Self()
}
