package nonblock

import (
	"errors"
	"io"
	"os"
	"syscall"
)

// Reader reads from one socket as its Read does, deadlines included, at less cost.
// It is for one goroutine at a time.
type Reader struct {
	raw syscall.RawConn
	buf []byte
	n   int
	err error
	try func(fd uintptr) bool // made once, so that a read allocates nothing
}

// NewReader returns a Reader for conn.
func NewReader(conn syscall.Conn) (*Reader, error) {
	raw, err := conn.SyscallConn()
	r := &Reader{raw: raw}
	r.try = func(fd uintptr) bool {
		r.n, r.err = read(fd, r.buf)
		return !errors.Is(r.err, syscall.EAGAIN)
	}
	return r, err
}

func (r *Reader) Read(buf []byte) (int, error) {
	r.buf = buf[:min(len(buf), maxCallBytes)]
	err := r.raw.Read(r.try)
	switch r.buf = nil; {
	case err != nil:
		return 0, err
	case r.err != nil:
		return 0, os.NewSyscallError("read", r.err)
	case r.n == 0 && len(buf) > 0:
		return 0, io.EOF
	}
	return r.n, nil
}
