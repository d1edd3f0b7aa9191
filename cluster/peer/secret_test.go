package peer

import (
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"
)

func setSecrets(t *testing.T, n *Network, secrets ...string) {
	t.Helper()
	if err := n.SetSecrets(secrets); err != nil {
		t.Fatal(err)
	}
}

func TestAnySecretInCommonWill(t *testing.T) {
	a := listen(t, Config{Self: 1, Cluster: testCluster, Secret: "new\nold"})
	b := listen(t, Config{Self: 2, Cluster: testCluster, Secret: "other\nold"})
	for from, to := range map[*Network]*Network{a: b, b: a} {
		to.Handle(ServiceRaft, echo)
		conn, _, err := from.DialAddress(t.Context(), to.Advertised(), ServiceRaft)
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.Close()
	}
}

func TestDroppedSecretEndsItsConnections(t *testing.T) {
	a, b := newPair(t, "old", 100*time.Millisecond)
	connect(t, a, b)
	b.network.Handle(ServiceRaft, echo)
	conn, err := a.network.Dial(t.Context(), 2, ServiceRaft)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	setSecrets(t, b.network, "new")
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Error("read from a connection that should be closed")
	}
	eventually(t, "the link is down", func() bool { return !b.Connected(1) })
	if _, err := a.network.Dial(t.Context(), 2, ServiceRaft); err == nil {
		t.Error("the dropped secret still works")
	}
	if b.network.SetSecrets(nil) == nil || listen(t, Config{Self: 3}).SetSecrets([]string{"x"}) == nil {
		t.Error("encryption was turned on or off in a running node")
	}
}

func TestLinkOutlivesARotation(t *testing.T) {
	a, b := newPair(t, "old", time.Second)
	var downs atomic.Int32
	a.Watch(Hooks{Down: func(NodeID) { downs.Add(1) }})
	connect(t, a, b)
	// heartbeats waits until each end has heard the other several times more.
	heartbeats := func() {
		for range 2 {
			ours, theirs := a.session(2).tenure, b.session(1).tenure
			heardByA, heardByB := ours.theirs.Load(), theirs.theirs.Load()
			eventually(t, "heartbeats arrive", func() bool { return ours.theirs.Load() != heardByA && theirs.theirs.Load() != heardByB })
		}
	}
	for _, secrets := range [][]string{{"new", "old"}, {"new"}} {
		setSecrets(t, a.network, secrets...)
		setSecrets(t, b.network, secrets...)
		heartbeats()
	}
	if _, err := a.Call(t.Context(), 2, kindEcho, nil); err != nil || downs.Load() > 0 {
		t.Errorf("%v, after %d downs", err, downs.Load())
	}
	mirror := a.session(2).tenure
	a.Close()
	if mirror.hear(mirror.proofs()); mirror.holds() {
		t.Error("a node's own proofs, sent back, count as its peer's")
	}
}

func TestPacketsNeedASecretOfTheReader(t *testing.T) {
	reader := listen(t, Config{Self: 1, Secret: "new\nold"})
	for secret, want := range map[string]string{"old": "hello", "new\nother": "hello", "other": "", "": ""} {
		if err := listen(t, Config{Self: 2, Secret: secret}).WritePacket([]byte("hello"), netip.MustParseAddrPort(reader.Advertised())); err != nil {
			t.Fatal(err)
		}
		raw := make([]byte, 100)
		if got, _, err := reader.ReadPacket(raw); err != nil || string(got) != want || (string(raw[:5]) == "hello") != (secret == "") {
			t.Errorf("secret %q: read %q from %q, %v", secret, got, raw, err)
		}
	}
}

func TestSilentCallersDoNotShutPeersOut(t *testing.T) {
	a, b := listen(t, Config{Self: 1, Cluster: testCluster}), listen(t, Config{Self: 2, Cluster: testCluster})
	b.Handle(ServiceRaft, echo)
	for range 3 * maxHandshakes {
		silent, err := net.Dial("tcp", b.Advertised())
		if err != nil {
			t.Fatal(err)
		}
		defer silent.Close()
	}
	conn, _, err := a.DialAddress(t.Context(), b.Advertised(), ServiceRaft)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "x")
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
}
