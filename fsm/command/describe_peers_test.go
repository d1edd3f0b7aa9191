//go:build peers

package command

import (
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/redistest"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// TestRowsAgreeWithRedis needs Redis 7.4, and passes over the rows that it lacks
// or that are refused.
func TestRowsAgreeWithRedis(t *testing.T) {
	peer, table := redistest.Start(t, "redis-server").Dial(t, resp.V3), NewTable()
	var unknown []string
	for _, s := range table.All() {
		want := peer.Do("COMMAND", "INFO", s.Name).Items[0]
		if want.Kind == resp.Null || s.Refusal != "" {
			unknown = append(unknown, s.Name)
			continue
		}
		w := resp.Writer{Version: resp.V3}
		s.writeInfo(&w)
		got, err := resp.ParseValue(w.Buf)
		if err != nil {
			t.Fatalf("%s: %v", s.Name, err)
		}
		for i, field := range []string{"name", "arity", "flags", "first key", "last key", "key step", "categories"} {
			if got, want := render(got.Items[i]), render(want.Items[i]); got != want {
				t.Errorf("%s has the %s %s, want %s", s.Name, field, got, want)
			}
		}
		if got, want := keyRights(got.Items[8]), keyRights(want.Items[8]); s.FindKeys == nil && !slices.Equal(got, want) {
			t.Errorf("%s has the keys\n%s\nwant\n%s", s.Name, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
	t.Log("passed over:", unknown)
}

func render(v resp.Value) string { return redistest.Leeway{}.Render(v, resp.V3) }

// keyRights gives, for each key specification, the keys' place and the rights
// that ACL asks for.
func keyRights(specs resp.Value) (rights []string) {
	for _, spec := range specs.Items {
		fields := spec.Items[len(spec.Items)-6:] // Redis may put notes first.
		flags, line := render(fields[1]), render(fields[3])+render(fields[5])
		if strings.Contains(flags, "not_key") {
			continue
		}
		if strings.Contains(flags, "access") {
			line += " read"
		}
		if strings.Contains(flags, "update") || strings.Contains(flags, "insert") || strings.Contains(flags, "delete") {
			line += " write"
		}
		rights = append(rights, line)
	}
	return rights
}
