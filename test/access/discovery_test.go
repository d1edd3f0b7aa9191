package access

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/slots"
	"github.com/flotilla-cache/flotilla/test/harness"
)

func TestTheClusterPortSendsClientsToLeaders(t *testing.T) {
	t.Parallel()
	cluster := harness.StartClusterWithDiscovery(t, harness.Patient(3))
	keys, main := cluster.WaitSettled().Keys("key"), cluster.Nodes[0].Dial()
	main.ExpectError("cluster support disabled", "CLUSTER", "SLOTS")
	for i := range 300 {
		main.Send("SET", fmt.Sprint("many:", i), "x")
		main.Send("SET", fmt.Sprint("{tag}", i), "x")
	}
	check(t, main.Drain(600))

	// Leaders may change on a busy machine, and these must hold once they do not.
	harness.Eventually(t, "MOVED and CLUSTER SLOTS to name the leader", func() error {
		leader, slot := cluster.Leader(keys[0]), int64(slots.Of([]byte(keys[0])))
		other := harness.Dial(t, cluster.Others(leader)[0].Discovery.Cluster)
		if _, err := other.Do("SET", keys[0], "v"); fmt.Sprint(err) != fmt.Sprint("MOVED ", slot, " ", leader.Discovery.Cluster) {
			return fmt.Errorf("SET at a follower: %w", err)
		}
		for _, r := range other.Must("CLUSTER", "SLOTS").Items {
			if address := fmt.Sprintf("%s:%d", r.Items[2].Items[0].Text, r.Items[2].Items[1].Int); r.Items[0].Int <= slot && slot <= r.Items[1].Int && address != leader.Discovery.Cluster {
				return fmt.Errorf("CLUSTER SLOTS names %s", address)
			}
		}
		other.Expect("OK", "MSET", keys[0], "v", keys[1], "v", keys[2], "v")
		other.Expect("OK", "READONLY")
		if _, err := other.Do("GET", keys[0]); err != nil {
			return err
		}
		_, err := harness.Dial(t, leader.Discovery.Cluster).Do("GET", keys[0])
		return err
	})
	harness.Eventually(t, "the nodes' parts to add up", func() error {
		var counted, listed, scanned int
		for _, node := range cluster.Nodes {
			conn := harness.Dial(t, node.Discovery.Cluster)
			counted += int(conn.Must("DBSIZE").Int)
			listed += len(conn.Must("KEYS", "*").Items)
			for cursor, more := "0", true; more; more = cursor != "0" {
				step := conn.Must("SCAN", cursor, "COUNT", "50")
				cursor, scanned = string(step.Items[0].Text), scanned+len(step.Items[1].Items)
			}
		}
		if counted != 603 || listed != 603 || scanned != 603 {
			return fmt.Errorf("DBSIZE %d, KEYS %d, SCAN %d", counted, listed, scanned)
		}
		return nil
	})

	conn, tagged := harness.Dial(t, cluster.Nodes[0].Discovery.Cluster), strconv.Itoa(int(slots.Of([]byte("tag"))))
	conn.Expect(tagged, "CLUSTER", "KEYSLOT", "a{tag}b")
	conn.Expect("300", "CLUSTER", "COUNTKEYSINSLOT", tagged)
	if some := conn.Must("CLUSTER", "GETKEYSINSLOT", tagged, "7").Items; len(some) != 7 || !strings.HasPrefix(string(some[6].Text), "{tag}") {
		t.Errorf("GETKEYSINSLOT gave %v", some)
	}
	conn.ExpectError("Invalid slot", "CLUSTER", "COUNTKEYSINSLOT", "16384")
	conn.ExpectError("not allowed inside", "EVAL", "return redis.call('cluster', 'countkeysinslot', 1)", "0")
	id := harness.Format(conn.Must("CLUSTER", "MYID"))
	for command, part := range map[string]string{
		"CLUSTER NODES": id + " " + cluster.Nodes[0].Discovery.Cluster + "@0 myself,master", "CLUSTER SHARDS": "id " + id,
		"CLUSTER INFO": "cluster_known_nodes:3", "HELLO 2": "mode cluster", "INFO cluster": "cluster_enabled:1", "INFO server": "redis_mode:cluster",
	} {
		if got := harness.Format(conn.Must(strings.Fields(command)...)); !strings.Contains(got, part) {
			t.Errorf("%s lacks %q: %s", command, part, got)
		}
	}
}

