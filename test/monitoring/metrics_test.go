package monitoring

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// scrape returns the metrics of all nodes, one after another.
func scrape(t *testing.T, nodes ...*harness.Node) (text string) {
	t.Helper()
	for _, node := range nodes {
		body, err := node.Get("/metrics")
		check(t, err)
		text += string(body)
	}
	return text
}

// sumOf adds up the samples whose lines start with prefix.
func sumOf(metrics, prefix string) (sum float64) {
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, prefix) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sum += value
		}
	}
	return sum
}

func awaitMetrics(t *testing.T, nodes []*harness.Node, want map[string]float64) {
	t.Helper()
	harness.Eventually(t, "the metrics to agree", func() error {
		metrics := scrape(t, nodes...)
		for prefix, sum := range want {
			if got := sumOf(metrics, "flotilla_"+prefix); got != sum {
				return fmt.Errorf("%s sums to %v, want %v", prefix, got, sum)
			}
		}
		return nil
	})
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func TestMetricsCountEachThingOnceAndMatchTheAlertsAndDocs(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, harness.Steady(3))
	first := cluster.Nodes[0]
	first.Start()
	first.Await("to serve metrics before it has joined", func() error {
		_, err := first.Get("/metrics")
		return err
	})
	if metrics := scrape(t, first); !strings.Contains(metrics, "\nflotilla_ready 0\n") {
		t.Errorf("a lone founder says:\n%s", metrics)
	}
	cluster.Start()
	keys, conn := cluster.WaitSettled().Keys("private"), first.Dial()
	conn.SetAll(keys, "value")
	cluster.Nodes[1].Dial().ExpectAll(keys, "value")
	conn.ExpectError("WRONGTYPE", "LPOP", keys[0])
	conn.ExpectError("PRIVATE", "EVAL", "return redis.error_reply('PRIVATE word')", "0")
	awaitMetrics(t, cluster.Nodes, map[string]float64{
		"ready": 3, "members_connected": 9, "shard_leader{": 3, "shard_keys{": 9, "shard_replicas_in_sync{": 9, "shard_replicas_wanted{": 9,
		`commands_total{command="set"}`: 3, `command_duration_seconds_count{kind="read"}`: 3, "keyspace_hits_total": 3, "clients ": 2, //nolint:gocritic // the space ends the name
		`errors_total{code="WRONGTYPE"}`: 1, `errors_total{code="other"}`: 1, "moves": 0,
	})
	metrics := scrape(t, cluster.Nodes...)
	if strings.Contains(strings.ToLower(metrics), "private") || sumOf(metrics, "flotilla_log_sync_duration_seconds_count") < 6 {
		t.Errorf("the metrics show users' text, or too few syncs:\n%s", metrics)
	}

	for _, path := range []string{"../../deploy/monitoring/alerts.yml", "../../deploy/monitoring/grafana.json"} {
		names := regexp.MustCompile(`\b(flotilla|process|go)_[a-z_]+`).FindAllString(readText(t, path), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", path)
		}
		for _, name := range names {
			if !strings.Contains(metrics, "\n"+name+" ") && !strings.Contains(metrics, "\n"+name+"{") {
				t.Errorf("%s names %s, which no node has", path, name)
			}
		}
	}
	manual := readText(t, "../../docs/operations.md")
	for _, match := range regexp.MustCompile(`# TYPE flotilla_(\w+)`).FindAllStringSubmatch(scrape(t, cluster.Leader(keys[0])), -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("docs/operations.md leaves out flotilla_%s", match[1])
		}
	}

	cluster.Nodes[2].Kill()
	awaitMetrics(t, cluster.Nodes[:2], map[string]float64{"members ": 6, "members_connected": 4, "shard_leader{": 3, "shard_replicas_in_sync{": 6}) //nolint:gocritic // the space ends the name
}
