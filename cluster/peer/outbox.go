package peer

import (
	"bytes"
	"slices"
	"sync"
)

const (
	// chunkSize is the size at which a buffer of frames takes no more, and the
	// size of the pieces in which a larger payload waits.
	chunkSize = 256 << 10

	// Payloads over hugePayload have an allowance of their own, so that one of
	// them does not shut out ordinary traffic. A frame is admitted while what
	// waits in its class is under the allowance.
	hugePayload       = 8 << 20
	ordinaryAllowance = 256 << 20
	hugeAllowance     = 1 << 30
)

type chunk struct {
	data    []byte
	backlog *int // the count that includes it
}

// outbox orders the frames of one connection and never blocks a sender.
//
// At most one goroutine has the socket, marked by busy. A sender that finds it
// free takes it for one write that cannot block. If bytes are then left, its own
// or those that others queued meanwhile, it passes the socket to the drain
// goroutine, which keeps it until the queue is empty.
type outbox struct {
	socket *socket
	wake   chan struct{} // passes the socket to drain

	mu             sync.Mutex
	busy           bool
	sealed         []chunk // older than tail
	tail, spare    []byte
	ordinary, huge int // bytes in sealed
}

// put queues a copy of a frame, and starts to send it.
func (o *outbox) put(h header, payload []byte) error {
	if len(payload) > MaxPayload {
		return ErrTooLarge
	}
	backlog, allowance := &o.ordinary, ordinaryAllowance
	if len(payload) > hugePayload {
		backlog, allowance = &o.huge, hugeAllowance
	}
	var pieces []chunk
	if len(payload) > chunkSize { // too slow to copy under the lock
		for piece := range slices.Chunk(payload, chunkSize) {
			pieces = append(pieces, chunk{bytes.Clone(piece), backlog})
		}
	}

	o.mu.Lock()
	// A refusal stands in for a reply, so the peer's own allowance paces those.
	if *backlog >= allowance && h.frame != frameDropped && h.frame != frameUnhandled {
		o.mu.Unlock()
		return ErrBacklog
	}
	if len(o.tail) >= chunkSize {
		o.seal()
	}
	o.tail = h.append(o.tail, len(payload))
	if pieces == nil {
		o.tail = append(o.tail, payload...)
	} else {
		o.seal()
		o.sealed = append(o.sealed, pieces...)
		*backlog += len(payload)
	}
	if o.busy {
		o.mu.Unlock()
		return nil
	}
	o.busy = true
	data := o.next()
	o.mu.Unlock()
	o.writeDirectly(data)
	return nil
}

func (o *outbox) seal() {
	o.sealed = append(o.sealed, chunk{o.tail, &o.ordinary})
	o.ordinary += len(o.tail)
	o.tail = nil
}

// next takes the oldest bytes off the queue. They are valid until the next call.
func (o *outbox) next() []byte {
	if len(o.sealed) == 0 {
		o.tail, o.spare = o.spare[:0], o.tail
		return o.spare
	}
	first := o.sealed[0]
	o.sealed[0] = chunk{}
	o.sealed = o.sealed[1:]
	*first.backlog -= len(first.data)
	return first.data
}

func (o *outbox) writeDirectly(data []byte) {
	o.socket.load(data)
	if !o.socket.tryFlush() || !o.release() {
		o.wake <- struct{}{} // has room: only the socket's holder sends
	}
}

// release frees the socket, unless more waits.
func (o *outbox) release() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.busy = len(o.tail) > 0 || len(o.sealed) > 0
	return !o.busy
}

// drain does the writes that may block, until stop is closed or one fails.
func (o *outbox) drain(stop <-chan struct{}) error {
	for {
		select {
		case <-stop:
			return nil
		case <-o.wake:
		}
		for {
			if err := o.socket.flush(); err != nil {
				return err
			}
			if o.release() {
				break
			}
			o.mu.Lock()
			data := o.next()
			o.mu.Unlock()
			o.socket.load(data)
		}
	}
}
