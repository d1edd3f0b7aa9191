package group

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// session answers one connection from another replica.
type session struct {
	*transport
	link    *link
	header  raft.RPCHeader
	replies chan raft.RPCResponse
}

func (t *transport) newSession(c *link, from ReplicaID) *session {
	id := []byte(from.String())
	return &session{t, c, raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: id, Addr: id}, make(chan raft.RPCResponse, 1)}
}

func (t *transport) serve(c *link, greeting hello) {
	t.serving.RLock()
	defer t.serving.RUnlock()
	defer context.AfterFunc(t.group.ctx, func() { c.conn.Close() })()
	s := t.newSession(c, greeting.From)
	// A stalled sender holds up only this goroutine, so idle links need no deadline.
	_ = c.conn.SetDeadline(time.Time{})
	for {
		kind, body, err := c.read(maxRequestBytes)
		if err != nil {
			return
		}
		if err := s.answer(kind, body); err != nil {
			c.refuse(err)
			return
		}
	}
}

// awaitServers returns when no connection of a stopped replica is being served.
func (t *transport) awaitServers() {
	t.serving.Lock()
	defer t.serving.Unlock()
}

func (s *session) answer(kind frameKind, body []byte) error {
	if err := s.silenced(); err != nil {
		return err
	}
	switch kind {
	case kindAppend:
		return s.answerAppend(body)
	case kindVote:
		return answerJSON(s, kind, body, s.vote)
	case kindPreVote:
		return answerJSON(s, kind, body, s.preVote)
	case kindTimeoutNow:
		return answerJSON(s, kind, body, s.timeoutNow)
	case kindSnapshot:
		return answerJSON(s, kind, body, s.install)
	default:
		return wire.ErrMalformed
	}
}

func answerJSON[Request, Response any](s *session, kind frameKind, body []byte, handle func(*Request) (*Response, error)) error {
	var request Request
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	response, err := handle(&request)
	if err != nil {
		return err
	}
	return s.link.sendJSON(kind, response)
}

// deliver passes a call to Raft and returns its response. The caller holds deliverMu.
func deliver[Response any](s *session, command any, data io.Reader) (*Response, error) {
	ctx := s.group.ctx
	select {
	case s.calls <- raft.RPC{Command: command, Reader: data, RespChan: s.replies}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	reply := <-s.replies
	if ctx.Err() != nil {
		return nil, context.Cause(ctx) // the response may rest on a write that failed
	}
	response, _ := reply.Response.(*Response)
	return response, reply.Error
}

func (s *session) answerAppend(body []byte) error {
	request, goal, err := decodeRequest(body)
	if err != nil {
		return err
	}
	if err := s.group.store.room(proposalBytes(request)); err != nil {
		return err // the leader keeps asking
	}
	mustSync := len(request.Entries) > 0
	response, err := s.append(request)
	if err == nil && mustSync {
		err = s.group.store.sync()
	}
	if err != nil {
		return err
	}
	answer := appendAnswer{AppendEntriesResponse: *response}
	answer.room, _ = s.group.store.log.Room()
	if response.Term == request.Term {
		answer.caughtUp = s.group.machine.chase(goal)
	}
	return s.link.send(answer.appendTo(s.link.frame(kindAppend)))
}

func proposalBytes(request *raft.AppendEntriesRequest) (total int) {
	for _, entry := range request.Entries {
		if entry.Type == raft.LogCommand {
			total += len(entry.Data)
		}
	}
	return total
}

func (s *session) append(request *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error) {
	g := s.group
	request.RPCHeader = s.header
	// Raft would commit up to its own last entry, even one that this append does not vouch for.
	request.LeaderCommitIndex = min(request.LeaderCommitIndex, lastIndexOf(request))
	s.deliverMu.Lock()
	defer s.deliverMu.Unlock()
	if request.LeaderCommitIndex <= g.raft.AppliedIndex() {
		request.LeaderCommitIndex = 0
	}
	// What a snapshot covers is committed, so it matches. Raft would look for it
	// in the log, reject the append, and be sent the same snapshot for ever.
	if covered := g.snapshots.newest().Index; request.PrevLogEntry <= covered {
		request.Entries = request.Entries[min(covered-request.PrevLogEntry, uint64(len(request.Entries))):]
		request.PrevLogEntry, request.PrevLogTerm = 0, 0
	}
	received := g.now()
	response, err := deliver[raft.AppendEntriesResponse](s, request, nil)
	if err == nil && response.Success {
		g.election.promise(received + g.timeout)
	}
	return response, err
}

func (s *session) vote(request *raft.RequestVoteRequest) (*raft.RequestVoteResponse, error) {
	s.deliverMu.Lock()
	defer s.deliverMu.Unlock()
	if !request.LeadershipTransfer && !s.group.mayVote() {
		return &raft.RequestVoteResponse{Term: s.group.raft.CurrentTerm()}, nil
	}
	return deliver[raft.RequestVoteResponse](s, request, nil)
}

func (s *session) preVote(request *raft.RequestPreVoteRequest) (*raft.RequestPreVoteResponse, error) {
	s.deliverMu.Lock()
	defer s.deliverMu.Unlock()
	if !s.group.mayVote() {
		return &raft.RequestPreVoteResponse{Term: s.group.raft.CurrentTerm()}, nil
	}
	response, err := deliver[raft.RequestPreVoteResponse](s, request, nil)
	if err == nil && response.Granted {
		response.Granted = s.group.back(raft.ServerID(request.ID))
	}
	return response, err
}

// timeoutNow refuses a late request, which would unseat a later leader that holds a lease.
func (s *session) timeoutNow(term *uint64) (*raft.TimeoutNowResponse, error) {
	s.deliverMu.Lock()
	defer s.deliverMu.Unlock()
	if current := s.group.raft.CurrentTerm(); current != *term || s.group.raft.State() != raft.Follower {
		return nil, fmt.Errorf("the hand-over of term %d came too late, in term %d", *term, current)
	}
	return deliver[raft.TimeoutNowResponse](s, &raft.TimeoutNowRequest{RPCHeader: s.header}, nil)
}
