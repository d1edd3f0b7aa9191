package access

import (
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

var (
	connections = flag.Int("connections", 300, "how many connections TestConnectionsLeaveNothingBehind opens at once")
	overload    = flag.Duration("overload", 2*time.Second, "how long TestOverloadSlowsClientsDown lasts")
)

// gauge reads a metric of a node.
func gauge(t *testing.T, node *harness.Node, name string) int {
	t.Helper()
	body, err := node.Get("/metrics")
	check(t, err)
	match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(body)
	if match == nil {
		t.Fatalf("/metrics has no %s", name)
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	check(t, err)
	return int(value)
}

func goroutines(t *testing.T, node *harness.Node) int { return gauge(t, node, "go_goroutines") }

// usedMiB is the memory that the Go runtime has from the system and has not given back.
func usedMiB(t *testing.T, node *harness.Node) int {
	return (gauge(t, node, "go_memstats_sys_bytes") - gauge(t, node, "go_memstats_heap_released_bytes")) / mebibyte
}

func TestConnectionsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	node := startNode(t, "--max-client-memory", clientMemory)
	node.Dial().Must("SET", "value", strings.Repeat("x", 1000))
	before := goroutines(t, node)
	for round := range 4 {
		conns := make([]*harness.Conn, *connections)
		for i := range conns {
			conns[i] = node.Dial()
			conns[i].Send("INCR", "count")
			for range 20 {
				conns[i].Send("GET", "value")
			}
			check(t, conns[i].Flush())
		}
		for _, conn := range conns {
			check(t, conn.Drain(21))
		}
		burst, idle := usedMiB(t, node), 0
		// An idle connection holds its stack and its least buffer, well under 40 KiB.
		harness.Eventually(t, "the burst's memory to be given back", func() error {
			if idle = usedMiB(t, node); idle > 128+len(conns)*40>>10 {
				time.Sleep(time.Second) // or asking would keep the node from being idle
				return fmt.Errorf("%d MiB are in use", idle)
			}
			return nil
		})
		t.Logf("round %d: %d connections, %d goroutines, %d MiB after the burst and then %d", round, len(conns), goroutines(t, node), burst, idle)
		for _, conn := range conns {
			check(t, conn.Close())
		}
		harness.Eventually(t, "the goroutines to end", func() error {
			if now := goroutines(t, node); now > before+5 {
				return fmt.Errorf("%d are left, from %d", now, before)
			}
			return nil
		})
	}
	node.Dial().Expect(strconv.Itoa(4**connections), "GET", "count")
}

// The clients send without pause, and read at a fixed low rate. So they always
// ask for far more than they get, on any machine, and the test needs little CPU.
func TestOverloadSlowsClientsDown(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Patient(3, "--max-client-memory", "128mb", "--log-retention", "4mb"))
	keys, node, value := cluster.WaitSettled().Keys("key"), cluster.Nodes[0], strings.Repeat("x", 2000)
	other := node.Dial()
	var pipeline strings.Builder
	for _, key := range keys {
		other.Must("SET", key, value)
		fmt.Fprintf(&pipeline, "SET %s %s\r\nINCR %[1]s:count\r\n%[3]s", key, value, strings.Repeat("GET "+key+"\r\n", 50))
	}
	var stop atomic.Bool
	var received atomic.Int64
	var clients sync.WaitGroup
	for range 24 {
		conn := node.Dial()
		clients.Go(func() {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(conn, pipeline.String())
			}
		})
		clients.Go(func() {
			defer conn.Close()
			for buffer := make([]byte, 32<<10); !stop.Load(); time.Sleep(100 * time.Millisecond) {
				n, err := conn.Read(buffer)
				if received.Add(int64(n)); err != nil {
					t.Errorf("a client that kept reading was dropped: %v", err)
					return
				}
			}
		})
	}
	var memory, tasks []int
	for range 20 {
		time.Sleep(*overload / 20)
		other.Expect("OK", "SET", "served", "yes")
		memory, tasks = append(memory, usedMiB(t, node)), append(tasks, goroutines(t, node))
	}
	stop.Store(true)
	clients.Wait()
	t.Logf("%d MiB of replies were read; MiB in use: %v; goroutines: %v", received.Load()/mebibyte, memory, tasks)
	if slices.Max(memory) > 512 || slices.Max(tasks) > tasks[0]+100 {
		t.Errorf("MiB in use were %v, and goroutines %v", memory, tasks)
	}
}
