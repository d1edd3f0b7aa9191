package bus

import (
	"errors"
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/peer"
)

const (
	// receiptBytes is how much goes to a node between two requests for a
	// receipt, so that a lone small message costs no reply.
	receiptBytes = 256 << 10
	// windowBytes is how much may await a receipt before publishers wait. It
	// is small because commands share the link and queue behind it.
	windowBytes = 4 << 20
	// backlogBytes is how much may await a receipt, for senders that cannot
	// wait, before the link is reset.
	backlogBytes = 64 << 20
)

// remote is another node, for the life of one connection to it.
type remote struct {
	links *peer.Links
	node  peer.NodeID
	index int // in Bus.remotes, under its lock

	mu        sync.Mutex
	unasked   int           // bytes of messages sent since the last request for a receipt
	awaited   int           // bytes for which a receipt is due
	whenFreed chan struct{} // made by the first publisher that has to wait
}

// congestion returns nil if there is room for more messages, or else a channel
// that is closed when there may be.
func (r *remote) congestion() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.awaited < windowBytes {
		return nil
	}
	if r.whenFreed == nil {
		r.whenFreed = make(chan struct{})
	}
	return r.whenFreed
}

// sendMessages sends a frame of messages, and counts it against the window.
func (r *remote) sendMessages(frame []byte) {
	r.mu.Lock()
	r.unasked += len(frame)
	var due int
	if r.unasked >= receiptBytes {
		due, r.unasked = r.unasked, 0
		r.awaited += due
	}
	r.mu.Unlock()
	if due == 0 {
		r.send(kindMessages, frame)
		return
	}
	size := due // captured in place of due, which would then escape on every call
	r.call(kindMessages, frame, func() { r.release(size) })
}

func (r *remote) overrun() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.awaited >= backlogBytes
}

// release runs for every receipt that was asked for, also when the link fails.
func (r *remote) release(size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaited -= size
	if r.awaited < windowBytes && r.whenFreed != nil {
		close(r.whenFreed)
		r.whenFreed = nil
	}
}

func (r *remote) send(kind peer.Kind, frame []byte) {
	r.resetIfSkipped(r.links.Send(r.node, kind, frame))
}

func (r *remote) call(kind peer.Kind, frame []byte, done func()) {
	r.links.Go(r.node, kind, frame, func(_ []byte, err error) {
		r.resetIfSkipped(err)
		done()
	})
}

// resetIfSkipped takes the link down if it refused a frame and stayed up.
func (r *remote) resetIfSkipped(err error) {
	if errors.Is(err, peer.ErrBacklog) || errors.Is(err, peer.ErrTooLarge) {
		r.links.Reset(r.node)
	}
}
