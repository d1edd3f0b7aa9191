package monitoring

import (
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// patient gives a cluster a request timeout that a busy machine cannot reach.
func patient(flags ...string) harness.Options {
	return harness.Options{Flags: append([]string{"--request-timeout", "60s"}, flags...)}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, conn *harness.Conn, part string, args ...string) {
	t.Helper()
	if _, err := conn.Do(args...); err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("%q gave %v, want an error with %q", args, err, part)
	}
}

func expectNext(t *testing.T, conn *harness.Conn, want string) {
	t.Helper()
	if reply, err := conn.Receive(); err != nil || harness.Format(reply) != want {
		t.Fatalf("read %s (%v), want %s", harness.Format(reply), err, want)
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
