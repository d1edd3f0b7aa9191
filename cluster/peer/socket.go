package peer

import (
	"crypto/tls"
	"net"
	"sync"

	"github.com/flotilla-cache/flotilla/internal/nonblock"
)

// spool lies under TLS, which cannot resume a short write. While it holds, it
// keeps what TLS writes, so that a socket can send many records in one write,
// and without blocking.
type spool struct {
	net.Conn
	mu      sync.Mutex // TLS may write an alert from a reading goroutine
	holding bool
	held    []byte
}

func (s *spool) Write(data []byte) (int, error) {
	s.mu.Lock()
	if !s.holding {
		s.mu.Unlock()
		return s.Conn.Write(data)
	}
	defer s.mu.Unlock()
	s.held = append(s.held, data...)
	return len(data), nil
}

// take returns what was written since the last call. It is valid until the next write.
func (s *spool) take() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.held
	s.held, s.holding = held[:0], true
	return held
}

// socket is the writing side of a link's connection, for one goroutine at a time.
type socket struct {
	tcp    *net.TCPConn
	direct *nonblock.Writer
	tls    *tls.Conn // nil without a secret
	unsent []byte
}

func newSocket(conn net.Conn) (s *socket, err error) {
	s = new(socket)
	if secured, ok := conn.(*tls.Conn); ok {
		under := secured.NetConn().(*spool)
		under.take()
		s.tls, conn = secured, under.Conn
	}
	s.tcp = conn.(*net.TCPConn)
	s.direct, err = nonblock.NewWriter(s.tcp)
	return s, err
}

// load makes data the bytes to send. All earlier ones must have been sent.
func (s *socket) load(data []byte) {
	if s.tls != nil {
		if _, err := s.tls.Write(data); err != nil {
			_ = s.tcp.Close() // the reader reports it
		}
		data = s.tls.NetConn().(*spool).take()
	}
	s.unsent = data
}

// tryFlush sends what the socket takes without blocking, and reports whether that was all.
func (s *socket) tryFlush() bool {
	s.unsent = s.direct.Write(s.unsent)
	return len(s.unsent) == 0
}

// flush sends all that is loaded.
func (s *socket) flush() (err error) {
	if len(s.unsent) > 0 {
		_, err = s.tcp.Write(s.unsent)
		s.unsent = nil
	}
	return err
}
