//go:build peers

package test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func redisCLI(t *testing.T, node *harness.Node, input string, args ...string) string {
	t.Helper()
	host, port, err := net.SplitHostPort(node.Addr)
	check(t, err)
	cmd := harness.Command("redis-cli", append([]string{"-h", host, "-p", port}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	output, code := harness.Run(t, cmd)
	if code != 0 {
		t.Fatalf("redis-cli %q exited with %d: %s", args, code, output)
	}
	return strings.TrimSpace(output)
}

func TestRedisCLI(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	keys := cluster.WaitSettled().Keys("key")
	expect := func(want, got string) {
		t.Helper()
		if got != want {
			t.Fatalf("redis-cli printed %q, want %q", got, want)
		}
	}
	for i, writer := range cluster.Nodes {
		reader := cluster.Nodes[(i+1)%len(cluster.Nodes)]
		for _, key := range keys {
			expect("OK", redisCLI(t, writer, "", "SET", key, "from "+writer.Name))
			expect("from "+writer.Name, redisCLI(t, reader, "", "GET", key))
			expect("from "+writer.Name, redisCLI(t, reader, "", "-3", "GET", key))
		}
	}

	first, second := cluster.Nodes[0], cluster.Nodes[1]
	expect("OK\n1\nAda Lovelace", redisCLI(t, first, "SELECT 3\nHSET user name \"Ada Lovelace\"\nHGET user name\n"))
	expect("user", redisCLI(t, second, "", "-n", "3", "--scan"))

	var inline strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&inline, "SET piped:%d %d\r\n", i, i)
	}
	if output := redisCLI(t, first, inline.String(), "--pipe"); !strings.HasSuffix(output, "errors: 0, replies: 1000") {
		t.Fatalf("redis-cli --pipe printed %q", output)
	}
	expect(fmt.Sprint(1000+len(keys)), redisCLI(t, second, "", "DBSIZE"))
}
