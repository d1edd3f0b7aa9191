package trace

import (
	"bytes"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

func parse(table *command.Table, args ...[]byte) *fsm.Command {
	spec, _ := table.Lookup(args)
	return &fsm.Command{Spec: spec, Args: args}
}

func TestPasswordsAreRedacted(t *testing.T) {
	table := command.NewTable()
	for line, want := range map[string]string{
		"AUTH pw":                              "AUTH ?",
		"hello 3 auth user pw setname me":      "hello 3 auth ? ? setname me",
		"ACL SETUSER user on >pw":              "ACL SETUSER ? ? ?",
		"CONFIG SET timeout 1 RequirePass pw":  "CONFIG SET timeout 1 RequirePass ?",
		"MIGRATE host 1 key 0 9 AUTH2 user pw": "MIGRATE host 1 key 0 9 AUTH2 ? ?",
		"SET auth value":                       "SET auth value",
	} {
		c := parse(table, bytes.Fields([]byte(line))...)
		if got := bytes.ReplaceAll(bytes.Join(Redacted(c), []byte(" ")), []byte("(redacted)"), []byte("?")); string(got) != want {
			t.Errorf("%s shows as %s", line, got)
		}
		if string(bytes.Join(c.Args, []byte(" "))) != line {
			t.Errorf("%s was changed", line)
		}
	}
}

func TestALineReadsBackAndIsBounded(t *testing.T) {
	table, value := command.NewTable(), make([]byte, 256)
	for i := range value {
		value[i] = byte(i)
	}
	line := Append(nil, parse(table, []byte("ECHO"), value), 3, "lua")[0].Payload
	_, quoted, _ := bytes.Cut(line, []byte(" [3 lua] "))
	if words, ok := resp.SplitWords(quoted, nil); !ok || len(words) != 2 || !bytes.Equal(words[1], value) || bytes.ContainsAny(line, "\r\n") {
		t.Errorf("the line is %q", line)
	}
	huge := bytes.Repeat([]byte("v"), 2*maxLineBytes)
	if line = Append(nil, parse(table, []byte("SET"), huge, huge), 0, "lua")[0].Payload; len(line) > maxLineBytes+10 {
		t.Errorf("the line has %d bytes", len(line))
	}
}
