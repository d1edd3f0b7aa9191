// Package redistest gives tests a real Redis or Valkey to ask, and a way to
// compare its replies with Flotilla's.
package redistest

import (
	"bytes"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

// patience bounds the wait for a server's start and for each reply.
const patience = 10 * time.Second

// Server is a server process that keeps no data on disk and ends with its test.
type Server struct {
	// Name is the product and its version, as in "Redis 7.4.7".
	Name   string
	socket string
}

// Start runs program, which is a redis-server or a valkey-server, on a Unix socket.
func Start(t testing.TB, program string) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "redis") //nolint:usetesting // t.TempDir can be too long for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &Server{socket: filepath.Join(dir, "socket")}
	process := exec.Command(program, "--port", "0", "--unixsocket", s.socket, "--dir", dir, "--save", "")
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = process.Process.Kill()
		_ = process.Wait()
	})
	info := s.Dial(t, resp.V2).Do("INFO", "server").Text
	// Valkey reports a Redis version too, so its own comes last and wins.
	for _, product := range []string{"Redis", "Valkey"} {
		if m := regexp.MustCompile(`(?i)` + product + `_version:(\S+)`).FindSubmatch(info); m != nil {
			s.Name = product + " " + string(m[1])
		}
	}
	return s
}

// Conn is a connection that fails its test on any I/O error.
type Conn struct {
	t      testing.TB
	socket net.Conn
	unread []byte
}

// Dial connects in the given protocol, waiting for the server to listen.
func (s *Server) Dial(t testing.TB, version resp.Version) *Conn {
	t.Helper()
	socket, err := net.Dial("unix", s.socket)
	for start := time.Now(); err != nil && time.Since(start) < patience; {
		time.Sleep(5 * time.Millisecond)
		socket, err = net.Dial("unix", s.socket)
	}
	if err != nil {
		t.Fatalf("the server did not start: %v", err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	c := &Conn{t: t, socket: socket}
	if version == resp.V3 {
		c.Do("HELLO", "3")
	}
	return c
}

// Do sends a command and returns the next reply.
func (c *Conn) Do(args ...string) resp.Value {
	c.t.Helper()
	c.Send(args...)
	return c.Receive()
}

// Send sends a command without waiting for its reply.
func (c *Conn) Send(args ...string) {
	c.t.Helper()
	var w resp.Writer
	w.Array(len(args))
	for _, arg := range args {
		w.BulkString(arg)
	}
	if _, err := c.socket.Write(w.Buf); err != nil {
		c.t.Fatal(err)
	}
}

// Receive returns the next reply, which stays valid.
func (c *Conn) Receive() resp.Value {
	c.t.Helper()
	_ = c.socket.SetReadDeadline(time.Now().Add(patience))
	for {
		reply, err := resp.ParseValue(c.unread)
		if err == nil {
			c.unread = c.unread[len(reply.Raw):]
			return reply
		}
		if !errors.Is(err, resp.ErrIncomplete) {
			c.t.Fatal(err)
		}
		c.unread = slices.Grow(c.unread, bytes.MinRead+len(c.unread))
		n, err := c.socket.Read(c.unread[len(c.unread):cap(c.unread)])
		if err != nil {
			c.t.Fatalf("no reply: %v", err)
		}
		c.unread = c.unread[:len(c.unread)+n]
	}
}
