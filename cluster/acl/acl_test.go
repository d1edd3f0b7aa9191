package acl

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/fsm/command"
)

func words(line string) (args [][]byte) {
	for word := range strings.FieldsSeq(line) {
		args = append(args, []byte(word))
	}
	return args
}

func mustUser(t testing.TB, table *command.Table, rules string) *User {
	t.Helper()
	u, err := NewUsers(table).Edit("ada", words(rules))
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// randomRules mixes valid rules with some that are not.
func randomRules(random *rand.Rand) []string {
	pool := []string{
		"on", "OFF", "nopass", "resetpass", ">a", ">b", ">", "<a", "#" + string(digestOf("b")), "!" + string(digestOf("b")),
		"#abc", "#" + strings.ToUpper(string(digestOf("b"))), "sanitize-payload", "skip-sanitize-payload", "reset", "",
		"allkeys", "~*", "resetkeys", "resetkeys", "~a*", "~b", "%R~a*", "%W~a*", "%r~*", "%W~*", "%RW~*", "%wr~c?", "~", "~x)", `~"`,
		"%~a", "%RR~a", "%X~a", "~a b", "%R", "allchannels", "&*", "resetchannels", "&a*", "&b", "&", "&a b",
		"allcommands", "+@all", "-@all", "nocommands", "+@read", "-@READ", "+@write", "-@dangerous", "+@hash", "-@slow", "+@admin", "+@nope", "+@",
		"+hget", "-HGET", "+hset", "+lmove", "-lmove", "+sort", "+nope", "+", "-", "+acl", "-acl", "+acl|cat", "-acl|LIST", "+acl|nope", "+acl|",
		"+hget|a", "+HGET|B", "-hget|a", "+hget|", "+acl|cat|x", "+hget|a|b", "+nope|a",
		"(+hget ~a*)", "(+@all %R~* &b)", "(~b", "+@write)", "()", "(on)", "(+nope)", "(allkeys ~a)", "(", ")", "clearselectors", "what",
	}
	rules := make([]string, random.IntN(5))
	for i := range rules {
		rules[i] = pool[random.IntN(len(pool))]
	}
	return rules
}

func asArgs(texts []string) (args [][]byte) {
	for _, text := range texts {
		args = append(args, []byte(text))
	}
	return args
}

func TestEncodingKeepsEverything(t *testing.T) {
	table, random := command.NewTable(), rand.New(rand.NewPCG(1, 2))
	u := mustUser(t, table, "")
	for range 3000 {
		next, err := u.With(asArgs(randomRules(random)))
		if err != nil {
			continue
		}
		u = next
		decoded, err := Decode(table, u.Encode())
		if err != nil {
			t.Fatalf("%q: %v", u.Encode(), err)
		}
		if got, want := fmt.Sprintf("%#v", *decoded), fmt.Sprintf("%#v", *u); normal(got) != normal(want) {
			t.Fatalf("%q came back as %q", u.Encode(), decoded.Encode())
		}
	}
}

// normal makes empty and nil slices print alike.
func normal(dump string) string { return strings.ReplaceAll(dump, "(nil)", "{}") }

func TestCheck(t *testing.T) {
	table := command.NewTable()
	for _, c := range []struct{ rules, command, want string }{
		{"+@all ~*", "HGET a f", ""},
		{"+@read ~a*", "HSET a f v", "NOPERM User ada has no permissions to run the 'hset' command"},
		{"+@all -acl|list", "ACL LIST", "NOPERM User ada has no permissions to run the 'acl|list' command"},
		{"+@all ~a*", "HGET b f", "NOPERM No permissions to access a key"},
		{"+@all %W~a", "HLEN a", ""},
		{"+@all %W~a", "HGET a f", "NOPERM No permissions to access a key"},
		{"+@all %R~a* %W~*a", "LPOP a", "NOPERM No permissions to access a key"},
		{"+@all ~a (+@all ~b)", "LLEN b", ""},
		{"+@all ~a (+@all ~b)", "RPOPLPUSH a b", "NOPERM No permissions to access a key"},
		{"+hget|a ~*", "HGET A f", ""},
		{"+hget|a ~*", "HGET b f", "NOPERM User ada has no permissions to run the 'hget' command"},
		{"+@all ~a", "SORT a BY nosort", ""},
		{"+@all ~a", "SORT a BY w*", "ERR BY option of SORT denied due to insufficient ACL permissions."},
		{"+@all ~a (+hget ~*)", "SORT a LIMIT 0 1 GET w*", "ERR GET option of SORT denied due to insufficient ACL permissions."},
		{"+@all %R~*", "SORT a BY w* GET x*", ""},
	} {
		args := words(c.command)
		spec, err := table.Lookup(args)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if denial := new(Checker).Check(mustUser(t, table, c.rules), spec, args); denial != nil {
			got = denial.Error()
		}
		if got != c.want {
			t.Errorf("%s, %s: got %q, want %q", c.rules, c.command, got, c.want)
		}
	}
}

func TestAllowedCommandsAllocateNothing(t *testing.T) {
	table := command.NewTable()
	args := words("RPOPLPUSH app:1 app:2")
	spec, _ := table.Lookup(args)
	for _, rules := range []string{"+@all ~* &*", "+@list ~x ~app:*", "(+rpoplpush|app:1 ~app:*)"} {
		u, checker := mustUser(t, table, rules), new(Checker)
		if n := testing.AllocsPerRun(100, func() {
			if checker.Check(u, spec, args) != nil {
				t.Fatal("denied")
			}
		}); n != 0 {
			t.Errorf("%s: %v allocations", rules, n)
		}
	}
}

func TestConfiguredPasswordsCannotBeTakenAway(t *testing.T) {
	users := NewUsers(command.NewTable()).WithPasswords([]string{"new", "old"})
	accepts := func(password string) bool {
		u, _ := users.Login([]byte(DefaultName), []byte(password))
		return u != nil
	}
	for _, rules := range []string{"nopass", "resetpass >other", "<old", "reset on"} {
		if _, err := users.Edit(DefaultName, words(rules)); err == nil || !strings.Contains(err.Error(), "--password") {
			t.Errorf("%s: %v", rules, err)
		}
	}
	edited, err := users.Edit(DefaultName, words(">extra -@admin"))
	if err != nil || strings.Contains(string(edited.Encode()), string(digestOf("old"))) {
		t.Fatalf("stores %q, %v", edited.Encode(), err)
	}
	users = users.WithStored(maps.All(map[string][]byte{DefaultName: edited.Encode()})).WithPasswords([]string{"new"})
	if !accepts("new") || !accepts("extra") || accepts("old") || accepts("") || users.Default().Open() {
		t.Errorf("after a rotation: %v", users.Default())
	}
}

func TestDamagedUserIsLockedOut(t *testing.T) {
	users := NewUsers(command.NewTable()).WithStored(maps.All(map[string][]byte{DefaultName: []byte("on nopass")}))
	if u := users.Default(); u.Open() || u.Unrestricted() {
		t.Fatal(u)
	}
}

func TestErrorsHoldNoPasswordAndLimitsHold(t *testing.T) {
	users := NewUsers(command.NewTable())
	if _, err := users.Edit("ada", words("<hunter2")); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
	for _, rules := range []string{"~" + strings.Repeat("k", MaxUserBytes), strings.Repeat("() ", MaxSelectors+1)} {
		if _, err := users.Edit("ada", words(rules)); err == nil || !strings.Contains(err.Error(), "limited") {
			t.Error(err)
		}
	}
}

func TestLogGroupsAndForgets(t *testing.T) {
	var log Log
	now, denial := time.UnixMilli(1000), Denial{DeniedKey, "ada", "k"}
	log.Add(denial, TopLevel, "first", now)
	log.Add(denial, InScript, "first", now)
	log.Add(denial, TopLevel, "second", now.Add(time.Second))
	want := Entry{denial, TopLevel, "second", 2, 0, 1000, 2000}
	if got := log.Entries(); len(got) != 2 || got[0] != want {
		t.Fatalf("got %+v", got)
	}
	log.Add(denial, TopLevel, "late", now.Add(2*time.Minute))
	if got := log.Entries(); len(got) != 3 || got[0].ID != 2 {
		t.Fatalf("got %+v", got)
	}
	for i := range 2 * MaxLogEntries {
		log.Add(Denial{DeniedLogin, fmt.Sprint(i, strings.Repeat("x", 5000)), "AUTH"}, TopLevel, "", now)
	}
	if got := log.Entries(); len(got) != MaxLogEntries || len(got[0].User) != maxLoggedBytes {
		t.Fatalf("%d entries", len(got))
	}
}
