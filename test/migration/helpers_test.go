// Package migration tests `flotilla import` and `flotilla backup` with real processes.
package migration

import (
	"cmp"
	"flag"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/redistest"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/test/harness"
)

var keyCount = flag.Int("keys", 6000, "how many keys the large tests move")

const (
	pipelineDepth = 1000
	// someday is a deadline that no test reaches.
	someday = 4102444800000
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startCluster(t *testing.T, nodes int, flags ...string) *harness.Cluster {
	t.Helper()
	return harness.StartCluster(t, harness.Patient(nodes, flags...))
}

// startShards returns one node that has three shards.
func startShards(t *testing.T) *harness.Node {
	t.Helper()
	return startCluster(t, 1, "--shards", "3").Nodes[0]
}

// flotilla runs a command against a node, and returns its output if it exits with code.
func flotilla(t *testing.T, code int, node *harness.Node, args ...string) string {
	t.Helper()
	output, got := harness.Run(t, harness.Command(harness.Binary(t), append(args, "--addr", node.Addr)...))
	if got != code {
		t.Fatalf("flotilla %q exited with %d, want %d: %s", args, got, code, output)
	}
	t.Log(strings.TrimSpace(output))
	return output
}

func expectText(t *testing.T, output string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(output, want) {
			t.Fatalf("the output lacks %q: %s", want, output)
		}
	}
}

// pipeline sends commands, which are words between spaces, and checks their replies.
type pipeline struct {
	t    *testing.T
	conn *harness.Conn
	sent int
}

func (p *pipeline) send(format string, args ...any) {
	p.conn.Send(strings.Split(fmt.Sprintf(format, args...), " ")...)
	if p.sent++; p.sent == pipelineDepth {
		p.finish()
	}
}

func (p *pipeline) finish() {
	check(p.t, p.conn.Drain(p.sent))
	p.sent = 0
}

// fill writes about n keys of every type, small and large, into three databases.
func fill(t *testing.T, conn *harness.Conn, n int) {
	t.Helper()
	p := pipeline{t: t, conn: conn}
	for _, db := range []int{15, 3, 0} {
		p.send("SELECT %d", db)
		for i := range n / 3 {
			p.addKey(i)
		}
		for i := range 700 {
			p.send("RPUSH large:list %d element-%d", i, i)
			p.send("SADD large:set member-%d", i)
			p.send("ZADD large:zset %d.25 member-%d", -i, i)
			p.send("HSET large:hash field-%d %d", i, i)
			p.send("XADD large:stream %d-1 field value-%d", i+1, i)
		}
		p.send("ZADD large:zset inf top -inf bottom")
		p.send("XGROUP CREATE large:stream workers 0")
		p.send("XREADGROUP GROUP workers ann COUNT 30 STREAMS large:stream >")
		p.send("XDEL large:stream 100-1")
		p.send("PEXPIREAT large:list %d", someday)
		p.send("SETBIT large:bitmap 3000000 1")
		p.send("SET  ") // An empty name and an empty value.
		p.send("SET \x00\xff\r\n \x00\xff\r\n")
		p.send("XGROUP CREATE empty:stream idle $ MKSTREAM")
	}
	p.finish()
}

func (p *pipeline) addKey(i int) {
	key := fmt.Sprint("key:", i)
	switch i % 10 {
	case 0:
		p.send("SET %s %d", key, i)
	case 1:
		p.send("SET %s %s", key, strings.Repeat("text", i%40))
	case 2:
		p.send("HSET %s name user-%d visits %[2]d", key, i)
	case 3:
		p.send("RPUSH %s a %d c", key, i)
	case 4:
		p.send("SADD %s 1 2 %d", key, i)
	case 5:
		p.send("SADD %s red green-%d", key, i)
	case 6:
		p.send("ZADD %s 0.1 low %d high", key, i)
	case 7:
		p.send("XADD %s %d-7 event made", key, i)
		if i%100 == 7 {
			p.send("XGROUP CREATE %s readers 0", key)
			p.send("XREADGROUP GROUP readers bob STREAMS %s >", key)
		}
	case 8:
		p.send("GEOADD %s 13.36 38.11 place-%d", key, i)
	default:
		p.send("PFADD %s a b %d", key, i)
	}
	if i%7 == 0 {
		p.send("PEXPIREAT %s %d", key, someday+i)
	}
}

