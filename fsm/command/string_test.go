package command

import (
	"bytes"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/fsm/blob"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// withStrings makes the string s of size bytes, and the counter n.
func withStrings(t testing.TB, size int) *engine {
	e := newEngine(t, resp.V2)
	e.executor.Gate().RecordEvents(0)
	e.Do("MSET", "s", strings.Repeat("x", size), "n", "1")
	return e
}

func commonStringCommands() []string {
	return []string{
		"GET n", "SET k value", "SET k value EX 100", "SET k value XX GET", "SETEX k 100 value", "INCR n", "MGET k n", "MSET a 1 b 2",
		"EXISTS k n", "DEL nope", "EXPIRE s 100", "TTL s", "TYPE s", "STRLEN s", "GETRANGE s 2 8", "SETRANGE s 2 abc",
		"SETBIT s 9 1", "GETBIT s 9", "BITCOUNT s 0 9", "BITPOS s 1", "BITFIELD s INCRBY u9 3 1 GET i5 0",
	}
}

func TestCommonStringCommandsDoNotAllocate(t *testing.T) {
	for _, size := range []int{10, 1 << 20} {
		withStrings(t, size).expectNoAllocations(strconv.Itoa(size)+" bytes", append(commonStringCommands(), "GET s", "APPEND s x"))
	}
}

func BenchmarkStrings(b *testing.B) {
	for _, size := range []int{10, 20_000, 64 << 20} {
		e := withStrings(b, size)
		for _, line := range commonStringCommands() {
			b.Run(line+"/"+strconv.Itoa(size), func(b *testing.B) {
				for run := e.prepareLine(line); b.Loop(); {
					run()
				}
			})
		}
	}
}

func TestIdleStringAndKeyWritesChangeNothing(t *testing.T) {
	e := withStrings(t, 10)
	for _, line := range []string{
		"SET s 1 NX", "SET s 1 IFEQ y", "SETNX s 1", "MSETNX a 1 s 1", "MSET a 1 b", "GETEX s PERSIST", "GETDEL nope", "DELEX s IFEQ y", "INCR s",
		"SETBIT s 1 1", "BITFIELD s SET u8 0 120", "BITFIELD s SET u8 0 1 GET u64 0", "BITOP OR out nope",
		"DEL nope", "EXPIRE s 9 XX", "PERSIST s", "RENAME s s", "RENAMENX s n", "COPY s n", "MOVE nope 1", "SWAPDB 1 1",
	} {
		if e.prepareLine(line)().Changed {
			t.Errorf("%s counts as a change, and so would break a WATCH", line)
		}
	}
}

func TestLongestStringCostsOnlyWhatIsWritten(t *testing.T) {
	e := newEngine(t, resp.V2)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, step := range [][2]string{
		{"SETBIT k 4294967295 1", ":0"},
		{"STRLEN k", ":" + strconv.Itoa(blob.MaxLen)},
		{"COPY k copy", ":1"},
		{"SETRANGE copy 536870910 ab", ":" + strconv.Itoa(blob.MaxLen)},
		{"BITFIELD k GET u16 4294967280", "*1\r\n:1"},
		{"BITPOS k 1 -100000", ":4294967295"},
		{"APPEND k x", "-" + string(errStringTooLong)},
		{"BITFIELD k SET u8 4294967289 0", "-" + string(errStringTooLong)},
	} {
		if got := string(e.Do(strings.Fields(step[0])...).Raw); got != step[1]+"\r\n" {
			t.Errorf("%s gave %q, want %q", step[0], got, step[1])
		}
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 2<<20 {
		t.Errorf("allocated %d bytes", allocated)
	}
}

func TestTentativeWritesLeaveStringsAlone(t *testing.T) {
	for _, size := range []int{10, 100_000} {
		e := withStrings(t, size)
		want := e.store.Digest()
		for _, script := range []string{
			"SETRANGE s 0 y", "APPEND s y", "SETBIT s 0 1", "BITFIELD s SET u8 0 1",
			"RENAME s t; SETRANGE t 0 y", "COPY s t; SETRANGE t 0 y", "MOVE s 1; SWAPDB 0 1; SETRANGE s 0 y",
		} {
			e.executor.Bind(keyspace.NewOverlay(e.store), false)
			for line := range strings.SplitSeq(script, ";") {
				args := bytes.Fields([]byte(line))
				if !e.executor.Run(&Request{Spec: e.table.Named(string(args[0])), Args: args}, new(resp.Writer)).Changed {
					t.Errorf("%s changed nothing", line)
				}
			}
			if e.store.Digest() != want {
				t.Fatalf("%s on %d bytes reached the store", script, size)
			}
		}
	}
}

func TestScanMeetsEachKeyOnce(t *testing.T) {
	e := newEngine(t, resp.V2)
	var want, got []string
	for i := range 500 {
		want = append(want, "k"+strconv.Itoa(i))
		e.Do("SET", want[i], "1")
		e.Do("SET", "gone"+want[i], "1", "PX", "1")
	}
	e.Sleep(time.Second)
	for cursor, pages := "0", 0; cursor != "0" || pages == 0; pages++ {
		page := e.Do("SCAN", cursor).Items
		cursor = string(page[0].Text)
		for _, key := range page[1].Items {
			got = append(got, string(key.Text))
		}
	}
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("scanned %d keys, want %d: %v", len(got), len(want), got)
	}
}

func TestOnlyUsesResetIdleTime(t *testing.T) {
	e := withStrings(t, 10)
	e.Sleep(90 * time.Second)
	for _, line := range []string{"EXISTS s", "TYPE s", "TTL s", "OBJECT ENCODING s", "MEMORY USAGE s", "TOUCH n"} {
		e.Do(strings.Fields(line)...)
	}
	if s, n := e.Do("OBJECT", "IDLETIME", "s").Int, e.Do("OBJECT", "IDLETIME", "n").Int; s != 90 || n != 0 {
		t.Errorf("idle for %d and %d seconds, want 90 and 0", s, n)
	}
}

func TestMemoryUsageFollowsTheSize(t *testing.T) {
	for _, size := range []int{1, 1000, 1 << 20} {
		if got := int(withStrings(t, size).Do("MEMORY", "USAGE", "s").Int); got < size || got > size+size/10+32 {
			t.Errorf("%d bytes take %d", size, got)
		}
	}
}
