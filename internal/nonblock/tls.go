package nonblock

import (
	"crypto/tls"
	"errors"
	"net"
	"sync"
)

// maxUnaskedBytes bounds what TLS writes by itself between two seals, as it
// does to answer a peer that changes its keys.
const maxUnaskedBytes = 64 << 10

var errUnasked = errors.New("the peer asks TLS for too many answers")

// Spool lies between TLS, which cannot resume a short write, and a socket. It
// passes writes through until a Sealer takes over.
type Spool struct {
	net.Conn

	mu               sync.Mutex // TLS also writes from a goroutine that reads
	holding, sealing bool
	held             []byte
}

// Write implements net.Conn.
func (s *Spool) Write(data []byte) (int, error) {
	s.mu.Lock()
	if !s.holding {
		s.mu.Unlock()
		return s.Conn.Write(data)
	}
	defer s.mu.Unlock()
	if !s.sealing && len(s.held) > maxUnaskedBytes {
		return 0, errUnasked
	}
	s.held = append(s.held, data...)
	return len(data), nil
}

// Sealer encrypts without sending, so that its owner can send many records in
// one write, and without blocking. It is for one goroutine at a time.
type Sealer struct {
	conn  *tls.Conn
	spool *Spool
}

// NewSealer takes over the writing side of conn, which must lie on a Spool and
// have finished its handshake. It returns what lies under the Spool, to which
// the caller must write all that is sealed, in order.
func NewSealer(conn *tls.Conn) (*Sealer, net.Conn) {
	spool := conn.NetConn().(*Spool)
	spool.mu.Lock()
	defer spool.mu.Unlock()
	spool.holding = true
	return &Sealer{conn, spool}, spool.Conn
}

// Seal appends the records that carry data to dst.
func (s *Sealer) Seal(dst, data []byte) ([]byte, error) {
	return s.collect(dst, func() error { _, err := s.conn.Write(data); return err })
}

// SealEnd appends the record that tells the peer that no data was cut off.
func (s *Sealer) SealEnd(dst []byte) ([]byte, error) { return s.collect(dst, s.conn.CloseWrite) }

func (s *Sealer) collect(dst []byte, write func() error) ([]byte, error) {
	spool := s.spool
	spool.mu.Lock()
	spool.held, spool.sealing = append(dst, spool.held...), true
	spool.mu.Unlock()
	err := write()
	spool.mu.Lock()
	defer spool.mu.Unlock()
	dst, spool.held, spool.sealing = spool.held, nil, false
	return dst, err
}
