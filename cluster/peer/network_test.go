package peer

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"
)

const testCluster = 7

// record collects what several goroutines write.
type record struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (r *record) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.data.Write(p)
}

func (r *record) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.data.String()
}

func listen(t testing.TB, config Config) *Network {
	t.Helper()
	config.Listen = "127.0.0.1:0"
	n, err := Listen(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	return n
}

func echo(conn net.Conn, _ NodeID) {
	defer conn.Close()
	_, _ = io.Copy(conn, conn)
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// relay passes connections on to an address. While its gate is locked it passes
// no bytes and closes nothing, as a frozen process does.
type relay struct {
	address string
	gate    sync.RWMutex
	seen    record
}

func newRelay(t *testing.T, to string) *relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	r := &relay{address: listener.Addr().String()}
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			if out, err := net.Dial("tcp", to); err == nil {
				go r.pass(in, out)
				go r.pass(out, in)
			}
		}
	}()
	return r
}

func (r *relay) pass(from, to net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 4096); ; {
		n, err := from.Read(buffer)
		r.gate.RLock()
		_, _ = r.seen.Write(buffer[:n])
		r.gate.RUnlock()
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

func TestOnlyASecretHidesTraffic(t *testing.T) {
	for _, secret := range []string{"", "s3cret"} {
		a := listen(t, Config{Self: 1, Cluster: testCluster, Secret: secret})
		b := listen(t, Config{Self: 2, Cluster: testCluster, Secret: secret})
		b.Handle(ServiceRaft, echo)
		relay := newRelay(t, b.Advertised())
		a.Learn(Contact{Node: 2, Address: relay.address})
		conn, err := a.Dial(t.Context(), 2, ServiceRaft)
		if err != nil {
			t.Fatal(err)
		}
		const text = "a customer's value"
		reply := make([]byte, len(text))
		_, _ = io.WriteString(conn, text)
		if _, err := io.ReadFull(conn, reply); err != nil || string(reply) != text {
			t.Fatalf("echo gave %q, %v", reply, err)
		}
		_, bare := conn.(*net.TCPConn)
		if visible := strings.Contains(relay.seen.String(), text); visible != (secret == "") || bare != visible {
			t.Errorf("secret %q: visible %v, bare %v", secret, visible, bare)
		}
		if address, _ := b.Address(1); address != a.Advertised() {
			t.Errorf("the listener learned the dialer's address as %q", address)
		}
		_ = conn.Close()
	}
}

func TestRefusalsAreSaidOnceAtBothEnds(t *testing.T) {
	for name, c := range map[string]struct {
		dialerSecret string
		listener     Config
		reason       string
	}{
		"other cluster":  {"", Config{Self: 2, Cluster: 8}, "cluster 0000000000000008, and this node to cluster 0000000000000007"},
		"other node":     {"", Config{Self: 3, Cluster: testCluster}, "node 0000000000000003 now has the address"},
		"other secret":   {"a", Config{Self: 2, Cluster: testCluster, Secret: "b"}, "secret differs"},
		"missing secret": {"", Config{Self: 2, Cluster: testCluster, Secret: "b"}, "this node has none"},
	} {
		t.Run(name, func(t *testing.T) {
			var dialerLog, listenerLog record
			c.listener.Logger = slog.New(slog.NewTextHandler(&listenerLog, nil))
			a := listen(t, Config{Self: 1, Cluster: testCluster, Secret: c.dialerSecret, Logger: slog.New(slog.NewTextHandler(&dialerLog, nil))})
			b := listen(t, c.listener)
			b.Handle(ServiceRaft, func(net.Conn, NodeID) { t.Error("a refused connection was handled") })
			a.Learn(Contact{Node: 2, Address: b.Advertised()})
			for range 3 {
				_, err := a.Dial(t.Context(), 2, ServiceRaft)
				if _, ok := errors.AsType[*Refusal](err); !ok || !strings.Contains(err.Error(), c.reason) {
					t.Fatalf("got %v", err)
				}
			}
			eventually(t, "the listener logs", func() bool { return listenerLog.String() != "" })
			for _, log := range []string{dialerLog.String(), listenerLog.String()} {
				if strings.Count(log, "\n") != 1 {
					t.Errorf("log:\n%s", log)
				}
			}
		})
	}
}

func TestListenerChecksTheDialersKey(t *testing.T) {
	a := listen(t, Config{Self: 1, Cluster: testCluster, Secret: "a"})
	b := listen(t, Config{Self: 2, Cluster: testCluster, Secret: "b"})
	b.Handle(ServiceRaft, echo)
	// The dialer knows what a listener gives away, but not its private key.
	ours, theirs := a.keys()[0], b.keys()[0]
	ours.name, ours.public = theirs.name, theirs.public
	if _, _, err := a.DialAddress(t.Context(), b.Advertised(), ServiceRaft); err == nil {
		t.Fatal("a dialer without the secret got in")
	}
}

func TestVersionMismatchNamesBoth(t *testing.T) {
	var log record
	n := listen(t, Config{Self: 1, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	conn, err := net.Dial("tcp", n.Advertised())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, magic+"\x08\x09\x00")
	eventually(t, "the mismatch is logged", func() bool { return strings.Contains(log.String(), "versions 8 to 9, and this node 1 to 1") })
}

func TestNodeWithoutClusterMayOnlyJoin(t *testing.T) {
	empty, member := listen(t, Config{Self: 1}), listen(t, Config{Self: 2, Cluster: testCluster})
	for _, service := range []Service{ServiceJoin, ServiceRaft} {
		member.Handle(service, echo)
		conn, _, err := empty.DialAddress(t.Context(), member.Advertised(), service)
		if (err == nil) != (service == ServiceJoin) {
			t.Errorf("%s: %v", service, err)
		}
		if err == nil {
			_ = conn.Close()
		}
	}
}

func TestStaleHearsayIsIgnored(t *testing.T) {
	n := listen(t, Config{Self: 1})
	n.Learn(Contact{2, 5, "new:1"})
	n.Learn(Contact{2, 4, "old:1"})
	if address, _ := n.Address(2); address != "new:1" {
		t.Errorf("got %s", address)
	}
}

func TestAdvertised(t *testing.T) {
	bound := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7946}
	for configured, want := range map[string]string{
		"": "127.0.0.1:7946", "node1": "node1:7946", "node1:80": "node1:80", "::1": "[::1]:7946", ":80": "127.0.0.1:80",
		"0.0.0.0:80": "", "node1:http": "", "node1:0": "",
	} {
		if got, err := advertised(configured, bound); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, %v", configured, got, err)
		}
	}
}
