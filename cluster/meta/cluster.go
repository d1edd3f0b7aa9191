// Package meta makes a node a member of its cluster. It owns the data
// directory's lock and identity, the peer port, gossip, founding and joining, and
// the metadata Raft group, which decides on members, shards and cluster-wide tables.
//
// A node's identity never depends on its address, and an empty disk is always a
// new node. The last decided State is at hand at all times, without a leader.
package meta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/flotilla-cache/flotilla/cluster/gossip"
	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// GroupID is the metadata group's number on the Host. No shard has it.
const GroupID = 0

const snapshotBytes = 4 << 20

// Cluster is one node's membership of its cluster. Open it, register handlers
// and hooks on Links, then Join. Members, Group, Update, Sync and HandOver need
// Join to have succeeded.
type Cluster struct {
	config  Config
	log     *slog.Logger
	dir     *directory
	machine machine
	network *peer.Network
	links   *peer.Links
	host    *group.Host
	gossip  *gossip.Gossip
	tasks   *tasks
	close   func() error

	replica     atomic.Pointer[group.Group]
	replicaDown atomic.Bool
	stateDamage error // why there is no State, though this node is a member

	accepted    atomic.Pointer[Layout] // the founding record, once it is on disk
	linkChanged chan struct{}
	absences    absences
	dismissal   dismissal

	submitting *semaphore.Weighted // held for this node's one command under way
	sequence   uint64              // of that command
	proposing  *semaphore.Weighted // held for the leader's one proposal under way
}

// Open locks the data directory and opens the peer port. It waits for no other node.
func Open(config Config) (*Cluster, error) {
	config.ElectionTimeout = cmp.Or(config.ElectionTimeout, group.DefaultElectionTimeout)
	config.ReplaceAfter = cmp.Or(config.ReplaceAfter, DefaultReplaceAfter)
	if err := config.check(); err != nil {
		return nil, err
	}
	dir, err := openDirectory(config.DataDir)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		config: config, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), dir: dir,
		tasks: newTasks(), linkChanged: make(chan struct{}, 1),
		submitting: semaphore.NewWeighted(1), proposing: semaphore.NewWeighted(1),
		sequence: dir.identity.Boot << 40,
	}
	c.dismissal.done = make(chan struct{})
	c.close = sync.OnceValue(c.shutDown)
	if err = c.load(); err == nil {
		err = c.listen()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) load() (err error) {
	c.machine.log, c.machine.self = c.log, c.dir.identity.Node
	state, err := loadState(c.dir.file(stateFile))
	if id := c.dir.identity; group.IsDamage(err) && id.Cluster != 0 && len(id.Peers) > 1 && !id.Removed {
		c.stateDamage = err
		return nil
	}
	if err != nil {
		return err
	}
	if c.machine.store, err = openStore(c.dir.file(stateFile)); err != nil {
		return err
	}
	if id := c.dir.identity; id.Cluster != 0 && (state == nil || state.Cluster != id.Cluster && id.Recovery == nil) {
		return c.dir.incomplete(stateFile)
	}
	c.machine.state.Store(state)
	c.accepted.Store(c.dir.identity.Accepted)
	return nil
}

func (c *Cluster) listen() (err error) {
	id := c.dir.identity
	if id.Recovery != nil {
		id.Cluster = id.Recovery.Cluster
	}
	c.network, err = peer.Listen(peer.Config{
		Self: id.Node, Cluster: id.Cluster, Boot: id.Boot,
		Listen: c.config.Listen, Advertise: c.config.Advertise, Secret: c.config.Secret, Logger: c.log,
	})
	if err != nil {
		return err
	}
	for _, contact := range id.Peers {
		c.network.Learn(contact)
	}
	c.host = group.NewHost(func(ctx context.Context, node peer.NodeID) (net.Conn, error) {
		return c.network.Dial(ctx, node, peer.ServiceRaft)
	})
	c.host.NameOf = func(node peer.NodeID) string {
		if state := c.State(); state != nil {
			if member, found := state.Member(node); found {
				return member.Name
			}
		}
		return node.String()
	}
	c.network.Handle(peer.ServiceRaft, func(conn net.Conn, _ peer.NodeID) { c.host.Serve(conn) })
	c.links = peer.NewLinks(c.network, c.config.ElectionTimeout)
	c.links.Watch(peer.Hooks{Up: c.noteLink, Down: c.noteLink})
	c.handleCalls()
	return nil
}

// SetJoin replaces Config.Join, before Join. It is for nodes in one process,
// whose ports are known only once all are open.
func (c *Cluster) SetJoin(addresses []string) { c.config.Join = addresses }

