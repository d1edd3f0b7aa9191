package monitoring

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// info returns the fields of INFO.
func info(conn *harness.Conn, sections ...string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(harness.Format(conn.Must(append([]string{"INFO"}, sections...)...))) {
		if name, value, found := strings.Cut(strings.TrimSpace(line), ":"); found {
			fields[name] = value
		}
	}
	return fields
}

// matchInfo compares fields with patterns.
func matchInfo(conn *harness.Conn, want map[string]string) error {
	got := info(conn, "all")
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if !regexp.MustCompile("^" + want[name] + "$").MatchString(got[name]) {
			return fmt.Errorf("%s is %q, want %q", name, got[name], want[name])
		}
	}
	return nil
}

func awaitInfo(t *testing.T, conn *harness.Conn, want map[string]string) {
	t.Helper()
	harness.Eventually(t, "INFO to agree", func() error { return matchInfo(conn, want) })
}

func commandStat(calls, rejected, failed int) string {
	return fmt.Sprintf(`calls=%d,usec=\d+,usec_per_call=[\d.]+,rejected_calls=%d,failed_calls=%d`, calls, rejected, failed)
}

// watched is a cluster with a connection to each node, and a key in each shard.
type watched struct {
	*harness.Cluster
	a, b, c *harness.Conn
	keys    []string
}

func TestMonitoringCommandsCoverTheWholeCluster(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	keys := cluster.WaitSettled().Keys("key")
	for _, test := range []struct {
		name string
		run  func(*testing.T, watched)
	}{
		{"commands", testCommandCounts}, {"scripts", testScriptCounts}, {"clients", testClientCounts}, {"keys", testKeyCounts},
		{"slowlog", testSlowLog}, {"latency", testLatency}, {"monitor", testMonitor}, {"pause", testPause},
		{"no-touch", testNoTouch},
		{"restart", testCountsSurviveARestart},
	} {
		t.Run(test.name, func(t *testing.T) {
			dial := func(i int) *harness.Conn { return harness.Dial(t, cluster.Nodes[i].Addr) }
			w := watched{cluster, dial(0), dial(1), dial(2), keys}
			w.a.Expect("OK", "FLUSHALL")
			w.a.Expect("OK", "CONFIG", "RESETSTAT")
			test.run(t, w)
		})
	}
}

// configure sets a parameter, and waits until every node has it.
func (w watched) configure(t *testing.T, name, value string) {
	t.Helper()
	w.a.Expect("OK", "CONFIG", "SET", name, value)
	for _, conn := range []*harness.Conn{w.b, w.c} {
		harness.Eventually(t, name+" to spread", func() error {
			if got := harness.Format(conn.Must("CONFIG", "GET", name).Items[1]); got != value {
				return fmt.Errorf("it is %s", got)
			}
			return nil
		})
	}
}

func testCommandCounts(t *testing.T, w watched) {
	for _, key := range w.keys {
		w.a.Send("SET", key, "text")
		w.a.Send("GET", key)
		w.a.Send("PUBLISH", "news", key)
	}
	check(t, w.a.Drain(9))
	w.b.ExpectError("WRONGTYPE", "LPUSH", w.keys[0], "x")
	w.b.ExpectError("wrong number", "GET")
	w.b.ExpectError("unknown command", "NONSENSE")
	w.b.ExpectError("out of range", "SELECT", "99")
	for _, args := range [][]string{{"MULTI"}, {"INCR", w.keys[1]}, {"GET", "missing"}, {"PING"}, {"EXEC"}} {
		w.b.Must(args...)
	}
	check(t, matchInfo(w.c, map[string]string{
		"cmdstat_set": commandStat(3, 0, 0), "cmdstat_get": commandStat(4, 1, 0), "cmdstat_publish": commandStat(3, 0, 0),
		"cmdstat_lpush": commandStat(1, 0, 1), "cmdstat_select": commandStat(1, 0, 1), "cmdstat_incr": commandStat(1, 0, 1),
		"cmdstat_multi": commandStat(1, 0, 0), "cmdstat_exec": commandStat(1, 0, 0), "cmdstat_ping": commandStat(1, 0, 0),
		"errorstat_ERR": "count=4", "errorstat_WRONGTYPE": "count=1", "total_error_replies": "5", "total_commands_processed": "17",
		"keyspace_hits": "3", "keyspace_misses": "1", "rdb_changes_since_last_save": "3",
		"latency_percentiles_usec_set": `p50=[\d.]+,p99=[\d.]+,p99.9=[\d.]+`, "total_net_input_bytes": `[1-9]\d\d`,
		"total_net_output_bytes": `[1-9]\d\d`,
	}))
	w.b.Expect("OK", "CONFIG", "RESETSTAT")
	check(t, matchInfo(w.c, map[string]string{"cmdstat_set": "", "errorstat_ERR": "", "keyspace_hits": "0", "total_commands_processed": "1"}))
	if usual, asked := info(w.a), info(w.a, "CommandStats", "cpu"); usual["cmdstat_info"] != "" || usual["role"] != "master" ||
		asked["cmdstat_info"] == "" || asked["used_cpu_sys"] == "" || asked["role"] != "" {
		t.Errorf("INFO gave %v, and with two sections %v", usual, asked)
	}
}

