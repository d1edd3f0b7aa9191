package meta

import (
	"context"
	"sync"
)

// maxTasks bounds the requests of other nodes that are served at once.
const maxTasks = 1024

// tasks owns a Cluster's goroutines.
type tasks struct {
	ctx    context.Context // ends at stop
	cancel context.CancelFunc
	slots  chan struct{}

	mu      sync.Mutex // orders start with stop
	running sync.WaitGroup
}

func newTasks() *tasks {
	t := &tasks{slots: make(chan struct{}, maxTasks)}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// start runs task on a goroutine, unless there are too many or stop was called.
func (t *tasks) start(task func(context.Context)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil || len(t.slots) == cap(t.slots) {
		return false
	}
	t.slots <- struct{}{}
	t.running.Go(func() {
		defer func() { <-t.slots }()
		task(t.ctx)
	})
	return true
}

func (t *tasks) stop() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.running.Wait()
}
