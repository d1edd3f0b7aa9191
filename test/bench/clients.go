package main

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/test/harness"
)

// sender returns a function that queues the pipeline, with its placeholders
// replaced as valkey-benchmark would.
func (l load) sender(conn *harness.Conn, pipeline [][]string) func() {
	value, keys := strings.Repeat("x", l.dataSize()), max(l.keys, 1)
	var words []string
	return func() {
		first := padded(rand.IntN(keys))
		for _, command := range pipeline {
			words = append(words[:0], command...)
			for i, word := range words {
				if word == "__data__" {
					words[i] = value
				} else if prefix, found := strings.CutSuffix(word, "__rand_int__"); found {
					words[i] = prefix + padded(rand.IntN(keys))
				} else if prefix, found := strings.CutSuffix(word, "__rand_1st__"); found {
					words[i] = prefix + first
				}
			}
			conn.Send(words...)
		}
	}
}

// inspect sends a load's commands once more and looks into the replies.
// valkey-benchmark counts a miss, or an error inside EXEC's reply, as work done.
func (b *bench) inspect(s *system, l load) {
	conn := b.dial(s)
	defer conn.Close()
	l.sender(conn, l.commands)()
	b.check(conn.Flush())
	for _, command := range l.commands {
		reply, err := conn.Receive()
		if b.check(err); isHollow(reply) {
			b.Fatalf("%.60q at %s gave %.200q", command, s.addr, reply.Raw)
		}
	}
}

func isHollow(reply resp.Value) bool {
	empty := reply.Kind == resp.Array && len(reply.Items) == 0
	return empty || reply.Kind == resp.Null || reply.Kind == resp.Error || slices.ContainsFunc(reply.Items, isHollow)
}

// driveToLastReply is drive with clients of our own. valkey-benchmark stops a
// pipeline's clock at its first reply, which leaves out the wait at a barrier.
func (b *bench) driveToLastReply(s *system, l load, length time.Duration, _ sample) sample {
	clients, pipeline := make([]timings, l.clientCount()), l.pipeline(s)
	var running errgroup.Group
	start := time.Now()
	for i := range clients {
		conn := b.dial(s)
		send := l.sender(conn, pipeline)
		running.Go(func() error {
			defer conn.Close()
			return clients[i].repeat(start, length, send, func() error { return conn.Drain(len(pipeline)) })
		})
	}
	b.check(running.Wait())
	return sampleOf(l, clients...)
}

// timings are those of one client's pipelines.
type timings struct {
	millis []float64
	sent   int
	// elapsed runs to the last pipeline that is in millis.
	elapsed time.Duration
}

// repeat times the first exchange, and all others that finish within length. A
// later one may have waited at a barrier for writes that no longer come.
func (t *timings) repeat(start time.Time, length time.Duration, queue func(), exchange func() error) error {
	for t.sent == 0 || time.Since(start) < length {
		queue()
		t.sent++
		began := time.Now()
		if err := exchange(); err != nil {
			return err
		}
		if elapsed := time.Since(start); t.sent == 1 || elapsed < length {
			t.millis, t.elapsed = append(t.millis, time.Since(began).Seconds()*1e3), elapsed
		}
	}
	return nil
}

func sampleOf(l load, clients ...timings) (result sample) {
	var millis []float64
	for _, t := range clients {
		result.commands += float64(t.sent * l.perPipeline())
		result.perSecond += float64(len(t.millis)*l.perPipeline()) / t.elapsed.Seconds()
		millis = append(millis, t.millis...)
	}
	result.p99Millis = p99(millis)
	return result
}

func p99(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)*99/100] }

// queue has each client push a job and block for an answer, which comes from
// one of as many blocked workers. Only the clients' commands are counted.
func (b *bench) queue() contest {
	runs := 0 // each has keys of its own, out of reach of the last one's workers
	return contest{
		name: "a queue with blocked workers", load: load{depth: 1},
		run: func(s *system, l load, length time.Duration, earlier sample) sample {
			runs++
			l.commands = script("LPUSH jobs%d __data__; BRPOP answers%[1]d 0", runs)
			work := script("BRPOP jobs%d 0; LPUSH answers%[1]d __data__", runs)
			var workers sync.WaitGroup
			defer workers.Wait()
			for range l.clientCount() {
				conn := b.dial(s)
				defer conn.Close()
				send := l.sender(conn, work)
				workers.Go(func() {
					for err := error(nil); err == nil; err = conn.Drain(len(work)) {
						send()
					}
				})
			}
			return b.driveToLastReply(s, l, length, earlier)
		},
	}
}

// broadcast has one client publish a pipeline, and wait until every subscriber
// has all of it.
func (b *bench) broadcast(subscribers int) contest {
	const depth = 16
	channel := fmt.Sprint("news", subscribers)
	var batch resp.Writer
	for range depth {
		batch.Array(3)
		for _, word := range []string{"message", channel, strings.Repeat("x", valueBytes)} {
			batch.BulkString(word)
		}
	}
	audiences := map[*system][]*harness.Conn{}
	return contest{
		name: fmt.Sprintf("PUBLISH P%d, delivered to %d", depth, subscribers),
		load: load{commands: script("PUBLISH %s __data__", channel), depth: depth},
		prepare: func(s *system) {
			for range subscribers {
				conn := b.dial(s)
				conn.Must("SUBSCRIBE", channel)
				audiences[s] = append(audiences[s], conn)
			}
		},
		run: func(s *system, l load, length time.Duration, _ sample) sample {
			publisher := b.dial(s)
			var t timings
			b.check(t.repeat(time.Now(), length, l.sender(publisher, l.pipeline(s)), func() error {
				if err := publisher.Drain(depth); err != nil {
					return err
				}
				return receiveAll(audiences[s], batch.Buf)
			}))
			return sampleOf(l, t)
		},
		verify: func(s *system) {
			b.dial(s).Expect(strconv.Itoa(subscribers), "PUBLISH", channel, "end")
			for _, conn := range audiences[s] {
				_ = conn.Close()
			}
		},
	}
}

// receiveAll reads want from each connection, without the cost of parsing it.
func receiveAll(conns []*harness.Conn, want []byte) error {
	got, deadline := make([]byte, len(want)), time.Now().Add(harness.Patience)
	for _, conn := range conns {
		if err := conn.SetReadDeadline(deadline); err != nil {
			return err
		}
		if _, err := io.ReadFull(conn, got); err != nil {
			return err
		}
		if !bytes.Equal(got, want) {
			return fmt.Errorf("a subscriber received %.200q", got)
		}
	}
	return nil
}
