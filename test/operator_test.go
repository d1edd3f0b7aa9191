package test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// expectRefusal runs a command line that must fail with one line, which names
// all the causes.
func expectRefusal(t *testing.T, words []string, causes ...string) {
	t.Helper()
	output, code := harness.Run(t, harness.Command(words[0], words[1:]...))
	if code <= 0 || strings.Count(output, "\n") != 1 {
		t.Errorf("%q exited with %d, want a failure and one line:\n%s", words[1:], code, output)
	}
	for _, cause := range causes {
		if !strings.Contains(output, cause) {
			t.Errorf("the refusal does not name %q: %s", cause, output)
		}
	}
}

// flotilla runs a subcommand that must succeed.
func flotilla(t *testing.T, args ...string) string {
	t.Helper()
	output, code := harness.Run(t, harness.Command(harness.Binary(t), args...))
	if code != 0 {
		t.Fatalf("flotilla %q exited with %d: %s", args, code, output)
	}
	return output
}

func newNode(t *testing.T) *harness.Node {
	t.Helper()
	return harness.NewCluster(t, harness.Patient(1)).Nodes[0]
}

// everywhere returns the address with the same port on all interfaces.
func everywhere(addr string) string { return strings.Replace(addr, "127.0.0.1", "0.0.0.0", 1) }

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestAPortInUseGetsOneLineAndHarmsNothing(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	for _, addr := range []string{node.Addr, node.PeerAddr, node.HTTPAddr} {
		holder, err := net.Listen("tcp", addr)
		check(t, err)
		expectRefusal(t, node.CommandLine(), addr, "in use")
		check(t, holder.Close())
	}
	node.Start()
	node.WaitReady()
	node.Dial().Expect("OK", "SET", "key", "value")
}

func TestALockedDirectoryGetsOneLineAndHarmsNothing(t *testing.T) {
	t.Parallel()
	holder := harness.StartCluster(t, harness.Patient(1)).Nodes[0]
	conn := holder.Dial()
	conn.Expect("OK", "SET", "key", "value")
	expectRefusal(t, newNode(t).CommandLine("--data-dir", holder.Dir), holder.Dir, "another")
	conn.Expect("value", "GET", "key")
}

func TestABadFlagGetsOneLine(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	for _, flag := range [][]string{
		{"--no-such-flag"},
		{"--listen", "nonsense"},
		{"--request-timeout", "soon"},
		{"--request-timeout", "0s"},
		{"--log-retention", "plenty"},
		{"--log-level", "loud"},
		{"--replicas", "0"},
		{"--shards", "20000"},
		{"--expect", "3"},
		{"--password-file", filepath.Join(t.TempDir(), "missing")},
		{"--password-file", writeFile(t, "\n")},
	} {
		expectRefusal(t, node.CommandLine(flag...), flag[0])
	}
}

func TestAnOpenPortNeedsItsSecret(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	openClients := []string{"--listen", everywhere(node.Addr)}
	openPeers := []string{"--peer-listen", everywhere(node.PeerAddr), "--advertise", node.PeerAddr}
	password, secret := []string{"--password", "open sesame"}, []string{"--cluster-secret", "a long and random secret"}

	expectRefusal(t, node.CommandLine(slices.Concat(openClients, secret)...), "--password", "--insecure")
	expectRefusal(t, node.CommandLine("--listen", strings.TrimPrefix(node.Addr, "127.0.0.1")), "--password")
	expectRefusal(t, node.CommandLine(slices.Concat(openPeers, password)...), "--cluster-secret", "--insecure")

	for _, flags := range [][]string{
		slices.Concat(openClients, openPeers, password, secret),
		slices.Concat(openClients, openPeers, []string{"--insecure"}),
	} {
		node.Start(flags...)
		node.WaitReady()
		node.Terminate()
	}
}

func TestTheDefaultAddressesAreLoopback(t *testing.T) {
	t.Parallel()
	help := flotilla(t, "serve", "--help")
	for _, addr := range []string{"127.0.0.1:6379", "127.0.0.1:7946", "127.0.0.1:9121"} {
		if !strings.Contains(help, addr) {
			t.Errorf("no flag defaults to %s:\n%s", addr, help)
		}
	}
}

func TestAPasswordGuardsEveryCommand(t *testing.T) {
	t.Parallel()
	const password = "open sesame"
	for name, flags := range map[string][]string{
		"flag":           {"--password", password},
		"file":           {"--password-file", writeFile(t, password+"\n")},
		"file with CRLF": {"--password-file", writeFile(t, password+"\r\n")},
		"file with BOM":  {"--password-file", writeFile(t, "\ufeff"+password+"\r\n")},
	} {
		t.Run(name, func(t *testing.T) {
			node := harness.StartCluster(t, harness.Patient(1, flags...)).Nodes[0]
			conn := node.Dial()
			for command, want := range map[string]string{
				"SET key value": "NOAUTH", "PING": "NOAUTH", "SUBSCRIBE news": "NOAUTH", "INFO": "NOAUTH",
				"AUTH wrong": "WRONGPASS", "HELLO 3 AUTH default wrong": "WRONGPASS",
			} {
				if _, err := conn.Do(strings.Fields(command)...); harness.ErrorCode(err) != want {
					t.Errorf("%s gave %v, want %s", command, err, want)
				}
			}
			conn.Expect("OK", "AUTH", password)
			conn.Expect("(nil)", "GET", "key")

			expectRefusal(t, []string{harness.Binary(t), "status", "--addr", node.Addr}, "password")
			flotilla(t, append([]string{"status", "--addr", node.Addr}, flags...)...)
			status, err := node.Get("/status")
			check(t, err)
			if strings.Contains(node.Log()+string(status), password) {
				t.Error("the log or /status shows the password")
			}
		})
	}
}

