package peer

import (
	"net"
	"slices"
	"sync"
)

// maxHandshakes bounds the accepted connections that have yet to say who they are.
const maxHandshakes = 256

// lobby holds those connections. When it is full the oldest makes way, since a
// real peer is through in milliseconds and silent callers must not shut it out.
type lobby struct {
	mu      sync.Mutex
	waiting []net.Conn
}

func (l *lobby) enter(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == maxHandshakes {
		_ = l.waiting[0].Close()
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
	l.waiting = append(l.waiting, conn)
}

func (l *lobby) leave(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.DeleteFunc(l.waiting, func(other net.Conn) bool { return other == conn })
}
