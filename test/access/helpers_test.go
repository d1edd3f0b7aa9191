package access

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func startNode(t *testing.T, flags ...string) *harness.Node {
	t.Helper()
	return harness.StartCluster(t, harness.Patient(1, flags...)).Nodes[0]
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
