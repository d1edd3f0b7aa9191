package shard

import (
	"math/rand/v2"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// reader is the memory with which one goroutine reads.
type reader struct {
	fsm.Runner
	result fsm.Result
	reply  []byte
}

// Read runs read-only commands on the caller's goroutine, into an empty result.
// It reports false, having done nothing, unless this node leads the shard.
func (h *Host) Read(shard slots.Shard, run *fsm.Run, result *fsm.Result) bool {
	s := h.sequencer(shard)
	if s == nil {
		return false
	}
	r := h.runners.Get().(*reader)
	s.read(&r.Runner, run, result)
	h.runners.Put(r)
	return true
}

// read asks for the lease last: if it holds then, no other leader can have
// acknowledged a write before the read.
func (s *sequencer) read(runner *fsm.Runner, run *fsm.Run, result *fsm.Result) {
	h, r := s.host, s.replica
	how := fsm.Reading{Now: clock.Now().UnixMilli(), Seed: rand.Uint64(), Events: h.Listener.Wanted() & keyspace.Notification}
	r.mu.RLock()
	r.followPolicy()
	how.Limit = s.locks.limit(run.Commands, false)
	r.machine.Read(runner, run, how, result)
	sound := !r.broken
	r.mu.RUnlock()
	hits, misses := runner.TakeCounts()
	if !sound || !s.reign.HasLease() {
		result.Reset(run.Version)
		result.Stop = fsm.NeedsLog
		return
	}
	h.count(hits, misses)
	if events := runner.Events(); len(events) > 0 {
		h.Listener.Happened(events, nil, false)
	}
}

// serveRead answers another node's reads, on the link's goroutine.
func (h *Host) serveRead(request peer.Request) {
	shard, body := protocol.OpenRequest(request.Payload)
	switch s := h.sequencer(shard); {
	case s == nil:
		h.redirect(shard, request)
	case s.replica.unlocked():
		s.answerReads(request, body)
	default:
		go s.answerReads(request, body)
	}
}

// unlocked reports whether a read would start at once. One that must wait, as
// behind a slow script, would hold up all that follows it on its link.
func (r *replica) unlocked() bool {
	free := r.mu.TryRLock()
	if free {
		r.mu.RUnlock()
	}
	return free
}

func (s *sequencer) answerReads(request peer.Request, body []byte) {
	h := s.host
	r := h.runners.Get().(*reader)
	r.reply = append(r.reply[:0], byte(protocol.OK))
	for in := wire.NewReader(body); in.Len() > 0; {
		run := r.Decoder.Run(&in)
		if in.Err() != nil {
			break
		}
		if r.result.Reset(run.Version); len(r.reply) < fsm.RoundOutcomeBytes {
			s.read(&r.Runner, &run, &r.result)
		} else {
			r.result.Stop = fsm.Full
		}
		r.reply = r.result.AppendTo(r.reply)
	}
	request.Reply(r.reply)
	r.Decoder.Reset()
	if r.result.Reset(0); cap(r.reply) > fsm.RecordBytes {
		r.reply = nil
	}
	h.runners.Put(r)
}
