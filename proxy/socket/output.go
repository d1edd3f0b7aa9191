package socket

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/internal/nonblock"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const (
	// MaxUnreadReplyBytes is how much a client may leave unread before its
	// requests wait. Clients write whole pipelines before they read.
	MaxUnreadReplyBytes = 1 << 30
	// MaxUnreadPushBytes is how far a subscriber may fall behind.
	MaxUnreadPushBytes = 32 << 20

	// stallTimeout ends a client that reads nothing while it is waited for.
	stallTimeout = time.Minute
	chunkBytes   = 256 << 10
)

// Reasons for which an Output drops its client.
var (
	ErrSlowSubscriber = errors.New("the client left over 32 MiB of messages unread")
	ErrStalled        = errors.New("the client read none of its replies for a minute")
)

type chunk struct {
	data      []byte
	pushBytes int
}

// Output orders a connection's replies, which come from its own goroutine, and
// its pushes, which come from any.
//
// Whoever has bytes writes them at once, without blocking. Only what the socket
// refuses is queued, for a goroutine that lives until the queue is empty.
// Between Hold and Release pushes wait, so that none overtakes the reply to a
// command that has already run, such as SUBSCRIBE or a tracked read.
type Output struct {
	conn     *net.TCPConn
	direct   *nonblock.Writer
	progress chan struct{} // signals that the queue has shrunk

	mu               sync.Mutex
	pushes           resp.Writer
	holding          bool
	queue            []chunk
	draining         bool
	unread, unpushed int // bytes in queue: all, and those of pushes
	err              error
}

// NewOutput returns an Output that writes to conn.
func NewOutput(conn *net.TCPConn) (*Output, error) {
	direct, err := nonblock.NewWriter(conn)
	return &Output{conn: conn, direct: direct, progress: make(chan struct{}, 1)}, err
}

// Push adds out-of-band messages, which the next Flush or Release sends. It
// never blocks: a client that is too far behind is dropped.
func (o *Output) Push(write func(*resp.Writer)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unpushed+len(o.pushes.Buf) > MaxUnreadPushBytes {
		o.fail(ErrSlowSubscriber)
	}
	if o.err == nil {
		write(&o.pushes)
	}
}

// SetVersion sets the protocol of later pushes.
func (o *Output) SetVersion(version resp.Version) {
	o.Push(func(w *resp.Writer) { w.Version = version })
}

// Flush sends waiting pushes, unless they are held.
func (o *Output) Flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.holding {
		o.pushes.Buf = o.send(o.pushes.Buf, len(o.pushes.Buf))
	}
}

// Hold keeps pushes back until Release.
func (o *Output) Hold() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.holding = true
}

// TakePushes moves the held pushes to the end of replies.
func (o *Output) TakePushes(replies *resp.Writer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	replies.Raw(o.pushes.Buf)
	o.pushes.Rewind(0)
}

// Send sends and empties replies. It waits while the client is too far behind.
func (o *Output) Send(replies *resp.Writer) error {
	o.mu.Lock()
	replies.Buf = o.send(replies.Buf, 0)
	return o.unlockBelow(MaxUnreadReplyBytes)
}

// Release is Send, followed by the held pushes. It ends the Hold.
func (o *Output) Release(replies *resp.Writer) error {
	o.mu.Lock()
	o.holding = false
	replies.Raw(o.pushes.Buf)
	replies.Buf = o.send(replies.Buf, len(o.pushes.Buf))
	o.pushes.Rewind(0)
	return o.unlockBelow(MaxUnreadReplyBytes)
}

// Drain waits until the socket has taken everything.
func (o *Output) Drain() error {
	o.mu.Lock()
	return o.unlockBelow(0)
}

// Unread returns the number of bytes that wait for the client to read.
func (o *Output) Unread() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.unread + len(o.pushes.Buf)
}

func (o *Output) unlockBelow(limit int) error {
	defer o.mu.Unlock()
	for o.unread > limit && o.err == nil {
		o.mu.Unlock()
		select {
		case <-o.progress:
			o.mu.Lock()
		case <-time.After(stallTimeout):
			o.mu.Lock()
			o.fail(ErrStalled)
		}
	}
	return o.err
}

// send takes data, and returns an empty buffer to use in its place.
func (o *Output) send(data []byte, pushBytes int) []byte {
	unsent := data
	if len(data) > 0 && !o.draining && o.err == nil {
		unsent = o.direct.Write(data)
	}
	if len(unsent) > 0 && o.err == nil {
		o.enqueue(unsent, min(pushBytes, len(unsent)))
	}
	if cap(data) >= chunkBytes && len(unsent) > 0 || cap(data) > 4*chunkBytes {
		return nil
	}
	return data[:0]
}

// enqueue keeps data itself if it is large, and a copy if not.
func (o *Output) enqueue(data []byte, pushBytes int) {
	o.unread += len(data)
	o.unpushed += pushBytes
	if len(data) >= chunkBytes {
		o.queue = append(o.queue, chunk{data, pushBytes})
	} else {
		if len(o.queue) == 0 || len(o.queue[len(o.queue)-1].data) >= chunkBytes {
			o.queue = append(o.queue, chunk{})
		}
		last := &o.queue[len(o.queue)-1]
		last.data, last.pushBytes = append(last.data, data...), last.pushBytes+pushBytes
	}
	if !o.draining {
		o.draining = true
		go o.drain()
	}
}

// drain ends when the queue is empty or the connection closed.
func (o *Output) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 && o.err == nil {
		next := o.queue[0]
		o.queue[0], o.queue = chunk{}, o.queue[1:]
		o.mu.Unlock()
		err := o.write(next.data)
		o.mu.Lock()
		o.unread -= len(next.data)
		o.unpushed -= next.pushBytes
		if err != nil {
			o.fail(err)
		}
		o.signal()
	}
	o.draining = false
}

func (o *Output) write(data []byte) error {
	for len(data) > 0 {
		n, err := o.conn.Write(data[:min(len(data), chunkBytes)])
		if err != nil {
			return err
		}
		data = data[n:]
		o.signal()
	}
	return nil
}

func (o *Output) signal() {
	select {
	case o.progress <- struct{}{}:
	default:
	}
}

func (o *Output) fail(err error) {
	if o.err == nil {
		o.err, o.queue, o.pushes.Buf = err, nil, nil
		// Close waits for a write in progress to notice, which takes no lock of ours.
		_ = o.conn.Close()
	}
}

// Drop closes the connection, for a reason that later calls return.
func (o *Output) Drop(reason error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.fail(reason)
}
