package shard

import (
	"context"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/clock"
)

const (
	// queuedHints messages may wait at a follower. Later ones are dropped.
	queuedHints  = 4
	hintsPerStep = 1024
	stepsPerCall = 16
	// briefInterval spares a shard that hovers around half of its limit.
	briefInterval = time.Minute
)

// passOnUses tells the store the time and the budget its use, and has a leader
// send its followers the keys that reads have used. A shard under half of its
// limit sends none, and briefs them when it passes that.
func (r *replica) passOnUses() {
	r.mu.Lock()
	store := r.followPolicy()
	store.Tick(clock.Now().UnixMilli())
	stats := store.Stats()
	used := int64(stats.UsedBytes)
	r.mappedBytes.Store(int64(stats.HeldBytes - stats.HeapBytes))
	r.heapBytes.Store(int64(stats.HeapBytes))
	head := protocol.NewRequest(nil, r.shard)
	message := store.TakeHints(head)
	collects := r.leader.Load() != nil && store.Policy().GoesByUse() && used > r.host.Budget.Limit(r.shard)/2
	store.CollectHints(collects)
	r.mu.Unlock()
	r.host.Budget.NoteReplica(r.shard, used)
	// An LFU count that rose before hints began may not rise again for long.
	begins := collects && !r.hinting && time.Since(r.briefedAt) > briefInterval
	if r.hinting = collects && (r.hinting || begins); begins {
		r.briefedAt = time.Now()
	} else if len(message) == len(head) {
		return
	}
	shard, _ := r.host.Meta.State().Shard(r.shard)
	for _, follower := range shard.Replicas {
		switch {
		case follower.Node == r.host.links.Self():
		case begins:
			r.workers.Go(func() { r.brief(follower.Node) })
		default:
			_ = r.host.links.Send(follower.Node, protocol.Recency, message) // hot keys are named again
		}
	}
}

// brief tells a replica how every key has been used. One that has restarted
// knows only of the writes in its log, by which the hottest keys are the oldest.
func (r *replica) brief(successor peer.NodeID) {
	var cursor keyspace.HintCursor
	for more := r.host.Catalog.View().Policy.GoesByUse(); more; {
		message := protocol.NewRequest(nil, r.shard)
		for step := 0; more && step < stepsPerCall; step++ {
			r.mu.RLock()
			message, more = r.machine.Store().AppendHints(message, &cursor, hintsPerStep)
			r.mu.RUnlock()
		}
		ctx, cancel := context.WithTimeout(r.ctx, handOverTimeout)
		_, err := r.host.links.Call(ctx, successor, protocol.Recency, message)
		cancel()
		more = more && err == nil && !r.host.leaving.Load()
	}
}

func (h *Host) hearRecency(request peer.Request) {
	shard, _ := protocol.OpenRequest(request.Payload)
	if r := h.all()[shard]; r != nil {
		select {
		case r.hints <- request:
			return
		default:
		}
	}
	request.Reply(nil)
}

func (r *replica) applyHints() {
	for {
		select {
		case <-r.ctx.Done():
			return
		case request := <-r.hints:
			_, hints := protocol.OpenRequest(request.Payload)
			for step := range slices.Chunk(hints, hintsPerStep*keyspace.HintBytes) {
				r.mu.RLock()
				r.machine.Store().ApplyHints(step)
				r.mu.RUnlock()
			}
			request.Reply(nil)
		}
	}
}
