package group

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// maxIdleLinks to one replica: for appends, for heartbeats, and one for the rest.
const maxIdleLinks = 3

var errDiskHung = errors.New("this replica's disk hangs")

// transport is a replica's raft.Transport. This file sends; serve.go answers.
type transport struct {
	group *Group
	dial  Dial
	self  raft.ServerID

	calls     chan raft.RPC
	deliverMu sync.Mutex   // makes a check of Raft's state and the call that rests on it one step
	serving   sync.RWMutex // shared by the connections being served
	receiving sync.Mutex   // one snapshot at a time

	mu   sync.Mutex
	idle map[raft.ServerID][]*link
}

func newTransport(g *Group, dial Dial) *transport {
	return &transport{group: g, dial: dial, self: g.config.Self.server(), calls: make(chan raft.RPC), idle: map[raft.ServerID][]*link{}}
}

func (t *transport) Consumer() <-chan raft.RPC     { return t.calls }
func (t *transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.self) }

func (t *transport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}
func (t *transport) DecodePeer(address []byte) raft.ServerAddress { return raft.ServerAddress(address) }

// SetHeartbeatHandler declines the fast path. It raises the term off Raft's main
// goroutine, so a deposed leader could append under the new term.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines pipelining, which deadlocks after a rejected append.
func (t *transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// stallLimit is how long a disk or a peer may make no progress before it counts as hung.
func (g *Group) stallLimit() time.Duration { return 5 * g.timeout }

// silenced returns why this replica must neither send nor answer, or nil. A
// leader that went on with a hung disk would keep the others from replacing it.
func (t *transport) silenced() error {
	g := t.group
	if g.ctx.Err() != nil {
		return context.Cause(g.ctx)
	}
	if !g.started.Load() {
		return ErrClosed
	}
	if g.store.hung() {
		return errDiskHung
	}
	return nil
}

func (t *transport) connect(id raft.ServerID) (*link, error) {
	g, to := t.group, replicaOf(id)
	ctx, cancel := context.WithTimeout(g.ctx, g.stallLimit())
	defer cancel()
	conn, err := t.dial(ctx, to.Node)
	if err != nil {
		return nil, err
	}
	c := newLink(conn)
	c.unwatch = context.AfterFunc(g.ctx, func() { conn.Close() })
	c.allow(g.stallLimit())
	var answer hello
	if err := c.call(kindHello, hello{g.config.Group, g.config.Self, to, g.timeout}, &answer); err != nil {
		c.hangUp()
		return nil, err
	}
	c.timeout = answer.Timeout
	return c, nil
}

func (c *link) hangUp() {
	c.unwatch()
	c.conn.Close()
}

func (t *transport) takeIdle(id raft.ServerID) *link {
	t.mu.Lock()
	defer t.mu.Unlock()
	links := t.idle[id]
	if len(links) == 0 {
		return nil
	}
	t.idle[id] = links[:len(links)-1]
	return links[len(links)-1]
}

func (t *transport) keep(id raft.ServerID, c *link) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.idle[id]) == maxIdleLinks {
		c.hangUp()
		return
	}
	t.idle[id] = append(t.idle[id], c)
}

func (t *transport) forget(id raft.ServerID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.idle[id] {
		c.hangUp()
	}
	delete(t.idle, id)
}

// exchange runs one round on a link of its own. An idle link may have died long
// ago, so a failure on one is tried again on a new one: every request may be repeated.
func (t *transport) exchange(id raft.ServerID, round func(*link) error) error {
	for c := t.takeIdle(id); ; c = nil {
		reused := c != nil
		err := t.silenced()
		if err == nil && !reused {
			c, err = t.connect(id)
		}
		if err == nil {
			if err = round(c); err == nil {
				t.keep(id, c)
				return nil
			}
		}
		if c != nil {
			c.hangUp()
		}
		if !reused {
			return err
		}
		t.forget(id)
	}
}

func (t *transport) call(id raft.ServerID, kind frameKind, request, answer any) error {
	return t.exchange(id, func(c *link) error {
		c.allow(2 * t.group.timeout)
		return c.call(kind, request, answer)
	})
}

// insist repeats an attempt for as long as this replica leads the term and id is
// a member. After errors Raft would back off for up to ten seconds.
func (t *transport) insist(id raft.ServerID, term uint64, attempt func(*Reign) error) error {
	g := t.group
	for {
		// This also stops a request that was read from the log after a new leader rewrote it.
		r := g.reignOf(term)
		if r == nil {
			return ErrNotLeader
		}
		err := attempt(r)
		if err == nil {
			return nil
		}
		r.note(id, func(f *follower) { f.answered, f.level = 0, 0 })
		member := slices.ContainsFunc(g.servers(), func(s raft.Server) bool { return s.ID == id })
		if !member || !g.pause(g.timeout/10) {
			return err
		}
	}
}

// AppendEntries overlaps the leader's sync with the follower's: see store.
func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	size := limitEntries(request)
	return t.insist(id, request.Term, func(r *Reign) error {
		if r.deposed.Load() {
			*response = raft.AppendEntriesResponse{Term: request.Term + 1} // the only way to make Raft step down
			return nil
		}
		return t.exchange(id, func(c *link) error {
			c.allow(2*t.group.stallLimit() + transferTime(size))
			sent := t.group.now()
			answer, err := t.appendOn(c, r, request)
			if err == nil {
				*response = answer.AppendEntriesResponse
				r.noteAnswer(id, request, answer, sent, c.timeout)
			}
			return err
		})
	})
}

// limitEntries cuts a request down to maxAppendBytes and returns its size. Raft
// reads the request again to learn what was acknowledged.
func limitEntries(request *raft.AppendEntriesRequest) (size int64) {
	for i, entry := range request.Entries {
		if i > 0 && size+int64(len(entry.Data)) > maxAppendBytes {
			request.Entries = request.Entries[:i]
			break
		}
		size += int64(len(entry.Data))
	}
	return size
}

func (t *transport) appendOn(c *link, r *Reign, request *raft.AppendEntriesRequest) (answer appendAnswer, err error) {
	g := t.group
	var goal uint64
	if r.begun.Load() { // before that, a leader does not know all that is committed
		goal = g.raft.CommitIndex()
	}
	if err := c.send(appendRequest(c.frame(kindAppend), request, goal)); err != nil {
		return answer, err
	}
	if len(request.Entries) > 0 {
		if err := g.store.sync(); err != nil {
			return answer, err
		}
	}
	body, err := c.readAnswer(kindAppend)
	if err != nil {
		return answer, err
	}
	err = answer.decode(body)
	return answer, err
}

func (t *transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return t.call(id, kindVote, request, response)
}

// TimeoutNow names the term whose lease was given up, which Raft's message does not.
func (t *transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, _ *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	r := t.group.reign.Load()
	if r == nil {
		return ErrNotLeader
	}
	r.end()
	// Until this returns Raft rejects every proposal, even in a later term. So it
	// must not wait for a frozen successor as long as the call does.
	done := make(chan error, 1)
	go func() { done <- t.call(id, kindTimeoutNow, r.term, new(raft.TimeoutNowResponse)) }()
	select {
	case err := <-done:
		return err
	case <-time.After(t.group.timeout):
		return context.DeadlineExceeded
	}
}
