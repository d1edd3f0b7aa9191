package formats

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const (
	idsDrawn = 3
	// farFuture is a deadline, in Unix milliseconds, that no run of the test reaches.
	farFuture = "32503680000000"
	script    = "return 'a stored script'"
	library   = "#!lua name=stored\nredis.register_function('stored', function() return 'a stored function' end)"
)

// A sample is some writes, of which those with # are repeated to fill a collection,
// and the reads that show all that they did. In both, @ is the key.
type sample struct {
	name          string
	writes, reads []string
}

func samples() []sample {
	return []sample{
		{"string", []string{"APPEND @ text#"}, []string{"GET @"}},
		{"number", []string{"INCRBY @ #", "PEXPIREAT @ " + farFuture}, []string{"GET @"}},
		{"bitmap", []string{"SETBIT @ #000 1"}, []string{"GET @"}},
		{"hash", []string{"HSET @ field# #", "HPEXPIREAT @ " + farFuture + " FIELDS 1 field1"}, []string{"HGETALL @", "HPEXPIRETIME @ FIELDS 2 field1 field2"}},
		{"list", []string{"RPUSH @ element#"}, []string{"LRANGE @ 0 -1"}},
		{"set", []string{"SADD @ member#"}, []string{"SMEMBERS @"}},
		{"numbers", []string{"SADD @ #"}, []string{"SMEMBERS @"}},
		{"sorted", []string{"ZADD @ #.5 member#"}, []string{"ZRANGE @ 0 -1 WITHSCORES"}},
		{"geo", []string{"GEOADD @ 13.# 52.# place#"}, []string{"ZRANGE @ 0 -1 WITHSCORES"}},
		{"sketch", []string{"PFADD @ a# b# c# d# e#"}, []string{"PFCOUNT @"}},
		{
			"stream",
			[]string{"XADD @ #-1 field #", "XGROUP CREATE @ group 0", "XREADGROUP GROUP group reader COUNT 2 STREAMS @ >", "XDEL @ 3-1"},
			[]string{"XRANGE @ - +", "XPENDING @ group", "XINFO GROUPS @"},
		},
	}
}

// ask gives the reply to "DB COMMAND...", sorted if it has no order, and hashed if it is long.
func ask(conn *harness.Conn, question string) string {
	words := strings.Fields(question)
	conn.Must("SELECT", words[0])
	reply := conn.Must(words[1:]...)
	text := harness.Format(reply)
	if size := map[string]int{"HGETALL": 2, "SMEMBERS": 1}[words[1]]; size > 0 {
		var items []string
		for item := range slices.Chunk(reply.Items, size) {
			items = append(items, string(item[0].Text)+"="+string(item[size-1].Text))
		}
		slices.Sort(items)
		text = fmt.Sprint(items)
	}
	if text = fmt.Sprintf("%q", text); len(text) > 120 {
		return fmt.Sprintf("%.40s... with SHA-256 %x", text, sha256.Sum256([]byte(text)))
	}
	return text
}

// fill writes every type, with so many elements, and returns the questions about them.
func fill(t *testing.T, conn *harness.Conn, db, prefix string, elements int) (questions []string) {
	conn.Must("SELECT", db)
	for _, s := range samples() {
		key := fmt.Sprint(prefix, ":", s.name, ":", elements)
		for _, write := range s.writes {
			repeats := 1
			if strings.Contains(write, "#") {
				repeats = elements
			}
			for i := range repeats {
				conn.Send(strings.Fields(strings.NewReplacer("@", key, "#", fmt.Sprint(i+1)).Replace(write))...)
			}
			check(t, conn.Drain(repeats))
		}
		for _, read := range append(s.reads, "TYPE @", "PEXPIRETIME @") {
			questions = append(questions, db+" "+strings.ReplaceAll(read, "@", key))
		}
	}
	return append(questions, db+" DBSIZE")
}

func record(t *testing.T, path string) {
	node := newNode(t)
	node.Start()
	node.WaitReady()
	conn := node.Dial()
	questions := slices.Concat(fill(t, conn, "0", "snapshot", 4), fill(t, conn, "9", "snapshot", 700))
	for range idsDrawn {
		conn.Must("ID.NEXT", "sequence")
	}
	keys := snapshotEveryShard(t, node, conn)
	questions = append(questions, fill(t, conn, "0", "log", 4)...)
	conn.Must("MSET", keys[0], "across", keys[1], "shards")
	conn.Must("EVAL", "redis.call('SET', 'scripted', redis.call('GET', KEYS[1]))", "1", keys[0])
	conn.Must("FUNCTION", "LOAD", library)
	conn.Must("CONFIG", "SET", "notify-keyspace-events", "Ex")
	conn.Must("ACL", "SETUSER", "reader", "on", ">password", "~log:*", "+@read")
	questions = append(questions, "0 MGET scripted "+keys[0]+" "+keys[1], "0 FCALL stored 0", "0 CONFIG GET notify-keyspace-events", "0 ACL GETUSER reader",
		"0 EVALSHA "+harness.Format(conn.Must("SCRIPT", "LOAD", script))+" 0")
	replies := map[string]string{}
	for _, question := range questions {
		replies[question] = ask(conn, question)
	}
	node.Terminate()
	forgetAddresses(t, filepath.Join(node.Dir, "identity.json"))
	data, err := json.MarshalIndent(replies, "", " ")
	check(t, err)
	check(t, os.WriteFile(filepath.Join(node.Dir, repliesFile), data, 0o600))
	file, err := os.Create(path)
	check(t, err)
	archive := zip.NewWriter(file)
	check(t, errors.Join(archive.AddFS(os.DirFS(node.Dir)), archive.Close(), file.Close()))
}

// snapshotEveryShard writes until all that came before is in snapshots. It returns a key of each shard.
func snapshotEveryShard(t *testing.T, node *harness.Node, conn *harness.Conn) []string {
	status, err := node.Status()
	check(t, err)
	keys := status.Keys("filler")
	seen := map[string]map[string]bool{} // the first may be older, and the second have begun too early
	harness.Eventually(t, "snapshots", func() error {
		for _, key := range keys {
			conn.Must("SET", key, strings.Repeat("x", 32<<10))
		}
		paths, err := filepath.Glob(filepath.Join(node.Dir, "shards/*/snapshots/*.snapshot"))
		done := map[string]bool{}
		for _, path := range paths {
			dir := filepath.Dir(path)
			if seen[dir] == nil {
				seen[dir] = map[string]bool{}
			}
			if seen[dir][path] = true; len(seen[dir]) >= 3 {
				done[dir] = true
			}
		}
		if len(done) < len(keys) {
			return fmt.Errorf("there have been %v: %w", seen, err)
		}
		return nil
	})
	return keys
}

// forgetAddresses keeps later runs from dialling a port that is no longer this node's.
func forgetAddresses(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	check(t, err)
	var identity map[string]json.RawMessage
	check(t, json.Unmarshal(data, &identity))
	delete(identity, "peers")
	data, err = json.Marshal(identity)
	check(t, err)
	check(t, os.WriteFile(path, data, 0o600))
}
