package command

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// prepareLines returns a function that runs commands and gives the last one's result.
func prepareLines(e *engine, w *resp.Writer, lines ...string) func() Result {
	requests := make([]Request, len(lines))
	for i, line := range lines {
		args := bytes.Fields([]byte(line))
		spec, err := e.table.Lookup(args)
		if err != nil {
			e.t.Fatal(err)
		}
		requests[i] = Request{Spec: spec, Args: args, Now: e.now.UnixMilli()}
	}
	e.executor.Gate().RecordEvents(0)
	return func() (result Result) {
		e.executor.Bind(e.store, false)
		for i := range requests {
			w.Rewind(0)
			if result = e.executor.Run(&requests[i], w); result.Failed {
				e.t.Fatalf("%s: %s", lines[i], w.Buf)
			}
		}
		return result
	}
}

// orderedEngine holds the list l and the sorted set z, of n elements each.
func orderedEngine(t testing.TB, n int) *engine {
	e := newEngine(t, resp.V2)
	e.executor.Gate().RecordEvents(0)
	for i := range n {
		e.Do("rpush", "l", fmt.Sprint("m", i))
		e.Do("zadd", "z", fmt.Sprint(i), fmt.Sprint("m", i))
	}
	return e
}

// commonOrderedCommands are rounds that leave their collection as they found it.
func commonOrderedCommands() []string {
	return []string{
		"lpush l x; rpop l", "rpush l x; lpop l", "lmove l l left right", "lindex l 5", "lrange l 0 9", "lset l 5 x",
		"zscore z m5", "zrank z m5", "zincrby z 1.5 m5; zadd z 5 m5", "zadd z -1 x; zpopmin z",
		"zrange z 0 9 rev withscores", "zrangebyscore z (2 +inf limit 1 5", "zcount z 2 8",
	}
}

func TestCommonOrderedCommandsDoNotAllocate(t *testing.T) {
	for _, n := range []int{10, 5000} {
		e := orderedEngine(t, n)
		for _, round := range commonOrderedCommands() {
			run := prepareLines(e, &resp.Writer{}, strings.Split(round, "; ")...)
			if allocations := testing.AllocsPerRun(500, func() { run() }); allocations > 0 {
				t.Errorf("%s on %d elements: %v allocations", round, n, allocations)
			}
		}
	}
}

func BenchmarkOrdered(b *testing.B) {
	for _, n := range []int{10, 100, 1_000_000} {
		e := orderedEngine(b, n)
		for _, round := range commonOrderedCommands() {
			b.Run(fmt.Sprint(n, "/", round), func(b *testing.B) {
				run := prepareLines(e, &resp.Writer{}, strings.Split(round, "; ")...)
				for b.Loop() {
					run()
				}
			})
		}
	}
}

func TestPopsWaitOnlyIfBlockingAndEmpty(t *testing.T) {
	e := orderedEngine(t, 10)
	forList, forZSet := &Wait{TimeoutMillis: 1500, Type: keyspace.List}, &Wait{Type: keyspace.ZSet}
	for line, want := range map[string]struct {
		wait  *Wait
		reply string
	}{
		"blpop a b 1.5":            {forList, "*-1\r\n"},
		"blmpop 1.5 1 a left":      {forList, "*-1\r\n"},
		"blmove a l left left 1.5": {forList, "$-1\r\n"},
		"brpoplpush a l 1.5":       {forList, "$-1\r\n"},
		"bzpopmax a 0":             {forZSet, "*-1\r\n"},
		"bzmpop 0 2 a b min":       {forZSet, "*-1\r\n"},
		"lmpop 1 a left":           {nil, "*-1\r\n"},
		"rpoplpush a l":            {nil, "$-1\r\n"},
		"blpop a l 1.5":            {nil, "*2\r\n$1\r\nl\r\n$2\r\nm0\r\n"},
	} {
		var w resp.Writer
		if got := prepareLines(e, &w, line)(); !reflect.DeepEqual(got.Wait, want.wait) || string(w.Buf) != want.reply {
			t.Errorf("%s: waits for %+v and replies %q", line, got.Wait, w.Buf)
		}
	}
}

func TestOrderedWritesThatChangeNothingSaySo(t *testing.T) {
	e := orderedEngine(t, 10)
	for _, line := range []string{
		"lpushx none a", "lpop l 0", "ltrim l 0 -1", "lrem l 0 none", "linsert l before none a",
		"zadd z 1 m1", "zadd none xx 1 a", "zincrby z 0 m1", "zrem z none", "zpopmin z 0",
		"zremrangebyscore z 50 60", "zinterstore none 2 z none", "sort none store none",
	} {
		if prepareLines(e, &resp.Writer{}, line)().Changed {
			t.Errorf("%s reports a change", line)
		}
	}
}

func TestStoreTargetsAreFound(t *testing.T) {
	table := NewTable()
	for line, target := range map[string]int{
		"sort k":                                        0,
		"sort k store":                                  0,
		"sort k by store get store alpha":               0,
		"sort k store a limit 0 1 store b":              8,
		"sort k store store desc":                       3,
		"georadius k 0 0 1 m asc":                       0,
		"georadius k 0 0 1 m store a storedist b":       9,
		"georadiusbymember k store 1 m store store asc": 6,
	} {
		args := bytes.Fields([]byte(line))
		spec, err := table.Lookup(args)
		if err != nil {
			t.Fatal(err)
		}
		want := []KeyPos{{1, KeyRead}}
		if target > 0 {
			want = append(want, KeyPos{target, KeyOverwrite})
		}
		if got := spec.Keys(args, nil); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: keys %v, want %v", line, got, want)
		}
	}
}
