package meta

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// Recovery
//
//  1. The operator names the same survivors on each of them, offline. That gives
//     all the same new cluster id, which shuts the old cluster's other nodes out.
//  2. Started again, the survivor with the lowest id waits for the others'
//     metadata, takes the latest, strikes the lost nodes out, and becomes the first
//     voter. The others wait for its result.
//  3. Each shard that has no majority left carries on from its best replica.
//
// A crash repeats a step, since a node's record of step 1 goes last.

// recoveryLeap puts ids and epochs beyond any that only the lost nodes knew of.
const recoveryLeap = 1 << 20

// recovery is what the survivors agree on.
type recovery struct {
	Cluster   peer.ClusterID `json:"cluster"`
	Survivors []peer.NodeID  `json:"survivors"` // in order
}

// Recovery is a proposal to go on with some members alone. It holds the data
// directory's lock until Close.
type Recovery struct {
	// Layout is the old cluster, as this node last knew it.
	*Layout
	Survivors, Lost []Member
	NewCluster      peer.ClusterID

	dir *directory
}

// ProposeRecovery reads the data directory of a member that is not running.
// Without names, that member is the only survivor.
func ProposeRecovery(dataDir string, names []string) (*Recovery, error) {
	if _, err := os.Stat(filepath.Join(dataDir, stateFile)); err != nil {
		return nil, fmt.Errorf("%s is not the data directory of a member: %w", dataDir, err)
	}
	dir, err := openDirectory(dataDir)
	if err != nil {
		return nil, err
	}
	r := &Recovery{dir: dir}
	if err := r.propose(names); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Recovery) propose(names []string) error {
	state, err := loadState(r.dir.file(stateFile))
	if err != nil {
		return err
	}
	if state == nil || r.dir.identity.Removed {
		return fmt.Errorf("the node of %s is not a member of any cluster", r.dir.path)
	}
	self, _ := state.Member(r.dir.identity.Node)
	if self.Dataless {
		return fmt.Errorf("%s is a proxy, and has nothing to recover: empty its data directory to join afresh", self.Name)
	}
	if len(names) > 0 && !slices.Contains(names, self.Name) {
		return fmt.Errorf("the survivors must include %s, whose data directory this is", self.Name)
	}
	r.Layout, r.Survivors = &state.Layout, []Member{self}
	for _, name := range names {
		member, found := state.Named(name)
		if !found || member.Dataless {
			return fmt.Errorf("no member with data is named %q; the members are %s", name, strings.Join(Names(state.Members), ", "))
		}
		if !slices.Contains(Names(r.Survivors), name) {
			r.Survivors = append(r.Survivors, member)
		}
	}
	r.Lost = slices.DeleteFunc(slices.Clone(state.Members), func(m Member) bool { return slices.Contains(r.Survivors, m) })
	r.NewCluster = peer.ClusterID(xxh3.Hash(fmt.Append(nil, r.dir.identity.Cluster, r.survivorIDs())) | 1)
	return nil
}

// Names returns the members' names.
func Names(members []Member) (names []string) {
	for _, member := range members {
		names = append(names, member.Name)
	}
	return names
}

func (r *Recovery) survivorIDs() (ids []peer.NodeID) {
	for _, member := range r.Survivors {
		ids = append(ids, member.ID)
	}
	slices.Sort(ids)
	return ids
}

// Commit makes the node take part in the recovery when it next starts.
func (r *Recovery) Commit() error {
	return r.dir.update(func(id *identity) { id.Recovery = &recovery{r.NewCluster, r.survivorIDs()} })
}

// Close unlocks the data directory.
func (r *Recovery) Close() error { return r.dir.lock.Close() }

