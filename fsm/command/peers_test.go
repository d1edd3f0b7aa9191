//go:build peers

package command

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/redistest"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/transcript"
)

var (
	peerProgram  = flag.String("peer", "redis-server", "the server `program` to compare with")
	payloadsPath = flag.String("payloads", "", "keep the peer's payloads as a transcript at this `path`")
)

// compareWithPeer records lines from the peer at path, and replays them.
func compareWithPeer(t *testing.T, path string, lines []string) {
	if path == "" {
		path = filepath.Join(t.TempDir(), "generated.txt")
	}
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644); err != nil {
		t.Fatal(err)
	}
	transcript.Record(t, path, *peerProgram)
	replay(t, path)
}

// sample is a value under the key k: commands that build it, and that show it.
type sample struct{ build, show []string }

func samples() []sample {
	const integers = "0 12 13 127 128 -1 -128 4095 4096 -4096 -4097 32767 -32769 8388607 8388608 -2147483648 2147483648 -9223372036854775808"
	long := func(n int) string { return strings.Repeat("x", n) }
	// A listpack's element of 16,383 bytes is where its trailing length changes width.
	texts := strings.Join([]string{"007", long(63), long(64), long(254), long(4095), long(4096), long(16377), long(16378), long(16379), "end"}, " ")
	str, list, set := []string{"GET k"}, []string{"LRANGE k 0 -1"}, []string{"@unordered SMEMBERS k"}
	sorted, fields := []string{"ZRANGE k 0 -1 WITHSCORES"}, []string{"@pairs HGETALL k"}
	expiring := []string{"@pairs HGETALL k", "HPEXPIRETIME k FIELDS 3 a b c"}
	expire := []string{"HPEXPIREAT k 4000000000000 FIELDS 1 a", "HPEXPIREAT k 4000000100000 FIELDS 1 c"}
	entries := []string{"XRANGE k - +", "XLEN k"}
	log := []string{"XADD k 1-5 " + integers, "XADD k 2-0 a 1", "XADD k 2-1 " + integers, "XADD k 3 " + strings.Replace(texts, long(16378), "x", 1)}
	for i := 10; i < 130; i++ {
		log = append(log, fmt.Sprintf("XADD k %d n 1", i))
	}
	return []sample{
		{[]string{"SET k hello"}, str},
		{[]string{"SET k -100"}, str},
		{[]string{"SET k 30000"}, str},
		{[]string{"SET k -2000000000"}, str},
		{[]string{"SET k " + strings.Repeat("abc", 7000)}, str},
		{[]string{"PFADD k a b c"}, []string{"PFCOUNT k"}},
		{[]string{"RPUSH k " + integers}, list},
		{[]string{"RPUSH k " + texts}, list},
		{[]string{"SADD k 1 -2 3"}, set},
		{[]string{"SADD k 1 -70000"}, set},
		{[]string{"SADD k " + integers}, set},
		{[]string{"SADD k a b 3"}, set},
		{[]string{"SADD k a 3 " + long(70)}, set},
		{[]string{"ZADD k 1 a -2.5 b inf c -inf 4"}, sorted},
		{[]string{"ZADD k 1 a -2.5 b inf " + long(70)}, sorted},
		{[]string{"HSET k " + integers}, fields},
		{[]string{"HSET k a 1 b " + long(70)}, fields},
		{append([]string{"HSET k a 1 b 2 c 3"}, expire...), expiring},
		{append([]string{"HSET k a 1 b 2 c " + long(70)}, expire...), expiring},
		{log, entries},
		{[]string{"XADD k 1 a " + long(16378)}, entries},
		{[]string{"XADD k MAXLEN 0 5 a 1"}, []string{"XLEN k", "XADD k 5 a 1"}},
		{append(log[:3:3], "XGROUP CREATE k g 0", "XGROUP CREATE k unused $", "XREADGROUP GROUP g ann COUNT 1 STREAMS k >",
			"XREADGROUP GROUP g bob STREAMS k >", "XREADGROUP GROUP g bob STREAMS k 0", "XDEL k 2-0"),
			append(entries, "XPENDING k g", "@hide:2 XPENDING k g - + 10", "XPENDING k unused")},
	}
}

type client interface{ Do(...string) resp.Value }

// create builds the sample, and reports whether the server has its commands.
func (s sample) create(c client) bool {
	c.Do("DEL", "k")
	for _, line := range s.build {
		if c.Do(strings.Fields(line)...).Kind == resp.Error {
			return false
		}
	}
	return true
}

func (s sample) shown(c client) (replies []string) {
	for _, line := range s.show {
		var leeway redistest.Leeway
		words := strings.Fields(line)
		if mark := words[0]; mark[0] == '@' {
			leeway, words = redistest.Leeway{Unordered: mark == "@unordered", Pairs: mark == "@pairs", Hide: []string{"2"}}, words[1:]
		}
		replies = append(replies, leeway.Render(c.Do(words...), resp.V2))
	}
	return replies
}

