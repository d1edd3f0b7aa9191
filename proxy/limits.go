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
	// idleTime is how long a connection keeps buffers of keptBytes or more unused.
	idleTime  = 2 * time.Second
	keptBytes = 4 << 10
	// tightBatchCommands bounds a batch, and so its replies, while the budget is tight.
	tightBatchCommands = 32
	// nameOverheadBytes is what a subscription or a watched key costs beyond its text.
	nameOverheadBytes = 256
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

// holdings is what a connection holds that no buffer's size tells.
type holdings struct {
	subscribedBytes, watchedBytes int
	// shedDue says that the read deadline is set for idleTime.
	shedDue bool
	// batchCommands is how many commands fill a batch.
	batchCommands int
}

// charge brings the connection's part of the budget up to date, and returns how
// much of it is buffers that it could do without.
func (c *conn) charge() (spareBytes int) {
	if c.data.Watched() == 0 {
		c.held.watchedBytes = 0
	}
	spareBytes = c.batch.heldBytes() + cap(c.replies.Buf) + cap(c.muted.Buf) + c.data.HeldBytes()
	bytes := spareBytes + c.multi.bytes + c.held.subscribedBytes + c.held.watchedBytes +
		len(c.profile.name) + len(c.profile.library) + len(c.profile.libraryVersion)
	for _, prefix := range c.tracking.prefixes {
		bytes += len(prefix)
	}
	c.link.Charge(bytes)
	return spareBytes + c.in.SpareBytes()
}

// pace sizes the next batch, between two.
func (c *conn) pace() {
	if c.held.batchCommands = maxBatchCommands; !c.server.budget.Tight() {
		return
	}
	if c.held.batchCommands = tightBatchCommands; c.data.HeldBytes() > sendBytes {
		c.data.Shed()
	}
}

// settleMemory follows the answers to all that was read.
func (c *conn) settleMemory() {
	switch spareBytes := c.charge(); {
	case spareBytes < keptBytes:
	case c.server.budget.Tight():
		c.shed()
	case !c.held.shedDue:
		c.held.shedDue = true
		c.in.SetDeadline(time.Now().Add(idleTime))
	}
}

// checkIdle follows a read that met its deadline.
func (c *conn) checkIdle() {
	c.clearDeadline()
	if time.Since(c.profile.active) > idleTime/2 {
		c.shed()
	} else {
		c.settleMemory()
	}
}

func (c *conn) clearDeadline() {
	c.held.shedDue = false
	c.in.SetDeadline(time.Time{})
}

func (c *conn) shed() {
	c.batch, c.replies.Buf, c.muted.Buf = batch{}, nil, nil
	c.data.Shed()
	c.in.Shrink()
	c.charge()
}

func (b *batch) heldBytes() int {
	return commandOverheadBytes*cap(b.commands) + argumentOverheadBytes*cap(b.args)
}
