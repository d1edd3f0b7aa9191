package deployment

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// go-redis resends a single command that meets the end of its connection, but not a transaction.
func TestAStoppingNodeCutsOffNoTransaction(t *testing.T) {
	cluster := harness.StartCluster(t, harness.Options{Flags: []string{"--request-timeout", "60s"}})
	var service atomic.Pointer[harness.Node]
	service.Store(cluster.Nodes[0])
	client := redis.NewClient(&redis.Options{
		ReadTimeout: harness.Patience,
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, service.Load().Addr)
		},
	})
	defer client.Close()

	var running sync.WaitGroup
	var stopped atomic.Bool
	var done atomic.Int64
	stop := func() { stopped.Store(true); running.Wait() }
	defer stop()
	for range workers {
		running.Go(func() {
			for ; !stopped.Load(); done.Add(1) {
				transaction := client.TxPipeline()
				transaction.Incr(t.Context(), "counter")
				if _, err := transaction.Exec(t.Context()); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	advance := func() {
		goal := done.Load() + 20*workers
		harness.Eventually(t, "more transactions", func() error {
			if done.Load() < goal && !t.Failed() {
				return errors.New("too few are done")
			}
			return nil
		})
	}
	advance()
	service.Store(cluster.Nodes[1])
	advance()
	cluster.Nodes[0].Terminate()
	advance()
	stop()
	if count, err := client.Get(t.Context(), "counter").Int64(); err != nil || count != done.Load() {
		t.Errorf("the counter is %d (%v) after %d transactions", count, err, done.Load())
	}
}
