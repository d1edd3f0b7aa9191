package migrate

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
	"github.com/flotilla-cache/flotilla/internal/rdb"
)

const (
	batchCommands = 1024
	batchBytes    = 1 << 20
	// connections each have a batch in flight, which the cluster logs together.
	connections = 8

	// retryLimit is how long the cluster may be unavailable.
	retryLimit = time.Minute
	retryPause = 200 * time.Millisecond
)

type request = remote.Request

// lane holds the commands that may share a batch. A pipeline that mixed SET and
// RESTORE would be cut at each change, as RESTORE can wake a blocked client.
type lane struct {
	db      int
	command string
}

type batch struct {
	requests []request
	bytes    int
}

// writer writes keys, in no particular order. One goroutine uses it.
type writer struct {
	*job
	ctx     context.Context
	sending *errgroup.Group
	batches map[lane]*batch
}

// write returns once all that fill has put is acknowledged.
func (j *job) write(ctx context.Context, fill func(*writer) error) error {
	w := &writer{job: j, batches: map[lane]*batch{}}
	w.sending, w.ctx = errgroup.WithContext(ctx)
	w.sending.SetLimit(connections)
	err := fill(w)
	for l := range w.batches {
		if err == nil {
			err = w.flush(l)
		}
	}
	if failure := w.sending.Wait(); failure != nil {
		return failure
	}
	return err
}

// put writes a key, and keeps nothing of r.
func (w *writer) put(r *rdb.Record) error {
	if w.holding {
		r = w.held.postponeRecord(r)
	} else if r.Deadline != 0 && r.Deadline < time.Now().UnixMilli() {
		w.expired.Add(1)
		return nil
	}
	key := string(r.Name)
	switch kind := r.Type.Kind(r.Version); {
	case kind == rdb.String:
		set := request{"SET", key, string(r.Text), "PXAT", r.Deadline}
		if r.Deadline == 0 {
			set = set[:3]
		}
		return w.add(lane{r.DB, "SET"}, len(key)+len(r.Text), set)
	case w.isLarge(r):
		return w.putInPieces(r)
	default:
		return w.add(lane{r.DB, "RESTORE"}, len(key)+len(r.Body), request{"RESTORE", key, r.Deadline, r.Payload(), "REPLACE", "ABSTTL"})
	}
}

func (w *writer) add(l lane, size int, r request) error {
	b := w.batches[l]
	if b == nil {
		b = new(batch)
		w.batches[l] = b
	}
	if b.requests, b.bytes = append(b.requests, r), b.bytes+size; len(b.requests) < batchCommands && b.bytes < batchBytes {
		return nil
	}
	return w.flush(l)
}

func (w *writer) flush(l lane) error {
	requests := w.batches[l].requests
	delete(w.batches, l)
	w.sending.Go(func() error {
		err := w.sendSurely(w.ctx, l.db, requests)
		if err == nil && l != (lane{}) {
			w.keys.Add(int64(len(requests)))
		}
		return err
	})
	return w.ctx.Err()
}

// sendSurely is send for requests that do no harm twice.
func (j *job) sendSurely(ctx context.Context, db int, requests []request) error {
	return persist(ctx, func() error { return j.send(ctx, db, requests) })
}

// send sends requests that change the target, once, and returns the first failure.
func (j *job) send(ctx context.Context, db int, requests []request) error {
	j.written.Store(true)
	_, err := j.ask(ctx, db, requests, "")
	return err
}

// ask returns the target's replies, and fails on any error that does not start with
// harmless, if that is set.
func (j *job) ask(ctx context.Context, db int, requests []request, harmless string) ([]remote.Reply, error) {
	replies, err := exchange(ctx, j.target, db, requests)
	for i, reply := range replies {
		if err := reply.Err(); err != nil && (harmless == "" || !remote.HasErrorPrefix(err, harmless)) {
			return nil, fmt.Errorf("%.60q failed: %w", requests[i][:min(2, len(requests[i]))], err)
		}
	}
	return replies, err
}

// exchange sends requests to a database, as one pipeline.
func exchange(ctx context.Context, client *remote.Client, db int, requests []request) ([]remote.Reply, error) {
	replies, err := client.Pipeline(ctx, append([]request{{"SELECT", db}}, requests...))
	if err != nil {
		return nil, err
	}
	return replies[1:], replies[0].Err()
}

// persist repeats try while the cluster is unavailable.
func persist(ctx context.Context, try func() error) error {
	var giveUp time.Time
	for {
		err := try()
		if err == nil || remote.IsRefusal(err) && !remote.HasErrorPrefix(err, "UNAVAILABLE") && !remote.HasErrorPrefix(err, "UNCERTAIN") {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(retryLimit)
		} else if time.Now().After(giveUp) {
			return err
		}
		if err := pause(ctx, retryPause); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}
