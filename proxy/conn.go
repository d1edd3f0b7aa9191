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
	"github.com/flotilla-cache/flotilla/slots"
)

const (
	// finishGrace is how long a client has at shutdown to send its last request,
	// pipeline or transaction. Clients resend one that is cut off, whole.
	finishGrace = time.Second
	// closeGrace is how long a client has to notice that its connection is closing.
	closeGrace = 250 * time.Millisecond
)

// conn is one client's connection. Its own goroutine runs its commands, and
// others use only what is above the line.
type conn struct {
	server *Server
	id     uint64
	port   *port
	socket *net.TCPConn
	link   *socket.Socket
	in     *socket.Input
	out    *socket.Output
	opened time.Time
	// listening says that it has subscriptions.
	listening atomic.Bool
	redirect  redirect
	// quit says that it has been told goodbye, and reads no more messages.
	quit atomic.Bool
	// running says that commands have begun, for which a pause must wait.
	running atomic.Bool
	// guest says that it has not authenticated, and spared that it is changing users.
	guest, spared atomic.Bool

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

	profile profile
	identity
	held holdings
	// verdicts holds, for this pipeline, where each shard's commands are MOVED to.
	verdicts      map[slots.Shard]string
	greeted       bool
	closing       bool
	multi         transaction
	subscriptions *bus.Session
	tracking      trackingState
	monitoring    *bus.Session
	observed      observation
	download      *download
}

func newConn(s *Server, p *port, tcp *net.TCPConn, id uint64) (*conn, error) {
	link, err := socket.New(tcp, s.budget)
	if err != nil {
		return nil, err
	}
	c := &conn{server: s, port: p, id: id, socket: tcp, link: link, in: link.In, out: link.Out, opened: time.Now()}
	c.data = wave.Client{Backend: p.backend, Connection: c, ID: id}
	c.reply, c.observed.stripe = &c.replies, s.backend.Stats.Stripe()
	c.out.Sending = func(bytes int) { c.observed.stripe.Add(stats.OutputBytes, bytes) }
	c.setVersion(resp.V2)
	c.logOut()
	c.show()
	return c, nil
}

func (c *conn) setVersion(version resp.Version) {
	c.data.Version, c.replies.Version, c.muted.Version = version, version, version
	c.out.SetVersion(version)
}

func (c *conn) serve() {
	defer c.close()
	c.observed.stripe.Add(stats.Connections, 1)
	c.countAs(stats.Clients, true)
	if c.server.TLS != nil && c.link.Secure(c.server.TLS) != nil {
		return
	}
	var finishBy time.Time
	for stopping := c.server.stopping.Done(); !c.closing; {
		select {
		case <-stopping:
			if finishBy.IsZero() {
				finishBy = time.Now().Add(finishGrace)
			}
			if time.Now().After(finishBy) {
				return
			}
			c.in.SetDeadline(finishBy)
		default:
		}
		switch err := c.in.Fill(); {
		case err == nil:
			c.serveInput()
		case errors.Is(err, os.ErrDeadlineExceeded):
			c.checkIdle()
		case errors.Is(err, socket.ErrTooLarge):
			c.refuseInput("ERR " + err.Error())
			c.check(c.out.Send(&c.replies))
		default:
			return
		}
	}
}

// serveInput answers every complete request that has been read.
func (c *conn) serveInput() {
	c.out.Hold()
	received := 0
	c.refreshUser()
	if c.pace(); !c.greeted {
		c.greet()
	}
	for !c.closing {
		args, size, err := c.batch.parse(&c.parser, c.in.Bytes())
		if err != nil {
			c.refuseInput("ERR " + err.Error())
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
	if len(c.verdicts) > 0 && !c.in.Midway() {
		clear(c.verdicts)
	}
	c.show()
	c.refreshUser() // enforceUsers may have judged it by what it showed before
	if c.server.stopping.Err() != nil && !c.in.Midway() && !c.multi.open && !c.data.Watching() {
		// A pool looks for the end of a connection before it sends on it. An end that came
		// any later than these replies could cross a transaction, which go-redis does not resend.
		c.link.Cork()
		c.closing = true
	}
	c.check(c.out.Release(&c.replies))
	c.settleMemory()
}

// refuseInput ends the connection with an error, after the requests before it.
func (c *conn) refuseInput(reply string) {
	c.runBatch()
	c.replies.Error(reply)
	c.closing = true
}

// check ends the connection after an error of its output.
func (c *conn) check(err error) { c.closing = c.closing || err != nil }

// kill closes the connection from any goroutine.
func (c *conn) kill() {
	c.link.Close()
	c.endWait(errGone)
}

func (c *conn) close() {
	c.stopCounting()
	c.stopMonitoring()
	c.endDownload()
	c.stopTracking()
	c.unsubscribeAll()
	c.data.Unwatch()
	err := c.out.Drain()
	if errors.Is(err, socket.ErrSlowSubscriber) || errors.Is(err, socket.ErrStalled) || errors.Is(err, socket.ErrOverBudget) {
		c.observed.stripe.Add(stats.DroppedClients, 1)
		c.server.complain(c.socket.RemoteAddr(), err.Error())
	}
	c.server.forget(c) // not before, as what it leaves unread counts against the budget
	if err == nil && !c.in.Ended() && c.socket.CloseWrite() == nil {
		c.in.Discard(closeGrace)
	}
	c.link.Close()
}