// addExpiringFields needs Redis 7.4 or Valkey 9, and so does a backup that has them.
func addExpiringFields(conn *harness.Conn) {
	conn.Must("HPEXPIREAT", "key:2", strconv.Itoa(someday), "FIELDS", "1", "name")
	conn.Must("HPEXPIREAT", "large:hash", strconv.Itoa(someday+1), "FIELDS", "2", "field-1", "field-699")
}

// contents has a digest of each key's value and deadlines, by database and name.
type contents map[string]uint64

var digestSeed = maphash.MakeSeed()

// readContents uses only the commands of an ordinary client, so it trusts nothing under test.
func readContents(t *testing.T, conns ...*harness.Conn) contents {
	t.Helper()
	c := contents{}
	for _, conn := range conns {
		for db := range 16 {
			if _, err := conn.Do("SELECT", strconv.Itoa(db)); err != nil {
				break // A node of a Redis Cluster.
			}
			for cursor := ""; cursor != "0"; {
				page := conn.Must("SCAN", cmp.Or(cursor, "0"), "COUNT", strconv.Itoa(pipelineDepth))
				cursor = string(page.Items[0].Text)
				c.add(t, conn, db, page.Items[1].Items)
			}
		}
		conn.Must("SELECT", "0")
	}
	return c
}

func (c contents) add(t *testing.T, conn *harness.Conn, db int, keys []resp.Value) {
	for _, key := range keys {
		conn.Send("TYPE", string(key.Text))
	}
	types := receive(t, conn, len(keys))
	leeways := make([]redistest.Leeway, len(keys))
	for i, key := range keys {
		leeways[i] = sendRead(conn, string(types[i].Text), string(key.Text))
		conn.Send("PEXPIRETIME", string(key.Text))
	}
	replies := receive(t, conn, 2*len(keys))
	texts := make([]string, len(keys))
	var hashes []int
	for i, key := range keys {
		texts[i] = fmt.Sprintf("%s %s %d", types[i].Text, leeways[i].Render(replies[2*i], resp.V2), replies[2*i+1].Int)
		if string(types[i].Text) == "hash" {
			hashes = append(hashes, i)
			fields := fieldsOf(replies[2*i])
			conn.Send(append([]string{"HPEXPIRETIME", string(key.Text), "FIELDS", strconv.Itoa(len(fields))}, fields...)...)
		}
	}
	for n, deadlines := range receive(t, conn, len(hashes)) {
		texts[hashes[n]] += string(deadlines.Raw)
	}
	for i, key := range keys {
		c[fmt.Sprintf("%d/%s", db, key.Text)] = maphash.String(digestSeed, texts[i])
	}
}

func sendRead(conn *harness.Conn, kind, key string) (leeway redistest.Leeway) {
	switch kind {
	case "string":
		conn.Send("GET", key)
	case "list":
		conn.Send("LRANGE", key, "0", "-1")
	case "set":
		conn.Send("SMEMBERS", key)
		leeway.Unordered = true
	case "zset":
		conn.Send("ZRANGE", key, "0", "-1", "WITHSCORES")
	case "hash":
		conn.Send("HGETALL", key)
		leeway.Pairs = true
	default:
		conn.Send("XINFO", "STREAM", key, "FULL", "COUNT", "0")
		// Redis's own replicas have other times for consumers than their primary.
		leeway.Hide = []string{"radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time"}
	}
	return leeway
}

func fieldsOf(hash resp.Value) (fields []string) {
	for pair := range slices.Chunk(hash.Items, 2) {
		fields = append(fields, string(pair[0].Text))
	}
	slices.Sort(fields)
	return fields
}

func receive(t *testing.T, conn *harness.Conn, n int) []resp.Value {
	check(t, conn.Flush())
	replies := make([]resp.Value, n)
	for i := range replies {
		var err error
		replies[i], err = conn.Receive()
		check(t, err)
	}
	return replies
}

func (c contents) expectIn(t *testing.T, where string, conn *harness.Conn) {
	t.Helper()
	got := readContents(t, conn)
	var differing []string
	for key, digest := range c {
		if got[key] != digest {
			differing = append(differing, key)
		}
	}
	if len(c) == 0 || len(differing) > 0 || len(got) != len(c) {
		t.Fatalf("%s has %d keys for %d, and %d differ: %.40q", where, len(got), len(c), len(differing), differing[:min(len(differing), 10)])
	}
	t.Logf("%s has the same %d keys", where, len(c))
}
