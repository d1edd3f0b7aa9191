package proxy

import (
	"sync/atomic"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// redirect names the connection, on any node, that gets another's invalidations.
type redirect struct {
	client atomic.Uint64
	// broken says that it was found to have gone.
	broken atomic.Bool
}

func (r *redirect) set(client uint64) {
	r.client.Store(client)
	r.broken.Store(false)
}

// invalidations are messages on their way to a client. Each lists keys, or is
// nil for all of them.
type invalidations struct {
	Client   uint64
	Messages [][][]byte
}

// invalidator is the tracking.Sink of a connection.
type invalidator struct {
	conn    *conn
	pending [][][]byte
}

func (v *invalidator) Invalidate(keys []string) {
	var message [][]byte
	for _, key := range keys {
		message = append(message, []byte(key))
	}
	v.pending = append(v.pending, message)
}

func (v *invalidator) Flush() {
	if target := v.conn.redirect.client.Load(); target != 0 {
		v.conn.forward(invalidations{target, v.pending})
	} else {
		v.conn.pushInvalidations(v.pending, false)
	}
	v.pending = nil
}

// forward sends invalidations to the connection that this one redirects to.
func (c *conn) forward(to invalidations) {
	done := func(delivered bool, _ error) {
		if delivered {
			return
		}
		c.redirect.broken.Store(true)
		c.out.Push(func(w *resp.Writer) {
			if w.RESP3() {
				w.Push(2)
				w.BulkString("tracking-redir-broken")
				w.Int(int64(to.Client))
			}
		})
		c.out.Flush()
	}
	if node := c.server.nodeOf(to.Client); node != c.server.Cluster.Meta().Self() {
		c.server.invalidating.Go(node, to, done)
	} else {
		done(c.server.deliverInvalidations(to), nil)
	}
}

// deliverInvalidations reports whether the client is there.
func (s *Server) deliverInvalidations(to invalidations) bool {
	c := s.conn(to.Client)
	if c == nil || c.quit.Load() {
		return false
	}
	c.pushInvalidations(to.Messages, c.listening.Load())
	return true
}

// pushInvalidations reaches a RESP2 client only as messages of a channel.
func (c *conn) pushInvalidations(messages [][][]byte, asChannel bool) {
	c.out.Push(func(w *resp.Writer) {
		for i := 0; i < len(messages) && (asChannel || w.RESP3()); i++ {
			if w.RESP3() {
				w.Push(2)
				w.BulkString("invalidate")
			} else {
				w.Push(3)
				w.BulkString("message")
				w.BulkString("__redis__:invalidate")
			}
			if messages[i] == nil {
				w.Null()
				continue
			}
			w.Array(len(messages[i]))
			for _, key := range messages[i] {
				w.Bulk(key)
			}
		}
	})
	c.out.Flush()
}

func (s *Server) findRedirect(arg []byte) (uint64, error) {
	id, ok := resp.ParseInt(arg)
	if !ok {
		return 0, errNotInteger
	}
	ctx, cancel := pollContext()
	defer cancel()
	if found, _ := s.invalidating.Ask(ctx, s.nodeOf(uint64(id)), invalidations{Client: uint64(id)}); !found {
		return 0, command.Error("ERR The client ID you want redirect to does not exist")
	}
	return uint64(id), nil
}

// resumeRedirects tells the clients of a node that is back within reach to drop
// their caches, as invalidations for them may have been lost.
func (s *Server) resumeRedirects(node peer.NodeID) {
	for _, c := range s.allConns() {
		if target := c.redirect.client.Load(); target != 0 && s.nodeOf(target) == node {
			c.redirect.broken.Store(false)
			c.forward(invalidations{target, [][][]byte{nil}})
		}
	}
}