// Join returns once this node is a member, which a restarted one is at once. It
// is called once, and must have returned before Close. Handlers and hooks start
// to run just before it returns, and State is set by then.
func (c *Cluster) Join(ctx context.Context) error {
	if c.stateDamage != nil {
		if err := c.fetchState(ctx); err != nil {
			return err
		}
	}
	if c.State() == nil {
		c.network.Handle(peer.ServiceJoin, c.serveJoin)
		state, err := c.enter(ctx)
		if err != nil {
			return err
		}
		if err := c.machine.store.replace(state); err != nil {
			return fmt.Errorf("cannot save the cluster's metadata: %w", err)
		}
		c.machine.state.Store(state)
	} else if err := c.checkNotCopied(ctx); err != nil {
		return err
	} else if err := c.meetSurvivors(ctx); err != nil {
		return err
	}
	state := c.State()
	self, found := state.Member(c.Self())
	switch {
	case c.dir.identity.Removed:
		return fmt.Errorf("this node was removed from its cluster: empty the data directory %s to join as a new node", c.dir.path)
	case !found:
		return fmt.Errorf("%s belongs to another node than %s", c.dir.file(stateFile), identityFile)
	case self.Dataless != c.config.Dataless:
		return fmt.Errorf("the data directory %s cannot pass between `flotilla serve` and `flotilla proxy`", c.dir.path)
	}
	if c.dir.identity.Cluster == 0 {
		if err := c.dir.markMember(state.Cluster, c.network.Contacts()); err != nil {
			return err
		}
		c.log.Info("became a member", "cluster", state.Cluster, "name", self.Name, "id", self.ID, "members", len(state.Members))
	}
	if self.Name != c.config.Name || self.Zone != c.config.Zone {
		c.log.Warn("this node keeps the --name and --zone with which it joined", "name", self.Name, "zone", self.Zone)
	}
	if self.Successor != 0 {
		c.log.Warn("another node took this node's name while it was away; this one hands its replicas over and stops", "name", self.Name, "other", self.Successor)
	}
	return c.start(state, self)
}

func (c *Cluster) start(state *State, self Member) (err error) {
	keepReplica, err := c.startReplica(self.Replica)
	if err != nil {
		return err
	}
	c.network.SetCluster(state.Cluster) // from here on, serveJoin answers as a member
	c.network.Handle(peer.ServiceJoin, c.serveJoin)
	if c.gossip, err = gossip.Start(c.network, c.config.Join, c.log); err != nil {
		return err
	}
	c.links.Start()
	c.linkTo(state)
	c.tasks.start(func(ctx context.Context) { c.followMembers(ctx, state) })
	c.tasks.start(keepReplica)
	c.tasks.start(c.keepVoters)
	c.tasks.start(c.keepMembership)
	return nil
}

// Self returns this node's id.
func (c *Cluster) Self() peer.NodeID { return c.network.Self() }

// State returns the latest state that this node knows, or nil if it has never
// been a member. It costs one atomic load.
func (c *Cluster) State() *State { return c.machine.state.Load() }

// Network returns the peer port.
func (c *Cluster) Network() *peer.Network { return c.network }

// Links returns the links to the other members.
func (c *Cluster) Links() *peer.Links { return c.links }

// Host returns the host on which shards open their replicas.
func (c *Cluster) Host() *group.Host { return c.host }

// Opened returns the last value given to MarkOpened, in any run of this node.
func (c *Cluster) Opened() uint64 {
	c.dir.mu.Lock()
	defer c.dir.mu.Unlock()
	return c.dir.identity.Opened
}

// MarkOpened records that this node's replicas up to a Placement are about to
// start. Should one of them then lose its data, it must not start again.
func (c *Cluster) MarkOpened(placement uint64) error {
	return c.dir.update(func(id *identity) { id.Opened = max(id.Opened, placement) })
}

// HandOver passes on the leadership of the metadata group, if this node has it
// and another can take it.
func (c *Cluster) HandOver(ctx context.Context) error {
	err := c.Group().HandOver(ctx)
	if errors.Is(err, group.ErrNotLeader) || errors.Is(err, group.ErrNoSuccessor) {
		return nil
	}
	return err
}

// Close stops everything, the Host's replicas included, and unlocks the directory.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) shutDown() error {
	var errs []error
	c.tasks.stop()
	if c.network != nil {
		c.links.Close()
		errs = append(errs, c.host.Close())
		if c.gossip != nil {
			errs = append(errs, c.gossip.Close())
			c.rememberPeers()
		}
		errs = append(errs, c.network.Close())
	}
	if c.machine.store.db != nil {
		errs = append(errs, c.machine.store.db.Close())
	}
	return errors.Join(append(errs, c.dir.lock.Close())...)
}
