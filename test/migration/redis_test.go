//go:build peers

package migration

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/slots"
	"github.com/flotilla-cache/flotilla/test/harness"
)

const (
	valkey = "valkey-server"
	// churnPause keeps the source slower than a cluster on a crowded machine.
	churnPause = time.Millisecond
)

func findRedis(t *testing.T) string {
	t.Helper()
	program, err := harness.FindRedis()
	check(t, err)
	return program
}

func startServer(t *testing.T, program string, flags ...string) *harness.Redis {
	t.Helper()
	return harness.StartRedis(t, []string{program}, append(flags, "--repl-diskless-sync-delay", "0")...)
}

func openBackup(t *testing.T, program, path string) *harness.Conn {
	t.Helper()
	conn := startServer(t, program, "--dir", filepath.Dir(path), "--dbfilename", filepath.Base(path)).Dial()
	harness.Eventually(t, "the backup to load", func() error {
		_, err := conn.Do("DBSIZE")
		return err
	})
	return conn
}

// following is a running `flotilla import --follow`.
type following struct {
	*harness.Process
	t *testing.T
}

func follow(t *testing.T, node *harness.Node, source string) following {
	t.Helper()
	cmd := harness.Command(harness.Binary(t), "import", source, "--follow", "--addr", node.Addr)
	return following{harness.Start(t, "import", cmd), t}
}

