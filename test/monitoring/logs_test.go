package monitoring

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

type logLine struct {
	Msg, Name, Leader string
	Shard             int
	Term              uint64
}

func readLog(t *testing.T, node *harness.Node) (lines []logLine) {
	t.Helper()
	for text := range strings.Lines(node.Log()) {
		if !strings.HasSuffix(text, "\n") {
			break
		}
		var line logLine
		check(t, json.Unmarshal([]byte(text), &line))
		lines = append(lines, line)
	}
	return lines
}

func TestTheLogHasChangesOfLeaderAndMemberAndNoTraffic(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Patient(3, "--log-format", "json"))
	node, victim, keys := cluster.Nodes[0], cluster.Nodes[2], cluster.WaitSettled().Keys("key")
	started, conn := len(readLog(t, node)), node.Dial()
	conn.SetAll(keys, "value")
	conn.ExpectError("WRONGTYPE", "LPOP", keys[0])
	check(t, conn.Close())

	victim.Kill()
	node.Await("to log the loss", func() error {
		if !slices.Contains(readLog(t, node)[started:], logLine{Msg: "member is unreachable", Name: victim.Name}) {
			return fmt.Errorf("the log is %s", node.Log())
		}
		return nil
	})
	cluster.Start()
	want := []logLine{{Msg: "member is back", Name: victim.Name}}
	for _, shard := range cluster.WaitSettled().Shards {
		want = append(want, logLine{Msg: "leader elected", Shard: shard.ID, Leader: shard.Leader, Term: shard.Term})
	}
	node.Await("to log the return, and the leaders by name", func() error {
		lines := readLog(t, node)
		if i := slices.IndexFunc(want, func(line logLine) bool { return !slices.Contains(lines, line) }); i >= 0 {
			return fmt.Errorf("%+v is missing from %s", want[i], node.Log())
		}
		return nil
	})
	lines := readLog(t, node)[started:]
	for i, line := range lines {
		if !strings.Contains(line.Msg, "leader") && !strings.HasPrefix(line.Msg, "member ") || line.Term > 0 && slices.Contains(lines[:i], line) {
			t.Errorf("%+v is about no leader or member, or is repeated:\n%s", line, node.Log())
		}
	}
}
