package differential

import (
	"reflect"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/redistest"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

func TestEveryDataCommandIsDrawn(t *testing.T) {
	g, drawn := New(Options{Rules: []Rules{Redis74, Redis8, Unrepeatable}}), map[*command.Spec]bool{}
	for range 50_000 {
		for _, c := range g.step(g.oneIn(2)) {
			if spec, err := g.table.Lookup(c.Bytes()); err == nil {
				drawn[spec] = true
			}
		}
	}
	for _, spec := range g.table.All() {
		// Redis has no ids, and answers OBJECT FREQ only under an LFU policy.
		compared := spec.Group != command.GroupIDs && spec.Name != "object|freq" && !strings.HasSuffix(spec.Name, "|help")
		if spec.Run != nil && !drawn[spec] && compared {
			t.Errorf("no rule in the grammar draws %s", spec.Name)
		}
	}
}

func TestASeedRepeatsItsCommands(t *testing.T) {
	g := New(Options{Rules: []Rules{Redis74, Unrepeatable}, Atomic: true})
	draw := func(seed uint64) (commands []Command) {
		for g.Seed(seed); len(commands) < 500; {
			commands = append(commands, g.Next()...)
		}
		return commands
	}
	if first := draw(1); reflect.DeepEqual(first, draw(2)) || !reflect.DeepEqual(first, draw(1)) {
		t.Error("the commands do not follow from the seed")
	}
}

func TestChecksAllowOnlyWhatTheyName(t *testing.T) {
	unordered := check{Leeway: redistest.Leeway{Unordered: true}}
	for _, c := range []struct {
		check     check
		got, want string
		accepted  bool
	}{
		{check{}, ":1", ":2", false},
		{check{}, "$-1", "*-1", false},
		{check{}, "*2 :1 :2", "*2 :2 :1", false},
		{unordered, "*2 :1 :2", "*2 :2 :1", true},
		{unordered, "*2 :1 :1", "*2 :2 :1", false},
		{check{slack: 5}, "*2 :10 :-1", "*2 :15 :-1", true},
		{check{slack: 5}, ":10", ":16", false},
		{check{slack: 5}, ":-1", ":-2", false},
		{check{errorsOnly: true}, ":1", "+OK", true},
		{check{errorsOnly: true}, "-ERR", "+OK", false},
		{check{parts: []check{{}, {slack: 1}}}, "*2 :1 :1", "*2 :1 :2", true},
		{check{parts: []check{{}, {slack: 1}}}, "*2 :1 :1", "*2 :2 :1", false},
	} {
		if c.check.accepts(reply(t, c.got), reply(t, c.want), resp.V2) != c.accepted {
			t.Errorf("%+v", c)
		}
	}
}

func reply(t *testing.T, lines string) resp.Value {
	v, err := resp.ParseValue([]byte(strings.ReplaceAll(lines+" ", " ", "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	return v
}
