package command

import (
	"bytes"
	"flag"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/transcript"
	"github.com/flotilla-cache/flotilla/slots"
)

var recordFrom = flag.String("record", "", "rewrite the transcripts that -run selects from this redis-server `program`")

func TestTranscripts(t *testing.T) {
	for _, path := range transcriptPaths(t) {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			if *recordFrom != "" {
				transcript.Record(t, path, *recordFrom)
			}
			replay(t, path)
		})
	}
}

func transcriptPaths(t testing.TB) []string {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	return paths
}

func replay(t *testing.T, path string) {
	file := transcript.Load(t, path)
	for _, version := range []resp.Version{resp.V2, resp.V3} {
		if !t.Failed() {
			file.Replay(t, newEngine(t, version), version)
		}
	}
}

// engine is a connection to an empty store whose clock moves only in Sleep.
type engine struct {
	t        testing.TB
	table    *Table
	store    *keyspace.Store
	executor Executor
	version  resp.Version
	db       int
	now      time.Time
	seed     uint64
}

func newEngine(t testing.TB, version resp.Version) *engine {
	store := keyspace.NewStore(keyspace.Config{Seed: 1, Codecs: Codecs()}, slots.SetOf(slots.Split(1)...))
	t.Cleanup(func() { store.Close() })
	e := &engine{t: t, table: NewTable(), store: store, version: version, now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
	e.executor.Gate().RecordEvents(keyspace.Notification)
	return e
}

// Do runs a command as a shard does: a read goes to the log only if it must.
func (e *engine) Do(words ...string) resp.Value {
	e.t.Helper()
	args := toBytes(words)
	w := resp.Writer{Version: e.version}
	spec, err := e.table.Lookup(args)
	switch {
	case strings.EqualFold(words[0], "select"):
		e.db, _ = strconv.Atoi(words[1])
		w.OK()
	case err != nil:
		w.Error(err.Error())
	case spec.Run == nil:
		e.t.Fatalf("%s has no handler in the engine", spec.Name)
	default:
		e.seed++
		request := Request{Spec: spec, Args: args, DB: e.db, Now: e.now.UnixMilli(), Seed: e.seed}
		e.executor.Bind(e.store, !spec.Is(Write))
		if e.executor.Run(&request, &w).NeedsLog {
			e.executor.Bind(e.store, false)
			e.executor.Run(&request, &w)
		}
	}
	reply, err := resp.ParseValue(w.Buf)
	if err != nil || len(reply.Raw) != len(w.Buf) {
		e.t.Fatalf("%.100q did not write exactly one reply: %.300q", words, w.Buf)
	}
	return reply
}

func toBytes(words []string) [][]byte {
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	return args
}

func (e *engine) Sleep(d time.Duration) { e.now = e.now.Add(d) }

// Events leaves out the classes that Redis's "A" setting does.
func (e *engine) Events() (events []transcript.Event) {
	gate := e.executor.Gate()
	for _, event := range gate.Events() {
		if event.Class != keyspace.ClassKeyMiss && event.Class != keyspace.ClassNew {
			events = append(events, transcript.Event{DB: event.DB, Name: event.Name, Key: string(event.Key)})
		}
	}
	gate.ClearEvents()
	return events
}

// prepareLine returns a function that runs a command with no work of its own.
func (e *engine) prepareLine(line string) func() Result {
	args := bytes.Fields([]byte(line))
	spec, err := e.table.Lookup(args)
	if err != nil {
		e.t.Fatal(err)
	}
	request, w := Request{Spec: spec, Args: args, Now: e.now.UnixMilli()}, resp.Writer{}
	return func() Result {
		w.Rewind(0)
		e.executor.Bind(e.store, !spec.Is(Write))
		return e.executor.Run(&request, &w)
	}
}

// expectNoAllocations runs each line, which must succeed, on data that about describes.
func (e *engine) expectNoAllocations(about string, lines []string) {
	e.t.Helper()
	for _, line := range lines {
		run := e.prepareLine(line)
		if run().Failed {
			e.t.Fatalf("%s failed", line)
		}
		if allocations := testing.AllocsPerRun(20, func() { run() }); allocations != 0 {
			e.t.Errorf("%s on %s: %v allocations", line, about, allocations)
		}
	}
}
