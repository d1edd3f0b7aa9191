package test

import (
	"errors"
	"strconv"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// patient gives a cluster a request timeout that a busy machine cannot reach, so
// that a client's error is never a matter of speed.
func patient(flags ...string) harness.Options {
	return harness.Options{Flags: append([]string{"--request-timeout", "60s"}, flags...)}
}

// alone is patient, for one node.
func alone(flags ...string) harness.Options {
	options := patient(flags...)
	options.Nodes = 1
	return options
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// errorCode returns the first word of an error reply, or "" for anything else.
func errorCode(err error) string {
	reply, _ := errors.AsType[harness.ReplyError](err)
	return reply.Code()
}

// expectCounters checks that each counter is what was acknowledged, or up to
// inDoubt more.
func expectCounters(t *testing.T, conn *harness.Conn, tally harness.Tally, inDoubt int64) {
	t.Helper()
	for key, acknowledged := range tally.Acknowledged {
		value, err := strconv.ParseInt(harness.Format(conn.Must("GET", key)), 10, 64)
		if err != nil || value < acknowledged || value > acknowledged+inDoubt {
			t.Fatalf("%s is %d (%v), with %d acknowledged and at most %d in doubt", key, value, err, acknowledged, inDoubt)
		}
	}
}

// expectNext reads one reply or message.
func expectNext(t *testing.T, conn *harness.Conn, want string) {
	t.Helper()
	reply, err := conn.Receive()
	if got := harness.Format(reply); err != nil || got != want {
		t.Fatalf("read %.200q (%v) from %s, want %.200q", got, err, conn.RemoteAddr(), want)
	}
}

func setAll(conn *harness.Conn, keys []string, value string) {
	for _, key := range keys {
		conn.Expect("OK", "SET", key, value)
	}
}

func expectAll(conn *harness.Conn, keys []string, value string) {
	for _, key := range keys {
		conn.Expect(value, "GET", key)
	}
}
