package meta

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
)

const reopenDelay = time.Second

// Group returns this node's replica of the metadata group, to watch and report on.
// After a fault of the disk it has stopped, until another takes its place.
func (c *Cluster) Group() *group.Group { return c.replica.Load() }

// ReplicaDown reports whether a fault of the disk has stopped this node's replica.
func (c *Cluster) ReplicaDown() bool { return c.replicaDown.Load() }

// Lead waits until this node leads the metadata group. It fails only when ctx ends.
func (c *Cluster) Lead(ctx context.Context) (*group.Reign, error) {
	for ctx.Err() == nil {
		if reign, err := c.Group().Lead(ctx); err == nil {
			return reign, nil
		}
		sleep(ctx, c.config.ElectionTimeout)
	}
	return nil, ctx.Err()
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// openReplica gives each id a folder of its own, and no damaged one is removed. So
// a node whose saved state still has the old id cannot take it for a new replica.
func (c *Cluster) openReplica(id group.ReplicaID) error {
	config := group.Config{
		Group: GroupID, Self: id, Dir: filepath.Join(c.dir.file(groupFolder), fmt.Sprint(id.Placement)), StateMachine: &c.machine,
		Log: group.BoltLog, ElectionTimeout: c.config.ElectionTimeout, SnapshotBytes: snapshotBytes, Logger: c.log.With("group", "metadata"),
	}
	if first := c.State().FirstVoters; slices.Contains(first, id) {
		config.Voters = first
	}
	replica, err := c.host.Open(config)
	if err == nil {
		c.replica.Store(replica)
	}
	c.replicaDown.Store(err != nil)
	return err
}

// startReplica opens the replica, and returns the task that keeps it open. Damage
// does not keep the node from starting, since data never waits on the metadata.
func (c *Cluster) startReplica(id group.ReplicaID) (keep func(context.Context), err error) {
	failure := c.openReplica(id)
	if err = failure; group.IsDamage(failure) {
		err = c.standIn()
	}
	return func(ctx context.Context) { c.keepReplica(ctx, id, failure) }, err
}

// standIn gives Group a stopped replica that is part of no group.
func (c *Cluster) standIn() error {
	replica, err := c.host.Open(group.Config{Group: GroupID, Log: group.MemoryLog, StateMachine: &c.machine, Logger: c.log})
	if err != nil {
		return err
	}
	c.replica.Store(replica)
	return replica.Close()
}

// keepReplica opens the replica again whenever it fails: under a new id after damage.
func (c *Cluster) keepReplica(ctx context.Context, id group.ReplicaID, failure error) {
	for ; ctx.Err() == nil; failure = c.openReplica(id) {
		if failure == nil {
			select {
			case <-ctx.Done():
				return
			case <-c.Group().Failed():
			}
			c.replicaDown.Store(true)
			failure = errors.Join(c.Group().Err(), c.Group().Close())
		}
		if group.IsDamage(failure) {
			c.log.Error("this node's replica of the metadata is damaged, and is rebuilt once a majority of the others is within reach", "error", failure)
			id = c.renewReplica(ctx, id)
		} else {
			sleep(ctx, reopenDelay)
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// renewReplica returns the id that the cluster has given this node in place of a lost one.
func (c *Cluster) renewReplica(ctx context.Context, lost group.ReplicaID) group.ReplicaID {
	for ; ctx.Err() == nil; sleep(ctx, leaderRetry) {
		attempt, cancel := context.WithTimeout(ctx, serveTimeout)
		_ = c.Amend(attempt, func(l *Layout) error { // the state shows what came of it
			if i := slices.IndexFunc(l.Members, func(m Member) bool { return m.Replica == lost }); i >= 0 {
				l.Members[i].Replica = l.mintReplica(lost.Node)
			}
			return nil
		})
		cancel()
		if self, listed := c.State().Member(c.Self()); listed && self.Replica != lost {
			return self.Replica
		}
	}
	return lost
}

// leader returns the node to ask. Without a replica to say who leads, it guesses.
func (c *Cluster) leader() (peer.NodeID, bool) {
	if !c.replicaDown.Load() {
		leader, known := c.Group().Leader()
		return leader.Node, known
	}
	if nodes := c.links.ConnectedNodes(); len(nodes) > 0 {
		return nodes[rand.IntN(len(nodes))], true
	}
	return 0, false
}

// fetchState replaces a damaged copy of the state with that of another member.
func (c *Cluster) fetchState(ctx context.Context) error {
	c.log.Error("this node's copy of the metadata is damaged, so it waits for that of another member", "error", c.stateDamage)
	for ; ctx.Err() == nil; sleep(ctx, slowRetry) {
		addresses := slices.Clone(c.config.Join)
		for _, contact := range c.dir.identity.Peers {
			addresses = append(addresses, contact.Address)
		}
		self := c.applicant() // changes nothing while it is a member
		reply, err := c.ask(ctx, addresses[rand.IntN(len(addresses))], question{Admit: &self}, welcomeTimeout)
		if err != nil || reply.Cluster != c.dir.identity.Cluster {
			continue
		}
		if state, err := decodeState(reply.State); err == nil {
			return c.adoptState(state)
		}
	}
	return ctx.Err()
}

func (c *Cluster) adoptState(state *State) (err error) {
	path := c.dir.file(stateFile)
	if err := os.RemoveAll(path + ".new"); err != nil {
		return err
	}
	if c.machine.store, err = openStore(path + ".new"); err != nil {
		return err
	}
	if err := c.machine.store.replace(state); err != nil {
		return err
	}
	c.machine.state.Store(state)
	return errors.Join(os.Rename(path+".new", path), c.dir.folder.Sync())
}
