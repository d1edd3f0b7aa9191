package access

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// patient gives a request timeout that a busy machine cannot reach.
func patient(nodes int, flags ...string) harness.Options {
	return harness.Options{Nodes: nodes, Flags: append([]string{"--request-timeout", "60s"}, flags...)}
}

func startNode(t *testing.T, flags ...string) *harness.Node {
	t.Helper()
	return harness.StartCluster(t, patient(1, flags...)).Nodes[0]
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	rewrite(t, path, content)
	return path
}

func rewrite(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(content), 0o600))
}

func expectError(t *testing.T, conn *harness.Conn, part string, args ...string) {
	t.Helper()
	if reply, err := conn.Do(args...); !errors.As(err, new(harness.ReplyError)) || !strings.Contains(err.Error(), part) {
		t.Fatalf("%.60q gave %.200q (%v), want an error with %q", args, reply.Raw, err, part)
	}
}

// expectClosed reads to the connection's end, and returns the error replies on the way.
func expectClosed(t *testing.T, conn *harness.Conn) (replies string) {
	t.Helper()
	for {
		_, err := conn.Receive()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			t.Fatalf("the connection to %s stays open", conn.RemoteAddr())
		case errors.As(err, new(harness.ReplyError)):
			replies += err.Error()
		case err != nil:
			return replies
		}
	}
}

func awaitLog(node *harness.Node, text string, times int) {
	node.Await("to log "+text, func() error {
		if strings.Count(node.Log(), text) < times {
			return errors.New("not yet")
		}
		return nil
	})
}
