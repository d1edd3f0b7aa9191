package clients

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// worker is a client that writes keys of every shard and reads each back.
type worker interface {
	// progress counts the rounds so far, or says why there will be no more.
	progress() (int, error)
	Kill()
}

// disrupt takes a cluster through a rebalance and a failover, and after each
// step waits for every worker to get on.
func disrupt(t *testing.T, cluster *harness.Cluster, workers map[string]worker) {
	t.Helper()
	for _, w := range workers {
		defer w.Kill() // before the nodes go, for which it would wait
	}
	advance := func(when string) {
		t.Helper()
		for name, w := range workers {
			start, _ := w.progress()
			harness.Eventually(t, name+" to get on "+when, func() error {
				rounds, err := w.progress()
				if err != nil {
					t.Fatalf("%s, %s: %v", name, when, err)
				} else if rounds < start+2 {
					return errors.New("it has not")
				}
				return nil
			})
		}
	}
	advance("at first")
	cluster.Add().StartWithDiscovery()
	if status := cluster.WaitSettled(); len(status.Shards) != 4 {
		t.Fatalf("the new node got no shard: %+v", status)
	}
	advance("after the rebalance")

	// The Sentinel clients' primary leads a shard too, and is everybody's seed.
	var port string
	harness.Eventually(t, "a primary", func() error {
		reply, err := harness.Dial(t, cluster.Nodes[0].Discovery.Sentinel).Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "app")
		if err == nil {
			port = string(reply.Items[1].Text)
		}
		return err
	})
	victim := cluster.Nodes[slices.IndexFunc(cluster.Nodes, func(n *harness.Node) bool { return n.Addr == "127.0.0.1:"+port })]
	victim.Kill()
	advance("after the failover")
	victim.StartWithDiscovery()
	cluster.WaitSettled()
	advance("after the return")
}

func startForDiscovery(t *testing.T) (cluster *harness.Cluster, seeds, sentinels []string) {
	t.Helper()
	cluster = harness.StartClusterWithDiscovery(t, harness.Patient(3, "--password", "word"))
	for _, node := range cluster.Nodes {
		seeds, sentinels = append(seeds, node.Discovery.Cluster), append(sentinels, node.Discovery.Sentinel)
	}
	return cluster, seeds, sentinels
}

const keysPerRound = 16

type goWorker struct {
	rounds  atomic.Int64
	failure atomic.Pointer[error]
	stopped atomic.Bool
	running sync.WaitGroup
}

func (w *goWorker) Kill() {
	w.stopped.Store(true)
	w.running.Wait()
}

func (w *goWorker) progress() (int, error) {
	if err := w.failure.Load(); err != nil {
		return 0, *err
	}
	return int(w.rounds.Load()), nil
}

// startWorker repeats write, which returns what a key holds after it, until it is killed.
func startWorker(name string, write func(key, value string) (string, error)) worker {
	w := new(goWorker)
	w.running.Go(func() {
		for ; !w.stopped.Load(); time.Sleep(20 * time.Millisecond) {
			value := strconv.FormatInt(w.rounds.Load(), 10)
			for i := range keysPerRound {
				if got, err := write(fmt.Sprint(name, i), value); got != value {
					w.failure.Store(new(fmt.Errorf("wrote %s and read %q: %w", value, got, err)))
					return
				}
			}
			w.rounds.Add(1)
		}
	})
	return w
}

func TestGoRedisFindsItsWayThroughARebalanceAndAFailover(t *testing.T) {
	t.Parallel()
	cluster, seeds, sentinels := startForDiscovery(t)
	// Its timeouts are for a busy machine. Its retries are the defaults. The cluster
	// client dials a dead leader until it reloads the slots, which no server can prompt.
	byCluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: seeds, Password: "word", ReadTimeout: time.Minute, ClusterStateReloadInterval: time.Second})
	bySentinel := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "app", SentinelAddrs: sentinels, Password: "word", ReadTimeout: time.Minute})
	ctx, workers := t.Context(), map[string]worker{}
	for name, client := range map[string]redis.UniversalClient{"cluster": byCluster, "sentinel": bySentinel} {
		t.Cleanup(func() { _ = client.Close() })
		workers[name] = startWorker(name, func(key, value string) (string, error) {
			for {
				got, err := "", client.Set(ctx, key, value, 0).Err()
				if err == nil {
					got, err = client.Get(ctx, key).Result()
				}
				if name != "cluster" || !errors.Is(err, syscall.ECONNREFUSED) {
					return got, err
				}
			}
		})
	}
	disrupt(t, cluster, workers)
	harness.Eventually(t, "the nodes' sizes to add up", func() error {
		byCluster.ReloadState(ctx)
		if size, err := byCluster.DBSize(ctx).Result(); size != 2*keysPerRound {
			return fmt.Errorf("DBSIZE is %d: %w", size, err)
		}
		return nil
	})
}
