package proxy

import (
	"cmp"
	"net"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/proxy/socket"
)

const (
	// maxRefusals bounds the connections that are being told that there is no room.
	maxRefusals = 64

	errTooManyClients = "ERR max number of clients reached"
)

func (s *Server) maxClients() int {
	return min(cmp.Or(s.MaxClients, s.backend.Catalog.View().Clients.MaxClients), s.Descriptors)
}

// makeRoom reports whether one more client may connect. Whoever has waited
// longest without authenticating gives way, so that strangers cannot lock users
// out. The caller holds the server's lock.
func (s *Server) makeRoom() bool {
	if len(s.conns) < s.maxClients() {
		return true
	}
	var oldest *conn
	for _, c := range s.conns {
		if c.guest.Load() && (oldest == nil || c.opened.Before(oldest.opened)) {
			oldest = c
		}
	}
	if oldest == nil {
		return false
	}
	delete(s.conns, oldest.id)
	oldest.kill()
	return true
}

func (s *Server) refuse(tcp *net.TCPConn) {
	s.backend.Stats.Add(stats.RejectedConnections, 1)
	s.complain(tcp.RemoteAddr(), "the node has as many clients as --max-clients and the limit on open files allow")
	select {
	case s.refusals <- struct{}{}:
		s.serving.Go(func() {
			socket.Refuse(tcp, s.TLS, errTooManyClients)
			<-s.refusals
		})
	default:
		_ = tcp.Close()
	}
}

// police drops clients that break a limit or a rule, until the server stops.
func (s *Server) police() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for users := s.backend.Catalog.View().Users; ; {
		changed, view := s.Cluster.Meta().State().Changed(), s.backend.Catalog.View()
		if view.Users != users {
			users = view.Users
			s.enforceUsers(struct{}{})
		}
		select {
		case <-s.stopping.Done():
			return
		case <-changed:
		case <-s.budget.Overrun():
			s.dropLargest()
		case <-ticker.C:
			s.dropIdle(view.Clients.IdleTimeout)
		}
	}
}

// dropLargest brings the memory held for clients within its budget. Guests go
// first, and those that have said CLIENT NO-EVICT last.
func (s *Server) dropLargest() {
	type holder struct {
		*conn
		rank, bytes int64
	}
	var holders []holder
	for _, c := range s.allConns() {
		if h := (holder{conn: c, bytes: c.link.HeldBytes()}); h.bytes > 0 {
			if p, _ := c.snapshot(); c.guest.Load() {
				h.rank = 1
			} else if p.noEvict {
				h.rank = -1
			}
			holders = append(holders, h)
		}
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(b.bytes, a.bytes)) })
	for ; len(holders) > 0 && s.budget.Exceeded(); holders = holders[1:] {
		holders[0].out.Drop(socket.ErrOverBudget)
		holders[0].kill()
	}
}

// dropIdle is CONFIG's timeout.
func (s *Server) dropIdle(timeout time.Duration) {
	if timeout == 0 {
		return
	}
	for _, c := range s.allConns() {
		p, blocked := c.snapshot()
		waits := blocked || p.monitors || c.listening.Load() || c.out.Busy() || c.out.Unread() > 0
		if time.Since(p.active) > timeout && !waits {
			c.kill()
		}
	}
}

// greet looks for the first byte of a binary protocol, such as TLS or TURN. A web
// page can make a browser send lines of its own choosing inside those.
func (c *conn) greet() {
	c.greeted = true
	if first := c.in.Bytes()[0]; first < '\t' || first > '\r' && first < ' ' {
		c.turnAway("TLS or another binary protocol")
	}
}

// isWebRequest spots what a browser sends, before the lines of its body could
// run as commands.
func isWebRequest(name []byte) bool { return is(name, "post") || is(name, "host:") }

// turnAway closes a connection that speaks another protocol.
func (c *conn) turnAway(protocol string) {
	c.closing = true
	c.server.complain(c.socket.RemoteAddr(), "it speaks "+protocol+" to a port for Redis clients")
}

// complain logs why a client was dropped or refused, though not too often.
func (s *Server) complain(address net.Addr, reason string) {
	if s.complaints.Allow() {
		s.Logger.Warn("dropped a client", "address", address.String(), "reason", reason)
	}
}