func testScriptCounts(t *testing.T, w watched) {
	// It starts in one shard, and has to run again across two.
	w.a.Must("EVAL", "redis.call('INCR', KEYS[1]); redis.pcall('LPOP', KEYS[1]); return redis.call('INCR', ARGV[1])", "1", w.keys[0], w.keys[1])
	w.b.ExpectError("WRONGTYPE", "EVAL", "return redis.call('LPOP', KEYS[1])", "1", w.keys[0])
	w.b.ExpectError("odd", "EVAL", "return redis.error_reply('odd:#\\255 code')", "0")
	check(t, matchInfo(w.c, map[string]string{
		"cmdstat_eval": commandStat(3, 0, 2), "cmdstat_incr": commandStat(2, 0, 0), "cmdstat_lpop": commandStat(2, 0, 2),
		"errorstat_WRONGTYPE": "count=2", "errorstat_odd___": "count=1", "total_error_replies": "3",
	}))
}

func testClientCounts(t *testing.T, w watched) {
	w.a.Send("BLPOP", "queue", "0")
	check(t, w.a.Flush())
	w.b.Must("WATCH", "key")
	w.b.Must("CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", "a")
	w.b.Must("SUBSCRIBE", "news")
	awaitInfo(t, w.c, map[string]string{
		"connected_clients": "3", "blocked_clients": "1", "watching_clients": "1", "pubsub_clients": "1", "pubsub_channels": "1",
		"tracking_clients": "1", "tracking_total_prefixes": "1",
	})
	w.c.Expect("1", "RPUSH", "queue", "job")
	w.a.ExpectNext("[queue job]")
	check(t, w.b.Close())
	awaitInfo(t, w.c, map[string]string{
		"connected_clients": "2", "blocked_clients": "0", "watching_clients": "0", "pubsub_clients": "0", "tracking_clients": "0",
		"cmdstat_blpop": commandStat(1, 0, 0),
	})
}

func testKeyCounts(t *testing.T, w watched) {
	const valueBytes = 1 << 20
	w.a.SetAll(w.keys, strings.Repeat("v", valueBytes))
	w.a.Expect("OK", "SET", "brief", "v", "PX", "1")
	w.a.Expect("OK", "SET", "lasting", "v", "EX", "1000")
	awaitInfo(t, w.b, map[string]string{"db0": "keys=4,expires=1,.*", "expired_keys": "1"})
	if used, _ := strconv.Atoi(info(w.b)["used_memory"]); used < 3*valueBytes || used > 5*valueBytes {
		t.Errorf("three values of 1 MiB, on three replicas each, count as %d bytes", used)
	}
	if stats := harness.Format(w.c.Must("MEMORY", "STATS")); !strings.Contains(stats, "keys.count 4 ") {
		t.Errorf("MEMORY STATS gave %s", stats)
	}
}

// slowCommands returns the arguments of the slow log's entries, newest first.
func slowCommands(t *testing.T, conn *harness.Conn) (commands []string) {
	t.Helper()
	entries := conn.Must("SLOWLOG", "GET", "-1").Items
	for i, entry := range entries {
		if i > 0 && entry.Items[0].Int != entries[i-1].Items[0].Int-1 {
			t.Errorf("the ids do not count down: %s", harness.Format(entry))
		}
		commands = append(commands, harness.Format(entry.Items[3]))
	}
	return commands
}

func testSlowLog(t *testing.T, w watched) {
	w.configure(t, "slowlog-max-len", "4")
	w.configure(t, "slowlog-log-slower-than", "0")
	w.a.Expect("OK", "SET", "key", strings.Repeat("v", 130))
	w.b.Expect("OK", "AUTH", "default", "secret")
	w.c.Expect("(nil)", "GET", "other")
	w.a.Expect("4", "SLOWLOG", "LEN")
	want := []string{"[SLOWLOG LEN]", "[GET other]", "[AUTH (redacted) (redacted)]", "[SET key " + strings.Repeat("v", 128) + "... (2 more bytes)]"}
	if got := slowCommands(t, w.b); !slices.Equal(got, want) {
		t.Errorf("the log has %q, want %q", got, want)
	}

	// No command on the busiest machine takes an hour, and waiting is not slowness.
	w.configure(t, "slowlog-log-slower-than", "3600000000")
	w.b.Expect("OK", "SLOWLOG", "RESET")
	w.a.Expect("(nil)", "BLPOP", "queue", "0.01")
	w.c.Expect("0", "SLOWLOG", "LEN")
}

