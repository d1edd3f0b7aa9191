//go:build faults

package cache

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/fault"
	"github.com/flotilla-cache/flotilla/test/harness"
)

var idsOfEachKind = flag.Int64("ids", 200_000, "how many ids of each kind to draw at least")

// drawer draws ids through one node, beside writes that keep the cache evicting.
type drawer struct {
	addr                 string
	sequence, snowflakes []int64
	// highest is the highest id of the sequence that any drawer has been given.
	highest, drawn *atomic.Int64
	// inDoubt counts the requests for one whose replies never came.
	inDoubt int64
}

const pipelineDepth = 500

func (d *drawer) run(ctx context.Context, t *testing.T) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		socket, err := net.Dial("tcp", d.addr)
		if err != nil {
			continue
		}
		for conn := (&harness.Conn{Conn: socket}); err == nil && ctx.Err() == nil; {
			err = d.drawPipeline(t, conn)
		}
		_ = socket.Close()
	}
}

func (d *drawer) drawPipeline(t *testing.T, conn *harness.Conn) error {
	floor := d.highest.Load()
	conn.Send("SET", strconv.Itoa(rand.Int()), strings.Repeat("v", 20_000))
	for _, words := range [][]string{{"ID.NEXT", "orders"}, {"ID.SNOWFLAKE"}} {
		for range pipelineDepth {
			conn.Send(words...)
		}
	}
	d.inDoubt += pipelineDepth
	if err := conn.Drain(1); err != nil {
		return err
	}
	for i := range 2 * pipelineDepth {
		reply, err := conn.Receive()
		if err != nil {
			return err
		}
		id, _ := strconv.ParseInt(string(reply.Text), 10, 64)
		if i >= pipelineDepth {
			d.snowflakes = append(d.snowflakes, id)
			continue
		}
		if id <= floor {
			t.Errorf("the sequence gave %d after %d", id, floor)
		}
		floor, d.sequence, d.inDoubt = id, append(d.sequence, id), d.inDoubt-1
	}
	for seen := d.highest.Load(); seen < floor && !d.highest.CompareAndSwap(seen, floor); {
		seen = d.highest.Load()
	}
	d.drawn.Add(pipelineDepth)
	return nil
}

func TestNoFaultRepeatsAnId(t *testing.T) {
	options := harness.Patient(3, "--maxmemory", "1mb", "--maxmemory-policy", "allkeys-lru")
	options.Binary = harness.FaultyBinary(t)
	cluster, plans := harness.NewCluster(t, options), t.TempDir()
	setClock := func(node *harness.Node, offset time.Duration) {
		check(t, fault.Plan{ClockOffset: offset}.Save(filepath.Join(plans, node.Name)))
	}
	for _, node := range cluster.Nodes {
		setClock(node, 0)
		node.Env = []string{fault.Variable + "=" + filepath.Join(plans, node.Name)}
	}
	cluster.Start()

	var highest, drawn atomic.Int64
	var drawers []*drawer
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	stop := func() { cancel(); running.Wait() }
	defer stop()
	for _, node := range slices.Concat(cluster.Nodes, cluster.Nodes) {
		d := &drawer{addr: node.Addr, highest: &highest, drawn: &drawn}
		drawers = append(drawers, d)
		running.Go(func() { d.run(ctx, t) })
	}
	advance := func() {
		goal := drawn.Load() + *idsOfEachKind/40
		harness.Eventually(t, "more ids", func() error {
			if n := drawn.Load(); n < goal {
				return fmt.Errorf("%d of %d are drawn", n, goal)
			}
			return nil
		})
	}
	round := 0
	for ; round < 4 || drawn.Load() < *idsOfEachKind; round++ {
		victim := cluster.Nodes[round%3]
		if round < 2 {
			victim = cluster.Leader("orders")
		}
		advance()
		setClock(victim, -time.Duration(round+1)*7*time.Second)
		switch round % 4 {
		case 0, 2:
			victim.Kill()
			advance()
		case 1:
			victim.Pause()
			advance()
			victim.Resume()
		case 3:
			cluster.Kill()
		}
		cluster.Start()
		victim.Dial().Expect("OK", "FLUSHALL")
	}
	advance()
	stop()

	var sequence, snowflakes []int64
	var inDoubt int64
	for _, d := range drawers {
		sequence, snowflakes, inDoubt = append(sequence, d.sequence...), append(snowflakes, d.snowflakes...), inDoubt+d.inDoubt
	}
	for kind, ids := range map[string][]int64{"the sequence": sequence, "the snowflakes": snowflakes} {
		if slices.Sort(ids); ids[0] <= 0 || len(slices.Compact(ids)) != len(ids) {
			t.Errorf("among %d ids of %s, from %d, is a duplicate", len(ids), kind, ids[0])
		}
	}
	gaps := cluster.Nodes[0].Dial().Must("ID.PEEK", "orders").Int - int64(len(sequence))
	if gaps < 0 || gaps > inDoubt {
		t.Errorf("%d ids were skipped, and %d replies lost", gaps, inDoubt)
	}
	t.Logf("%d ids and %d snowflakes over %d faults; %d skipped, of %d replies lost", len(sequence), len(snowflakes), round, gaps, inDoubt)
}
