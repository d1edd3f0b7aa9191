package migration

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/rdb"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/test/harness"
)

const library = "#!lua name=greetings\nredis.register_function('hello', function() return 'hello' end)"

func TestBackupStreamsIntoAnotherCluster(t *testing.T) {
	t.Parallel()
	from, to := startShards(t), startShards(t)
	source, target := from.Dial(), to.Dial()
	fill(t, source, 300)
	addExpiringFields(source)
	source.Must("FUNCTION", "LOAD", library)
	source.Expect("1", "ID.NEXT", "orders of today", "41")

	// The small size sends the large collections, streams too, in pieces.
	const script = `"$0" backup - --addr "$1" | "$0" import - --addr "$2" --large-value 100`
	output, _ := harness.Run(t, harness.Command("sh", "-c", script, harness.Binary(t), from.Addr, to.Addr))
	expectText(t, output, "Imported 327 keys, 1 function library and 1 sequence", "ID.RESUME")
	readContents(t, source).expectIn(t, "the second cluster", target)
	target.Expect("hello", "FCALL", "hello", "0")
	if id, err := target.Do("ID.NEXT", "orders of today"); err == nil {
		t.Fatalf("a restored sequence issued %d before ID.RESUME", id.Int)
	}
	target.Expect("OK", "ID.RESUME")
	target.Expect("42", "ID.NEXT", "orders of today")
}

const accounts, openingBalance = 60, 1000

// transfer moves amounts between accounts of any shards until stop.
func transfer(conn *harness.Conn, seed uint64, done *atomic.Int64, stop *atomic.Bool) error {
	const script = "redis.call('DECRBY', KEYS[1], ARGV[1]) return redis.call('INCRBY', KEYS[2], ARGV[1])"
	for random := rand.New(rand.NewPCG(seed, 0)); !stop.Load(); done.Add(1) {
		from, to := fmt.Sprint("account:", random.IntN(accounts)), fmt.Sprint("account:", random.IntN(accounts))
		amount, replies := strconv.Itoa(1+random.IntN(1000)), 1
		if seed%2 == 0 {
			conn.Send("EVAL", script, "2", from, to, amount)
		} else {
			conn.Send("MULTI")
			conn.Send("DECRBY", from, amount)
			conn.Send("INCRBY", to, amount)
			conn.Send("EXEC")
			replies = 4
		}
		if err := conn.Drain(replies); err != nil {
			return err
		}
	}
	return nil
}

func sumOf(t *testing.T, path string) (keys, sum int) {
	t.Helper()
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	records, err := rdb.NewFileReader(bufio.NewReader(file))
	check(t, err)
	for {
		r, err := records.Next()
		if errors.Is(err, io.EOF) {
			return keys, sum
		}
		check(t, err)
		balance, err := strconv.Atoi(string(r.Text))
		check(t, err)
		keys, sum = keys+1, sum+balance
	}
}

func TestBackupDuringTransfersHasTheRightTotal(t *testing.T) {
	t.Parallel()
	// The short log keeps Raft taking snapshots of its own.
	cluster := startCluster(t, 3, "--log-retention", "64kb")
	conn := cluster.Nodes[0].Dial()
	for i := range accounts {
		conn.Expect("OK", "SET", fmt.Sprint("account:", i), strconv.Itoa(openingBalance))
	}
	var transfers sync.WaitGroup
	var done atomic.Int64
	var stop atomic.Bool
	defer transfers.Wait()
	defer stop.Store(true)
	for i := range 12 {
		conn := cluster.Nodes[i%3].Dial()
		transfers.Go(func() {
			if err := transfer(conn, uint64(i), &done, &stop); err != nil {
				t.Error(err)
			}
		})
	}
	path := filepath.Join(t.TempDir(), "backup.rdb")
	for i := range max(*keyCount/10000, 12) {
		goal := done.Load() + 20
		harness.Eventually(t, "more transfers", func() error {
			if done.Load() < goal {
				return errors.New("too few are done")
			}
			return nil
		})
		flotilla(t, 0, cluster.Nodes[i%3], "backup", path)
		if keys, sum := sumOf(t, path); keys != accounts || sum != accounts*openingBalance {
			t.Fatalf("backup %d has %d accounts with a total of %d", i, keys, sum)
		}
	}
}

