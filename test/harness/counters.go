package harness

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// CounterDepth is how many INCRs of each key a client puts in one pipeline.
const CounterDepth = 8

// ErrMiscount reports an INCR that did not step its counter by exactly one: a
// write was lost or applied twice.
var ErrMiscount = errors.New("miscount")

// Counters is a load of clients that pipeline INCR, each on keys of its own in
// every shard, and check every reply. A client stops at its first error.
type Counters struct {
	t       T
	clients []*counterClient
	running sync.WaitGroup
	stop    atomic.Bool
}

// Tally is what a load saw.
type Tally struct {
	// Acknowledged is the last value of each key that a client was told.
	Acknowledged map[string]int64
	// Longest is the longest time from sending a pipeline to its last reply.
	Longest time.Duration
	// Errors has one error for each client that met one.
	Errors []error
}

type counterClient struct {
	conn      *Conn
	keys      []string
	values    []int64
	longest   time.Duration
	pipelines atomic.Int64
	err       atomic.Pointer[error]
}

// StartCounters starts clients on each of the nodes, on new keys that start with
// prefix, and waits until all have had replies.
func StartCounters(t T, status Status, prefix string, nodes []*Node, clientsPerNode int) *Counters {
	t.Helper()
	load := &Counters{t: t}
	t.Cleanup(load.running.Wait) // runs after the connections have been closed
	for _, node := range nodes {
		for i := range clientsPerNode {
			keys := status.Keys(fmt.Sprintf("%s:%s:%d", prefix, node.Name, i))
			client := &counterClient{conn: node.Dial(), keys: keys, values: make([]int64, len(keys))}
			load.clients = append(load.clients, client)
			load.running.Go(func() { client.run(&load.stop) })
		}
	}
	load.Advance()
	return load
}

func (c *counterClient) run(stop *atomic.Bool) {
	for !stop.Load() {
		start := time.Now()
		if err := c.pipeline(); err != nil {
			c.err.Store(&err)
			return
		}
		c.longest = max(c.longest, time.Since(start))
		c.pipelines.Add(1)
	}
}

func (c *counterClient) pipeline() error {
	commands := CounterDepth * len(c.keys)
	for i := range commands {
		c.conn.Send("INCR", c.keys[i%len(c.keys)])
	}
	if err := c.conn.Flush(); err != nil {
		return err
	}
	for i := range commands {
		k := i % len(c.keys)
		reply, err := c.conn.Receive()
		if err != nil {
			return fmt.Errorf("INCR %s: %w", c.keys[k], err)
		}
		if reply.Int != c.values[k]+1 {
			return fmt.Errorf("%w: INCR %s gave %q after %d", ErrMiscount, c.keys[k], reply.Raw, c.values[k])
		}
		c.values[k]++
	}
	return nil
}

// Advance waits until every client has completed pipelines that it sent after
// the call, and fails the test if one has met an error.
func (c *Counters) Advance() {
	c.t.Helper()
	for _, client := range c.clients {
		goal := client.pipelines.Load() + 3
		Eventually(c.t, "replies to "+client.keys[0], func() error {
			if err := client.err.Load(); err != nil {
				c.t.Fatalf("%v", *err)
			}
			if left := goal - client.pipelines.Load(); left > 0 {
				return fmt.Errorf("%d pipelines are unanswered", left)
			}
			return nil
		})
	}
}

// Stop lets each client finish its pipeline.
func (c *Counters) Stop() Tally {
	c.stop.Store(true)
	c.running.Wait()
	tally := Tally{Acknowledged: map[string]int64{}}
	for _, client := range c.clients {
		_ = client.conn.Close()
		for i, key := range client.keys {
			tally.Acknowledged[key] = client.values[i]
		}
		tally.Longest = max(tally.Longest, client.longest)
		if err := client.err.Load(); err != nil {
			tally.Errors = append(tally.Errors, *err)
		}
	}
	return tally
}

// Finish is Stop, and fails the test if a client met an error.
func (c *Counters) Finish() Tally {
	c.t.Helper()
	tally := c.Stop()
	must(c.t, errors.Join(tally.Errors...))
	return tally
}
