package cache

import (
	"errors"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// patient gives a cluster a request timeout that a busy machine cannot reach.
func patient(nodes int, flags ...string) harness.Options {
	return harness.Options{Nodes: nodes, Flags: append([]string{"--request-timeout", "60s"}, flags...)}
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

func setAll(conn *harness.Conn, keys []string, value string) {
	for _, key := range keys {
		conn.Expect("OK", "SET", key, value)
	}
}
