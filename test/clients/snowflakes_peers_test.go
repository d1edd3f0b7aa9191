//go:build peers

package clients

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// JavaScript rounds integers above 2^53. It needs node, with ioredis on NODE_PATH.
func TestSnowflakesStayDistinctThroughIoredis(t *testing.T) {
	t.Parallel()
	const each = 20_000
	cluster := harness.StartCluster(t, harness.Patient(3))
	args := []string{"testdata/snowflakes.js", strconv.Itoa(each)}
	for _, node := range cluster.Nodes {
		args = append(args, node.Addr)
	}
	script := exec.Command("node", args...)
	script.Stderr = t.Output()
	output, err := script.Output()
	if err != nil {
		t.Fatal(err)
	}
	ids := slices.Compact(slices.Sorted(strings.FieldsSeq(string(output))))
	if len(ids) != each*len(cluster.Nodes) {
		t.Errorf("%d ids are distinct, of %d from each node", len(ids), each)
	}
}
