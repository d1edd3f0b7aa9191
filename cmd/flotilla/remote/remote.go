// Package remote is how the command line talks to a Flotilla node or a Redis. It
// never repeats a command by itself.
package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"
)

const (
	dialTimeout = 10 * time.Second
	// A connection that has been idle for trustedIdleTime is tried before it is used.
	trustedIdleTime = time.Second
	maxIdle         = 64
)

// ErrNil is the error of reading a nil reply as a value.
var ErrNil = redis.ErrNil

// Endpoint says how to reach a server.
type Endpoint struct {
	Addr               string
	Username, Password string
	// TLS is nil for a plain connection.
	TLS *tls.Config
	// Timeout bounds the wait for the replies to a command or a pipeline.
	Timeout time.Duration
}

// Dial returns a connection on which nothing has been said.
func (e Endpoint) Dial(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if e.TLS == nil {
		return dialer.DialContext(ctx, "tcp", e.Addr)
	}
	return (&tls.Dialer{NetDialer: dialer, Config: e.TLS}).DialContext(ctx, "tcp", e.Addr)
}

// Client is safe for concurrent use. Calls that do not overlap share one
// connection, for as long as it lasts.
type Client struct {
	Endpoint
	pool redis.Pool
}

// New returns a client that has yet to connect.
func New(e Endpoint) *Client {
	return &Client{Endpoint: e, pool: redis.Pool{
		MaxIdle: maxIdle,
		DialContext: func(ctx context.Context) (redis.Conn, error) {
			return redis.DialContext(ctx, "tcp", e.Addr, redis.DialUsername(e.Username), redis.DialPassword(e.Password),
				redis.DialContextFunc(func(ctx context.Context, _, _ string) (net.Conn, error) { return e.Dial(ctx) }),
				redis.DialReadTimeout(e.Timeout), redis.DialWriteTimeout(e.Timeout))
		},
		TestOnBorrow: func(conn redis.Conn, used time.Time) (err error) {
			if time.Since(used) > trustedIdleTime {
				_, err = conn.Do("PING")
			}
			return err
		},
	}}
}

// Close closes the connections.
func (c *Client) Close() error { return c.pool.Close() }

// Request is a command's name, which is a string, and its arguments.
type Request []any

// Do sends one command.
func (c *Client) Do(ctx context.Context, request ...any) Reply {
	replies, err := c.Pipeline(ctx, []Request{request})
	if err != nil {
		return Reply{err: err}
	}
	return replies[0]
}

// Pipeline sends commands together. Its error is never one of their replies.
func (c *Client) Pipeline(ctx context.Context, requests []Request) ([]Reply, error) {
	if ctx.Err() != nil || len(requests) == 0 {
		return nil, ctx.Err()
	}
	conn, err := c.pool.GetContext(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	for _, r := range requests {
		if err := conn.Send(r[0].(string), r[1:]...); err != nil {
			return nil, err
		}
	}
	values, err := redis.Values(redis.DoContext(conn, ctx, ""))
	replies := make([]Reply, len(values))
	for i, value := range values {
		replies[i] = replyOf(value)
	}
	return replies, cmp.Or(ctx.Err(), err)
}

// Reply is a server's reply, or the reason why there is none. Its methods fail if
// it is an error, or of another type.
type Reply struct {
	value any
	err   error
}

func replyOf(value any) Reply {
	if refusal, refused := value.(redis.Error); refused {
		return Reply{err: refusal}
	}
	return Reply{value: value}
}

// Err is nil for a nil reply too.
func (r Reply) Err() error { return r.err }

// Text reads a string.
func (r Reply) Text() (string, error) { return redis.String(r.value, r.err) }

// Bytes reads a string.
func (r Reply) Bytes() ([]byte, error) { return redis.Bytes(r.value, r.err) }

// Int64 reads an integer.
func (r Reply) Int64() (int64, error) { return redis.Int64(r.value, r.err) }

// Int64Slice reads an array of integers.
func (r Reply) Int64Slice() ([]int64, error) { return redis.Int64s(r.value, r.err) }

// Texts reads an array of strings.
func (r Reply) Texts() ([]string, error) { return redis.Strings(r.value, r.err) }

// Items reads an array of anything.
func (r Reply) Items() ([]Reply, error) {
	values, err := redis.Values(r.value, r.err)
	items := make([]Reply, len(values))
	for i, value := range values {
		items[i] = replyOf(value)
	}
	return items, err
}

// At returns an element of an array.
func (r Reply) At(i int) Reply {
	values, err := redis.Values(r.value, r.err)
	if i >= len(values) {
		return Reply{err: cmp.Or(err, errors.New("the reply is too short"))}
	}
	return replyOf(values[i])
}

// Fields reads the reply to INFO.
func (r Reply) Fields() (map[string]string, error) {
	text, err := r.Text()
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, found := strings.Cut(line, ":"); found {
			fields[name] = strings.TrimSpace(value)
		}
	}
	return fields, err
}

// IsRefusal reports whether err is an error reply, as opposed to a failed connection.
func IsRefusal(err error) bool { return HasErrorPrefix(err, "") }

// HasErrorPrefix reports whether err is an error reply that starts so, after any "ERR ".
func HasErrorPrefix(err error, prefix string) bool {
	refusal, refused := errors.AsType[redis.Error](err)
	return refused && strings.HasPrefix(strings.TrimPrefix(string(refusal), "ERR "), prefix)
}
