package command

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// expectReplies runs lines of the form "command -> start of its reply".
func (e *engine) expectReplies(lines ...string) {
	e.t.Helper()
	for _, line := range lines {
		words, want, _ := strings.Cut(line, " -> ")
		if got := strings.ReplaceAll(string(e.Do(strings.Fields(words)...).Raw), "\r\n", " "); !strings.HasPrefix(got, want+" ") {
			e.t.Errorf("%.80s gave %q", line, got)
		}
	}
}

func TestSequencesOnlyRise(t *testing.T) {
	newEngine(t, resp.V2).expectReplies(
		"ID.PEEK a -> :0", "ID.NEXT a -> :1", "id.next a 10 -> :2", "ID.PEEK a -> :11", "ID.NEXT a -> :12", "ID.NEXT b -> :1",
		"ID.RAISE a 5 -> :12", "ID.RAISE a 100 -> :100", "ID.NEXT a -> :101", "ID.RAISE c 0 -> :0",
		"ID.NEXT a 0 -> -ERR count", "ID.NEXT a -1 -> -ERR count", "ID.NEXT a 1000000001 -> -ERR count", "ID.NEXT a x -> -ERR count",
		"ID.NEXT a 1 2 -> -ERR wrong number", "ID.RAISE a -1 -> -ERR the floor", "ID.RAISE a 9223372036854775808 -> -ERR the floor",
		"ID.NEXT "+strings.Repeat("n", 257)+" -> -ERR a sequence's name", "ID.PEEK a -> :101",
		"ID.RAISE a 9223372036854775805 -> :9223372036854775805", "ID.NEXT a 3 -> -ERR the sequence would pass",
		"ID.NEXT a 2 -> :9223372036854775806", "ID.NEXT a -> -ERR the sequence would pass",
	)
}

func TestSequencesLiveApartFromKeys(t *testing.T) {
	e := newEngine(t, resp.V2)
	e.expectReplies("ID.NEXT a -> :1", "ID.NEXT b 7 -> :1", "DBSIZE -> :0", "KEYS * -> *0", "DEL a -> :0", "EXPIRE a 0 -> :0")
	if events := e.Events(); len(events) > 0 {
		t.Errorf("sequences sent %v", events)
	}
	e.expectReplies("LPUSH a x -> :1", "ID.NEXT a -> :2", "SWAPDB 0 1 -> +OK", "FLUSHALL -> +OK", "SELECT 5 -> +OK", "ID.NEXT a -> :3")
	var listed []string
	for _, pair := range e.Do("ID.LIST").Items {
		listed = append(listed, string(pair.Items[0].Text)+string(pair.Items[1].Text))
	}
	if slices.Sort(listed); !slices.Equal(listed, []string{"a3", "b7"}) {
		t.Errorf("listed %v", listed)
	}
}

func TestObjectAndRestoreFollowThePolicy(t *testing.T) {
	e := newEngine(t, resp.V2)
	e.expectReplies("SET k v -> +OK", "OBJECT FREQ k -> -ERR An LFU maxmemory policy is not", "OBJECT FREQ missing -> $-1")
	payload := string(e.Do("DUMP", "k").Text)
	e.Do("RESTORE", "idle", "0", payload, "IDLETIME", "1000")
	e.expectReplies("OBJECT IDLETIME idle -> :1000")

	e.store.SetPolicy(keyspace.AllKeysLFU)
	e.Do("RESTORE", "hot", "0", payload, "FREQ", "100")
	e.expectReplies("SET new v -> +OK", "OBJECT FREQ new -> :5", "GET new -> $1", "OBJECT FREQ new -> :6",
		"OBJECT FREQ hot -> :100", "OBJECT IDLETIME hot -> -ERR An LFU maxmemory policy is selected,")
	e.Sleep(10 * time.Minute)
	e.expectReplies("OBJECT FREQ hot -> :90")
}
