// Package deployment tests the container image, docker-compose.yml and the Helm
// chart. A test that needs Docker or Kubernetes runs only against one that a flag names.
package deployment

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const (
	root    = "../.."
	workers = 6
	// pace leaves a small machine time for the containers.
	pace = 20 * time.Millisecond
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// output runs a program at the project's root, and fails the test if it fails.
func output(t *testing.T, words ...string) string {
	t.Helper()
	cmd := harness.Command(words[0], words[1:]...)
	cmd.Dir = root
	text, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%q: %v\n%s%s", words, err, text, failure.Stderr)
	}
	check(t, err)
	return strings.TrimSpace(string(text))
}

// load is a go-redis with default options, whose every reply is checked. In turn each
// worker steps a counter, steps two in a transaction, and writes a new key.
type load struct {
	t       *testing.T
	client  *redis.Client
	workers []*worker
	running sync.WaitGroup
	stopped atomic.Bool
	// failed counts errors, and repeated the commands that applied twice.
	failed, repeated atomic.Int64
	lastError        atomic.Pointer[error]
	longest          atomic.Int64
}

type worker struct {
	*load
	name   string
	counts map[string]int64
	// items are the new keys that were acknowledged.
	items  []string
	rounds atomic.Int64
}

func startLoad(t *testing.T, addr, password string) *load {
	logging.Disable()
	l := &load{t: t, client: redis.NewClient(&redis.Options{Addr: addr, Password: password})}
	t.Cleanup(func() {
		l.stop()
		_ = l.client.Close()
	})
	for i := range workers {
		w := &worker{load: l, name: fmt.Sprint("worker-", i), counts: map[string]int64{}}
		l.workers = append(l.workers, w)
		l.running.Go(w.run)
	}
	l.advance()
	return l
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.running.Wait()
}

func (w *worker) run() {
	for n := 0; !w.stopped.Load(); n++ {
		began := time.Now()
		if err := w.round(context.Background(), n); err != nil {
			w.failed.Add(1)
			w.lastError.Store(&err)
		} else {
			w.rounds.Add(1)
		}
		w.longest.Store(max(w.longest.Load(), int64(time.Since(began))))
		time.Sleep(pace)
	}
}

func (w *worker) round(ctx context.Context, n int) error {
	if err := w.note(w.client.Incr(ctx, fmt.Sprintf("%s:counter:%d", w.name, n%16))); err != nil {
		return err
	}
	pair := w.client.TxPipeline()
	left, right := pair.Incr(ctx, w.name+":left"), pair.Incr(ctx, w.name+":right")
	if _, err := pair.Exec(ctx); err != nil {
		return err
	}
	if left.Val() != right.Val() {
		w.t.Errorf("half a transaction applied: %v, %v", left, right)
	}
	item := fmt.Sprintf("%s:item:%d", w.name, n)
	if err := errors.Join(w.note(left), w.client.Set(ctx, item, item, 0).Err()); err != nil {
		return err
	}
	w.items = append(w.items, item)
	return nil
}

func (w *worker) note(reply *redis.IntCmd) error {
	key := fmt.Sprint(reply.Args()[1])
	switch count, err := reply.Result(); {
	case err != nil:
		return err
	case count <= w.counts[key]:
		w.t.Errorf("a write was lost: %s went from %d to %d", key, w.counts[key], count)
	case count > w.counts[key]+1:
		w.repeated.Add(1)
	}
	w.counts[key] = reply.Val()
	return nil
}

// advance waits until every worker has used each of its counters again.
func (l *load) advance() {
	l.t.Helper()
	var goals []int64
	for _, w := range l.workers {
		goals = append(goals, w.rounds.Load()+20)
	}
	harness.Eventually(l.t, "the load to advance", func() error {
		for i, w := range l.workers {
			if w.rounds.Load() < goals[i] {
				return fmt.Errorf("%s is behind; the last error is %s", w.name, l.describeLastError())
			}
		}
		return nil
	})
}

func (l *load) describeLastError() string {
	if err := l.lastError.Load(); err != nil {
		return (*err).Error()
	}
	return "none"
}

// What a step may do to clients. None may lose a write.
const (
	unnoticed  = true
	noticeable = false
)

func (l *load) step(name string, mustBeUnnoticed bool, do func()) {
	l.t.Helper()
	began := time.Now()
	do()
	l.advance()
	failed, repeated, last := l.failed.Swap(0), l.repeated.Swap(0), l.describeLastError()
	l.lastError.Store(nil)
	l.t.Logf("%s: %v, longest round %v, %d errors (%s), %d repeats", name, time.Since(began).Round(time.Second),
		time.Duration(l.longest.Swap(0)).Round(time.Millisecond), failed, last, repeated)
	if mustBeUnnoticed && failed+repeated > 0 {
		l.t.Errorf("clients noticed: %s", name)
	}
}

// finish looks for every key that was acknowledged.
func (l *load) finish() {
	l.t.Helper()
	l.stop()
	total := 0
	for _, w := range l.workers {
		for keys := range slices.Chunk(w.items, 1000) {
			values, err := l.client.MGet(l.t.Context(), keys...).Result()
			check(l.t, err)
			for i, value := range values {
				if value != keys[i] {
					l.t.Fatalf("a write was lost: %s is %v", keys[i], value)
				}
			}
		}
		total += len(w.items)
	}
	l.t.Logf("all %d acknowledged keys are there", total)
}
