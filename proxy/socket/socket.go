// Package socket buffers a client connection in both directions. Its buffers
// grow only with what a client really sends or leaves unread, shrink again, and
// have a bound, each by itself and all together.
package socket

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/flotilla-cache/flotilla/internal/nonblock"
)

const (
	handshakeTimeout = 10 * time.Second
	// refusalTimeout is how long a refused client has to read why.
	refusalTimeout = time.Second
)

// Socket is both directions of a connection, with its part of a Budget.
type Socket struct {
	In  *Input
	Out *Output

	account    account
	otherBytes int
}

// New takes over conn, until Close.
func New(conn *net.TCPConn, budget *Budget) (*Socket, error) {
	direct, writerErr := nonblock.NewWriter(conn)
	source, readerErr := nonblock.NewReader(conn)
	s := &Socket{account: account{Budget: budget}}
	s.In = &Input{conn: conn, source: source, account: &s.account, buf: make([]byte, minInputBytes)}
	s.Out = &Output{conn: conn, direct: direct, account: &s.account, progress: make(chan struct{}, 1)}
	return s, cmp.Or(writerErr, readerErr)
}

// Secure runs the TLS handshake, before any other use of the socket.
func (s *Socket) Secure(config *tls.Config) error {
	tcp := s.In.conn
	defer time.AfterFunc(handshakeTimeout, func() { _ = tcp.Close() }).Stop()
	conn := tls.Server(&nonblock.Spool{Conn: readingFrom{tcp, s.In.source}}, config)
	if err := conn.Handshake(); err != nil {
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			Refuse(tcp, nil, "ERR this port speaks TLS")
		}
		return err
	}
	s.Out.mu.Lock()
	defer s.Out.mu.Unlock()
	s.In.source = conn
	s.Out.sealer, _ = nonblock.NewSealer(conn)
	return nil
}

// readingFrom is a connection with a quicker Read.
type readingFrom struct {
	net.Conn
	source io.Reader
}

func (r readingFrom) Read(buf []byte) (int, error) { return r.source.Read(buf) }

// Refuse sends one error reply, under TLS if there is a config, and closes tcp.
func Refuse(tcp *net.TCPConn, config *tls.Config, reply string) {
	var conn net.Conn = tcp
	if config != nil {
		conn = tls.Server(tcp, config)
	}
	defer conn.Close()
	_ = tcp.SetDeadline(time.Now().Add(refusalTimeout))
	if _, err := conn.Write([]byte("-" + reply + "\r\n")); err == nil && tcp.CloseWrite() == nil {
		// Closing with unread input would reset the connection, and lose the reply.
		for scratch := make([]byte, 512); err == nil; {
			_, err = tcp.Read(scratch)
		}
	}
}

// Cork holds back the last packet of what is sent next, so that it reaches the
// client together with the end of the stream. CloseWrite must follow soon.
func (s *Socket) Cork() {
	if raw, err := s.In.conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, corkOption, 1) })
	}
}

// Charge sets how much the connection holds beside these buffers. It is for the
// goroutine that reads.
func (s *Socket) Charge(bytes int) { s.account.set(&s.otherBytes, bytes&^(minInputBytes-1)) }

// HeldBytes returns what counts against the budget. Any goroutine may call it.
func (s *Socket) HeldBytes() int64 { return s.account.bytes() }

// Close closes the connection and frees its part of the budget. Any goroutine
// may call it.
func (s *Socket) Close() {
	_ = s.In.conn.Close()
	s.account.close()
}
