package scaling

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/test/harness"
)

var (
	requestTimeout  = flag.String("request-timeout", "60s", "the nodes' flag; the default is one that a busy machine cannot reach")
	electionTimeout = flag.String("election-timeout", "", "the nodes' flag, for every test")
)

func TestMain(m *testing.M) { harness.Main(m) }

func options(nodes int, flags ...string) harness.Options {
	return harness.Options{Nodes: nodes, Flags: append([]string{"--request-timeout", *requestTimeout, "--election-timeout", cmp.Or(*electionTimeout, "300ms")}, flags...)}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func statusOf(node *harness.Node) (cluster status.Cluster, err error) {
	body, err := node.Get("/status")
	if err == nil {
		err = json.Unmarshal(body, &cluster)
	}
	return cluster, err
}

// awaitStatus waits until a node's status is as described, and returns it.
func awaitStatus(t *testing.T, node *harness.Node, what string, holds func(status.Cluster) bool) (cluster status.Cluster) {
	t.Helper()
	harness.Eventually(t, what, func() (err error) {
		if cluster, err = statusOf(node); err == nil && !holds(cluster) {
			err = fmt.Errorf("%s says %+v", node.Name, cluster)
		}
		return err
	})
	return cluster
}

// settle waits until the cluster's members are exactly its nodes, and it is settled.
func settle(t *testing.T, c *harness.Cluster) status.Cluster {
	t.Helper()
	c.WaitSettled()
	return awaitStatus(t, c.Nodes[0], "the members to be the nodes", func(s status.Cluster) bool { return s.Settled && len(s.Nodes) == len(c.Nodes) })
}

// grow starts more nodes, and does not wait for them.
func grow(c *harness.Cluster, size int) {
	for len(c.Nodes) < size {
		c.Add().Start()
	}
}

// expectBalanced requires even keys and leaders. Keys count without the huge one's size.
func expectBalanced(t *testing.T, cluster status.Cluster) {
	t.Helper()
	var keys, leads []int
	total, replicas := 0, 0
	for _, node := range cluster.Nodes {
		keys, leads, total = append(keys, node.Keys), append(leads, node.Leads), total+node.Keys
		replicas += node.Replicas
	}
	fullest := float64(slices.Max(keys)*len(keys)) / float64(total)
	t.Logf("%d nodes hold %v keys, the fullest %.3f x the mean, and lead %v shards", len(keys), keys, fullest, leads)
	if fullest > 1.1 || slices.Max(leads)-slices.Min(leads) > 1 || replicas != len(cluster.Shards)*min(cluster.Replicas, len(keys)) {
		t.Errorf("%d keys are not evenly placed", cluster.Keys)
	}
}

// flotilla runs a subcommand, and requires its exit code and some phrases.
func flotilla(t *testing.T, args []string, wantCode int, phrases ...string) {
	t.Helper()
	output, code := harness.Run(t, harness.Command(harness.Binary(t), args...))
	if code != wantCode || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(output, phrase) }) {
		t.Fatalf("flotilla %q exited with %d, want %d and %q:\n%s", args, code, wantCode, phrases, output)
	}
}

func removal(via, node *harness.Node) []string {
	return []string{"remove", node.Name, "--addr", via.Addr}
}

// lose kills nodes and takes them out of the cluster's list.
func lose(c *harness.Cluster, nodes ...*harness.Node) {
	for _, node := range slices.Clone(nodes) {
		node.Kill()
		c.Nodes = c.Others(node)
	}
}

func wipe(t *testing.T, node *harness.Node) {
	t.Helper()
	node.Kill()
	check(t, os.RemoveAll(node.Dir))
}
