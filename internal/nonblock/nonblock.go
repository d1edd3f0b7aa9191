// Package nonblock writes to a socket without waiting for its peer, so that the
// goroutine that has the bytes can send them itself. It also reads from one cheaply.
package nonblock

import "syscall"

// maxCallBytes keeps one system call short, as nothing can interrupt it.
const maxCallBytes = 256 << 10

// Writer writes to one socket, for one goroutine at a time.
type Writer struct {
	raw    syscall.RawConn
	unsent []byte
	try    func(fd uintptr) bool // made once, so that a write allocates nothing
}

// NewWriter returns a Writer for conn.
func NewWriter(conn syscall.Conn) (*Writer, error) {
	raw, err := conn.SyscallConn()
	w := &Writer{raw: raw}
	w.try = func(fd uintptr) bool {
		for n := maxCallBytes; n == maxCallBytes && len(w.unsent) > 0; {
			n, _ = write(fd, w.unsent[:min(len(w.unsent), maxCallBytes)])
			w.unsent = w.unsent[max(n, 0):]
		}
		return true
	}
	return w, err
}

// Write sends what the socket takes at once and returns the rest. An error
// leaves the bytes unsent, and comes back at the caller's blocking write.
func (w *Writer) Write(data []byte) (unsent []byte) {
	w.unsent = data
	_ = w.raw.Write(w.try)
	unsent, w.unsent = w.unsent, nil
	return unsent
}