func TestStalledBackupHoldsUpNothing(t *testing.T) {
	t.Parallel()
	node := startShards(t)
	conn, stalled := node.Dial(), node.Dial()
	overwrite := func(letter string) {
		p := pipeline{t: t, conn: conn}
		for i := range 3000 {
			p.send("SET key:%d %s", i, strings.Repeat(letter, 2000))
		}
		p.finish()
	}
	overwrite("a")
	var file []byte
	for len(file) == 0 {
		file = append(file, stalled.Must("FLOTILLA", "BACKUP").Text...)
	}
	overwrite("b")
	expectText(t, flotilla(t, 0, node, "backup", t.TempDir()), "3,000 keys")
	for piece := stalled.Must("FLOTILLA", "BACKUP"); piece.Kind != resp.Null; piece = stalled.Must("FLOTILLA", "BACKUP") {
		file = append(file, piece.Text...)
	}
	if old := bytes.Count(file, bytes.Repeat([]byte("a"), 2000)); old != 3000 {
		t.Fatalf("the stalled backup has %d of 3000 values from its own moment", old)
	}
}

func TestFailedBackupKeepsTheLastOne(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Options{Flags: []string{"--request-timeout", "3s"}})
	node, dir := cluster.Nodes[0], t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "flotilla-mine.rdb"), nil, 0o600))
	for range 3 {
		flotilla(t, 0, node, "backup", dir, "--keep", "2")
	}
	listing := func() []string {
		names, err := filepath.Glob(filepath.Join(dir, "*"))
		check(t, err)
		return names
	}
	before := listing()
	if len(before) != 3 {
		t.Fatalf("the directory holds %q, not two backups and the user's own file", before)
	}
	cluster.Nodes[1].Kill()
	cluster.Nodes[2].Kill()
	expectText(t, flotilla(t, 1, node, "backup", before[0]), "no leader")
	flotilla(t, 1, node, "backup", dir, "--keep", "1")
	if keys, _ := sumOf(t, before[0]); keys != 0 || !slices.Equal(listing(), before) {
		t.Fatalf("failed backups left %q of %q", listing(), before)
	}
}

func TestImportRefusesBeforeItWrites(t *testing.T) {
	t.Parallel()
	node, dir := startShards(t), t.TempDir()
	conn, path := node.Dial(), filepath.Join(dir, "good.rdb")
	fill(t, conn, 300)
	conn.Must("FUNCTION", "LOAD", library)
	flotilla(t, 0, node, "backup", path)
	expectText(t, flotilla(t, 1, node, "import", path), "already has 327 keys", "--replace")
	flotilla(t, 0, node, "import", path, "--replace")
	conn.Must("FLUSHALL")
	conn.Must("FUNCTION", "FLUSH")

	good, err := os.ReadFile(path)
	check(t, err)
	for complaint, content := range map[string][]byte{
		"cut short":         good[:len(good)-1],
		"checksum is wrong": bytes.Replace(good, []byte("element-5"), []byte("element-6"), 1),
		"not an RDB file":   []byte("*1\r\n$4\r\nPING\r\n"),
		"append-only file":  slices.Concat(good, []byte("*1\r\n$4\r\nPING\r\n")),
		"1 key of the module type ReJSON-RL (\"doc\"), 1 key in databases above 15": foreignFile(t),
	} {
		check(t, os.WriteFile(path, content, 0o600))
		expectText(t, flotilla(t, 1, node, "import", path), append(strings.Split(complaint, ", "), "nothing was written")...)
		if keys := readContents(t, conn); len(keys) > 0 {
			t.Fatalf("%s: %d keys were written", complaint, len(keys))
		}
		conn.Expect("[]", "FUNCTION", "LIST")
	}

	check(t, os.WriteFile(path, foreignFile(t), 0o600))
	expectText(t, flotilla(t, 0, node, "import", path, "--skip-unsupported"),
		"Imported 1 key ", "Left out 1 key that had expired", "Skipped 1 key of the module type ReJSON-RL")
	conn.Expect("[plain]", "KEYS", "*")
}

func foreignFile(t *testing.T) []byte {
	value := rdb.StringValue([]byte("value"))
	// A module's key: its type's id, a string, a number and the end.
	records := []byte("\x07\x03doc\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x05\x02{}\x02\x09\x00")
	records = rdb.AppendKey(rdb.AppendKey(records, []byte("plain"), 0, value), []byte("expired"), 1000, value)
	records = rdb.AppendKey(rdb.AppendSelect(records, 16), []byte("far"), 0, value)
	var content bytes.Buffer
	file, err := rdb.NewFileWriter(&content, rdb.Redis5)
	check(t, err)
	_, err = file.Write(records)
	check(t, errors.Join(err, file.Finish()))
	return content.Bytes()
}
