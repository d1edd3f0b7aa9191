package meta

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// copyTimeout is short because every start at a new address waits for it.
const copyTimeout = 300 * time.Millisecond

// ErrRemoved says that an operator has taken this node out of its cluster.
var ErrRemoved = errors.New("this node has been removed from the cluster")

// dismissal is the end of this node's membership.
type dismissal struct {
	done chan struct{}
	err  error
}

// Dismissed is closed when this node is no member any more, and cannot become
// one again. It should then stop.
func (c *Cluster) Dismissed() <-chan struct{} { return c.dismissal.done }

// WhyDismissed returns ErrRemoved or another reason, once Dismissed is closed.
func (c *Cluster) WhyDismissed() error { return c.dismissal.err }

// AllowReturn lets the data directory start as a new node once this one has been
// removed. Otherwise it refuses to, so that no supervisor undoes a removal.
func (c *Cluster) AllowReturn() error {
	return c.dir.update(func(id *identity) { id.MayReturn = true })
}

// checkNotCopied fails if this node's id answers at the address that it last
// had. Two nodes with one id could each vote, and undo acknowledged writes.
func (c *Cluster) checkNotCopied(ctx context.Context) error {
	last, known := find(c.dir.identity.Peers, func(p peer.Contact) bool { return p.Node == c.Self() })
	if !known || last.Address == c.network.Advertised() {
		return nil
	}
	a, err := c.ask(ctx, last.Address, question{}, copyTimeout)
	if failed, ofSocket := errors.AsType[*net.OpError](err); err != nil && (!ofSocket || failed.Op != "dial") {
		// Something listens there, and may only be busy.
		a, err = c.ask(ctx, last.Address, question{}, probeTimeout)
	}
	if err == nil && a.Contact.Node == c.Self() {
		return fmt.Errorf("the data directory %s is a copy of that of the node running at %s: give each node an empty one of its own",
			c.dir.path, last.Address)
	}
	return nil
}

// keepMembership finds out when this node was dropped from the cluster. Raft
// does not say: it just falls silent. So a node that has no leader asks another
// for a later state, which is as decided as any that Raft brings.
//
// A node that was dropped for being away applies again. It keeps its id and its
// replica of the metadata, whose log is intact, but none of its shards.
func (c *Cluster) keepMembership(ctx context.Context) {
	self, _ := c.State().Member(c.Self())
	for ticker := time.NewTicker(2 * c.config.ElectionTimeout); ; {
		state := c.State()
		latest, listed := state.Member(c.Self())
		if listed {
			self = latest
		} else if err := c.rejoin(ctx, self); err != nil {
			c.dismissal.err = err
			close(c.dismissal.done)
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-state.Changed():
		case <-ticker.C:
			if _, led := c.Group().Leader(); !led && listed {
				c.consult(ctx, question{Revision: &state.Revision})
			}
		}
	}
}

// rejoin makes one attempt, and fails only if no other should follow.
func (c *Cluster) rejoin(ctx context.Context, former Member) error {
	if former.Leaving {
		return errors.Join(ErrRemoved, c.dir.update(func(id *identity) { id.Removed = true }))
	}
	self := c.applicant()
	self.Replica = former.Replica
	switch reply := c.consult(ctx, question{Admit: &self}); {
	case reply.Refused != "":
		return fmt.Errorf("this node was replaced while it was away, and cannot join again: %s", reply.Refused)
	case reply.State != nil:
		c.log.Warn("this node was replaced while it was away; it drops its shards and joins afresh")
	}
	return nil
}

// consult puts a question to some other node of this cluster, and takes any
// state that comes back.
func (c *Cluster) consult(ctx context.Context, q question) answer {
	others := slices.DeleteFunc(c.network.Contacts(), func(p peer.Contact) bool { return p.Node == c.Self() || !c.gossip.Alive(p.Node) })
	if len(others) == 0 {
		return answer{}
	}
	reply, err := c.ask(ctx, others[rand.IntN(len(others))].Address, q, welcomeTimeout)
	if err != nil || reply.Cluster != c.State().Cluster {
		return answer{}
	}
	if state, err := decodeState(reply.State); err == nil {
		c.machine.leapTo(state)
	}
	return reply
}
