package peer

import (
	"crypto/tls"
	"net"

	"github.com/flotilla-cache/flotilla/internal/nonblock"
)

// socket is the writing side of a link's connection, for one goroutine at a time.
type socket struct {
	tcp    *net.TCPConn
	direct *nonblock.Writer
	sealer *nonblock.Sealer // nil without a secret
	sealed []byte
	unsent []byte
}

func newSocket(conn net.Conn) (s *socket, err error) {
	s = new(socket)
	if secured, ok := conn.(*tls.Conn); ok {
		s.sealer, conn = nonblock.NewSealer(secured)
		conn = conn.(*pass).Conn
	}
	s.tcp = conn.(*net.TCPConn)
	s.direct, err = nonblock.NewWriter(s.tcp)
	return s, err
}

// load makes data the bytes to send. All earlier ones must have been sent.
func (s *socket) load(data []byte) {
	if s.sealer != nil {
		var err error
		if s.sealed, err = s.sealer.Seal(s.sealed[:0], data); err != nil {
			_ = s.tcp.Close() // the reader reports it
		}
		data = s.sealed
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
