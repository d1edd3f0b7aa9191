package command

import (
	"io"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

// stopwatch is a lock that notes the longest time for which it was held.
type stopwatch struct {
	since   time.Time
	longest time.Duration
}

func (s *stopwatch) Lock()   { s.since = time.Now() }
func (s *stopwatch) Unlock() { s.longest = max(s.longest, time.Since(s.since)) }

func (s *stopwatch) hold(step func()) {
	s.Lock()
	step()
	s.Unlock()
}

func (s *stopwatch) report(b *testing.B, phase string) {
	b.ReportMetric(float64(s.longest.Microseconds())/1000, phase+"-ms")
	s.longest = 0
}

// BenchmarkLongestStep reports the longest time for which a collection of ten
// million elements holds its shard while it grows, is snapshotted and is deleted.
func BenchmarkLongestStep(b *testing.B) {
	for _, line := range []string{"RPUSH k #", "SADD k #", "HSET k # value", "ZADD k 1 #", "XADD k * field #"} {
		b.Run(strings.Fields(line)[0], func(b *testing.B) {
			for b.Loop() {
				measureSteps(b, line, 10_000_000)
			}
		})
	}
}

func measureSteps(b *testing.B, line string, elements int) {
	var watch stopwatch
	var w resp.Writer
	e := newEngine(b, resp.V2)
	e.executor.Bind(e.store, false)
	e.executor.Gate().RecordEvents(0)
	request := Request{Args: toBytes(strings.Fields(line)), Now: 1}
	request.Spec, _ = e.table.Lookup(request.Args)
	before, _, _ := strings.Cut(line, "#")
	element := &request.Args[strings.Count(before, " ")]
	add := func(i int) {
		*element, w.Buf = strconv.AppendInt((*element)[:1], int64(i), 10), w.Buf[:0]
		watch.hold(func() { e.executor.Run(&request, &w) })
	}
	for i := range elements {
		add(i)
	}
	watch.report(b, "grow")

	runtime.GC()
	watch.Lock()
	snapshot, err := e.store.BeginSnapshot(&watch)
	watch.Unlock()
	if err != nil {
		b.Fatal(err)
	}
	for i := range 1000 {
		add(elements + i)
	}
	if err := snapshot.Stream(io.Discard); err != nil {
		b.Fatal(err)
	}
	snapshot.Close()
	watch.report(b, "snapshot")

	watch.hold(func() { e.Do("DEL", "k") })
	for more := true; more; {
		watch.hold(func() { more = e.store.Maintain(1000) })
	}
	watch.report(b, "delete")
}
