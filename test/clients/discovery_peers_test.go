//go:build peers

package clients

import (
	"errors"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// scriptWorker is a program that prints a line for each round, and ends on an error.
type scriptWorker struct{ *harness.Process }

func (w scriptWorker) progress() (int, error) {
	if !w.Running() {
		return 0, errors.New(w.Log())
	}
	return strings.Count(w.Log(), "round\n"), nil
}

// It needs node, with ioredis on NODE_PATH.
func TestIoredisAndRedisCLIFindTheirWayThroughARebalanceAndAFailover(t *testing.T) {
	t.Parallel()
	cluster, seeds, sentinels := startForDiscovery(t)
	workers := map[string]worker{}
	for mode, addresses := range map[string][]string{"cluster": seeds, "sentinel": sentinels} {
		workers["ioredis "+mode] = scriptWorker{harness.Start(t, "ioredis", harness.Command("node", append([]string{"testdata/ioredis.js", mode}, addresses...)...))}
	}
	workers["redis-cli"] = startWorker("cli", func(key, value string) (last string, err error) {
		// It takes one address and never retries, so a dead node sends it to the next.
		for _, seed := range seeds {
			host, port, _ := net.SplitHostPort(seed)
			cmd := exec.Command("redis-cli", "-c", "-h", host, "-p", port, "-a", "word", "--no-auth-warning")
			cmd.Stdin = strings.NewReader("SET " + key + " " + value + "\nGET " + key + "\n")
			var output []byte
			output, err = cmd.CombinedOutput()
			if last = strings.TrimSpace(string(output)); !strings.Contains(last, "onnect") && !strings.Contains(last, "Error: ") {
				return last[strings.LastIndexByte(last, '\n')+1:], err
			}
		}
		return last, err
	})
	disrupt(t, cluster, workers)
}
