package cache

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const kilobyte = 1000

// fillKeys sets keys of a kilobyte each, and returns how many were refused for want of memory.
func fillKeys(t *testing.T, conn *harness.Conn, prefix string, n int, options ...string) (refused int) {
	t.Helper()
	value := strings.Repeat("v", kilobyte)
	for start := 0; start < n; start += 100 {
		for i := start; i < min(start+100, n); i++ {
			conn.Send(append([]string{"SET", prefix + strconv.Itoa(i), value}, options...)...)
		}
		check(t, conn.Flush())
		for range min(100, n-start) {
			if _, err := conn.Receive(); harness.ErrorCode(err) == "OOM" {
				refused++
			} else {
				check(t, err)
			}
		}
	}
	return refused
}

// countKeys returns how many of the keys that fillKeys set exist. With GET it uses them too.
func countKeys(t *testing.T, conn *harness.Conn, command, prefix string, n int) (found int) {
	t.Helper()
	for i := range n {
		conn.Send(command, prefix+strconv.Itoa(i))
	}
	check(t, conn.Flush())
	for range n {
		reply, err := conn.Receive()
		if check(t, err); reply.Int == 1 || len(reply.Text) == kilobyte {
			found++
		}
	}
	return found
}

// awaitUse waits until every node holds the same keys, in from least to most bytes.
func awaitUse(t *testing.T, cluster *harness.Cluster, least, most int) {
	t.Helper()
	harness.Eventually(t, "memory to settle", func() error {
		status, err := cluster.Nodes[0].Status()
		for _, node := range status.Nodes {
			if node.UsedBytes < least || node.UsedBytes > most || node.Keys != status.Nodes[0].Keys {
				return fmt.Errorf("the nodes hold %+v", status.Nodes)
			}
		}
		return err
	})
}

func TestAFullClusterRefusesOnlyWhatNeedsMemory(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3, "--maxmemory", "2Mi"))
	conn, keys := cluster.Nodes[0].Dial(), cluster.WaitSettled().Keys("k")
	conn.SetAll(keys, "old")
	conn.Must("RPUSH", "queue", "a", "b")
	if refused := fillKeys(t, conn, "{one shard}", 3000); refused < 900 || refused > 1100 {
		t.Fatalf("%d of 3000 kilobytes were refused by a budget of 2 MiB", refused)
	}
	conn.Expect("OK", "CONFIG", "SET", "maxmemory", "1mb")

	a, b := keys[0], keys[1]
	const drain = "local job = redis.call('lpop', KEYS[1]) redis.call('set', KEYS[2], job) return job"
	for _, words := range [][]string{
		{"SET", a, "new"}, {"MSET", a, "new", b, "new"}, {"COPY", a, b, "REPLACE"}, {"BLMOVE", "queue", a + "list", "LEFT", "LEFT", "1"},
		{"EVAL", "redis.call('set', KEYS[1], 'new')", "1", a}, {"EVAL", "redis.call('mset', KEYS[1], 1, KEYS[2], 1)", "2", a, b},
		{"EVAL", "#!lua\n" + drain, "2", "queue", b},
	} {
		conn.ExpectError("OOM command not allowed", words...)
	}
	for _, other := range []string{a, b} {
		conn.Expect("OK", "MULTI")
		conn.Expect("QUEUED", "DEL", a)
		// A node that has heard that the cluster is full refuses at once, as Redis does.
		refusal := "OOM command not allowed"
		if _, err := conn.Do("SET", other, "new"); err != nil && strings.Contains(err.Error(), refusal) {
			refusal = "EXECABORT"
		}
		conn.ExpectError(refusal, "EXEC")
	}
	conn.Expect("[old old]", "MGET", a, b)
	conn.Expect("a", "EVAL", drain, "2", "queue", a)
	conn.Expect("b", "EVAL", "#!lua flags=allow-oom\n"+drain, "2", "queue", b)
	conn.Expect("OK", "RENAME", a, b)
	conn.Expect("1", "ID.NEXT", "orders")
	conn.Expect("1", "DEL", b)

	conn.Expect("OK", "CONFIG", "SET", "maxmemory", "1G")
	cluster.Nodes[1].Dial().Expect("[maxmemory 1000000000]", "CONFIG", "GET", "maxmemory")
	conn.SetAll(keys, "new")
	conn.Expect("OK", "CONFIG", "SET", "maxmemory", "1mb")
	conn.Expect("OK", "FLUSHALL")
	conn.SetAll(keys, "newer")
	conn.Expect("2", "ID.NEXT", "orders")
}

