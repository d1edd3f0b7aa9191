package test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// eachNodeInTurn runs fault against each node of a settled cluster, while
// clients of the other nodes count. They must see no error and no miscount.
func eachNodeInTurn(t *testing.T, fault func(*harness.Cluster, *harness.Node, *harness.Counters)) {
	cluster := harness.StartCluster(t, harness.Patient(3))
	for _, victim := range cluster.Nodes {
		status := cluster.WaitSettled()
		t.Logf("the victim is %s, and the leaders are %v", victim.Name, status.Leaders())
		load := harness.StartCounters(t, status, "without-"+victim.Name, cluster.Others(victim), 2)
		fault(cluster, victim, load)
		cluster.Start()
		load.Advance()
		expectCounters(t, victim.Dial(), load.Finish(), 0)
	}
}

// expectOnlyLostConnections fails on any error but a connection that ended
// between two replies.
func expectOnlyLostConnections(t *testing.T, tally harness.Tally) {
	t.Helper()
	for _, err := range tally.Errors {
		if errors.Is(err, harness.ErrMiscount) || errors.Is(err, harness.ErrTorn) || harness.ErrorCode(err) != "" {
			t.Fatal(err)
		}
	}
}

func TestKillingANodeIsOnlyAPause(t *testing.T) {
	t.Parallel()
	eachNodeInTurn(t, func(_ *harness.Cluster, victim *harness.Node, load *harness.Counters) {
		victim.Kill()
		load.Advance()
	})
}

func TestAFrozenNodeIsOnlyAPauseAndServesNoStaleRead(t *testing.T) {
	t.Parallel()
	eachNodeInTurn(t, func(cluster *harness.Cluster, victim *harness.Node, load *harness.Counters) {
		status := cluster.WaitSettled()
		keys := status.Keys("fresh")
		own := harness.StartCounters(t, status, "frozen", []*harness.Node{victim}, 2)
		var readers []*harness.Conn
		for _, key := range keys {
			reader := victim.Dial()
			reader.Expect("OK", "SET", key, "stale")
			reader.Expect("stale", "GET", key)
			readers = append(readers, reader)
		}

		victim.Pause()
		load.Advance()
		cluster.Others(victim)[0].Dial().SetAll(keys, "fresh")
		// These reads wait in the victim's sockets, so it meets them before it
		// can have heard that it leads no more.
		for i, reader := range readers {
			reader.Send("GET", keys[i])
			check(t, reader.Flush())
		}
		victim.Resume()
		for _, reader := range readers {
			reader.ExpectNext("fresh")
		}
		own.Advance()
		expectCounters(t, victim.Dial(), own.Finish(), 0)
	})
}

func TestSIGTERMHandsOverAndAnswersWhatItBegan(t *testing.T) {
	t.Parallel()
	eachNodeInTurn(t, func(cluster *harness.Cluster, victim *harness.Node, load *harness.Counters) {
		own := harness.StartCounters(t, cluster.WaitSettled(), "leaving", []*harness.Node{victim}, 4)
		idle := victim.Dial()
		idle.Expect("PONG", "PING")
		victim.Terminate()
		load.Advance()

		tally := own.Stop()
		expectOnlyLostConnections(t, tally)
		expectCounters(t, cluster.Others(victim)[0].Dial(), tally, 0)
	})
}

func TestAllNodesAreKilledAndReturnElsewhere(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Patient(3, "--log-retention", "1mb"))
	for _, life := range []string{"first", "second"} {
		load := harness.StartCounters(t, cluster.WaitSettled(), life, cluster.Nodes, 4)
		for range 10 {
			load.Advance()
		}
		cluster.Kill()
		tally := load.Stop()
		for _, err := range tally.Errors {
			if errors.Is(err, harness.ErrMiscount) {
				t.Fatal(err)
			}
		}
		for _, node := range cluster.Nodes {
			node.Readdress()
		}
		cluster.Start()
		for _, node := range cluster.Nodes {
			expectCounters(t, node.Dial(), tally, harness.CounterDepth)
		}
	}
}

func TestWithoutAMajorityCommandsFailTruthfullyAndThenRecover(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Options{Flags: []string{"--request-timeout", "1s"}})
	status := cluster.WaitSettled()
	survivor := cluster.Nodes[0]
	conn := survivor.Dial()
	for _, node := range cluster.Others(survivor) {
		node.Kill()
	}

	// Commands behind a failed one fail with it. If each waited for a timeout of
	// its own, this pipeline would outlast the test.
	var keys []string
	for i := range 1000 {
		keys = append(keys, status.Shards[i%len(status.Shards)].Key(fmt.Sprint("doubtful", i)))
		conn.Send("INCR", keys[i])
	}
	check(t, conn.Flush())
	mayBe := map[string][]string{"UNAVAILABLE": {"(nil)"}, "UNCERTAIN": {"(nil)", "1"}}
	codes := make([]string, len(keys))
	for i, key := range keys {
		reply, err := conn.Receive()
		if codes[i] = harness.ErrorCode(err); mayBe[codes[i]] == nil {
			t.Fatalf("INCR %s without a majority gave %q, %v", key, reply.Raw, err)
		}
	}
	harness.Eventually(t, "reads to be refused, once the leases are over", func() error {
		for _, key := range status.Keys("read") {
			conn.Send("GET", key)
		}
		check(t, conn.Flush())
		var served error
		for range status.Shards {
			if _, err := conn.Receive(); err == nil {
				served = errors.New("a read was served")
			} else if harness.ErrorCode(err) != "UNAVAILABLE" {
				t.Fatalf("a read, which changes nothing, gave %v", err)
			}
		}
		return served
	})
	conn.Expect("PONG", "PING")

	cluster.Nodes[1].Start()
	for _, key := range status.Keys("again") {
		untilAvailable(t, conn, "SET", key, "1")
	}
	for i, key := range keys {
		if value := untilAvailable(t, conn, "GET", key); !slices.Contains(mayBe[codes[i]], value) {
			t.Fatalf("%s is %s after %s", key, value, codes[i])
		}
	}
}

// untilAvailable repeats a command for as long as it times out.
func untilAvailable(t *testing.T, conn *harness.Conn, args ...string) (reply string) {
	t.Helper()
	harness.Eventually(t, "a majority", func() error {
		value, err := conn.Do(args...)
		if code := harness.ErrorCode(err); err != nil && code != "UNAVAILABLE" && code != "UNCERTAIN" {
			t.Fatalf("%q: %v", args, err)
		}
		reply = harness.Format(value)
		return err
	})
	return reply
}
