package socket

import (
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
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

	// maxGuestBytes is the same for a client that has not authenticated, and
	// tightBytes for one that reads, while the budget is tight.
	maxGuestBytes = 16 << 10
	tightBytes    = 64 << 10
	// deafTimeout without progress shows a client that will read only once it has
	// written its whole pipeline. Waiting for that one would be a deadlock.
	deafTimeout = 3 * time.Second
	// retryInterval is how often a blocked write is tried anyway. The kernel wakes a
	// writer only once much of its buffer is free, which hides a slow reader's progress.
	retryInterval = 500 * time.Millisecond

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
	// Sending, if set before any use, is told the size of all that goes to the client.
	Sending func(bytes int)

	conn     *net.TCPConn
	direct   *nonblock.Writer
	account  *account
	progress chan struct{} // signals that the queue has shrunk
	deaf     atomic.Bool

	mu               sync.Mutex
	sealer           *nonblock.Sealer // nil without TLS
	pushes           resp.Writer
	holding, guest   bool
	charged          int
	queue            []chunk
	draining         bool
	unread, unpushed int // bytes in queue: all, and those of pushes
	err              error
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
		if o.pushes.Buf == nil {
			o.pushes.Buf = takeBuffer()
		}
		write(&o.pushes)
		o.charge()
	}
}

// SetGuest says whether the client has yet to authenticate.
func (o *Output) SetGuest(guest bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.guest = guest
}

// Busy reports whether the connection is between Hold and Release.
func (o *Output) Busy() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.holding
}

// SetVersion sets the protocol of later pushes.
func (o *Output) SetVersion(version resp.Version) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pushes.Version = version
}

// Flush sends waiting pushes, unless they are held.
func (o *Output) Flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.holding {
		o.pushes.Buf = o.send(o.pushes.Buf, len(o.pushes.Buf))
		o.clearPushes()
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
	o.clearPushes()
}

// Send sends and empties replies. It waits while the client is too far behind.
func (o *Output) Send(replies *resp.Writer) error {
	o.mu.Lock()
	replies.Buf = o.send(replies.Buf, 0)
	return o.unlockWithRoom()
}

// SendWith is Send followed by one more reply, of which it copies only what the
// socket does not take at once.
func (o *Output) SendWith(replies *resp.Writer, reply []byte) error {
	o.mu.Lock()
	if replies.Buf = o.send(replies.Buf, 0); o.sealer == nil && !o.draining && o.err == nil {
		unsent := o.direct.Write(reply)
		o.count(len(reply) - len(unsent))
		reply = unsent
	}
	replies.Raw(reply)
	replies.Buf = o.send(replies.Buf, 0)
	return o.unlockWithRoom()
}

// Release is Send, followed by the held pushes. It ends the Hold.
func (o *Output) Release(replies *resp.Writer) error {
	o.mu.Lock()
	o.holding = false
	replies.Raw(o.pushes.Buf)
	replies.Buf = o.send(replies.Buf, len(o.pushes.Buf))
	o.clearPushes()
	return o.unlockWithRoom()
}

// Drain ends the output, and waits until the socket has taken everything.
func (o *Output) Drain() error {
	o.mu.Lock()
	if o.sealer != nil && o.err == nil {
		end, _ := o.sealer.SealEnd(nil) // without it the client sees a plain end
		o.sendRaw(end, 0)
	}
	return o.unlockBelow(0)
}

// Unread returns the number of bytes that wait for the client to read.
func (o *Output) Unread() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.unread + len(o.pushes.Buf)
}

func (o *Output) unlockWithRoom() error {
	for o.unread > tightBytes && !o.deaf.Load() && o.err == nil && o.account.Tight() {
		o.deaf.Store(!o.awaitProgress(deafTimeout))
	}
	if o.guest {
		return o.unlockBelow(maxGuestBytes)
	}
	return o.unlockBelow(MaxUnreadReplyBytes)
}

func (o *Output) unlockBelow(limit int) error {
	defer o.mu.Unlock()
	for o.unread > limit && o.err == nil {
		if !o.awaitProgress(stallTimeout) {
			o.fail(ErrStalled)
		}
	}
	return o.err
}

func (o *Output) awaitProgress(timeout time.Duration) bool {
	o.mu.Unlock()
	defer o.mu.Lock()
	select {
	case <-o.progress:
		return true
	case <-time.After(timeout):
		return false
	}
}

func (o *Output) charge() { o.account.set(&o.charged, (o.unread+len(o.pushes.Buf))&^(minInputBytes-1)) }

func (o *Output) clearPushes() {
	if o.pushes.Buf != nil {
		giveBuffer(o.pushes.Buf)
		o.pushes.Buf = nil
		o.charge()
	}
}

// buffers lends memory for pushes and for TLS, so that idle clients hold none.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

func takeBuffer() []byte { return (*buffers.Get().(*[]byte))[:0] }

func giveBuffer(buf []byte) {
	if cap(buf) <= 4*chunkBytes {
		buffers.Put(&buf)
	}
}

func (o *Output) count(bytes int) {
	if o.Sending != nil {
		o.Sending(bytes)
	}
}

// send takes data, and returns an empty buffer to use in its place.
func (o *Output) send(data []byte, pushBytes int) []byte {
	o.count(len(data))
	if o.sealer == nil || len(data) == 0 || o.err != nil {
		return o.sendRaw(data, pushBytes)
	}
	sealed, err := o.sealer.Seal(slices.Grow(takeBuffer(), len(data)+len(data)/512+64), data)
	if err != nil {
		o.fail(err)
	}
	if giveBuffer(o.sendRaw(sealed, pushBytes)); cap(data) > 4*chunkBytes {
		return nil
	}
	return data[:0]
}

func (o *Output) sendRaw(data []byte, pushBytes int) []byte {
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
	o.charge()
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
		o.charge()
		if err != nil {
			o.fail(err)
		}
		signal(o.progress)
	}
	o.draining = false
	_ = o.conn.SetWriteDeadline(time.Time{})
}

func (o *Output) write(data []byte) error {
	for len(data) > 0 {
		_ = o.conn.SetWriteDeadline(time.Now().Add(retryInterval))
		n, err := o.conn.Write(data[:min(len(data), chunkBytes)])
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		if data = data[n:]; n > 0 {
			o.deaf.Store(false)
			signal(o.progress)
		}
	}
	return nil
}

func (o *Output) fail(err error) {
	if o.err == nil {
		o.err, o.queue, o.pushes.Buf = err, nil, nil
		// Close waits for a write in progress to notice, which takes no lock of ours.
		_ = o.conn.Close()
		o.account.close()
	}
}

// Drop closes the connection, for a reason that later calls return.
func (o *Output) Drop(reason error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.fail(reason)
}
