package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

const (
	minInputBytes = 4 << 10
	// pipelineBytes is as far as the buffer grows for requests that fit in it.
	pipelineBytes = 256 << 10
	// readAheadBytes bounds what is read while earlier requests wait.
	readAheadBytes = 64 << 20
)

// ErrTooLarge ends a client whose one request could never fit.
var ErrTooLarge = errors.New("the request needs more memory than --max-client-memory allows")

// Input holds bytes that were read and not yet consumed. One goroutine uses it
// at a time.
type Input struct {
	conn       *net.TCPConn
	source     io.Reader // conn, or TLS on top of it
	account    *account
	charged    int
	buf        []byte
	start, end int
	// err ended the stream; Fill reports it from then on.
	err error
}

// Bytes returns the unconsumed bytes. They stay in place until the next Fill.
func (in *Input) Bytes() []byte { return in.buf[in.start:in.end] }

// Consume drops the first n bytes.
func (in *Input) Consume(n int) { in.start += n }

// Ended reports whether the client is known to have closed its side.
func (in *Input) Ended() bool { return in.err != nil && !errors.Is(in.err, ErrTooLarge) }

// Midway reports whether more of the client's pipeline is probably on its way:
// a request is incomplete, or the last read took all the room there was.
func (in *Input) Midway() bool { return in.start < in.end || in.end == len(in.buf) }

// SetDeadline sets the time at which reads give up. Zero is never.
func (in *Input) SetDeadline(deadline time.Time) { _ = in.conn.SetReadDeadline(deadline) }

// Interrupt makes reads give up until the next SetDeadline. Any goroutine may call it.
func (in *Input) Interrupt() { in.SetDeadline(time.Unix(1, 0)) }

// Abandoned reports whether the end of the stream is the next thing that a read
// would find. Any goroutine may call it.
func (in *Input) Abandoned() (abandoned bool) {
	raw, err := in.conn.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
			abandoned = err == nil && n == 0 || errors.Is(err, syscall.ECONNRESET)
		})
	}
	return abandoned || err != nil
}

// Fill waits for more bytes. It fails at the end of the stream, or with
// os.ErrDeadlineExceeded at the connection's read deadline.
func (in *Input) Fill() error {
	pending := in.end - in.start
	switch {
	case pending == len(in.buf):
		if pending >= pipelineBytes {
			in.account.awaitTurn()
		}
		in.resize(2 * len(in.buf))
	case in.end == len(in.buf) && len(in.buf) < pipelineBytes && !in.account.Tight():
		in.resize(2 * len(in.buf))
	case len(in.buf) > pipelineBytes && in.start > 0 && pending < pipelineBytes/2:
		in.resize(pipelineBytes)
	case in.start > 0:
		in.start, in.end = 0, copy(in.buf, in.Bytes())
	}
	return in.read()
}

// SpareBytes returns how much Shrink would free.
func (in *Input) SpareBytes() int { return len(in.buf) - in.leastBytes() }

// leastBytes never halves a buffer that one request is growing into.
func (in *Input) leastBytes() int {
	size := minInputBytes
	for size <= in.end-in.start {
		size *= 2
	}
	return min(size, len(in.buf))
}

// Shrink gives up room that the unconsumed bytes do not need, and moves them.
func (in *Input) Shrink() {
	if in.SpareBytes() > 0 {
		in.resize(in.leastBytes())
	}
}

// ReadAhead reads until the read deadline, the end of the stream or its bound.
// Unlike Fill it leaves consumed bytes in place, as a waiting command still
// points into them.
func (in *Input) ReadAhead() {
	for in.end-in.start < readAheadBytes {
		if in.end == len(in.buf) {
			in.resize(max(2*(in.end-in.start), minInputBytes))
		}
		if in.read() != nil {
			return
		}
	}
}

// Discard drops what the client sends until it closes or grace has passed.
// Closing a socket with unread input would reset it, and lose the last replies.
func (in *Input) Discard(grace time.Duration) {
	in.SetDeadline(time.Now().Add(grace))
	for err := error(nil); err == nil; {
		_, err = in.conn.Read(in.buf)
	}
}

func (in *Input) resize(size int) {
	if int64(size) > in.account.limit {
		in.err = ErrTooLarge
		return
	}
	if in.account.set(&in.charged, size-minInputBytes); size <= pipelineBytes {
		in.account.endTurn()
	}
	buf := wire.Append(make([]byte, 0, size), in.Bytes())
	in.buf, in.start, in.end = buf[:size], 0, len(buf)
}

func (in *Input) read() error {
	if in.err != nil {
		return in.err
	}
	n, err := in.source.Read(in.buf[in.end:])
	in.end += n
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		in.err = err
	}
	if n > 0 {
		return nil
	}
	return err
}
