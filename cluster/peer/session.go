package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// beatsPerTimeout is how many heartbeats go out in the time for which a peer may be silent.
const beatsPerTimeout = 5

var (
	errSilent  = errors.New("it has gone silent")
	errRevoked = errors.New("it holds no cluster secret that this node still has")
)

// session is one connection of a link. Nothing carries over to the next.
type session struct {
	node   NodeID
	conn   net.Conn
	tenure *tenure
	outbox outbox
	ctx    context.Context // ends with the session, and says why
	end    context.CancelCauseFunc

	ready  atomic.Bool
	reads  atomic.Uint64 // counts the starts and ends of reads, so it is odd during one
	mu     sync.Mutex
	lastID uint64
	calls  map[uint64]func([]byte, error) // nil once the session has ended
}

func newSession(ctx context.Context, network *Network, node NodeID, conn net.Conn) (*session, error) {
	socket, err := newSocket(conn)
	if err != nil {
		return nil, err
	}
	tenure, err := newTenure(network, conn)
	if err != nil {
		return nil, err
	}
	s := &session{node: node, conn: conn, tenure: tenure, calls: map[uint64]func([]byte, error){}}
	s.outbox.socket, s.outbox.wake = socket, make(chan struct{}, 1)
	s.ctx, s.end = context.WithCancelCause(ctx)
	return s, nil
}

func (s *session) send(h header, payload []byte) error {
	select {
	case <-s.ctx.Done():
		return ErrNotConnected
	default:
		return s.outbox.put(h, payload)
	}
}

// call sends a call and returns its id.
func (s *session) call(kind Kind, payload []byte, done func([]byte, error)) uint64 {
	s.mu.Lock()
	if s.calls == nil {
		s.mu.Unlock()
		done(nil, ErrNotConnected)
		return 0
	}
	s.lastID++
	id := s.lastID
	s.calls[id] = done
	s.mu.Unlock()
	if err := s.send(header{frameCall, kind, id}, payload); err != nil {
		s.finish(id, nil, err)
	}
	return id
}

// finish completes a call, unless something else has.
func (s *session) finish(id uint64, reply []byte, err error) {
	s.mu.Lock()
	done := s.calls[id]
	delete(s.calls, id)
	s.mu.Unlock()
	if done != nil {
		done(reply, err)
	}
}

// watch sends heartbeats and listens for silence. When the session ends, for
// whatever reason, it closes the connection and fails the pending calls.
//
// Silence is counted in ticks during which one read stayed blocked, not by the
// clock. So neither a pause of this process, which drops ticks, nor a slow
// handler is held against the peer.
func (s *session) watch(timeout time.Duration) {
	ticker := time.NewTicker(timeout / beatsPerTimeout)
	defer ticker.Stop()
	var seen uint64
	for silent := 0; s.ctx.Err() == nil; {
		select {
		case <-s.ctx.Done():
		case <-ticker.C:
			if reads := s.reads.Load(); reads != seen || reads%2 == 0 {
				seen, silent = reads, 0
			} else if silent++; silent >= beatsPerTimeout {
				s.end(errSilent)
			}
			if !s.tenure.holds() {
				s.end(errRevoked)
			}
			_ = s.send(header{frame: frameHeartbeat}, s.tenure.proofs()) // a backlog is as good a sign of life
		}
	}
	_ = s.outbox.socket.tcp.Close()
	s.mu.Lock()
	calls := s.calls
	s.calls = nil
	s.mu.Unlock()
	for _, done := range calls {
		done(nil, ErrNoReply)
	}
}

// Read reads from the connection, and lets watch see that it does.
func (s *session) Read(p []byte) (int, error) {
	s.reads.Add(1)
	defer s.reads.Add(1)
	return s.conn.Read(p)
}

// receive handles frames, in order, until the connection fails.
func (s *session) receive(links *Links) error {
	reader := bufio.NewReaderSize(s, 64<<10)
	for {
		h, payload, err := readFrame(reader)
		if err != nil {
			return err
		}
		switch h.frame {
		case frameHeartbeat:
			s.tenure.hear(payload)
		case frameReady:
			links.markUp(s)
		case frameMessage, frameCall:
			if handler := links.handlers[h.kind]; handler != nil {
				handler(Request{From: s.node, Payload: payload, session: s, call: h.call})
			} else if h.frame == frameCall {
				_ = s.send(header{frame: frameUnhandled, call: h.call}, nil)
			}
		case frameReply:
			s.finish(h.call, payload, nil)
		case frameUnhandled:
			s.finish(h.call, nil, ErrUnhandled)
		case frameDropped:
			s.finish(h.call, nil, ErrNoReply)
		default:
			return fmt.Errorf("unknown frame type %d", h.frame)
		}
	}
}
