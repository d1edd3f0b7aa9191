package migrate

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/internal/scratch"
)

const (
	acknowledgeInterval = time.Second
	// reconnectLimit is how long a source may be out of reach.
	reconnectLimit = 30 * time.Second
)

// replica takes one server's snapshot, and perhaps its writes from then on.
type replica struct {
	*server
	snapshot *snapshot
	backlog  *backlog
	// received and applied are offsets in the server's stream of writes.
	received, applied atomic.Int64
	// advanced asks for applied to be reported.
	advanced  chan struct{}
	receiving sync.WaitGroup
}

// replicate returns once it has the snapshot. If the job follows, the server's writes
// go to the backlog until ctx ends. The caller closes r in any case, after ctx has ended.
func (j *job) replicate(ctx context.Context, r *replica, read *atomic.Int64) error {
	l, err := dialLink(ctx, r.Endpoint)
	if err != nil {
		return r.blame(suggestScan(err))
	}
	l.count = read
	at, err := l.fetch(func(in *bufio.Reader) (err error) {
		r.snapshot, err = j.checkStream(in)
		return err
	})
	if err != nil || !j.holding {
		l.close()
		return r.blame(cmp.Or(ctx.Err(), suggestScan(err)))
	}
	file, err := scratch.File(j.TempDir)
	if err != nil {
		return err
	}
	r.backlog, r.advanced = newBacklog(file), make(chan struct{}, 1)
	r.received.Store(at.offset)
	r.applied.Store(at.offset)
	r.receiving.Go(func() { r.backlog.finish(r.blame(j.receive(ctx, r, l, at.history))) })
	return nil
}

func suggestScan(err error) error {
	if isRefusal(err) {
		return fmt.Errorf("it refuses replication (%w): copy it with --scan", err)
	}
	return err
}

func (r *replica) close() {
	r.receiving.Wait()
	if r.snapshot != nil {
		r.snapshot.close()
	}
	if r.backlog != nil {
		_ = r.backlog.file.Close()
	}
}

// receive fills the backlog, over as many connections as it takes.
func (j *job) receive(ctx context.Context, r *replica, l *link, history string) error {
	for {
		broke, err := r.drain(l)
		if err != nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		j.Progress.say(fmt.Sprintf("Lost the source %s (%v). Reconnecting.", r.Addr, broke))
		if l, history, err = r.reconnect(ctx, history); err != nil {
			return err
		}
	}
}

// drain returns why the link broke, or else the backlog's error.
func (r *replica) drain(l *link) (broke, err error) {
	defer l.close()
	done := make(chan struct{})
	defer close(done)
	go r.acknowledge(l, done)
	for buf := make([]byte, bufferBytes); broke == nil && err == nil; {
		var n int
		n, broke = l.in.Read(buf)
		n, err = r.backlog.Write(buf[:n])
		r.received.Add(int64(n))
	}
	return broke, err
}

// acknowledge reports what the cluster has, not what has been received, so that
// WAIT on the source means what it says.
func (r *replica) acknowledge(l *link, done <-chan struct{}) {
	for l.send("REPLCONF", "ACK", strconv.FormatInt(r.applied.Load(), 10)) == nil {
		select {
		case <-done:
			return
		case <-r.advanced:
		case <-time.After(acknowledgeInterval):
		}
	}
}

func (r *replica) reconnect(ctx context.Context, history string) (*link, string, error) {
	for giveUp := time.Now().Add(reconnectLimit); ; {
		l, err := dialLink(ctx, r.Endpoint)
		if err == nil {
			var renamed string
			if renamed, err = l.resume(position{history, r.received.Load()}); err == nil {
				return l, renamed, nil
			}
			l.close()
		}
		if errors.Is(err, errForgotten) || time.Now().After(giveUp) {
			return nil, "", err
		}
		if err := pause(ctx, retryPause); err != nil {
			return nil, "", err
		}
	}
}

// latestOffset asks the server how far its stream goes now.
func (r *replica) latestOffset(ctx context.Context) (int64, error) {
	info, err := r.Do(ctx, "INFO", "replication").Fields()
	offset, malformed := strconv.ParseInt(info["master_repl_offset"], 10, 64)
	return offset, r.blame(cmp.Or(err, malformed))
}

// await waits until the stream has been applied up to offset.
func (r *replica) await(ctx context.Context, offset int64) error {
	for r.applied.Load() < offset {
		if err := pause(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
