package transcript

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

// Target is a connection to an empty server.
type Target interface {
	// Do runs a command.
	Do(args ...string) resp.Value
	// Sleep lets time pass.
	Sleep(time.Duration)
	// Events returns the keyspace notifications since the last call.
	Events() []Event
}

// Event is a keyspace notification.
type Event struct {
	DB        int
	Name, Key string
}

// Load reads the transcript at path.
func Load(t testing.TB, path string) *File {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	f, err := parse(path, string(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// Commands yields the arguments of each command.
func (f *File) Commands() iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for _, s := range f.steps {
			if s.args != nil && !yield(s.args) {
				return
			}
		}
	}
}

// maxFailures ends a replay, since one wrong write spoils the replies after it.
const maxFailures = 10

// Replay fails the test wherever target, which speaks version, departs from the recording.
func (f *File) Replay(t testing.TB, target Target, version resp.Version) {
	t.Helper()
	failures := 0
	for s, got := range f.play(target, version) {
		want := outcome{*s.reply(version), s.events}
		if want.reply == "" {
			t.Fatalf("%s:%d: no reply is recorded for %s", f.path, s.line, s.text)
		}
		if got == want {
			continue
		}
		t.Errorf("%s:%d: RESP%d: %s\n got %s\nwant %s", f.path, s.line, version, s.text, got, want)
		if failures++; failures == maxFailures {
			t.FailNow()
		}
	}
}

type outcome struct{ reply, events string }

func (o outcome) String() string {
	if o.events == "" {
		return o.reply
	}
	return o.reply + ", " + eventsPrefix + o.events
}

func (s *step) reply(version resp.Version) *string {
	if version == resp.V3 {
		return &s.resp3
	}
	return &s.resp2
}

// play runs the steps and yields each command's outcome.
func (f *File) play(target Target, version resp.Version) iter.Seq2[*step, outcome] {
	return func(yield func(*step, outcome) bool) {
		for i := range f.steps {
			s := &f.steps[i]
			target.Sleep(s.sleep)
			if s.args != nil && !yield(s, s.run(target, version)) {
				return
			}
		}
	}
}

func (s *step) run(target Target, version resp.Version) outcome {
	for i := 1; i < s.repeat; i++ {
		target.Do(s.numbered(i)...)
	}
	target.Events()
	result := outcome{reply: abridge(s.leeway.Render(target.Do(s.numbered(s.repeat)...), version))}
	if s.watchEvents {
		result.events = renderEvents(target.Events())
	}
	return result
}

func (s *step) numbered(i int) []string {
	args := slices.Clone(s.args)
	if s.repeat > 0 {
		for at, arg := range args {
			args[at] = strings.ReplaceAll(arg, "{i}", strconv.Itoa(i))
		}
	}
	return args
}

// abridge replaces the end of a long reply by a digest.
func abridge(reply string) string {
	const longest, kept = 1500, 120
	if len(reply) <= longest {
		return reply
	}
	return fmt.Sprintf("%s... (%d characters, sha256 %.8x)", reply[:kept], len(reply), sha256.Sum256([]byte(reply)))
}

// renderEvents leaves out expiry, whose moment Redis does not fix.
func renderEvents(events []Event) string {
	var words []string
	for _, e := range events {
		if e.Name == "expired" || e.Name == "hexpired" {
			continue
		}
		word := e.Name + ":" + strconv.QuoteToASCII(e.Key)
		if e.DB != 0 {
			word += "@" + strconv.Itoa(e.DB)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}
