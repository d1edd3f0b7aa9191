package transcript

import (
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

// echo answers each command with its arguments, and notifies of its name.
type echo struct{ events []Event }

func (e *echo) Do(args ...string) resp.Value {
	var w resp.Writer
	w.BulkString(strings.Join(args[1:], "|"))
	e.events = append(e.events, Event{Name: args[0], Key: "k"})
	reply, _ := resp.ParseValue(w.Buf)
	return reply
}

func (*echo) Sleep(time.Duration) {}

func (e *echo) Events() (events []Event) {
	events, e.events = e.events, nil
	return events
}

type failureCounter struct {
	testing.TB
	failures int
}

func (c *failureCounter) Errorf(string, ...any) { c.failures++ }

const sample = `# Recorded from Redis 7.4.7
# A comment.
say "a b\x00" '"' "" {ab*2}
  "a b\x00|\"||abab"

@repeat:3 say {i}
  "3"
  resp3 "wrong"
@sleep:5
@events
say
  ""
  events say:"k"
say
  ""
`

func TestReplayFindsEachDifference(t *testing.T) {
	f, err := parse("sample", sample)
	if err != nil {
		t.Fatal(err)
	}
	if got := f.format(); got != sample {
		t.Errorf("rewritten as:\n%s", got)
	}
	for version, want := range map[resp.Version]int{resp.V2: 1, resp.V3: 2} {
		counter := &failureCounter{TB: t}
		f.Replay(counter, &echo{}, version)
		if counter.failures != want {
			t.Errorf("RESP%d: %d failures, want %d", version, counter.failures, want)
		}
	}
}

func TestMistakesAreRefused(t *testing.T) {
	for _, text := range []string{`GET "k`, `GET "\q"`, `@sorted KEYS *`, `@sleep:x`, "  GET k", "GET k\n  nil\n  GET j"} {
		if _, err := parse("sample", text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
