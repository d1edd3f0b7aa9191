//go:build frameworks

package frameworks

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const jobs = 300

// trial is a cluster with default flags. A framework uses its first node, and
// counts each run of job n in field n of the hash "ran".
type trial struct {
	*testing.T
	cluster *harness.Cluster
	addr    string
}

func begin(t *testing.T) trial {
	cluster := harness.StartCluster(t, harness.Options{})
	return trial{t, cluster, cluster.Nodes[0].Addr}
}

func (t trial) start(program string, args ...string) *harness.Process {
	_, port, _ := net.SplitHostPort(t.addr)
	cmd := harness.Command(program, args...)
	cmd.Env = append(cmd.Env, "PORT="+port, "JOBS="+strconv.Itoa(jobs))
	return harness.Start(t, program, cmd)
}

func (t trial) killMidway() {
	conn := t.cluster.Nodes[0].Dial()
	harness.Eventually(t, "some jobs to run", func() error {
		if ran := conn.Must("HLEN", "ran").Int; ran < jobs/5 {
			return fmt.Errorf("%d have", ran)
		}
		return nil
	})
	t.cluster.Nodes[1].Kill()
	if ran := conn.Must("HLEN", "ran").Int; ran == jobs {
		t.Fatal("every job had run before the node was killed")
	}
}

func (t trial) expectEachJobRanOnce() {
	conn := t.cluster.Nodes[2].Dial()
	for n := range jobs {
		conn.Expect("1", "HGET", "ran", strconv.Itoa(n))
	}
}

// see follows a producer, which checks its jobs' results, to its end.
func (t trial) see(producer *harness.Process) {
	t.killMidway()
	if code := producer.Wait(); code != 0 {
		t.Fatalf("the producer exited with %d", code)
	}
	t.expectEachJobRanOnce()
}

func TestBullMQ(t *testing.T) {
	trial := begin(t)
	trial.see(trial.start("node", "bullmq.js"))
}

func TestCelery(t *testing.T) {
	trial := begin(t)
	worker := trial.start("celery", "--app", "celery_jobs", "worker", "--concurrency", "2")
	trial.see(trial.start("python", "celery_jobs.py"))
	worker.Terminate()
}

func TestRQ(t *testing.T) {
	trial := begin(t)
	worker := trial.start("rq", "worker", "--url", "redis://"+trial.addr, "--quiet", "high", "low")
	trial.see(trial.start("python", "rq_jobs.py"))
	worker.Terminate()
}

// TestRedsync takes job numbers from a counter that only the lock protects.
func TestRedsync(t *testing.T) {
	const clients = 4
	trial, ctx := begin(t), context.Background()
	client := redis.NewClient(&redis.Options{Addr: trial.addr})
	defer client.Close()
	locks := redsync.New(goredis.NewPool(client))
	var working errgroup.Group
	for range clients {
		working.Go(func() error {
			mutex := locks.NewMutex("turn", redsync.WithExpiry(time.Minute), redsync.WithTries(1e6), redsync.WithRetryDelay(time.Millisecond))
			for range jobs / clients {
				if err := runUnderLock(ctx, client, mutex); err != nil {
					return err
				}
			}
			return nil
		})
	}
	trial.killMidway()
	if err := working.Wait(); err != nil {
		t.Fatal(err)
	}
	trial.expectEachJobRanOnce()
}

func runUnderLock(ctx context.Context, client *redis.Client, mutex *redsync.Mutex) error {
	if err := mutex.Lock(); err != nil {
		return err
	}
	next, err := client.IncrBy(ctx, "next", 0).Result()
	if err != nil {
		return err
	}
	if err := client.HIncrBy(ctx, "ran", fmt.Sprint(next), 1).Err(); err != nil {
		return err
	}
	if err := client.Set(ctx, "next", next+1, 0).Err(); err != nil {
		return err
	}
	_, err = mutex.Unlock()
	return err
}
