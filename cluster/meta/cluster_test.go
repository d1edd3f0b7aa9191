package meta

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"
)

const patience = 30 * time.Second

// node is a Cluster under test, with its log.
type node struct {
	*Cluster
	t *testing.T

	mu     sync.Mutex
	output bytes.Buffer
}

func (n *node) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.output.Write(p)
}

func (n *node) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.output.String()
}

func (n *node) address() string { return n.Network().Advertised() }

// open fills in a free port and a new directory, unless config has its own.
func open(t *testing.T, config Config) *node {
	t.Helper()
	n := &node{t: t}
	if config.DataDir == "" {
		config.DataDir = t.TempDir()
	}
	if config.Listen == "" {
		config.Listen = "127.0.0.1:0"
	}
	config.ElectionTimeout, config.Logger = 150*time.Millisecond, slog.New(slog.NewTextHandler(n, nil))
	var err error
	if n.Cluster, err = Open(config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if n.stop(); t.Failed() {
			t.Logf("log of %s (%v):\n%s", config.Name, n.Self(), n.logged())
		}
	})
	return n
}

func (n *node) stop() {
	if err := n.Close(); err != nil {
		n.t.Error(err)
	}
}

// reopen stops a node and opens its directory on another port.
func (n *node) reopen() *node {
	n.stop()
	return open(n.t, n.config)
}

// wipe stops a node and opens an empty one with its name, flags and address.
func (n *node) wipe() *node {
	n.stop()
	config := n.config
	config.DataDir, config.Listen = "", n.address()
	return open(n.t, config)
}

func deadline(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// openFounders opens n nodes that list each other.
func openFounders(t *testing.T, n int, config Config) []*node {
	t.Helper()
	nodes := make([]*node, n)
	for i := range nodes {
		config.Name, config.Expect = fmt.Sprint("n", i), n
		nodes[i] = open(t, config)
	}
	introduce(nodes...)
	return nodes
}

func introduce(nodes ...*node) {
	var addresses []string
	for _, n := range nodes {
		addresses = append(addresses, n.address())
	}
	for _, n := range nodes {
		n.SetJoin(addresses)
	}
}

func join(t *testing.T, nodes ...*node) {
	t.Helper()
	var joins sync.WaitGroup
	for _, n := range nodes {
		joins.Go(func() {
			if err := n.Join(deadline(t, patience)); err != nil {
				t.Errorf("%s: %v", n.config.Name, err)
			}
		})
	}
	if joins.Wait(); t.Failed() {
		t.FailNow()
	}
}

func found(t *testing.T, n int) []*node {
	t.Helper()
	nodes := openFounders(t, n, Config{})
	join(t, nodes...)
	awaitLinks(t, nodes...)
	return nodes
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func awaitLinks(t *testing.T, nodes ...*node) {
	t.Helper()
	for _, a := range nodes {
		for _, b := range nodes {
			eventually(t, "all are connected", func() bool { return a.Links().Connected(b.Self()) })
		}
	}
}

func (n *node) awaitLog(text string) {
	n.t.Helper()
	eventually(n.t, "the log says "+text, func() bool { return strings.Contains(n.logged(), text) })
}

func leaderOf(t *testing.T, nodes ...*node) (leader *node) {
	t.Helper()
	eventually(t, "there is a leader", func() (leads bool) {
		leader, leads = find(nodes, func(n *node) bool { return n.Group().Reign() != nil })
		return leads
	})
	return leader
}

func (n *node) update(changes ...Change) {
	n.t.Helper()
	if err := n.Update(deadline(n.t, patience), changes...); err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) get(table, key string) string {
	value, _ := n.State().Table(table).Get(key)
	return string(value)
}

// checkWorking checks that an update through each node reaches the next.
func checkWorking(t *testing.T, nodes ...*node) {
	t.Helper()
	for i, n := range nodes {
		value, next := time.Now().String(), nodes[(i+1)%len(nodes)]
		n.update(Put("check", "", []byte(value)))
		if err := next.Sync(deadline(t, patience)); err != nil || next.get("check", "") != value {
			t.Fatalf("%s does not see the update of %s: %v", next.config.Name, n.config.Name, err)
		}
	}
}
