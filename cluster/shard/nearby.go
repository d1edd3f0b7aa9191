package shard

import (
	"math/rand/v2"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// Leads reports whether this node leads a shard.
func (h *Host) Leads(shard slots.Shard) bool { return h.sequencer(shard) != nil }

// Readable reports whether this node has a replica that ReadStale would use: one
// that has caught up since it was opened, even if its leader has gone since.
func (h *Host) Readable(shard slots.Shard) bool { return h.all()[shard].readable() }

func (r *replica) readable() bool {
	if r != nil && !r.onceCaughtUp.Load() && r.group.CaughtUp() {
		r.onceCaughtUp.Store(true)
	}
	return r != nil && r.onceCaughtUp.Load()
}

// ReadStale is Read on any replica. It heeds no lease and no lock, so it sees
// what had committed at some earlier time.
func (h *Host) ReadStale(shard slots.Shard, run *fsm.Run, result *fsm.Result) bool {
	r := h.all()[shard]
	if !r.readable() {
		return false
	}
	reader := h.runners.Get().(*reader)
	defer h.runners.Put(reader)
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.broken {
		return false
	}
	r.machine.Read(&reader.Runner, run, fsm.Reading{Now: clock.Now().UnixMilli(), Seed: rand.Uint64(), Limit: len(run.Commands)}, result)
	h.count(reader.TakeCounts())
	return true
}

func (h *Host) serveStaleRead(request peer.Request) {
	shard, body := protocol.OpenRequest(request.Payload)
	if r := h.all()[shard]; r == nil || r.unlocked() {
		h.answerStaleRead(request, shard, body)
	} else {
		go h.answerStaleRead(request, shard, body)
	}
}

func (h *Host) answerStaleRead(request peer.Request, shard slots.Shard, body []byte) {
	r, in := h.runners.Get().(*reader), wire.NewReader(body)
	run := r.Decoder.Run(&in)
	if r.result.Reset(run.Version); in.Err() != nil || !h.ReadStale(shard, &run, &r.result) {
		r.result.Stop = fsm.Full
	}
	request.Reply(r.result.AppendTo(nil))
	r.Decoder.Reset()
	r.result.Reset(0)
	h.runners.Put(r)
}