func TestPipelinedTransactionsAndScriptsAreJudgedOneByOne(t *testing.T) {
	t.Parallel()
	const copies, fitting = 200, 8
	cluster := harness.StartCluster(t, harness.Patient(1, "--maxmemory", "8Mi"))
	conn := cluster.Nodes[0].Dial()
	for _, send := range []func(key string) (replies int){
		func(key string) int {
			conn.Send("MULTI")
			conn.Send("COPY", "large", key)
			conn.Send("EXEC")
			return 3
		},
		func(key string) int {
			conn.Send("EVAL", "return redis.call('COPY', 'large', KEYS[1])", "1", key)
			return 1
		},
	} {
		conn.Expect("OK", "FLUSHALL")
		conn.Expect("OK", "SET", "large", strings.Repeat("v", 1<<20))
		replies := 0
		for i := range copies {
			replies += send(strconv.Itoa(i))
		}
		check(t, conn.Flush())
		for range replies {
			if _, err := conn.Receive(); harness.ErrorCode(err) != "OOM" && harness.ErrorCode(err) != "EXECABORT" {
				check(t, err)
			}
		}
		if keys := conn.Must("DBSIZE").Int; keys < fitting-1 || keys > fitting+1 {
			t.Fatalf("%d keys of 1 MiB are in a budget of 8", keys)
		}
	}
	for _, words := range [][]string{{"MULTI"}, {"DEL", "0", "1", "2"}, {"EXEC"}, {"MULTI"}, {"SET", "small", "v"}, {"EXEC"}} {
		conn.Send(words...)
	}
	check(t, conn.Flush())
	for _, want := range []string{"OK", "QUEUED", "[3]", "OK", "QUEUED", "[OK]"} {
		conn.ExpectNext(want)
	}

	for i := range 3 {
		conn.Expect("1", "COPY", "large", strconv.Itoa(i))
	}
	conn.ExpectError("OOM", "SET", "small", "w")
	conn.Send("EVAL", "return redis.call('DEL', KEYS[1], KEYS[2])", "2", "0", "1")
	conn.Send("EVAL", "return redis.call('SET', KEYS[1], 'w')", "1", "small")
	check(t, conn.Flush())
	conn.ExpectNext("2")
	conn.ExpectNext("OK")
}

func TestEveryPolicyFitsTheSmallestNode(t *testing.T) {
	t.Parallel()
	const budget = 2 << 20
	cluster := harness.NewCluster(t, harness.Patient(3, "--maxmemory", "1gb"))
	cluster.Nodes[2].Start("--maxmemory", "2mb")
	cluster.Start()
	harness.Eventually(t, "the budgets to be known", func() error {
		if status := cluster.WaitSettled(); status.UsableBytes != budget {
			return fmt.Errorf("%d bytes are usable", status.UsableBytes)
		}
		return nil
	})
	conn, listener := cluster.Nodes[0].Dial(), cluster.Nodes[1].Dial()
	conn.Expect("OK", "CONFIG", "SET", "notify-keyspace-events", "Ee")
	listener.Must("SUBSCRIBE", "__keyevent@0__:evicted")
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu", "allkeys-random", "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"} {
		conn.Expect("OK", "FLUSHALL")
		conn.Expect("OK", "CONFIG", "SET", "maxmemory-policy", policy)
		if refused := fillKeys(t, conn, "kept", 500) + fillKeys(t, conn, "timed", 5000, "EX", "1000"); refused > 0 {
			t.Fatalf("%s refused %d writes", policy, refused)
		}
		awaitUse(t, cluster, budget*9/10, budget)
		if kept := countKeys(t, conn, "EXISTS", "kept", 500); strings.HasPrefix(policy, "volatile") != (kept == 500) {
			t.Errorf("%s left %d of 500 keys without a deadline", policy, kept)
		}
	}
	if reply, err := listener.Receive(); err != nil || !strings.Contains(harness.Format(reply), "evicted") {
		t.Errorf("the listener got %s (%v)", harness.Format(reply), err)
	}
	if refused := fillKeys(t, conn, "more", 3000); refused == 0 || countKeys(t, conn, "EXISTS", "kept", 500) != 500 {
		t.Errorf("with no deadline left, %d writes were refused", refused)
	}
}

