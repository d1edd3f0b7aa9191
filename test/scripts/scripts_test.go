// Package scripts tests, on real clusters, how scripts are limited and stopped.
package scripts

import (
	"errors"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const runaway = `redis.call('SET', KEYS[1], 'written') while true do redis.call('GET', KEYS[#KEYS]) end`

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want %q", err, want)
	}
}

func start(t *testing.T, conn *harness.Conn, args ...string) {
	t.Helper()
	conn.Send(args...)
	if err := conn.Flush(); err != nil {
		t.Fatal(err)
	}
}

func awaitBusy(t *testing.T, conn *harness.Conn) {
	t.Helper()
	harness.Eventually(t, "BUSY", func() error {
		_, err := conn.Do("PING")
		if reply, _ := errors.AsType[harness.ReplyError](err); reply.Code() != "BUSY" {
			return errors.New("PING is answered")
		}
		return nil
	})
}

func TestAnOverdueScriptCanBeKilledFromAnyNode(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	keys := cluster.WaitSettled().Keys("job")
	runner, other := cluster.Nodes[0].Dial(), cluster.Nodes[1].Dial()
	runner.Expect("OK", "CONFIG", "SET", "lua-time-limit", "10")
	runner.Expect("[busy-reply-threshold 10]", "CONFIG", "GET", "busy-reply-threshold")
	runner.Must("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('spin', function(KEYS) "+runaway+" end)")
	for _, c := range []struct {
		killer, wrongKiller string
		command             []string
	}{
		{"SCRIPT", "FUNCTION", []string{"EVAL", runaway, "1", keys[2]}},
		{"SCRIPT", "FUNCTION", []string{"EVAL", runaway, "2", keys[2], keys[0]}},
		{"FUNCTION", "SCRIPT", []string{"FCALL", "spin", "1", keys[2]}},
	} {
		start(t, runner, c.command...)
		awaitBusy(t, other)
		_, err := other.Do(c.wrongKiller, "KILL")
		expectError(t, err, "You can only call "+c.killer+" KILL")
		if stats := harness.Format(other.Must("FUNCTION", "STATS")); strings.Contains(stats, "name spin") != (c.killer == "FUNCTION") {
			t.Errorf("FUNCTION STATS gave %s during %s", stats, c.command[0])
		}
		other.Expect("OK", c.killer, "KILL")
		_, err = runner.Receive()
		expectError(t, err, "killed by user")
		for _, conn := range []*harness.Conn{runner, other} {
			harness.Eventually(t, "the end of BUSY", func() error { _, err := conn.Do("PING"); return err })
		}
		other.Expect("0", "EXISTS", keys[2])
	}
	_, err := other.Do("SCRIPT", "KILL")
	expectError(t, err, "NOTBUSY")

	// The notice of a node that has died lapses.
	start(t, runner, "EVAL", "while true do end", "0")
	awaitBusy(t, other)
	cluster.Nodes[0].Kill()
	harness.Eventually(t, "the end of BUSY", func() error { _, err := other.Do("PING"); return err })
}

// A client that gave up first would be told UNCERTAIN, and not why.
func TestARunawayScriptIsDroppedBeforeItsClientGivesUp(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Options{Nodes: 1, Flags: []string{"--request-timeout", "4s"}})
	conn := cluster.Nodes[0].Dial()
	conn.Must("SETRANGE", "large", "1000000", "x")
	_, err := conn.Do("EVAL", `redis.call('SET', KEYS[1], 1) while true do redis.call('BITCOUNT', 'large') end`, "1", "k")
	expectError(t, err, "passed its time limit")
	conn.Expect("0", "EXISTS", "k")
}

func TestScriptShowGivesTheSource(t *testing.T) {
	t.Parallel()
	conn := harness.StartCluster(t, harness.Patient(1)).Nodes[0].Dial()
	digest := harness.Format(conn.Must("SCRIPT", "LOAD", "return 7"))
	conn.Expect("return 7", "SCRIPT", "SHOW", strings.ToUpper(digest))
	conn.Expect("OK", "SCRIPT", "FLUSH")
	_, err := conn.Do("SCRIPT", "SHOW", digest)
	expectError(t, err, "NOSCRIPT")
}

func TestAFullClusterRefusesBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	conn := harness.StartCluster(t, harness.Patient(1)).Nodes[0].Dial()
	conn.Expect("OK", "CONFIG", "SET", "maxmemory", "1")
	for _, command := range [][]string{
		{"SET", "k", "v"},
		{"EVAL", "#!lua\nreturn 1", "0"},
		{"FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('f', function() end)"},
	} {
		_, err := conn.Do(command...)
		expectError(t, err, "OOM")
	}
	conn.Expect("1", "EVAL", "#!lua flags=no-writes\nreturn 1", "0")
	conn.Expect("OK", "MULTI")
	_, err := conn.Do("SET", "k", "v")
	expectError(t, err, "OOM")
	_, err = conn.Do("EXEC")
	expectError(t, err, "EXECABORT")
	conn.Expect("OK", "CONFIG", "SET", "maxmemory", "0")
	conn.Expect("1", "EVAL", "#!lua\nreturn 1", "0")
}
