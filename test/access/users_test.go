package access

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// userSteps are what Redis 7.4 answers: TestUsersAgreeWithRedis checks that. Each
// line names a connection, and has a command whose arguments end at "|" if it has
// any, or else at spaces. After "=>" comes the start of the reply.
const userSteps = `
admin ACL WHOAMI => default
admin AUTH x => ERR AUTH <password> called without any password
admin ACL SETUSER ada on >pw ~app:* %R~ro:* &news +@all -@dangerous -incr => OK
admin ACL SETUSER ada bogus => ERR Error in ACL SETUSER modifier 'bogus': Syntax error
admin ACL USERS => [ada default]
admin ACL GETUSER nobody => (nil)
admin ACL DRYRUN ada SET other 1 => User ada has no permissions to access the 'other' key
admin ACL DRYRUN ada GET ro:1 => OK
admin ACL DRYRUN nobody GET a => ERR User 'nobody' not found
admin ACL DRYRUN ada NOPE => ERR Command 'NOPE' not found
admin ACL DRYRUN ada GET => ERR wrong number of arguments for 'get' command
admin ACL CAT nope => ERR Unknown category 'nope'
admin ACL GENPASS 0 => ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096
admin ACL DELUSER default => ERR The 'default' user cannot be removed
admin ACL SAVE => ERR This Redis instance is not configured to use an ACL file.
ada AUTH ada wrong => WRONGPASS invalid username-password pair or user is disabled.
admin ACL LOG 1 => [[count 1 reason auth context toplevel object AUTH username ada
ada AUTH ada pw => OK
ada ACL WHOAMI => ada
ada MSET app:1 a app:2 b app:3 c => OK
ada MSET app:1 z other z => NOPERM No permissions to access a key
ada SET ro:1 z => NOPERM No permissions to access a key
ada GET ro:1 => (nil)
ada INCR app:n => NOPERM User ada has no permissions to run the 'incr' command
ada FLUSHALL => NOPERM User ada has no permissions to run the 'flushall' command
ada PUBLISH gossip x => NOPERM No permissions to access a channel
ada PSUBSCRIBE n* => NOPERM No permissions to access a channel
ada BLPOP other 1 => NOPERM No permissions to access a key
ada WATCH other => NOPERM No permissions to access a key
ada MULTI => OK
ada SET app:1 z => QUEUED
ada GET other => NOPERM No permissions to access a key
ada EXEC => EXECABORT
admin ACL LOG 1 => [[count 1 reason key context multi object other username ada
ada EVAL|return redis.call('get', KEYS[1])|1|app:1 => a
ada EVAL|return 1|1|other => NOPERM No permissions to access a key
ada EVAL|return redis.call('set', 'hidden', 1)|1|app:1 => ERR ACL failure in script: No permissions to access a key
admin ACL LOG 1 => [[count 1 reason key context lua object hidden username ada
ada EVAL|redis.call('mget', unpack(KEYS)) return redis.call('incr', 'app:n')|3|app:1|app:2|app:3 => ERR ACL failure in script: User ada has no permissions to run the 'incr' command
admin ACL LOG 1 => [[count 1 reason command context lua object incr username ada
ada EVAL|return redis.pcall('publish', 'gossip', 1)|0 => ERR ACL failure in script: No permissions to access a channel
ada EVAL|return redis.pcall('info')|0 => ERR ACL failure in script: User ada has no permissions to run the 'info' command
ada EVAL|return {redis.acl_check_cmd('get', 'ro:1'), redis.acl_check_cmd('set', 'ro:1', 1)}|0 => [1 (nil)]
admin FUNCTION|LOAD|#!lua name=l\nredis.register_function('f', function() return redis.call('set', 'hidden', 1) end) => l
ada FCALL f 0 => ERR ACL failure in script: No permissions to access a key
ada MULTI => OK
ada EVAL|return redis.pcall('set', 'hidden', 1)|0 => QUEUED
ada EXEC => [ERR ACL failure in script: No permissions to access a key
admin EXISTS hidden other ro:1 app:n => 0
admin ACL SETUSER ada +sort => OK
ada SORT app:list GET other* => ERR GET option of SORT denied due to insufficient ACL permissions.
ada EVAL|return redis.call('sort', 'app:list', 'get', 'other*')|0 => ERR GET option of SORT denied
ada MULTI => OK
ada GET app:1 => QUEUED
ada SET app:1 z => QUEUED
ada GET app:1 => QUEUED
admin ACL SETUSER ada -set => OK
ada EXEC => [a NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. This command is no longer allowed for the following reason: no permission to execute the command or subcommand a]
admin ACL LOG RESET => OK
admin ACL LOG => []
admin ACL SETUSER ada off => OK
ada GET app:1 => a
ada RESET => RESET
ada AUTH ada pw => WRONGPASS
ada ACL WHOAMI => default
admin ACL SETUSER default >word => OK
ada RESET => RESET
ada GET app:1 => NOAUTH
ada AUTH word => OK
admin ACL DELUSER ada ada nobody => 1
`

