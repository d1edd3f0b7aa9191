package test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func TestAChangedConfigFileWinsOverConfigSet(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	_, port, _ := net.SplitHostPort(node.Addr)
	start := func(lines ...string) *harness.Conn {
		file := writeFile(t, strings.Join(append(lines, "port "+port, `requirepass "open sesame"`, "dir "+node.Dir, "daemonize yes", "save 60 1"), "\r\n"))
		node.Process = harness.Start(t, "flotilla", harness.Command(harness.Binary(t), "serve", "--config", file,
			"--peer-listen", node.PeerAddr, "--http-listen", node.HTTPAddr, "--request-timeout", "60s"))
		node.WaitReady()
		conn := node.Dial()
		conn.Expect("OK", "AUTH", "open sesame")
		return conn
	}
	await := func(conn *harness.Conn, settings ...string) {
		t.Helper()
		for _, setting := range settings {
			harness.Eventually(t, setting, func() error {
				if got := harness.Format(conn.Must("CONFIG", "GET", strings.Fields(setting)[0])); got != "["+setting+"]" {
					return fmt.Errorf("it is %s", got)
				}
				return nil
			})
		}
	}

	conn := start("MaxMemory 64MB", "maxmemory-policy allkeys-lru", "slowlog-max-len 5")
	await(conn, "maxmemory 67108864", "maxmemory-policy allkeys-lru", "slowlog-max-len 5", "port "+port)
	if log := node.Log(); !strings.Contains(log, "ignores: daemonize, save") || strings.Contains(log, "sesame") {
		t.Errorf("the log should name what is ignored, and no password:\n%s", log)
	}
	conn.Expect("OK", "CONFIG", "SET", "maxmemory", "32mb", "maxmemory-policy", "volatile-ttl", "slowlog-max-len", "6")
	node.Terminate()

	conn = start("MaxMemory 64MB", "maxmemory-policy allkeys-lru", "slowlog-max-len 7")
	await(conn, "slowlog-max-len 7", "maxmemory 33554432", "maxmemory-policy volatile-ttl")
	node.Terminate()

	conn = start("maxmemory 128mb", "maxmemory-policy allkeys-lfu", "slowlog-max-len 7")
	await(conn, "maxmemory 134217728", "maxmemory-policy allkeys-lfu")
	node.Terminate()

	expectRefusal(t, node.CommandLine("--config", writeFile(t, "\nrename-command FLUSHALL \"\"\n")), "file:2: rename-command", "ACL SETUSER")
}

func TestAFactCanBeSetOnlyToWhatItIs(t *testing.T) {
	t.Parallel()
	node := harness.StartCluster(t, harness.Patient(1, "--durability", "memory")).Nodes[0]
	_, port, _ := net.SplitHostPort(node.Addr)
	conn := node.Dial()
	conn.Expect("OK", "CONFIG", "SET", "appendonly", "no", "port", port)
	conn.ExpectError("immutable", "CONFIG", "SET", "appendonly", "yes")
	conn.ExpectError("immutable", "CONFIG", "SET", "port", "6379")
}