func (f following) awaitLine(text string) {
	f.t.Helper()
	f.Await("to say "+text, func() error {
		if !strings.Contains(f.Log(), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

func (f following) cutOver() {
	f.t.Helper()
	f.awaitLine("In sync")
	f.Signal(syscall.SIGINT)
	if code := f.Wait(); code != 0 {
		f.t.Fatalf("the import exited with %d", code)
	}
	f.t.Log(f.Log())
}

// churn is a mix of writes, most of which would show if one were lost or applied twice.
var churn = []string{
	"INCR counter:%d", "APPEND log:%d x", "LPUSH queue:%d job", "RPOP queue:%d", "SADD pool:%d a b c d e", "SPOP pool:%d",
	"ZINCRBY board:%d 1.5 player", "HINCRBYFLOAT stats:%d mean 0.1", "XADD events:%d MAXLEN ~ 5 * kind churn",
	"SET session:%d alive EX 90000", "EXPIRE counter:%d 80000 GT", "EXPIRE counter:%d 70000", "PERSIST counter:%d", "GETEX log:%d EX 90000",
	"HEXPIRE stats:%d 90000 FIELDS 1 mean", "DEL key:%d copy:%[1]d", "MSET pair:%d a other:%[1]d b", "COPY board:%d copy:%[1]d DB 3 REPLACE", "SETEX token:%d 9999999999 secret",
	"MULTI|INCR left:%d|DECR right:%[1]d|EXEC", "SELECT 15|INCR counter:%d|SELECT 0", "LMOVE queue:%d done:%[1]d RIGHT LEFT",
	"EVAL redis.call('RESTORE',KEYS[1],9e7,redis.call('DUMP','large:hash'),'REPLACE') 1 twin:%d",
	"XADD large:stream * n %d|XREADGROUP GROUP workers cat COUNT 1 STREAMS large:stream >",
}

// startChurn returns a function that waits for more writes, and one that ends them.
func startChurn(t *testing.T, conn *harness.Conn) (advance, stop func()) {
	var running sync.WaitGroup
	var stopped atomic.Bool
	var done atomic.Int64
	running.Go(func() {
		for random := rand.New(rand.NewPCG(1, 2)); !stopped.Load(); done.Add(1) {
			time.Sleep(churnPause)
			commands := strings.Split(fmt.Sprintf(churn[random.IntN(len(churn))], random.IntN(20)), "|")
			for _, command := range commands {
				conn.Send(strings.Fields(command)...)
			}
			if err := conn.Drain(len(commands)); err != nil {
				t.Errorf("%q: %v", commands, err)
				return
			}
		}
	})
	stop = func() { stopped.Store(true); running.Wait() }
	t.Cleanup(stop)
	return func() {
		goal := done.Load() + 500
		harness.Eventually(t, "more writes", func() error {
			if done.Load() < goal && !t.Failed() {
				return errors.New("too few are done")
			}
			return nil
		})
	}, stop
}

// timeWrites keeps setting a key to what fill gave it, and logs how long that takes during work.
func timeWrites(t *testing.T, conn *harness.Conn, work func()) {
	var running sync.WaitGroup
	var stopped atomic.Bool
	defer running.Wait()
	defer stopped.Store(true)
	running.Go(func() {
		var waits []time.Duration
		for len(waits) == 0 || !stopped.Load() {
			began := time.Now()
			if _, err := conn.Do("SET", "key:30", "30"); err != nil {
				t.Error(err)
				return
			}
			waits = append(waits, time.Since(began))
		}
		slices.Sort(waits)
		t.Logf("%d writes meanwhile: the median took %v, and the longest %v", len(waits), waits[len(waits)/2], waits[len(waits)-1])
	})
	work()
}

func TestFromLiveRedisThroughABackupBackToRedis(t *testing.T) {
	t.Parallel()
	redis := startServer(t, findRedis(t), "--repl-backlog-size", "64mb")
	source := redis.Dial()
	fill(t, source, *keyCount)
	addExpiringFields(source)
	source.Must("FUNCTION", "LOAD", library)
	first := startCluster(t, 3)

	advance, stop := startChurn(t, redis.Dial())
	advance()
	importing := follow(t, first.Nodes[0], "redis://"+redis.Addr)
	importing.awaitLine("In sync")
	source.Expect("1", "CLIENT", "KILL", "TYPE", "replica")
	importing.awaitLine("Reconnecting")
	advance()
	stop()
	importing.cutOver()
	want := readContents(t, source)
	want.expectIn(t, "the first cluster", first.Nodes[1].Dial())

	path := filepath.Join(t.TempDir(), "backup.rdb")
	timeWrites(t, first.Nodes[0].Dial(), func() { flotilla(t, 0, first.Nodes[2], "backup", path) })
	first.Kill()
	second := startCluster(t, 3, "--shards", "5").Nodes[0]
	flotilla(t, 0, second, "import", path)
	want.expectIn(t, "the second cluster", second.Dial())
	second.Dial().Expect("hello", "FCALL", "hello", "0")

	back := openBackup(t, findRedis(t), path)
	want.expectIn(t, "a new Redis", back)
	back.Expect("hello", "FCALL", "hello", "0")
}

func TestFromValkeyAndBack(t *testing.T) {
	t.Parallel()
	server, node := startServer(t, valkey, "--requirepass", "p@ss/word", "--repl-diskless-sync", "no"), startShards(t)
	source, target, path := server.Dial(), node.Dial(), filepath.Join(t.TempDir(), "backup.rdb")
	source.Must("AUTH", "p@ss/word")
	fill(t, source, 300)
	expectText(t, flotilla(t, 1, node, "import", "valkey://"+server.Addr), "needs a password")
	if output := flotilla(t, 1, node, "import", "valkey://:p@ss/word@"+server.Addr); strings.Contains(output, "ss/word") {
		t.Fatalf("the password is in the message: %s", output)
	}
	flotilla(t, 0, node, "import", "valkey://:p%40ss%2Fword@"+server.Addr)
	target.Must("ID.NEXT", "orders")
	flotilla(t, 0, node, "backup", path)
	readContents(t, source).expectIn(t, "a new Valkey", openBackup(t, valkey, path))

	addExpiringFields(source)
	check(t, os.WriteFile(path, []byte("p@ss/word\r\n"), 0o600))
	flotilla(t, 0, node, "import", "valkey://"+server.Addr, "--source-password-file", path, "--replace")
	readContents(t, source).expectIn(t, "the cluster", target)
}

func TestFollowingKeepsAKeyWhoseRenewalIsLate(t *testing.T) {
	t.Parallel()
	redis, node := startServer(t, findRedis(t)), startShards(t)
	source, target := redis.Dial(), node.Dial()
	importing := follow(t, node, "redis://"+redis.Addr)
	importing.awaitLine("In sync")
	source.Must("SET", "session", "alive", "PX", "4000")
	source.Must("HSET", "cart", "item", "1")
	source.Must("HPEXPIRE", "cart", "4000", "FIELDS", "1", "item")
	source.Must("SET", "timer", "running", "PX", "4000")
	source.Expect("1", "WAIT", "1", "0")
	target.Expect("alive", "GET", "session")
	importing.Pause()
	source.Expect("1", "EXPIRE", "session", "90000")
	source.Expect("[1]", "HPERSIST", "cart", "FIELDS", "1", "item")
	harness.Eventually(t, "the first deadline to pass", func() error {
		if source.Must("EXISTS", "timer").Int != 0 {
			return errors.New("it has not")
		}
		return nil
	})
	importing.Resume()
	importing.cutOver()
	readContents(t, source).expectIn(t, "the cluster", target)
}

func TestScanCopiesASourceThatRefusesReplication(t *testing.T) {
	t.Parallel()
	redis, node := startServer(t, findRedis(t), "--rename-command", "PSYNC", ""), startShards(t)
	source, target := redis.Dial(), node.Dial()
	fill(t, source, 900)
	addExpiringFields(source)
	source.Must("FUNCTION", "LOAD", library)
	expectText(t, flotilla(t, 1, node, "import", "redis://"+redis.Addr), "--scan")
	flotilla(t, 0, node, "import", "redis://"+redis.Addr, "--scan")
	readContents(t, source).expectIn(t, "the cluster", target)
	target.Expect("hello", "FCALL", "hello", "0")
}

// startRedisCluster returns a primary for each range of slots.
func startRedisCluster(t *testing.T, ranges []slots.Range) (conns []*harness.Conn) {
	var firstPort, firstBus string
	for _, r := range ranges {
		bus := strconv.Itoa(harness.FreePorts(t, 1))
		server := startServer(t, findRedis(t), "--cluster-enabled", "yes", "--cluster-port", bus)
		conn := server.Dial()
		conn.Must("CLUSTER", "ADDSLOTSRANGE", fmt.Sprint(r.First), fmt.Sprint(r.Last))
		if conns = append(conns, conn); firstPort == "" {
			firstPort, firstBus = strconv.Itoa(server.Port), bus
		} else {
			conn.Must("CLUSTER", "MEET", "127.0.0.1", firstPort, firstBus)
		}
	}
	for _, conn := range conns {
		harness.Eventually(t, "the Redis Cluster", func() error {
			if info := harness.Format(conn.Must("CLUSTER", "INFO")); !strings.Contains(info, "cluster_state:ok") {
				return errors.New(info)
			}
			return nil
		})
	}
	return conns
}

func TestFromARedisCluster(t *testing.T) {
	t.Parallel()
	ranges := slots.Split(2)
	primaries, node := startRedisCluster(t, ranges), startShards(t)
	url, target := "redis://"+primaries[1].RemoteAddr().String(), node.Dial()
	write := func(from, to int) {
		for i := from; i < to; i++ {
			key := fmt.Sprint("key:", i)
			primaries[int(slots.Of([]byte(key)))/ranges[0].Len()].Must("RPUSH", key, "item")
		}
	}
	write(0, 100)
	importing := follow(t, node, url)
	importing.awaitLine("In sync")
	write(50, 150)
	primaries[0].Must("FLUSHALL")
	write(140, 160)
	for _, primary := range primaries {
		primary.Must("FUNCTION", "LOAD", library)
	}
	importing.cutOver()
	want := readContents(t, primaries...)
	want.expectIn(t, "the cluster", target)
	target.Expect("hello", "FCALL", "hello", "0")

	target.Must("FLUSHALL")
	flotilla(t, 0, node, "import", url, "--scan")
	want.expectIn(t, "the cluster", target)

	primaries[0].Must("CLUSTER", "SETSLOT", "0", "MIGRATING", harness.Format(primaries[1].Must("CLUSTER", "MYID")))
	expectText(t, flotilla(t, 1, node, "import", url, "--replace"), "moving slots", "nothing was written")
}
