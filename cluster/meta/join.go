package meta

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/gossip"
	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
)

const (
	probeTimeout   = 2 * time.Second
	admitTimeout   = 5 * time.Second
	welcomeTimeout = time.Minute // the whole state comes with it

	quickRetry      = 15 * time.Millisecond // while all founders answer
	slowRetry       = 200 * time.Millisecond
	firstWaitNotice = 2 * time.Second
	nextWaitNotice  = 15 * time.Second

	maxQuestionBytes = 4 << 10
	maxAnswerBytes   = 2 << 30
)

// question is what a connection to the join service carries, as JSON. One
// answer comes back.
type question struct {
	// Admit asks a member to admit the caller. Without it, the node only says who it is.
	Admit *applicant `json:"admit,omitempty"`
	// Revision is set by a caller that has a state, and asks for any later one.
	Revision *uint64 `json:"revision,omitempty"`
}

type applicant struct {
	Name     string       `json:"name"`
	Zone     string       `json:"zone"`
	Contact  peer.Contact `json:"contact"`
	Dataless bool         `json:"dataless,omitempty"`
	// Replica is set by a former member, which still has its replica of the metadata.
	Replica group.ReplicaID `json:"replica,omitzero"`
}

type answer struct {
	applicant
	Cluster  peer.ClusterID `json:"cluster,omitempty"`
	Terms    terms          `json:"terms"`
	Accepted *Layout        `json:"accepted,omitempty"`

	// One of these settles a request for admission.
	State   []byte `json:"state,omitempty"`
	Refused string `json:"refused,omitempty"`
	Delayed string `json:"delayed,omitempty"`

	Contacts []peer.Contact `json:"contacts,omitempty"` // with State
}

// probe is what came of asking one address who is there.
type probe struct {
	seed    string
	address netip.AddrPort // invalid if the seed did not resolve
	answer
	err error
}

// waiting is an error that time may mend.
type waiting struct {
	reason string
	quick  bool
}

func (w waiting) Error() string { return w.reason }

func waitFor(format string, args ...any) error { return waiting{reason: fmt.Sprintf(format, args...)} }

// enter finds or founds this empty node's cluster, and returns its state.
func (c *Cluster) enter(ctx context.Context) (*State, error) {
	if len(c.config.Join) == 0 {
		if c.config.Expect > 1 {
			return nil, fmt.Errorf("--expect %d needs --join to list the founders", c.config.Expect)
		}
		return head{Layout: *c.drawUp([]Member{c.applicant().member()})}.state()
	}
	notice, seenCluster := time.Now().Add(firstWaitNotice), false
	for {
		var state *State
		var err error
		probes := c.probeSeeds(ctx)
		members := slices.DeleteFunc(slices.Clone(probes), func(p probe) bool { return p.Cluster == 0 })
		switch {
		case len(members) > 0:
			seenCluster = true
			state, err = c.applyTo(ctx, members)
		case seenCluster || c.config.Expect == 0:
			err = waitFor("no address of --join leads to a member: %s", describe(probes))
		default:
			state, err = c.found(probes)
		}
		wait, ok := errors.AsType[waiting](err)
		if !ok {
			return state, err
		}
		if time.Now().After(notice) && ctx.Err() == nil {
			c.log.Warn("waiting to become a member", "reason", wait.reason)
			notice = time.Now().Add(nextWaitNotice)
		}
		pause := slowRetry
		if wait.quick {
			pause = quickRetry
		}
		if sleep(ctx, pause); ctx.Err() != nil {
			return nil, fmt.Errorf("%w while waiting to become a member: %s", ctx.Err(), wait.reason)
		}
	}
}

// probeSeeds asks every address of every seed who is there, and keeps their order.
func (c *Cluster) probeSeeds(ctx context.Context) []probe {
	bySeed := make([][]probe, len(c.config.Join))
	var tasks sync.WaitGroup
	for i, seed := range c.config.Join {
		tasks.Go(func() {
			addresses, err := gossip.Resolve(ctx, seed)
			if err != nil {
				bySeed[i] = []probe{{seed: seed, err: err}}
				return
			}
			bySeed[i] = make([]probe, len(addresses))
			for j, address := range addresses {
				tasks.Go(func() {
					answer, err := c.ask(ctx, address.String(), question{}, probeTimeout)
					bySeed[i][j] = probe{seed, address, answer, err}
				})
			}
		})
	}
	tasks.Wait()
	return slices.Concat(bySeed...)
}

// applyTo asks one of the members that were found to admit this node.
func (c *Cluster) applyTo(ctx context.Context, members []probe) (*State, error) {
	first := members[0]
	if other, found := find(members, func(p probe) bool { return p.Cluster != first.Cluster }); found {
		return nil, waitFor("--join leads to two clusters: %v at %v, and %v at %v",
			first.Cluster, first.address, other.Cluster, other.address)
	}
	sponsor := members[rand.IntN(len(members))].address // any one may be cut off from the leader
	self := c.applicant()
	reply, err := c.ask(ctx, sponsor.String(), question{Admit: &self}, welcomeTimeout)
	switch {
	case err != nil:
		return nil, waitFor("asking to be admitted: %v", err)
	case reply.Refused != "":
		return nil, fmt.Errorf("cluster %v refuses this node: %s", reply.Cluster, reply.Refused)
	case reply.State == nil:
		return nil, waitFor("the member at %v cannot admit this node yet: %s", sponsor, reply.Delayed)
	}
	for _, contact := range reply.Contacts {
		c.network.Learn(contact)
	}
	return decodeState(reply.State)
}

func (c *Cluster) ask(ctx context.Context, address string, q question, timeout time.Duration) (answer, error) {
	dialCtx, cancelDial := context.WithTimeout(ctx, min(timeout, probeTimeout))
	defer cancelDial()
	conn, _, err := c.network.DialAddress(dialCtx, address, peer.ServiceJoin)
	if err != nil {
		return answer{}, err
	}
	defer closeWith(ctx, conn, timeout)()
	var a answer
	if _, err = conn.Write(toJSON(q)); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxAnswerBytes)).Decode(&a)
	}
	if err != nil {
		return answer{}, fmt.Errorf("peer at %v: %w", address, err)
	}
	return a, nil
}

// closeWith bounds the life of conn by ctx, by timeout and by the function that it returns.
func closeWith(ctx context.Context, conn net.Conn, timeout time.Duration) context.CancelFunc {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return cancel
}

func (c *Cluster) applicant() applicant {
	self, _ := c.network.Contact(c.Self())
	return applicant{Name: c.config.Name, Zone: c.config.Zone, Contact: self, Dataless: c.config.Dataless}
}

func (a applicant) member() Member {
	return Member{ID: a.Contact.Node, Name: a.Name, Zone: a.Zone, FirstContact: a.Contact, Dataless: a.Dataless, Replica: a.Replica}
}
