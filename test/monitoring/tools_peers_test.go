//go:build peers

package monitoring

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// runTool runs a program that must succeed.
func runTool(t *testing.T, input string, path string, args ...string) string {
	t.Helper()
	cmd := harness.Command(path, args...)
	cmd.Stdin = strings.NewReader(input)
	output, code := harness.Run(t, cmd)
	if code != 0 {
		t.Fatalf("%s %q exited with %d: %s", path, args, code, output)
	}
	return output
}

func expectParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.4000s", part, text)
		}
	}
}

func TestMonitoringToolsReadTheCluster(t *testing.T) {
	t.Parallel()
	node := harness.StartCluster(t, harness.Steady(3, "--maxmemory-policy", "allkeys-lfu")).Nodes[0]
	_, port, _ := net.SplitHostPort(node.Addr)
	redis, err := harness.FindRedis()
	check(t, err)
	cli := strings.TrimSuffix(redis, "server") + "cli"

	var load strings.Builder
	for i := range 500 {
		fmt.Fprintf(&load, "SET key:%d value\r\nRPUSH long %d\r\nGET key:7\r\n", i, i)
	}
	expectParts(t, runTool(t, load.String(), cli, "-p", port, "--pipe"), "errors: 0, replies: 1500")
	if keys := strings.Fields(runTool(t, "", cli, "-p", port, "--scan", "--pattern", "key:*")); len(slices.Compact(slices.Sorted(slices.Values(keys)))) != 500 {
		t.Errorf("--scan gave %d keys", len(keys))
	}
	// These send READONLY, and so read from replicas that may be a moment behind.
	stale := node.Dial()
	stale.Must("READONLY")
	harness.Eventually(t, "the node's replicas to catch up", func() error {
		for i := range 500 {
			if key := fmt.Sprint("key:", i); stale.Must("EXISTS", key).Int == 0 || stale.Must("LLEN", "long").Int < 500 {
				return fmt.Errorf("they lack %s, or some of the list", key)
			}
		}
		return nil
	})
	expectParts(t, runTool(t, "", cli, "-p", port, "--bigkeys"), "Sampled 501 keys", `found "long" has 500 items`)
	expectParts(t, runTool(t, "", cli, "-p", port, "--memkeys"), "Sampled 501 keys", "500 strings with")
	expectParts(t, runTool(t, "", cli, "-p", port, "--hotkeys"), "Sampled 501 keys", `keyname: "key:7"`)

	stat := harness.Start(t, "redis-cli", harness.Command("stdbuf", "-oL", cli, "-p", port, "--stat", "-i", "0.1"))
	stat.Await("to print a row", func() error {
		if log := stat.Log(); !strings.Contains(log, "\n501 ") || strings.Contains(log, "-9223") {
			return fmt.Errorf("it has printed %q", log)
		}
		return nil
	})
	stat.Kill()

	conn := node.Dial()
	conn.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "0", "latency-monitor-threshold", "1")
	conn.Must("EVAL", "for i = 1, 1e6 do end", "0")
	address := harness.Loopback(harness.FreePorts(t, 1))
	exporter := harness.Start(t, "exporter", harness.Command("prometheus-redis-exporter", "-redis.addr", "redis://"+node.Addr,
		"-web.listen-address", address, "-export-client-list", "-include-config-metrics", "-check-keys", "long", "-connection-timeout", "60s"))
	exporter.WaitListening(address)
	response, err := http.Get("http://" + address + "/metrics")
	check(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	check(t, err)
	expectParts(t, string(metrics), "\nredis_up 1\n", `redis_exporter_last_scrape_error{err=""} 0`, `redis_db_keys{db="db0"} 501`,
		`redis_commands_total{cmd="rpush"} 500`, `redis_latency_percentiles_usec{cmd="set"`,
		`redis_key_size{db="db0",key="long"} 500`, `redis_latency_spike_last{event_name="command"}`, "\nredis_slowlog_length ",
		"\nredis_last_slow_execution_duration_seconds ", "\nredis_memory_used_bytes ", "\nredis_memory_max_bytes ", "\nredis_config_maxclients ",
		"\nredis_connected_clients_details{", "\nredis_keyspace_hits_total ", "\nredis_net_output_bytes_total ", `maxmemory_policy="allkeys-lfu"`)
	if log := strings.ToLower(exporter.Log()); strings.Contains(log, "level=error") || strings.Contains(log, "level=warn") {
		t.Errorf("the exporter complains:\n%s", log)
	}

	runTool(t, scrape(t, node), "promtool", "check", "metrics")
}

func TestAlertsPassPromtool(t *testing.T) {
	t.Parallel()
	runTool(t, "", "promtool", "check", "rules", "../../deploy/monitoring/alerts.yml")
	runTool(t, "", "promtool", "test", "rules", "../../deploy/monitoring/alerts_test.yml")

	// As recording rules, the panels' queries are parsed too.
	rules := "groups:\n- name: panels\n  rules:\n"
	for i, part := range strings.Split(readText(t, "../../deploy/monitoring/grafana.json"), `"expr": `)[1:] {
		query, _, _ := strings.Cut(part, `, "legendFormat"`)
		rules += fmt.Sprintf("  - record: panel%d\n    expr: %s\n", i, strings.ReplaceAll(query, "$__rate_interval", "1m"))
	}
	runTool(t, rules, "promtool", "check", "rules", "/dev/stdin")
}

// TestEveryRedisCommandWorksOrIsRefusedWithAReason sends each command of a real
// Redis with arguments of the right number, to tell a handler from none. What the
// handlers answer is for their own tests.
func TestEveryRedisCommandWorksOrIsRefusedWithAReason(t *testing.T) {
	t.Parallel()
	path, err := harness.FindRedis()
	check(t, err)
	options := harness.Patient(3)
	options.Nodes = 1
	redis, node := harness.StartRedis(t, []string{path}).Dial(), harness.StartCluster(t, options).Nodes[0]
	reference, names := readText(t, "../../docs/commands.md"), redis.Must("COMMAND", "LIST").Items
	if len(names) < 350 {
		t.Fatalf("Redis lists only %d commands", len(names))
	}
	refused := 0
	for _, item := range names {
		name := harness.Format(item)
		row := redis.Must("COMMAND", "INFO", name).Items[0]
		arity, words := int(row.Items[1].Int), strings.Split(strings.ToUpper(name), "|")
		if len(row.Items[9].Items) > 0 {
			continue // its subcommands are listed too
		}
		title := "`" + strings.Join(words, " ") + "`"
		if !strings.Contains(reference, "| "+title+" |") {
			t.Errorf("docs/commands.md leaves out %s", title)
		}
		for len(words) < max(arity, -arity) {
			words = append(words, "0.01")
		}
		conn := node.Dial()
		conn.Must("FLUSHALL")
		conn.Send(words...)
		check(t, conn.Flush())
		if _, err = conn.Receive(); err != nil {
			_, reason, isRefused := strings.Cut(err.Error(), " is not supported: ")
			switch _, isReply := errors.AsType[harness.ReplyError](err); {
			case !isReply || strings.Contains(err.Error(), "unknown command") || strings.Contains(err.Error(), "unknown subcommand '"):
				t.Errorf("%q gave %v", words, err)
			case isRefused && !strings.Contains(reference, reason):
				t.Errorf("docs/commands.md does not say why %s is refused", title)
			case isRefused:
				refused++
			}
		}
		check(t, conn.Close())
	}
	t.Logf("of %d commands and subcommands, %d are refused", len(names), refused)
}
