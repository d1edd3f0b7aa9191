package deployment

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// deleted is the count of a StatefulSet that is gone.
const deleted = -1

// startMockAPI returns the flags that lead a node to a stand-in for an overloaded Kubernetes.
func startMockAPI(t *testing.T, count *atomic.Int64) []string {
	var requests atomic.Int64
	routes := http.NewServeMux()
	routes.HandleFunc("GET /apis/apps/v1/namespaces/shop/statefulsets/cache/scale", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case requests.Add(1)%2 == 1:
			w.WriteHeader(http.StatusTooManyRequests)
		case count.Load() == deleted:
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprintf(w, `{"spec": {"replicas": %d}}`, count.Load())
		}
	})
	routes.HandleFunc("GET /api/v1/nodes/worker", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"metadata": {"labels": {"topology.kubernetes.io/zone": "east"}}}`)
	})
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer sesame" {
			t.Errorf("%s came without the token", r.URL)
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	account := t.TempDir()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for name, content := range map[string]string{"token": "sesame\n", "namespace": "shop", "ca.crt": string(authority)} {
		check(t, os.WriteFile(filepath.Join(account, name), []byte(content), 0o600))
	}
	return []string{"--kubernetes-api", server.URL, "--kubernetes-account", account, "--kubernetes-statefulset", "cache", "--kubernetes-node", "worker"}
}

func TestOnlySurplusPodsLeave(t *testing.T) {
	var count atomic.Int64
	cluster := harness.NewCluster(t, harness.Options{Nodes: 5, Flags: append(startMockAPI(t, &count), "--request-timeout", "60s")})
	for i, node := range cluster.Nodes {
		node.Name = fmt.Sprint("cache-", i)
	}
	cluster.Start()
	first, last := cluster.Nodes[0], cluster.Nodes[4]
	if status := harness.Format(first.Dial().Must("FLOTILLA", "STATUS")); strings.Count(status, `"zone":"east"`) != 5 {
		t.Fatalf("the nodes have not learned their zone: %s", status)
	}
	load := harness.StartCounters(t, cluster.WaitSettled(), "counter", cluster.Nodes[:1], 1)
	expectMembers := func(want int) {
		t.Helper()
		if status := cluster.WaitSettled(); len(status.Nodes) != want {
			t.Fatalf("the members are %+v, want %d", status.Nodes, want)
		}
	}

	// A restart, a stop of everything, an uninstall, and too few pods for three replicas.
	for _, pods := range []int64{5, 0, deleted, 2} {
		count.Store(pods)
		if last.Terminate(); strings.Contains(last.Log(), "leaving the cluster") {
			t.Fatalf("the last node left at a count of %d", pods)
		}
		cluster.Start()
		expectMembers(5)
	}

	count.Store(3)
	all := cluster.Nodes
	for _, node := range all[3:] {
		node.Signal(syscall.SIGTERM)
	}
	for _, node := range all[3:] {
		if code := node.Wait(); code != 0 {
			t.Fatalf("%s exited with %d", node.Name, code)
		}
	}
	cluster.Nodes = all[:3]
	expectMembers(3)

	cluster.Nodes = all
	cluster.Start()
	expectMembers(5)
	load.Advance()
	load.Finish()
}