func TestSentinelsAgreeAndReachNoData(t *testing.T) {
	t.Parallel()
	cluster := harness.StartClusterWithDiscovery(t, harness.Patient(3, "--password", "word"))
	agreed := func(nodes []*harness.Node) (primary *harness.Node) {
		harness.Eventually(t, "one primary", func() error {
			var named []string
			for _, node := range nodes {
				reply, _ := harness.Dial(t, node.Discovery.Sentinel).Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "any")
				named = append(named, strings.ReplaceAll(strings.Trim(harness.Format(reply), "[]"), " ", ":"))
			}
			at := slices.IndexFunc(nodes, func(n *harness.Node) bool { return n.Addr == named[0] })
			if len(slices.Compact(named)) != 1 || at < 0 {
				return fmt.Errorf("they name %v", named)
			}
			primary = nodes[at]
			return nil
		})
		return primary
	}
	first := agreed(cluster.Nodes)
	survivors := cluster.Others(first)
	conn, listener := harness.Dial(t, survivors[0].Discovery.Sentinel), harness.Dial(t, survivors[0].Discovery.Sentinel)
	for _, command := range []string{"GET k", "PUBLISH c m", "EVAL return 0", "CLIENT LIST", "MULTI", "ACL LIST", "CONFIG GET *"} {
		conn.ExpectError("unknown command", strings.Fields(command)...)
	}
	conn.Expect("[sentinel [mymaster]]", "ROLE")
	listener.Must("PSUBSCRIBE", "*")
	user := survivors[0].Dial()
	user.Must("AUTH", "word")
	user.Expect("0", "PUBLISH", "private", "x")

	first.Kill()
	want := "any " + strings.ReplaceAll(first.Addr+" "+agreed(survivors).Addr, ":", " ")
	for heard := ""; !strings.HasSuffix(heard, "+switch-master "+want+"]"); {
		reply, err := listener.Receive()
		check(t, err)
		heard = harness.Format(reply)
	}
	first.StartWithDiscovery()
	if cluster.WaitSettled(); agreed(cluster.Nodes) == first {
		t.Error("a restarted node took the clients back")
	}
}

// startProxy starts one that joins node and takes three ports, the first for clients.
func startProxy(t *testing.T, node *harness.Node, port int) *harness.Process {
	t.Helper()
	cmd := harness.Command(harness.Binary(t), "proxy", "--join", node.PeerAddr, "--zone", "zone0",
		"--request-timeout", "60s", "--listen", harness.Loopback(port), "--peer-listen", harness.Loopback(port+1), "--http-listen", harness.Loopback(port+2))
	cmd.Env = append(cmd.Env, "TMPDIR="+t.TempDir()) // one that is killed leaves its directory behind
	proxy := harness.Start(t, "proxy", cmd)
	proxy.WaitListening(harness.Loopback(port))
	return proxy
}

func TestADeadProxyLeavesALoneNodeReadyAndSettled(t *testing.T) {
	t.Parallel()
	cluster, port := harness.StartCluster(t, harness.Patient(1)), harness.FreePorts(t, 3)
	node := cluster.Nodes[0]
	proxy := startProxy(t, node, port)
	harness.Dial(t, harness.Loopback(port)).Expect("OK", "SET", "key", "v")
	proxy.Kill()
	node.AwaitLog("member is unreachable", 1)
	_, err := node.Get("/readyz")
	check(t, err)
	if status, err := node.Status(); err != nil || !status.Settled {
		t.Errorf("the status is %+v (%v)", status, err)
	}
}

func TestAProxyHoldsNoDataAndReadOnlyNeedsNoLeader(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, harness.Patient(3))
	for i, node := range cluster.Nodes {
		node.Start("--zone", fmt.Sprint("zone", i))
	}
	keys, port := cluster.WaitSettled().Keys("key"), harness.FreePorts(t, 3)
	proxy := startProxy(t, cluster.Nodes[0], port)
	harness.Dial(t, harness.Loopback(port)).Expect("OK", "MSET", keys[0], "v", keys[1], "v", keys[2], "v")
	proxy.Terminate()
	harness.Eventually(t, "the cluster to forget the proxy", func() error {
		if status, err := cluster.Nodes[0].Status(); err != nil || len(status.Nodes) != 3 {
			return fmt.Errorf("%+v, %w", status.Nodes, err)
		}
		return nil
	})
	startProxy(t, cluster.Nodes[0], port)
	readers := []*harness.Conn{harness.Dial(t, harness.Loopback(port)), cluster.Nodes[0].Dial()}
	readAll := func() error {
		for _, conn := range readers {
			for _, key := range keys {
				if got := harness.Format(conn.Must("GET", key)); got != "v" {
					return fmt.Errorf("%s is %s", key, got)
				}
			}
		}
		return nil
	}
	check(t, readAll())
	for _, conn := range readers {
		conn.Expect("OK", "READONLY")
	}
	cluster.WaitSettled()
	harness.Eventually(t, "the replica to have the values", readAll)
	cluster.Nodes[1].Kill()
	cluster.Nodes[2].Kill()
	harness.Eventually(t, "the survivor to lead nothing", func() error {
		if status, err := cluster.Nodes[0].Status(); err != nil || slices.Contains(status.Leaders(), cluster.Nodes[0].Name) {
			return fmt.Errorf("%+v, %w", status.Shards, err)
		}
		return nil
	})
	check(t, readAll())
	harness.Eventually(t, "a node that reaches only a proxy to be unready", func() error {
		if _, err := cluster.Nodes[0].Get("/readyz"); err == nil {
			return errors.New("it is ready")
		}
		return nil
	})
}
