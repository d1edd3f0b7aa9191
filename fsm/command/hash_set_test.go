package command

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/transcript"
)

// withHashAndSets gives the hash h and the sets texts and ints n elements each.
func withHashAndSets(t testing.TB, n int) *engine {
	e := newEngine(t, resp.V2)
	e.executor.Gate().RecordEvents(0)
	for i := range n {
		number := strconv.Itoa(i)
		e.Do("HSET", "h", "f"+number, number)
		e.Do("SADD", "texts", "m"+number)
		e.Do("SADD", "ints", number)
	}
	return e
}

func TestHashAndSetCommandsDoNotAllocate(t *testing.T) {
	for _, n := range []int{10, 1000} {
		withHashAndSets(t, n).expectNoAllocations(strconv.Itoa(n)+" elements", []string{
			"HSET h f1 x", "HGET h f1", "HMGET h f1 f2", "HGETALL h", "HINCRBY h f2 1", "HDEL h nope", "HRANDFIELD h",
			"HSCAN h 0", "HEXPIRE h 100 FIELDS 1 f3", "HTTL h FIELDS 1 f3", "HSETEX h EX 100 FIELDS 1 f4 4",
			"SADD texts m1", "SISMEMBER ints 3", "SREM ints x", "SMEMBERS ints", "SMEMBERS texts", "SRANDMEMBER ints",
		})
	}
}

func TestIdleHashAndSetWritesChangeNothing(t *testing.T) {
	e := withHashAndSets(t, 3)
	for _, line := range []string{
		"HSETNX h f1 x", "HDEL h nope", "HPERSIST h FIELDS 1 f1", "HEXPIRE h 9 XX FIELDS 1 f1", "HGETEX h PERSIST FIELDS 1 f1",
		"HGETDEL h FIELDS 1 nope", "HSETEX h FNX FIELDS 1 f1 x", "HINCRBY h f1 9223372036854775807",
		"SADD ints 1", "SREM ints x", "SPOP ints 0", "SMOVE ints ints 1", "SMOVE ints texts x", "SINTERSTORE out ints texts",
	} {
		if e.prepareLine(line)().Changed {
			t.Errorf("%s reports a change", line)
		}
	}
}

func TestFieldExpiryGoesThroughTheLog(t *testing.T) {
	for _, n := range []int{3, 1000} {
		e := withHashAndSets(t, n)
		e.Do("HPEXPIRE", "h", "10", "FIELDS", "2", "f0", "f1")
		e.Do("HSETEX", "lone", "PX", "20", "FIELDS", "1", "f", "v")
		e.executor.Gate().RecordEvents(keyspace.Notification)
		if e.Sleep(10 * time.Millisecond); e.prepareLine("HGET h f0")().NeedsLog {
			t.Error("a read at the deadline needs the log")
		}
		if e.Sleep(time.Millisecond); !e.prepareLine("HGET h f2")().NeedsLog {
			t.Error("a read after the deadline does not need the log")
		}
		e.Sleep(time.Second)
		var due []string
		for e.store.Sweep(e.now.UnixMilli(), 100, func(_ int, key []byte) { due = append(due, string(key)) }) {
			continue
		}
		e.executor.Bind(e.store, false)
		for _, key := range slices.Sorted(slices.Values(due)) {
			e.executor.Gate().Begin(0, e.now.UnixMilli())
			e.executor.Gate().Expire([]byte(key))
		}
		want := []transcript.Event{{Name: "hexpired", Key: "h"}, {Name: "hexpired", Key: "lone"}, {Name: "del", Key: "lone"}}
		if got := e.Events(); !slices.Equal(got, want) {
			t.Errorf("events = %v, want %v", got, want)
		}
		if left := e.Do("HLEN", "h").Int; left != int64(n-2) {
			t.Errorf("%d of %d fields are left", left, n)
		}
	}
}

func TestHashAndSetScansCoverEveryElementOnce(t *testing.T) {
	const n = 1000
	e := withHashAndSets(t, n)
	for _, line := range []string{"HSCAN h 0 NOVALUES", "SSCAN texts 0"} {
		words, seen, pages := strings.Fields(line), map[string]bool{}, 0
		for ; pages == 0 || words[2] != "0"; pages++ {
			page := e.Do(words...)
			words[2] = string(page.Items[0].Text)
			for _, item := range page.Items[1].Items {
				seen[string(item.Text)] = true
			}
		}
		if len(seen) != n || pages != n/10 {
			t.Errorf("%s saw %d elements in %d pages", line, len(seen), pages)
		}
	}
}

func TestRandomFieldsAndMembersAreFair(t *testing.T) {
	for _, n := range []int{10, 600} {
		e := withHashAndSets(t, n)
		for _, line := range []string{"HRANDFIELD h 8", "HRANDFIELD h -8", "SRANDMEMBER ints 8", "SPOP texts 8"} {
			const each = 40
			picks := map[string]int{}
			for range n * each / 8 {
				for _, item := range e.Do(strings.Fields(line)...).Items {
					if picks[string(item.Text)]++; strings.HasPrefix(line, "SPOP") {
						e.Do("SADD", "texts", string(item.Text))
					}
				}
			}
			chiSquare := 0
			for _, count := range picks {
				chiSquare += (count - each) * (count - each)
			}
			if chiSquare /= each; len(picks) != n || chiSquare > n+n/5+25 {
				t.Errorf("%s picked %d of %d elements, with a chi-square of %d", line, len(picks), n, chiSquare)
			}
		}
	}
}

func BenchmarkHashAndSet(b *testing.B) {
	for _, n := range []int{10, 1_000_000} {
		e := withHashAndSets(b, n)
		for _, line := range []string{"HSET h f5 x", "HGET h f5", "HINCRBY h f6 1", "SISMEMBER texts m5", "SRANDMEMBER ints"} {
			b.Run(strings.Fields(line)[0]+"/"+strconv.Itoa(n), func(b *testing.B) {
				for run := e.prepareLine(line); b.Loop(); {
					run()
				}
			})
		}
	}
}
