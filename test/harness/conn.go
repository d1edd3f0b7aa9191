package harness

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

const readSize = 64 << 10

// ErrTorn reports a connection that ended in the middle of a reply.
var ErrTorn = errors.New("the connection ended")

// ReplyError is an error that the server sent, as opposed to one of the connection.
type ReplyError string

func (e ReplyError) Error() string { return string(e) }

// Code returns the error's first word, such as ERR.
func (e ReplyError) Code() string {
	code, _, _ := strings.Cut(string(e), " ")
	return code
}

// ErrorCode returns the first word of an error reply, or "" for anything else.
func ErrorCode(err error) string {
	reply, _ := errors.AsType[ReplyError](err)
	return reply.Code()
}

// Conn is a client that never retries, reconnects or sends a command of its
// own, so a test sees exactly what the server did. One goroutine may send while
// another receives.
type Conn struct {
	net.Conn
	t      T
	out    resp.Writer
	unread []byte
}

// Dial connects to addr until the test ends.
func Dial(t T, addr string) *Conn {
	t.Helper()
	socket, err := net.DialTimeout("tcp", addr, Patience)
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return &Conn{Conn: socket, t: t}
}

// Send queues a command for Flush.
func (c *Conn) Send(args ...string) {
	c.out.Array(len(args))
	for _, arg := range args {
		c.out.BulkString(arg)
	}
}

// Flush writes the queued commands.
func (c *Conn) Flush() error {
	if err := c.SetWriteDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	_, err := c.Write(c.out.Buf)
	c.out.Buf = c.out.Buf[:0]
	return err
}

// Receive reads one reply, which stays valid. An error reply comes with a
// ReplyError. A connection that ends between two replies gives io.EOF.
func (c *Conn) Receive() (resp.Value, error) {
	for {
		reply, err := resp.ParseValue(c.unread)
		if errors.Is(err, resp.ErrIncomplete) {
			if err = c.fill(); err == nil {
				continue
			}
		}
		if err != nil {
			return resp.Value{}, err
		}
		c.unread = c.unread[len(reply.Raw):]
		if reply.Kind == resp.Error {
			return reply, ReplyError(reply.Text)
		}
		return reply, nil
	}
}

func (c *Conn) fill() error {
	if len(c.unread) == cap(c.unread) {
		c.unread = append(make([]byte, 0, 2*len(c.unread)+readSize), c.unread...)
	}
	if err := c.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	n, err := c.Read(c.unread[len(c.unread):cap(c.unread)])
	c.unread = c.unread[:len(c.unread)+n]
	if err != nil && len(c.unread) > 0 {
		return fmt.Errorf("%w inside the reply %.40q: %s", ErrTorn, c.unread, err.Error())
	}
	return err
}

// Do sends a command and reads one reply.
func (c *Conn) Do(args ...string) (resp.Value, error) {
	c.Send(args...)
	if err := c.Flush(); err != nil {
		return resp.Value{}, err
	}
	return c.Receive()
}

// Must is Do, and fails the test on any error.
func (c *Conn) Must(args ...string) resp.Value {
	c.t.Helper()
	reply, err := c.Do(args...)
	if err != nil {
		c.t.Fatalf("%.60q at %s: %v", args, c.RemoteAddr(), err)
	}
	return reply
}

// Expect is Must, and also fails unless the reply, as Format gives it, is want.
func (c *Conn) Expect(want string, args ...string) {
	c.t.Helper()
	if got := Format(c.Must(args...)); got != want {
		c.t.Fatalf("%.60q at %s gave %.200q, want %.200q", args, c.RemoteAddr(), got, want)
	}
}

// ExpectError fails the test unless a command gets an error reply that holds part.
func (c *Conn) ExpectError(part string, args ...string) {
	c.t.Helper()
	if reply, err := c.Do(args...); !errors.As(err, new(ReplyError)) || !strings.Contains(err.Error(), part) {
		c.t.Fatalf("%.60q gave %.200q (%v), want an error with %q", args, reply.Raw, err, part)
	}
}

// ExpectNext is Expect for the next reply or message, and sends nothing.
func (c *Conn) ExpectNext(want string) {
	c.t.Helper()
	reply, err := c.Receive()
	if got := Format(reply); err != nil || got != want {
		c.t.Fatalf("read %.200q (%v) from %s, want %.200q", got, err, c.RemoteAddr(), want)
	}
}

// SetAll sets each of the keys to value.
func (c *Conn) SetAll(keys []string, value string) {
	c.t.Helper()
	for _, key := range keys {
		c.Expect("OK", "SET", key, value)
	}
}

// ExpectAll fails the test unless each of the keys has value.
func (c *Conn) ExpectAll(keys []string, value string) {
	c.t.Helper()
	for _, key := range keys {
		c.Expect(value, "GET", key)
	}
}

// Drain flushes, reads n replies and returns the first error among them.
func (c *Conn) Drain(n int) error {
	err := c.Flush()
	for ; n > 0 && err == nil; n-- {
		_, err = c.Receive()
	}
	return err
}

// Format gives a reply without its types: OK, 3, (nil), [message news hello].
func Format(reply resp.Value) string {
	switch reply.Kind {
	case resp.Null:
		return "(nil)"
	case resp.Array, resp.Set, resp.Map, resp.Push:
		items := make([]string, len(reply.Items))
		for i, item := range reply.Items {
			items[i] = Format(item)
		}
		return fmt.Sprint(items)
	default:
		return string(reply.Text)
	}
}