func TestEachFlagIsAlsoAVariableAndTheFlagWins(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	cmd := harness.Command(harness.Binary(t), "serve", "--name", "from-flag")
	cmd.Env = append(cmd.Env, "FLOTILLA_NAME=from-variable", "FLOTILLA_DATA_DIR="+node.Dir, "FLOTILLA_PASSWORD=secret",
		"FLOTILLA_LISTEN="+node.Addr, "FLOTILLA_PEER_LISTEN="+node.PeerAddr, "FLOTILLA_HTTP_LISTEN="+node.HTTPAddr)
	node.Process = harness.Start(t, "flotilla", cmd)
	node.WaitReady()
	node.Dial().Expect("OK", "AUTH", "secret")
	if status, err := node.Status(); len(status.Nodes) != 1 || status.Nodes[0].Name != "from-flag" {
		t.Errorf("the status is %+v, %v", status, err)
	}
	if diskUse(t, node.Dir) == 0 {
		t.Error("the data directory is empty")
	}
}

func TestStatusShowsNodesKeysAndSpreadLeaders(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Patient(3))
	node, keys := cluster.Nodes[1], cluster.WaitSettled().Keys("private")
	node.Dial().SetAll(keys, "value")
	want := []harness.Member{{Name: "n1", Keys: 3}, {Name: "n2", Keys: 3}, {Name: "n3", Keys: 3}}
	harness.Eventually(t, "keys on every node and a shard led by each", func() error {
		var status harness.Status
		check(t, json.Unmarshal([]byte(flotilla(t, "status", "--json", "--addr", node.Addr)), &status))
		slices.SortFunc(status.Nodes, func(a, b harness.Member) int { return strings.Compare(a.Name, b.Name) })
		for i := range status.Nodes {
			status.Nodes[i].UsedBytes = 0
		}
		leaders := slices.Sorted(slices.Values(status.Leaders()))
		if !status.Settled || !slices.Equal(status.Nodes, want) || !slices.Equal(leaders, []string{"n1", "n2", "n3"}) {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
	table := flotilla(t, "status", "--addr", node.Addr)
	for _, member := range want {
		if !strings.Contains(table, member.Name) {
			t.Errorf("the status leaves out %s:\n%s", member.Name, table)
		}
	}

	gone := cluster.Nodes[0]
	gone.Kill()
	expectRefusal(t, []string{harness.Binary(t), "status", "--addr", gone.Addr}, gone.Addr)
	node.Await("to report the loss", func() error {
		if status, err := node.Status(); err != nil || status.Settled {
			return fmt.Errorf("the status is %+v: %w", status, err)
		}
		return nil
	})
	node.WaitReady()
}

func TestFoundersFormOneClusterInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 0, 2}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			cluster := harness.NewCluster(t, harness.Patient(3))
			for i, n := range order {
				for _, earlier := range order[:i] {
					if _, err := cluster.Nodes[earlier].Get("/readyz"); err == nil {
						t.Fatalf("a node is ready with only %d founders running", i)
					}
				}
				node := cluster.Nodes[n]
				node.Start()
				node.Await("to be alive", func() error {
					_, err := node.Get("/healthz")
					return err
				})
			}
			status := cluster.WaitSettled()
			if len(status.Nodes) != 3 || len(status.Shards) != 3 {
				t.Fatalf("the status is %+v", status)
			}
			cluster.Nodes[0].Dial().SetAll(status.Keys("key"), "value")
			for _, node := range cluster.Nodes {
				node.Dial().ExpectAll(status.Keys("key"), "value")
			}
		})
	}
}

func TestDevKeepsItsDataBetweenRuns(t *testing.T) {
	t.Parallel()
	dir, port := filepath.Join(t.TempDir(), "dev data"), harness.FreePorts(t, 3)
	run := func(want string, flags ...string) {
		args := append([]string{"dev", "--port", strconv.Itoa(port), "--data-dir", dir}, flags...)
		dev := harness.Start(t, "dev", harness.Command(harness.Binary(t), args...))
		dev.Await("to say where its data is and how to connect", func() error {
			if log := dev.Log(); !strings.Contains(log, dir) || !strings.Contains(log, fmt.Sprint("redis-cli -p ", port)) {
				return fmt.Errorf("it has printed %q", log)
			}
			return nil
		})
		harness.Dial(t, harness.Loopback(port)).Expect(want, "INCR", "runs")
		harness.Dial(t, harness.Loopback(port+2)).Expect(want, "GET", "runs")
		dev.Terminate()
	}
	run("1")
	run("2")
	run("1", "--fresh")
}
