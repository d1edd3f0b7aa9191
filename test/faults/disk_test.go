//go:build faults

package faults

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/fault"
	"github.com/flotilla-cache/flotilla/test/harness"
)

// These tests give one fault each the time to run its course, and check what an
// operator sees. The load's check then shows that nothing acknowledged was lost.
func onThreeNodes() setup {
	return setup{seed: 1, nodes: 3, workloads: "counters|lists", flags: []string{"--request-timeout", "60s"}}
}

func TestPowerLossOnAllNodes(t *testing.T) {
	t.Parallel()
	underLoad(t, onThreeNodes(), func(r *run) {
		for range 2 {
			(&round{run: r, spared: r.Nodes}).blackout()()
			r.advance()
		}
	})
}

func TestDamagedReplicaSaysSoAndIsRebuilt(t *testing.T) {
	t.Parallel()
	underLoad(t, onThreeNodes(), func(r *run) {
		status := r.WaitSettled()
		for range 40 { // enough for every shard to have a snapshot
			check(t, r.writeEverywhere(r.Nodes[0], status, 10<<10))
		}
		for i, suffix := range []string{".snapshot", ".log"} {
			node := r.Nodes[i]
			path := ""
			for {
				node.Terminate()
				if path = r.flipBit(node, suffix); path != "" {
					break
				}
				r.start(node)
				r.WaitSettled()
			}
			r.start(node)
			node.AwaitLog(path+" is damaged", 1)
			r.WaitSettled()
		}
		r.Nodes[2].Kill() // the two rebuilt replicas must now serve
		r.advance()
		r.start(r.Nodes[2])
	})
}

// writeEverywhere overwrites one key in each shard, and returns the first error.
func (r *run) writeEverywhere(through *harness.Node, status harness.Status, size int) error {
	conn := through.Dial()
	defer conn.Close()
	for _, key := range status.Keys("filler") {
		conn.Send("SET", key, strings.Repeat("x", size))
	}
	return conn.Drain(len(status.Shards))
}

func TestFailingAndHungDisksAreOnlyAPause(t *testing.T) {
	t.Parallel()
	underLoad(t, onThreeNodes(), func(r *run) {
		for i, disk := range []fault.Disk{fault.Failing, fault.Hung} {
			node := r.Nodes[i+1]
			r.setDisk(disk, node)
			r.awaitTakeOver(node)
			r.advance()
			if disk == fault.Failing {
				node.AwaitLog("input/output error", 1)
			}
			r.setDisk(fault.Healthy, node)
			r.WaitSettled()
		}
	})
}

func TestFullDisksRefuseWritesServeReadsAndRecover(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, "--log-retention", "1mb", "--request-timeout", "60s")
	status, conn := f.WaitSettled(), f.Nodes[0].Dial()
	kept, filler := status.Keys("kept"), strings.Repeat("x", 4<<10)
	conn.Expect("OK", "MSET", kept[0], "a", kept[1], "b")
	conn.Expect("OK", "SET", "brief", "life", "EX", "100")
	f.setDisk(fault.Full, f.Nodes...)
	acknowledged := map[string]int{}
	for _, key := range status.Keys("filler") {
		reply, err := conn.Do("APPEND", key, filler)
		for ; err == nil && reply.Int < 64<<20; reply, err = conn.Do("APPEND", key, filler) {
			acknowledged[key] = int(reply.Int)
		}
		if err == nil || !strings.HasPrefix(err.Error(), "MISCONF the disks of most replicas of this shard are full") {
			t.Fatalf("after %d bytes, APPEND gave %v", acknowledged[key], err)
		}
	}
	for _, node := range f.Nodes {
		node.AwaitLog("no space left on device", 1)
		f.setClock(node, time.Hour)
	}
	for _, words := range []command{{"MSET", kept[0], "x", kept[1], "y"}, {"RENAME", kept[0], kept[1]}, {"EVAL", "return redis.call('DEL', KEYS[1])", "1", kept[0]}} {
		if _, err := conn.Do(words...); outcomeOf(err) != notApplied || !strings.HasPrefix(err.Error(), "MISCONF") {
			t.Fatalf("%v gave %v", words, err)
		}
	}
	for _, node := range f.Nodes {
		reader := node.Dial()
		reader.Expect("[a b]", "MGET", kept[0], kept[1])
		reader.Expect("a", "EVAL", "return redis.call('GET', KEYS[1])", "1", kept[0])
		reader.Send("SET", kept[0], "x")
		reader.Send("GET", kept[0])
		if err := reader.Drain(1); outcomeOf(err) != notApplied {
			t.Fatalf("SET gave %v", err)
		}
		if reply, err := reader.Receive(); err != nil || harness.Format(reply) != "a" {
			t.Fatalf("the GET behind a refused SET gave %q, %v", reply.Raw, err)
		}
	}
	harness.Eventually(t, "a key to expire", func() error {
		if got := harness.Format(conn.Must("GET", "brief")); got != "(nil)" {
			return errors.New(got)
		}
		return nil
	})

	f.setDisk(fault.Healthy, f.Nodes...)
	for key, length := range acknowledged {
		harness.Eventually(t, "writes to be taken", func() error {
			_, err := conn.Do("APPEND", key, "!")
			return err
		})
		conn.Expect(fmt.Sprint(length+1), "STRLEN", key)
	}
	f.WaitSettled()
}

func TestDisksThatFillUnderLoadLoseNothing(t *testing.T) {
	t.Parallel()
	underLoad(t, onThreeNodes(), func(r *run) {
		status := r.WaitSettled()
		r.setDisk(fault.Full, r.Nodes[1])
		for range 40 { // more than is left of any log
			check(t, r.writeEverywhere(r.Nodes[0], status, 4<<10))
		}
		r.Nodes[1].AwaitLog("no space left on device", 1)
		r.advance()
		r.setDisk(fault.Full, r.Nodes...)
		harness.Eventually(t, "the load to be refused", func() error {
			if r.writeEverywhere(r.Nodes[0], status, 4<<10) == nil || r.histories["counters"].count(notApplied) == 0 {
				return errors.New("it is not")
			}
			return nil
		})
		r.setDisk(fault.Healthy, r.Nodes...)
	})
}