// meetSurvivors takes step 2, if it is due.
func (c *Cluster) meetSurvivors(ctx context.Context) error {
	r := c.dir.identity.Recovery
	if r == nil {
		return nil
	}
	c.network.Handle(peer.ServiceJoin, c.serveSurvivor)
	for notice := time.Now().Add(firstWaitNotice); c.State().Cluster != r.Cluster; {
		state, missing := c.recoveredState(ctx, r)
		if state != nil {
			if err := c.machine.store.replace(state); err != nil {
				return fmt.Errorf("cannot save the cluster's metadata: %w", err)
			}
			c.machine.state.Store(state)
			break
		}
		if time.Now().After(notice) {
			c.log.Warn("waiting for the other survivors; each must be started after `flotilla recover` with the same --survivors", "missing", missing)
			notice = time.Now().Add(nextWaitNotice)
		}
		if sleep(ctx, slowRetry); ctx.Err() != nil {
			return fmt.Errorf("%w while waiting for the survivors %v", ctx.Err(), missing)
		}
	}
	if err := os.RemoveAll(c.dir.file(groupFolder)); err != nil {
		return err
	}
	c.log.Warn("recovered as a new cluster", "cluster", r.Cluster, "members", Names(c.State().Members))
	stayers := slices.DeleteFunc(c.network.Contacts(), func(p peer.Contact) bool { return !slices.Contains(r.Survivors, p.Node) })
	return c.dir.markMember(r.Cluster, stayers)
}

// serveSurvivor shows this node's metadata, and admits nobody.
func (c *Cluster) serveSurvivor(conn net.Conn, from peer.NodeID) {
	defer closeWith(c.tasks.ctx, conn, welcomeTimeout)()
	var q question
	if json.NewDecoder(io.LimitReader(conn, maxQuestionBytes)).Decode(&q) != nil {
		return
	}
	a, state := answer{applicant: c.applicant(), Cluster: c.network.Cluster(), Delayed: "the cluster is being recovered"}, c.State()
	if _, known := state.Member(from); known && q.Revision != nil {
		a.State = state.encode()
	}
	_, _ = conn.Write(toJSON(a))
}

// recoveredState returns the new cluster's state, or else whom this node waits for.
func (c *Cluster) recoveredState(ctx context.Context, r *recovery) (state *State, missing []string) {
	for _, p := range c.probeSeeds(ctx) { // a survivor may have a new address
		if p.Cluster == r.Cluster {
			c.network.Learn(p.Contact)
		}
	}
	author, latest := r.Survivors[0], c.State()
	for _, node := range r.Survivors {
		if node == c.Self() || author != c.Self() && node != author {
			continue
		}
		address, _ := c.network.Address(node)
		reply, _ := c.ask(ctx, address, question{Revision: new(uint64)}, welcomeTimeout)
		switch theirs, err := decodeState(reply.State); {
		case err == nil && theirs.Cluster == r.Cluster:
			return theirs, nil
		case err != nil || reply.Contact.Node != node || node == author:
			member, _ := c.State().Member(node)
			missing = append(missing, member.Name)
		case theirs.Revision > latest.Revision:
			latest = theirs
		}
	}
	if len(missing) > 0 {
		return nil, missing
	}
	first := command{revision: latest.Revision + 1, origin: author}
	if c.config.AfterRecovery != nil {
		first.changes = c.config.AfterRecovery(latest)
	}
	state, _ = latest.apply(first)
	state.Layout = *latest.recovered(r, c.State().Members)
	state.Slots, _ = state.slotMap() // the ranges are those of a valid map
	return state, nil
}

// recovered strikes all but the survivors out of a layout. They are among known.
func (l *Layout) recovered(r *recovery, known []Member) *Layout {
	l = l.Clone()
	l.Cluster, l.Members, l.Moves, l.FirstVoters = r.Cluster, nil, nil, nil
	l.Version, l.Epoch, l.Placements = l.Version+1, l.Epoch+recoveryLeap, l.Placements+recoveryLeap
	for _, member := range known {
		if !slices.Contains(r.Survivors, member.ID) {
			continue
		}
		member.Replica, member.Successor, member.Leaving = l.mintReplica(member.ID), 0, false
		if l.Members = append(l.Members, member); member.ID == r.Survivors[0] {
			l.FirstVoters = []group.ReplicaID{member.Replica}
		}
	}
	for i := range l.Shards {
		s := &l.Shards[i]
		for _, replica := range s.Replicas {
			if !slices.Contains(r.Survivors, replica.Node) {
				s.lose(replica)
			}
		}
		// A survivor that was leaving stays, if the replica that was to take its place is lost.
		if s.Recovering = true; len(s.Joining) == 0 {
			s.Leaving = nil
		}
		if len(s.Replicas) == 0 {
			l.Refound(s.ID, r.Survivors[i%len(r.Survivors):][:1])
		}
	}
	return l
}