func TestLockedKeysDoNotMakeACacheFull(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Patient(1, "--shards", "2", "--maxmemory", "1mb", "--maxmemory-policy", "allkeys-lru"))
	conn := cluster.Nodes[0].Dial()
	fillKeys(t, conn, "old", 1500)
	// Each write leaves its shard over the limit, and the next script locks every key.
	const script = "redis.call('dbsize') redis.call('get', ARGV[1]) return redis.call('set', ARGV[1], ARGV[2])"
	for i := range 100 {
		conn.Expect("OK", "EVAL", script, "0", strconv.Itoa(i), strings.Repeat("v", 20*kilobyte))
	}
}

func TestAFailoverKeepsTheHotKeys(t *testing.T) {
	t.Parallel()
	const hot = 300
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			cluster := harness.StartCluster(t, harness.Patient(3, "--shards", "1", "--maxmemory", "4mb", "--maxmemory-policy", policy))
			leader := cluster.Leader("hot")
			conn := cluster.Others(leader)[0].Dial()
			// By their writes, which are all that the log shows, the hot keys are the oldest.
			fillKeys(t, conn, "hot", hot)
			fillKeys(t, conn, "cold", 3500)
			harness.Eventually(t, "the cold keys to age", func() error {
				conn.Must("SET", "clock", "", "PX", "3000", "NX")
				if countKeys(t, conn, "GET", "hot", hot) != hot || conn.Must("PTTL", "clock").Int > 500 {
					return fmt.Errorf("they are young")
				}
				return nil
			})
			leader.Kill()
			fillKeys(t, conn, "new", 1500)
			if left, cold := countKeys(t, conn, "EXISTS", "hot", hot), countKeys(t, conn, "EXISTS", "cold", 3500); left < hot-3 || cold > 3000 {
				t.Errorf("%d of %d hot keys are left, and %d cold ones", left, hot, cold)
			}
		})
	}
}

func TestAChangedFlagWinsOverConfigSet(t *testing.T) {
	t.Parallel()
	node := harness.NewCluster(t, harness.Patient(1)).Nodes[0]
	start := func(want string, flags ...string) *harness.Conn {
		t.Helper()
		if node.Process != nil {
			node.Terminate()
		}
		node.Start(flags...)
		node.WaitReady()
		conn := node.Dial()
		harness.Eventually(t, want, func() error {
			if got := harness.Format(conn.Must("CONFIG", "GET", "maxmemory", "maxmemory-policy")); got != want {
				return fmt.Errorf("the settings are %s", got)
			}
			return nil
		})
		conn.Expect("OK", "ID.RESUME") // follows the node's own updates through the metadata
		return conn
	}
	flags := []string{"--maxmemory", "5M", "--maxmemory-policy", "AllKeys-LRU"}
	conn := start("[maxmemory 5000000 maxmemory-policy allkeys-lru]", flags...)
	conn.Expect("OK", "CONFIG", "SET", "maxmemory", "6m", "maxmemory-policy", "volatile-ttl")
	conn.ExpectError("must be a memory value", "CONFIG", "SET", "maxmemory", "lots")
	conn.ExpectError("must be one of the following", "CONFIG", "SET", "maxmemory-policy", "lru")
	start("[maxmemory 6000000 maxmemory-policy volatile-ttl]", flags...)
	flags = slices.Concat(flags, []string{"--maxmemory", "7M"})
	conn = start("[maxmemory 7000000 maxmemory-policy volatile-ttl]", flags...)
	conn.Expect("OK", "CONFIG", "SET", "maxmemory", "6m")
	start("[maxmemory 6000000 maxmemory-policy allkeys-lfu]", append(flags, "--maxmemory-policy", "allkeys-lfu")...)
}
