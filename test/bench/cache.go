package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const mebibyte = 1 << 20

func cacheRows(b *bench) {
	const heading = "three nodes, three shards, against one Redis and one Valkey"
	row := func(name string, measure func() string) {
		b.row(heading, name, func() string {
			defer b.close()
			return measure()
		})
	}
	row("resident memory under churn", b.churn)
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu"} {
		row("hits, Zipf, "+policy, func() string { return b.hitRates(policy, false) })
		row("hits, Zipf and scans, "+policy, func() string { return b.hitRates(policy, true) })
	}
	row(fmt.Sprintf("%d keys that expire at once", b.Keys), func() string { return b.massExpiry(b.flotilla(3, 3)) })
}

func idRows(b *bench) {
	systems := once(func() lineup { return b.against(b.flotilla(1, 1), b.plainServer) })
	for _, depth := range []int{16, 64} {
		b.compare("ID.SNOWFLAKE on one node, against INCR on one server that keeps nothing on disk", contest{
			name: fmt.Sprint("ID.SNOWFLAKE P", depth), load: load{commands: script("INCR id"), depth: depth}, systems: systems, target: 1,
			run: func(s *system, l load, length time.Duration, earlier sample) sample {
				if s.cluster != nil {
					l.commands = script("ID.SNOWFLAKE")
				}
				return b.drive(s, l, length, earlier)
			},
		})
	}
}

func (b *bench) bound(s *system, budget int, policy string) {
	b.dial(s).Expect("OK", "CONFIG", "SET", "maxmemory", strconv.Itoa(budget), "maxmemory-policy", policy)
}

// churn writes ten times the budget, a tenth in each size of value. That is
// several times the log after which a shard takes a snapshot.
func (b *bench) churn() string {
	budget := max(b.Keys*128/mebibyte, 1) * mebibyte
	s := b.flotilla(3, 3)
	b.bound(s, budget, "allkeys-lru")
	for phase, sizes := range [][2]int{
		{100, 100}, {8000, 8000}, {300, 300}, {100_000, 100_000}, {16, 30_000}, {1000, 1000}, {mebibyte, mebibyte}, {16, 300_000}, {20_000, 20_000}, {200, 2000},
	} {
		var writers errgroup.Group
		for i, node := range s.cluster.Nodes {
			conn := node.Dial()
			writers.Go(func() error {
				defer conn.Close()
				return writeSizes(conn, fmt.Sprint(phase, ":", i, ":"), budget/len(s.cluster.Nodes), sizes)
			})
		}
		b.check(writers.Wait())
	}
	var peaks []int
	for _, process := range s.processes {
		kibibytes, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(b.readProc(process, "status"))[1])
		b.check(err)
		peaks = append(peaks, kibibytes>>10)
	}
	b.dial(s).Expect("OK", "FLUSHALL")
	time.Sleep(b.restAfterLoad() / 2)
	target := budget/mebibyte*5/4 + 64
	return fmt.Sprintf("peaks of %v MiB with a budget of %d; %d each after FLUSHALL", peaks, budget/mebibyte, b.residentBytes(s)/len(peaks)/mebibyte) +
		verdict(slices.Max(peaks) <= target, fmt.Sprint(target, " MiB"))
}

// writeSizes sets new keys to values whose sizes are spread evenly, on a
// logarithmic scale, between two bounds.
func writeSizes(conn *harness.Conn, prefix string, total int, sizes [2]int) error {
	const pipelineBytes = 256 << 10
	filler := strings.Repeat("v", sizes[1])
	for key := 0; total > 0; {
		first := key
		for end := max(total-pipelineBytes, 0); total > end; key++ {
			size := min(int(float64(sizes[0])*math.Pow(float64(sizes[1])/float64(sizes[0]), rand.Float64())), sizes[1])
			conn.Send("SET", prefix+strconv.Itoa(key), filler[:size])
			total -= size
		}
		if err := conn.Drain(key - first); err != nil {
			return err
		}
	}
	return nil
}

// trace draws the keys that an application asks its cache for.
type trace struct {
	zipf *rand.Zipf
	// The first scanned requests of each period are for keys never seen before.
	period, scanned, requests int
}

func (t *trace) next(keys []string) []string {
	const batch = 500
	for keys = keys[:0]; len(keys) < batch; t.requests++ {
		if t.requests%t.period < t.scanned {
			keys = append(keys, "row:"+padded(t.requests))
		} else {
			keys = append(keys, "key:"+padded(int(t.zipf.Uint64())))
		}
	}
	return keys
}

// replay gives each cache the same requests at the same times, and returns their
// hit rates in percent. A key that is missed is then set.
func (b *bench) replay(t *trace, periods int, conns ...*harness.Conn) []float64 {
	hits, value, start := make([]float64, len(conns)), strings.Repeat("v", valueBytes), t.requests
	var keys []string
	for t.requests < start+periods*t.period {
		keys = t.next(keys)
		for i, conn := range conns {
			for _, key := range keys {
				conn.Send("GET", key)
			}
			b.check(conn.Flush())
			misses := 0
			for _, key := range keys {
				reply, err := conn.Receive()
				if b.check(err); len(reply.Text) == 0 {
					conn.Send("SET", key, value)
					misses++
				}
			}
			b.check(conn.Drain(misses))
			hits[i] += float64(len(keys) - misses)
		}
	}
	for i := range hits {
		hits[i] *= 100 / float64(t.requests-start)
	}
	return hits
}

func (b *bench) hitRates(policy string, scans bool) string {
	t := &trace{zipf: rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 1, uint64(b.Keys)), period: b.Keys / 10}
	if scans {
		t.scanned = t.period / 4
	}
	systems := b.against(b.flotilla(3, 3), b.plainServer)
	var conns []*harness.Conn
	for _, s := range systems {
		b.bound(s, max(b.Keys*8, 4*mebibyte), policy)
		conns = append(conns, b.dial(s))
	}
	b.replay(t, 6, conns...)
	rates := b.replay(t, 5, conns...)
	line := fmt.Sprintf("%.1f%%, Redis %.1f%%, Valkey %.1f%%, holding", rates[0], rates[1], rates[2])
	for _, conn := range conns {
		line += fmt.Sprintf(" %dk", conn.Must("DBSIZE").Int/1000)
	}
	// Two nodes fail in turn, and the first period after each is measured.
	cluster, worst := systems[0].cluster, rates[0]
	for _, victim := range cluster.Nodes[1:] {
		b.leading(cluster, victim)
		victim.Kill()
		worst = min(worst, b.replay(t, 1, conns[0])[0])
		victim.Start()
		cluster.WaitSettled()
	}
	return line + fmt.Sprintf(" keys; %.1f%% after a failover", worst) +
		verdict(rates[0] >= rates[1], "Redis's") + verdict(worst >= rates[0]-2, "2 points")
}
