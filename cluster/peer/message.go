package peer

import (
	"context"
	"errors"
	"fmt"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Kind selects the handler of a message or call. Kinds 1 to 15 belong to the
// metadata group, 16 to 31 to pub/sub, and 32 to 127 to the data path.
type Kind uint8

var (
	// ErrNotSent is wrapped by every error that means that no handler saw the
	// payload. After any other error, one may have.
	ErrNotSent = errors.New("not sent")
	// ErrNotConnected means that there is no link to the node now.
	ErrNotConnected = fmt.Errorf("%w: the node is not connected", ErrNotSent)
	// ErrBacklog means that the link's queue is full.
	ErrBacklog = fmt.Errorf("%w: too much is already queued for the node", ErrNotSent)
	// ErrTooLarge means that the payload is over MaxPayload.
	ErrTooLarge = fmt.Errorf("%w: the payload is over %d bytes", ErrNotSent, MaxPayload)
	// ErrUnhandled means that the node has no handler for the kind.
	ErrUnhandled = fmt.Errorf("%w: the node does not handle this kind of call", ErrNotSent)
	// ErrNoReply means that the call may have arrived, and that no reply will.
	ErrNoReply = errors.New("the node's reply was lost")
)

// Request is a message or a call, as its handler gets it.
type Request struct {
	From    NodeID
	Payload []byte // the handler's to keep

	session *session
	call    uint64              // zero for a message
	local   func([]byte, error) // set for a call from this node
}

// Reply answers a call, from any goroutine and at any later time. It must be
// called once. It copies payload and never blocks; for a message it does nothing.
func (r Request) Reply(payload []byte) {
	switch {
	case r.local != nil:
		r.local(wire.Append(nil, payload), nil)
	case r.call != 0:
		if r.session.send(header{frame: frameReply, call: r.call}, payload) != nil {
			_ = r.session.send(header{frame: frameDropped, call: r.call}, nil)
		}
	}
}

// Send sends a one-way message. It copies payload and never blocks on the peer.
// Messages and calls for which no error came back arrive in order and without
// gaps, up to the point at which the link goes down. Every error wraps ErrNotSent.
func (l *Links) Send(node NodeID, kind Kind, payload []byte) error {
	if node == l.network.Self() {
		return l.loopBack(kind, payload, nil)
	}
	if s := l.session(node); s != nil {
		return s.send(header{frame: frameMessage, kind: kind}, payload)
	}
	return ErrNotConnected
}

// Go starts a call. It copies payload and never blocks on the peer. done runs
// exactly once, possibly before Go returns, and usually on the link's reader, so
// it must not block. It owns the reply. Pending calls fail when the link goes down.
func (l *Links) Go(node NodeID, kind Kind, payload []byte, done func(reply []byte, err error)) {
	l.start(node, kind, payload, done)
}

// Call is Go that waits. If ctx ends first, the call may have arrived.
func (l *Links) Call(ctx context.Context, node NodeID, kind Kind, payload []byte) ([]byte, error) {
	type result struct {
		reply []byte
		err   error
	}
	results := make(chan result, 1)
	s, id := l.start(node, kind, payload, func(reply []byte, err error) { results <- result{reply, err} })
	select {
	case r := <-results:
		return r.reply, r.err
	case <-ctx.Done():
		if s != nil {
			s.finish(id, nil, ctx.Err())
		}
		return nil, ctx.Err()
	}
}

func (l *Links) start(node NodeID, kind Kind, payload []byte, done func([]byte, error)) (*session, uint64) {
	if s := l.session(node); s != nil {
		return s, s.call(kind, payload, done)
	}
	if node != l.network.Self() {
		done(nil, ErrNotConnected)
	} else if err := l.loopBack(kind, payload, done); err != nil {
		done(nil, err)
	}
	return nil, 0
}

func (l *Links) loopBack(kind Kind, payload []byte, done func([]byte, error)) error {
	handler := l.handlers[kind]
	if handler == nil {
		return ErrUnhandled
	}
	handler(Request{From: l.network.Self(), Payload: wire.Append(nil, payload), local: done})
	return nil
}
