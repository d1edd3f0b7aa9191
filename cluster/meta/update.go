package meta

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// The calls between members. An empty reply means "ask again".
const (
	kindPropose   peer.Kind = 1 // a command, to the leader; gives its receipt
	kindCommitted peer.Kind = 2 // a command and its revision, to any member; answered once applied
	kindRevision  peer.Kind = 3 // to the leader; gives the latest revision
)

// Limits of one Update.
const (
	MaxKeyBytes    = 16 << 10 // also of a table's name
	MaxUpdateBytes = 64 << 20
)

const (
	leastSpreadTimeout = 500 * time.Millisecond
	leaderRetry        = 20 * time.Millisecond
	serveTimeout       = 10 * time.Second
)

var (
	// ErrConflict means that an IfVersion did not hold, and nothing changed.
	ErrConflict = errors.New("the cluster's metadata changed meanwhile")
	// ErrTooLarge means that an update is over the limits, and nothing changed.
	ErrTooLarge = fmt.Errorf("a change of the cluster's metadata is limited to %d bytes, and each key to %d", MaxUpdateBytes, MaxKeyBytes)
	// ErrUnavailable means that no leader was reached in time, and nothing changed.
	ErrUnavailable = errors.New("the cluster's metadata has no leader within reach")
	// ErrUncertain means that an update may have been applied, or may yet be.
	ErrUncertain = errors.New("the outcome of a change of the cluster's metadata is unknown")
)

// Update applies changes to tables, in order, atomically and once. It retries
// until ctx ends. When it returns nil or ErrConflict, State includes the outcome
// here, and on every connected member that could apply it within spreadTimeout.
func (c *Cluster) Update(ctx context.Context, changes ...Change) error {
	size := 0
	for _, change := range changes {
		size += len(change.table) + len(change.key) + len(change.value)
		if size > MaxUpdateBytes || max(len(change.table), len(change.key)) > MaxKeyBytes {
			return ErrTooLarge
		}
	}
	return c.submit(ctx, changes)
}

// Sync returns once State includes every update that had returned, on any node,
// when it was called.
func (c *Cluster) Sync(ctx context.Context) error {
	reply, _ := c.askLeader(ctx, kindRevision, nil)
	r := wire.NewReader(reply)
	if revision := r.Uvarint(); r.Err() != nil || c.machine.reach(ctx, revision, c.tasks.ctx.Done()) == nil {
		return ErrUnavailable
	}
	return nil
}

func (c *Cluster) submit(ctx context.Context, changes []Change) error {
	cmd, conflict, err := c.commit(ctx, changes)
	if err != nil {
		return err
	}
	c.spread(ctx, cmd)
	if c.machine.reach(ctx, cmd.revision, c.tasks.ctx.Done()) == nil {
		return ErrUncertain
	}
	if conflict {
		return ErrConflict
	}
	return nil
}

// commit has the leader commit changes, and returns them with their revision.
func (c *Cluster) commit(ctx context.Context, changes []Change) (cmd command, conflict bool, err error) {
	if c.submitting.Acquire(ctx, 1) != nil {
		return cmd, false, ErrUnavailable
	}
	defer c.submitting.Release(1)
	c.sequence++
	cmd = command{origin: c.Self(), sequence: c.sequence, changes: changes}
	reply, err := c.askLeader(ctx, kindPropose, cmd.encode())
	if err != nil {
		return cmd, false, err
	}
	r := wire.NewReader(reply)
	sequence := r.Uvarint()
	cmd.revision, conflict = r.Uvarint(), r.Bool()
	if r.Err() != nil || sequence != cmd.sequence {
		c.sequence = max(c.sequence, sequence) // this data directory is an old copy
		return cmd, false, ErrUncertain
	}
	return cmd, conflict, nil
}

// askLeader calls whichever node leads until one gives a reply.
func (c *Cluster) askLeader(ctx context.Context, kind peer.Kind, payload []byte) ([]byte, error) {
	for failure := ErrUnavailable; ; {
		changed := c.Group().Changed()
		if leader, known := c.leader(); known {
			reply, err := c.links.Call(ctx, leader, kind, payload)
			if len(reply) > 0 {
				return reply, nil
			}
			if !errors.Is(err, peer.ErrNotSent) {
				failure = ErrUncertain
			}
		}
		select {
		case <-ctx.Done():
			return nil, failure
		case <-c.tasks.ctx.Done():
			return nil, failure
		case <-changed:
		case <-time.After(leaderRetry):
		}
	}
}

// spread hands a committed command to this node and the connected members, and
// waits a little for them to apply it. Raft would tell them too, but later.
func (c *Cluster) spread(ctx context.Context, cmd command) {
	ctx, cancel := context.WithTimeout(ctx, c.spreadTimeout())
	defer cancel()
	payload := cmd.encode()
	var calls sync.WaitGroup
	for _, node := range append(c.links.ConnectedNodes(), c.Self()) {
		calls.Go(func() { _, _ = c.links.Call(ctx, node, kindCommitted, payload) })
	}
	calls.Wait()
}

// spreadTimeout is at least as long as a connected node may be silent.
func (c *Cluster) spreadTimeout() time.Duration {
	return max(leastSpreadTimeout, c.config.ElectionTimeout)
}

func (c *Cluster) handleCalls() {
	c.handle(kindPropose, c.servePropose)
	c.handle(kindCommitted, c.serveCommitted)
	c.handle(kindRevision, c.serveRevision)
}

// handle serves a kind of call off the link's reader, since each may wait.
func (c *Cluster) handle(kind peer.Kind, serve func(context.Context, []byte) []byte) {
	c.links.Handle(kind, func(request peer.Request) {
		started := c.tasks.start(func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, serveTimeout)
			defer cancel()
			request.Reply(serve(ctx, request.Payload))
		})
		if !started {
			request.Reply(nil)
		}
	})
}

func (c *Cluster) servePropose(ctx context.Context, payload []byte) []byte {
	cmd, err := decodeCommand(payload)
	if err != nil || c.proposing.Acquire(ctx, 1) != nil {
		return nil
	}
	defer c.proposing.Release(1)
	reign := c.Group().Reign()
	if reign == nil {
		return nil
	}
	for state := c.State(); state != nil; state = c.machine.reach(ctx, cmd.revision, reign.Done()) {
		if r := state.receipts[cmd.origin]; r.Sequence >= cmd.sequence {
			return wire.AppendBool(slices.Concat(uvarint(r.Sequence), uvarint(r.Revision)), r.Conflict)
		}
		// This goes round again if a proposal that was given up takes the revision.
		if cmd.revision = state.Revision + 1; reign.Propose(cmd.encode()) != nil {
			break
		}
	}
	return nil
}

func (c *Cluster) serveCommitted(ctx context.Context, payload []byte) []byte {
	ctx, cancel := context.WithTimeout(ctx, c.spreadTimeout())
	defer cancel()
	if cmd, err := decodeCommand(payload); err == nil && c.machine.reach(ctx, cmd.revision-1, nil) != nil {
		c.machine.apply(cmd)
	}
	return nil
}

func (c *Cluster) serveRevision(context.Context, []byte) []byte {
	reign := c.Group().Reign()
	if revision := c.State().Revision; reign != nil && reign.HasLease() {
		return uvarint(revision)
	}
	return nil
}

func uvarint(n uint64) []byte { return binary.AppendUvarint(nil, n) }