func TestPeersPayloadsRestoreHere(t *testing.T) {
	peer := redistest.Start(t, *peerProgram).Dial(t, resp.V2)
	lines := []string{"# Written by TestPeersPayloadsRestoreHere, given -payloads."}
	for _, s := range samples() {
		if s.create(peer) {
			payload := strconv.QuoteToASCII(string(peer.Do("DUMP", "k").Text))
			lines = append(append(lines, "RESTORE k 0 "+payload+" REPLACE"), s.show...)
		}
	}
	compareWithPeer(t, *payloadsPath, lines)
}

func TestOurPayloadsRestoreInPeer(t *testing.T) {
	server := redistest.Start(t, *peerProgram)
	peer, here := server.Dial(t, resp.V2), newEngine(t, resp.V2)
	peer.Do("CONFIG", "SET", "sanitize-dump-payload", "yes")
	for i, s := range samples() {
		if !s.create(here) {
			t.Fatalf("sample %d cannot be built", i)
		}
		payload := here.Do("DUMP", "k").Text
		reply := peer.Do("RESTORE", "k", "0", string(payload), "REPLACE")
		const oldestVersion = 9
		if payload[len(payload)-10] > oldestVersion && strings.Contains(string(reply.Text), "version") && server.Name < "Redis 7.4" {
			continue
		}
		if payload[0] == 24 && strings.HasPrefix(server.Name, "Valkey") {
			continue // Valkey has a form of its own for expiring fields, and refuses Redis's.
		}
		if payload[0] == 15 && bytes.Contains(payload, []byte("x\x00\xff\xff")) && server.Name >= "Redis 8" {
			continue // Later servers give the length 16,383 two bytes, and refuse the three of Redis 7.4.
		}
		if got, want := fmt.Sprint(s.shown(peer)), fmt.Sprint(s.shown(here)); reply.Kind == resp.Error || got != want {
			t.Errorf("sample %d: %s\n got %.300s\nwant %.300s", i, reply.Text, got, want)
		}
	}
}

// TestRandomStreamCommands needs Redis 7.4, since versions count lag differently.
func TestRandomStreamCommands(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	lines := []string{"@events"}
	for range 400 {
		lines = append(lines, "DEL s")
		top, padding := 0, random.IntN(4)*random.IntN(600)
		for range 60 {
			lines = append(lines, randomStreamCommand(random, &top, padding), "XINFO GROUPS s")
		}
		lines = append(lines, "@hide:radix-tree-nodes XINFO STREAM s")
	}
	compareWithPeer(t, "", lines)
}

func randomStreamCommand(random *rand.Rand, top *int, padding int) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	id := func() string { return strconv.Itoa(random.IntN(*top + 2)) }
	count, group, consumer := strconv.Itoa(random.IntN(6)), pick("g", "h"), pick("ann", "bob")
	if random.IntN(3) == 0 {
		*top++
		return fmt.Sprintf("XADD s %d %s v{x*%d}", *top, pick("a", "a", "b"), random.IntN(padding+1))
	}
	return strings.NewReplacer("<id>", id(), "<id2>", id(), "<n>", count, "<g>", group, "<c>", consumer).Replace(pick(
		"XDEL s <id>", "XTRIM s "+pick("MAXLEN <n>", "MAXLEN ~ <n>", "MINID <id>", "MINID ~ <id>", "MAXLEN ~ 0 LIMIT <n>"),
		"XRANGE s <id> <id2>", "XREVRANGE s (<id> <id2> COUNT <n>", "XREAD COUNT <n> STREAMS s "+pick("<id>", "+"),
		"XGROUP CREATE s <g> "+pick("0", "$", "<id>", "<id> ENTRIESREAD <n>")+" MKSTREAM",
		"XGROUP "+pick("SETID s <g> <id>", "SETID s <g> <id> ENTRIESREAD <n>", "DELCONSUMER s <g> <c>", "CREATE s <g> 0"),
		"XREADGROUP GROUP <g> <c> COUNT 1 STREAMS s >", "XREADGROUP GROUP <g> <c> COUNT <n> "+pick("", "NOACK")+" STREAMS s "+pick(">", "<id>"),
		"XACK s <g> <id> <id2>", pick("XPENDING s <g>", "@hide:2 XPENDING s <g> <id> + <n> "+pick("", "<c>")),
		"XCLAIM s <g> <c> 0 <id> <id2> "+pick("", "JUSTID", "FORCE", "RETRYCOUNT <n>", "LASTID <id>"),
		"XAUTOCLAIM s <g> <c> 0 <id> COUNT <n> "+pick("", "JUSTID"),
		pick("XLEN s", "XLEN s", "XSETID s <id> "+pick("", "ENTRIESADDED <id>", "MAXDELETEDID <id2>")),
	))
}
