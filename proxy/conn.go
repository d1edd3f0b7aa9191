package proxy

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/cluster/wave"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/proxy/socket"
)

const (
	// finishGrace is how long a client has at shutdown to finish sending a
	// pipeline or a transaction. Clients resend one that is cut off, whole.
	finishGrace = time.Second
	// closeGrace is how long a client has to notice that its connection is closing.
	closeGrace = 250 * time.Millisecond
)

// conn is one client's connection. Its own goroutine runs its commands, and
// others use only what is above the line.
type conn struct {
	server *Server
	id     uint64
	socket *net.TCPConn
	in     *socket.Input
	out    *socket.Output
	opened time.Time
	// listening says that it has subscriptions.
	listening atomic.Bool
	redirect  redirect
	// running says that commands have begun, for which a pause must wait.
	running atomic.Bool

	mu sync.Mutex
	// shown is what CLIENT LIST says of it.
	shown profile
	// unblock ends the wait of a blocked command, if there is one.
	unblock func(cause error)

	// ----

	data   wave.Client
	parser resp.Parser
	batch  batch
	// replies are those not yet sent. Handlers write to reply, which is the same
	// unless the client has turned replies off or a script is calling.
	replies, muted resp.Writer
	reply          *resp.Writer
	replyMode      replyMode
	// nested says that the reply is part of that of EXEC or of a script.
	nested bool

	profile       profile
	authenticated bool
	closing       bool
	multi         transaction
	subscriptions *bus.Session
	tracking      trackingState
	monitoring    *bus.Session
	observed      observation
	download      *download
}

func newConn(s *Server, tcp *net.TCPConn, id uint64) (c *conn, err error) {
	c = &conn{server: s, id: id, socket: tcp, in: socket.NewInput(tcp), opened: time.Now()}
	if c.out, err = socket.NewOutput(tcp); err != nil {
		return nil, err
	}
	c.data = wave.Client{Backend: s.backend, Connection: c, ID: id}
	c.reply, c.observed.stripe = &c.replies, s.backend.Stats.Stripe()
	c.setVersion(resp.V2)
	c.setAuthenticated(s.Password == "")
	c.show()
	return c, nil
}

func (c *conn) setVersion(version resp.Version) {
	c.data.Version, c.replies.Version, c.muted.Version = version, version, version
	c.out.SetVersion(version)
}

func (c *conn) setAuthenticated(authenticated bool) {
	if c.authenticated, c.parser.Limits = authenticated, resp.GuestLimits(); authenticated {
		c.parser.Limits = resp.UserLimits()
	}
}

func (c *conn) serve() {
	defer c.close()
	c.observed.stripe.Add(stats.Connections, 1)
	c.countAs(stats.Clients, true)
	var finishBy time.Time
	for stopping := c.server.stopping.Done(); !c.closing; {
		select {
		case <-stopping:
			if finishBy.IsZero() {
				finishBy = time.Now().Add(finishGrace)
			}
			if !c.in.Midway() && !c.multi.open || time.Now().After(finishBy) {
				return
			}
			c.in.SetDeadline(finishBy)
		default:
		}
		if err := c.in.Fill(); err == nil {
			c.serveInput()
		} else if !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

// serveInput answers every complete request that has been read.
func (c *conn) serveInput() {
	c.out.Hold()
	received := 0
	for !c.closing {
		args, size, err := c.batch.parse(&c.parser, c.in.Bytes())
		if err != nil {
			c.runBatch()
			c.replies.Error("ERR Protocol error: " + err.Error())
			c.closing = true
		}
		if size == 0 {
			break
		}
		received += size
		if c.in.Consume(size); len(args) > 0 {
			c.accept(args)
		}
	}
	c.runBatch()
	c.batch.release()
	c.observed.stripe.Add(stats.InputBytes, received)
	c.data.Resume(!c.in.Midway())
	c.show()
	c.check(c.out.Release(&c.replies))
}

// check ends the connection after an error of its output.
func (c *conn) check(err error) { c.closing = c.closing || err != nil }

// kill closes the connection from any goroutine.
func (c *conn) kill() {
	_ = c.socket.Close()
	c.endWait(errGone)
}

func (c *conn) close() {
	c.server.forget(c)
	c.stopCounting()
	c.stopMonitoring()
	c.endDownload()
	c.stopTracking()
	c.unsubscribeAll()
	c.data.Unwatch()
	err := c.out.Drain()
	if errors.Is(err, socket.ErrSlowSubscriber) || errors.Is(err, socket.ErrStalled) {
		c.observed.stripe.Add(stats.DroppedClients, 1)
		c.server.Logger.Warn("dropped a client", "address", c.socket.RemoteAddr().String(), "reason", err)
	}
	if err == nil && !c.in.Ended() && c.socket.CloseWrite() == nil {
		c.in.Discard(closeGrace)
	}
	_ = c.socket.Close()
}