func testLatency(t *testing.T, w watched) {
	const slow = "for i = 1, 1e6 do end"
	w.a.Must("EVAL", slow, "0")
	w.c.Expect("[]", "LATENCY", "LATEST")
	w.configure(t, "latency-monitor-threshold", "1")
	w.b.Must("EVAL", slow, "0")
	w.configure(t, "latency-monitor-threshold", "0")
	for command, want := range map[string]string{
		"LATEST": `\[command \d+ \d+ \d+\]`, "HISTORY command": `^\[\[\d+ \d+\]`, "GRAPH command": `command - high \d+ ms`,
		"DOCTOR": `command: \d+ latency spikes`, "HISTOGRAM EVAL nonsense": `^\[eval \[calls 2 histogram_usec \[.*\d+ 2\]\]\]$`,
	} {
		if got := harness.Format(w.c.Must(strings.Fields("LATENCY " + command)...)); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("LATENCY %s gave %s", command, got)
		}
	}
	w.c.Expect("1", "LATENCY", "RESET", "command", "nonsense")
	w.a.Expect("[]", "LATENCY", "HISTORY", "command")
}

func testMonitor(t *testing.T, w watched) {
	w.c.Expect("OK", "MONITOR")
	expectLine := func(source, want string) {
		t.Helper()
		line, err := w.c.Receive()
		if got := harness.Format(line); err != nil || !regexp.MustCompile(`^\d+\.\d{6} `+regexp.QuoteMeta("[0 "+source+"] "+want)+"$").MatchString(got) {
			t.Fatalf("MONITOR gave %s (%v), want %s from %s", got, err, want, source)
		}
	}
	a, b := w.a.LocalAddr().String(), w.b.LocalAddr().String()
	w.a.Must("CONFIG", "GET", "save")
	w.a.Must("SET", "key", "a \"b\"\r\n\xff")
	expectLine(a, `"SET" "key" "a \"b\"\r\n\xff"`)
	w.b.Must("HELLO", "2", "AUTH", "default", "secret")
	expectLine(b, `"HELLO" "2" "AUTH" "(redacted)" "(redacted)"`)
	w.b.Must("EVAL", "redis.call('GET', 'key')", "0")
	expectLine(b, `"EVAL" "redis.call('GET', 'key')" "0"`)
	expectLine("lua", `"GET" "key"`)
	for _, command := range []string{"MULTI", "DBSIZE", "EXEC"} {
		w.a.Must(command)
	}
	for _, command := range []string{`"MULTI"`, `"DBSIZE"`, `"EXEC"`} {
		expectLine(a, command)
	}
	w.c.Expect("RESET", "RESET")
	w.a.Must("PING")
	w.c.Expect("quiet", "ECHO", "quiet")
}

func testPause(t *testing.T, w watched) {
	w.a.Expect("OK", "CLIENT", "PAUSE", "600000", "WRITE")
	leaver := harness.Dial(t, w.Nodes[2].Addr)
	for _, conn := range []*harness.Conn{w.b, leaver} {
		conn.Send("INCR", "count")
		check(t, conn.Flush())
	}
	awaitInfo(t, w.c, map[string]string{"blocked_clients": "2"})
	check(t, leaver.Close())
	w.c.Expect("(nil)", "GET", "count")
	w.c.Expect("(nil)", "EVAL", "#!lua flags=no-writes\nreturn redis.call('GET', KEYS[1])", "1", "count")
	w.c.Expect("OK", "CLIENT", "UNPAUSE")
	w.b.ExpectNext("1")
	awaitInfo(t, w.c, map[string]string{"blocked_clients": "0", "connected_clients": "3"})
	w.a.Expect("OK", "CLIENT", "PAUSE", "20")
	w.b.Expect("1", "GET", "count")
}

func testNoTouch(t *testing.T, w watched) {
	w.configure(t, "maxmemory-policy", "allkeys-lfu")
	w.a.SetAll(w.keys, "value")
	frequency := func() int64 { return w.c.Must("OBJECT", "FREQ", w.keys[0]).Int }
	before := frequency()
	w.b.Expect("OK", "CLIENT", "NO-TOUCH", "ON")
	for range 20 {
		w.b.Must("GET", w.keys[0])
		w.b.Must("MGET", w.keys[0], w.keys[1])
	}
	if after := frequency(); after > before {
		t.Errorf("reads raised the frequency from %d to %d", before, after)
	}
	harness.Eventually(t, "TOUCH to count", func() error {
		if w.b.Must("TOUCH", w.keys[0]); frequency() <= before {
			return fmt.Errorf("the frequency is still %d", before)
		}
		return nil
	})
}

func testCountsSurviveARestart(t *testing.T, w watched) {
	w.b.Must("ECHO", "once")
	once := map[string]string{"cmdstat_echo": commandStat(1, 0, 0)}
	check(t, matchInfo(w.a, once))
	w.Nodes[1].Kill()
	check(t, matchInfo(w.a, once))
	w.Start()
	harness.Dial(t, w.Nodes[1].Addr).Must("ECHO", "again")
	check(t, matchInfo(w.a, map[string]string{"cmdstat_echo": commandStat(2, 0, 0)}))
}
