package command

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

func TestStreamReadsSayWhatTheyWaitFor(t *testing.T) {
	e := newEngine(t, resp.V2)
	e.Do("XADD", "s", "5-1", "a", "1")
	e.Do("XGROUP", "CREATE", "s", "g", "$")
	for line, wantRetry := range map[string]string{
		"XREAD BLOCK 7 STREAMS s $ s $ $ 9":        "XREAD BLOCK 7 STREAMS s $ s 5-1 0-0 9",
		"XREAD BLOCK 7 STREAMS s 5-1":              "",
		"XREADGROUP GROUP g c BLOCK 7 STREAMS s >": "",
	} {
		args := bytes.Fields([]byte(line))
		spec, _ := e.table.Lookup(args)
		wait := e.executor.Run(&Request{Spec: spec, Args: args, Now: 1}, new(resp.Writer)).Wait
		if wait == nil || wait.TimeoutMillis != 7 || wait.Type != keyspace.Stream || string(bytes.Join(wait.RetryArgs, []byte(" "))) != wantRetry {
			t.Errorf("%s waits for %+v", line, wait)
		}
	}
}

// A retry that finds nothing still notes the consumer's visit. If that woke
// other waiters, two of them would keep each other busy for ever.
func TestOnlySomeStreamWritesWakeWaiters(t *testing.T) {
	e := newEngine(t, resp.V2)
	e.Do("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
	gate := e.executor.Gate()
	gate.RecordEvents(keyspace.KeyReady)
	for _, step := range []struct {
		line  string
		wakes bool
	}{
		{"XREADGROUP GROUP g c BLOCK 0 STREAMS s >", false},
		{"XADD s 1 a 1", true},
		{"XREADGROUP GROUP g c STREAMS s >", false},
		{"XACK s g 1", false},
		{"XGROUP DESTROY s g", true},
	} {
		gate.ClearEvents()
		if e.Do(strings.Fields(step.line)...); (len(gate.Events()) > 0) != step.wakes {
			t.Errorf("%s gave %v", step.line, gate.Events())
		}
	}
}

func TestStreamKeysSkipOptionValues(t *testing.T) {
	args := bytes.Fields([]byte("XREADGROUP GROUP streams streams COUNT 1 STREAMS a b > >"))
	got := NewTable().Named("xreadgroup").Keys(args, nil)
	if want := []KeyPos{{7, KeyReadWrite}, {8, KeyReadWrite}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestConsumerTimesFollowTheClock(t *testing.T) {
	e := newEngine(t, resp.V2)
	e.Do("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
	e.Do("XADD", "s", "*", "a", "1")
	for range 2 {
		e.Do("XREADGROUP", "GROUP", "g", "c", "STREAMS", "s", ">")
		e.Sleep(40 * time.Millisecond)
	}
	consumer := e.Do("XINFO", "CONSUMERS", "s", "g").Items[0].Items
	pending := e.Do("XPENDING", "s", "g", "-", "+", "1").Items[0].Items
	if idle, inactive, waited := consumer[5].Int, consumer[7].Int, pending[2].Int; idle != 40 || inactive != 80 || waited != 80 {
		t.Errorf("idle %d, inactive %d, pending for %d", idle, inactive, waited)
	}
	e.Sleep(-time.Hour)
	if id := e.Do("XADD", "s", "*", "a", "1").Text; string(id) != "1798761600000-1" {
		t.Errorf("after the clock went back, the ID is %s", id)
	}
}