func runUserSteps(t *testing.T, admin, ada *harness.Conn) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(userSteps)) {
		step, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		who, command, _ := strings.Cut(strings.ReplaceAll(step, `\n`, "\n"), " ")
		args := strings.Fields(command)
		if strings.Contains(command, "|") {
			args = strings.Split(command, "|")
		}
		reply, err := map[string]*harness.Conn{"admin": admin, "ada": ada}[who].Do(args...)
		if got := harness.Format(reply); !strings.HasPrefix(got, want) {
			t.Errorf("%s\n got %.300s (%v)\nwant %s", step, got, err, want)
		}
	}
}

func TestUsersHoldOnEveryNodeAndAfterARestart(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	admin := cluster.Nodes[0].Dial()
	runUserSteps(t, admin, cluster.Nodes[1].Dial())

	admin.Expect("OK", "ACL", "SETUSER", "eve", "on", ">pw", "~*", "&*", "+@all")
	as := func() *harness.Conn {
		conn := cluster.Nodes[2].Dial()
		conn.Expect("OK", "AUTH", "eve", "pw")
		return conn
	}
	idle, kept, outlawed, blocked := as(), as(), as(), as()
	kept.Must("SUBSCRIBE", "news")
	outlawed.Must("SUBSCRIBE", "gossip")
	blocked.Send("BLPOP", "jobs", "0")
	check(t, blocked.Flush())
	harness.Eventually(t, "the client to block", func() error {
		if list := harness.Format(admin.Must("CLIENT", "LIST")); !strings.Contains(list, "flags=b") || strings.Count(list, "user=eve") != 4 {
			return errors.New(list)
		}
		return nil
	})
	admin.Expect("OK", "ACL", "SETUSER", "eve", "resetchannels", "&news", "resetkeys", "~eve:*")
	admin.Must("PUBLISH", "gossip", "secret")
	if reply, err := outlawed.Receive(); err == nil {
		t.Fatalf("a subscriber that lost its channel got %q", reply.Raw)
	}
	admin.Expect("1", "PUBLISH", "news", "x")
	admin.Expect("1", "RPUSH", "jobs", "secret")
	if _, err := blocked.Receive(); !strings.Contains(fmt.Sprint(err), "NOPERM") {
		t.Fatalf("a blocked client that lost its key got %v", err)
	}
	admin.Expect("1", "LLEN", "jobs")
	as().Expect("1", "ACL", "DELUSER", "eve")
	expectClosed(t, idle)
	expectClosed(t, kept)

	admin.Expect("OK", "ACL", "SETUSER", "bob", "on", ">pw", "+ping")
	cluster.Kill()
	cluster.Start()
	conn := cluster.Nodes[2].Dial()
	conn.ExpectError("NOAUTH", "PING")
	conn.Expect("OK", "AUTH", "bob", "pw")
	conn.ExpectError("NOPERM", "GET", "app:1")
}
