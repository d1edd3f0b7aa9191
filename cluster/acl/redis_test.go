//go:build peers

package acl

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/redistest"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// dryRun compares one verdict with Redis's.
func dryRun(t *testing.T, redis *redistest.Conn, u *User, line []string) {
	t.Helper()
	spec, err := u.table.Lookup(asArgs(line))
	if err != nil {
		return
	}
	got := "OK"
	if denial := new(Checker).Check(u, spec, asArgs(line)); denial != nil && denial.Logged() {
		got = denial.Explain()
	}
	if want := string(redis.Do(append([]string{"ACL", "DRYRUN", u.name}, line...)...).Text); got != want {
		t.Errorf("%v\n%q\n got %s\nwant %s", u, line, got, want)
	}
}

func TestRulesAgreeWithRedis(t *testing.T) {
	table, random := command.NewTable(), rand.New(rand.NewPCG(3, 4))
	redis := redistest.Start(t, "redis-server").Dial(t, resp.V3)
	u := mustUser(t, table, "")
	redis.Do("ACL", "SETUSER", "ada")
	for step := 0; step < 5000 && !t.Failed(); step++ {
		rules := randomRules(random)
		if slices.Contains(rules, `~"`) && slices.ContainsFunc(rules, func(rule string) bool { return strings.HasPrefix(rule, "(") }) {
			continue // Redis takes a selector with an open quote for an empty one
		}
		next, err := u.With(asArgs(rules))
		got := "OK"
		if err == nil {
			u = next
		} else {
			got = strings.Replace(err.Error(), "<(redacted)", "<a", 1)
		}
		if want := string(redis.Do(append([]string{"ACL", "SETUSER", "ada"}, rules...)...).Text); got != want {
			t.Fatalf("%q\n got %s\nwant %s", rules, got, want)
		}
		w := resp.Writer{Version: resp.V3}
		u.Reply(&w)
		if want := redis.Do("ACL", "GETUSER", "ada").Raw; string(w.Buf) != string(want) {
			t.Fatalf("%q\n got %q\nwant %q", rules, w.Buf, want)
		}
		if want := string(redis.Do("ACL", "LIST").Items[0].Text); u.String() != want {
			t.Fatalf("%q\n got %s\nwant %s", rules, u, want)
		}
		for _, line := range []string{
			"hget a f", "hget b f", "hset ab f v", "hlen cd", "lmove a b left left", "lpop a", "sort a store b", "acl cat", "acl list",
			"publish a m", "spublish b m", "subscribe b a", "psubscribe a* ab", "ssubscribe c", "unsubscribe c", "auth x",
		} {
			dryRun(t, redis, u, strings.Fields(line))
		}
	}
}

// TestEveryCommandNeedsWhatRedisNeeds holds the table's keys and modes to
// Redis's, since a wrong one would let a user past its patterns.
func TestEveryCommandNeedsWhatRedisNeeds(t *testing.T) {
	table := command.NewTable()
	redis := redistest.Start(t, "redis-server").Dial(t, resp.V3)
	for _, spec := range table.All() {
		if spec.Refusal != "" || redis.Do("COMMAND", "INFO", spec.Name).Items[0].Items == nil {
			continue
		}
		for _, line := range sampleCommands(spec) {
			// Each key in turn has one permission or none, and the others have both.
			for _, key := range line[1:] {
				if key[0] != 'k' {
					continue
				}
				for _, grant := range []string{"", "%R~" + key, "%W~" + key} {
					rules := "reset +@all &* ~[^k]* ~k[^" + key[1:] + "] " + grant
					redis.Do(append([]string{"ACL", "SETUSER", "ada"}, strings.Fields(rules)...)...)
					dryRun(t, redis, mustUser(t, table, rules), line)
				}
			}
		}
	}
}

func sampleCommands(spec *command.Spec) (lines [][]string) {
	line := strings.Split(spec.Name, "|")
	for len(line) < max(spec.Arity, 2-spec.Arity) {
		line = append(line, "k"+string(rune('a'+len(line))))
	}
	for _, keys := range spec.KeyAt {
		if keys.Counted {
			line[keys.First-1] = strconv.Itoa(2)
		}
	}
	special := map[string][]string{
		"set":               {"set ka v", "set ka v get", "set ka v ex 1 get"},
		"bitfield":          {"bitfield ka get u8 0", "bitfield ka set u8 0 1", "bitfield ka get u8 0 incrby u8 0 1"},
		"sort":              {"sort ka store kb", "sort ka limit 0 1 store kb store kc"},
		"georadius":         {"georadius ka 1 1 1 m store kb", "georadius ka 1 1 1 m storedist kb"},
		"georadiusbymember": {"georadiusbymember ka m 1 m store kb"},
		"xread":             {"xread count 1 streams ka kb 0 0"},
		"xreadgroup":        {"xreadgroup group g c streams ka kb > >"},
	}[spec.Name]
	for _, text := range special {
		lines = append(lines, strings.Fields(text))
	}
	return append(lines, line)
}
