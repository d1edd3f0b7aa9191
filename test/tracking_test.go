package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// pushed returns, in order of text, the messages that a connection has been sent.
// A write is announced before it is acknowledged, so those of writes through the
// same node precede the reply to a PING.
func pushed(t *testing.T, conn *harness.Conn) (messages []string) {
	t.Helper()
	conn.Send("PING", "end")
	check(t, conn.Flush())
	for {
		reply, err := conn.Receive()
		check(t, err)
		if text := harness.Format(reply); text != "end" && text != "[pong end]" {
			messages = append(messages, text)
			continue
		}
		slices.Sort(messages)
		return messages
	}
}

func expectPushed(t *testing.T, conn *harness.Conn, want ...string) {
	t.Helper()
	if got := pushed(t, conn); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("got the messages %q, want %q", got, want)
	}
}

func TestKeyspaceNotificationsComeFromEveryShard(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	keys := cluster.WaitSettled().Keys("session")
	cluster.Nodes[0].Dial().Expect("OK", "CONFIG", "SET", "notify-keyspace-events", "Egx")
	listener, writer := cluster.Nodes[1].Dial(), cluster.Nodes[1].Dial()
	listener.Must("PSUBSCRIBE", "__key*")
	event := func(name, key string) string { return fmt.Sprintf("[pmessage __key* __keyevent@0__:%s %s]", name, key) }

	writer.Must("MSET", keys[0], "v", keys[1], "v")
	writer.Must("RENAME", keys[1], keys[2])
	writer.Must("DEL", keys[0], keys[1])
	expectPushed(t, listener, event("rename_from", keys[1]), event("rename_to", keys[2]), event("del", keys[0]))
	writer.Must("PEXPIRE", keys[2], "1")
	listener.ExpectNext(event("expire", keys[2]))
	listener.ExpectNext(event("expired", keys[2]))

	digest := harness.Format(writer.Must("SCRIPT", "LOAD", "return 'kept'"))
	cluster.Kill()
	cluster.Start()
	conn := cluster.Nodes[2].Dial()
	conn.Expect("[notify-keyspace-events gxE]", "CONFIG", "GET", "notify-keyspace-events")
	conn.Expect("kept", "EVALSHA", digest, "0")
}

func TestClientSideCaching(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	node, status := cluster.Nodes[0], cluster.WaitSettled()
	writer := node.Dial()
	tracker := func(t *testing.T, options ...string) *harness.Conn {
		conn := harness.Dial(t, node.Addr)
		conn.Must("HELLO", "3")
		conn.Expect("OK", append([]string{"CLIENT", "TRACKING", "ON"}, options...)...)
		return conn
	}
	stale := func(keys ...string) (messages []string) {
		for _, key := range keys {
			messages = append(messages, "[invalidate ["+key+"]]")
		}
		return messages
	}

	t.Run("keys that were read, once", func(t *testing.T) {
		conn, keys := tracker(t), status.Keys("read")
		conn.Must("MGET", keys[0], keys[1])
		conn.Must("EVAL", "return redis.call('GET', ARGV[1])", "0", keys[2])
		writer.SetAll(append(keys, "unread"), "1")
		expectPushed(t, conn, stale(keys...)...)
		writer.SetAll(keys, "2")
		expectPushed(t, conn)
		writer.Must("FLUSHALL")
		expectPushed(t, conn, "[invalidate (nil)]")
	})

	t.Run("OPTIN and NOLOOP", func(t *testing.T) {
		conn, keys := tracker(t, "OPTIN", "NOLOOP"), status.Keys("optin")
		conn.Must("CLIENT", "CACHING", "YES")
		conn.Must("GET", keys[0])
		conn.Must("GET", keys[1])
		conn.SetAll(keys, "own")
		expectPushed(t, conn)
		writer.SetAll(keys, "other")
		expectPushed(t, conn, stale(keys[0])...)
	})

	t.Run("BCAST", func(t *testing.T) {
		conn, keys := tracker(t, "BCAST", "PREFIX", "user:"), status.Keys("user:")
		writer.SetAll(append(keys, "order:1"), "1")
		expectPushed(t, conn, stale(keys...)...)
	})

	t.Run("REDIRECT to another node", func(t *testing.T) {
		target := cluster.Nodes[1].Dial()
		id := harness.Format(target.Must("CLIENT", "ID"))
		target.Must("SUBSCRIBE", "__redis__:invalidate")
		conn := tracker(t, "REDIRECT", id)
		conn.Must("MGET", "first", "second")
		writer.Must("SET", "first", "1")
		target.ExpectNext("[message __redis__:invalidate [first]]")
		check(t, target.Close())
		awaitClient(t, writer, id, "")
		writer.Must("SET", "second", "1")
		conn.ExpectNext("[tracking-redir-broken " + id + "]")
	})

	t.Run("a failover drops the cache", func(t *testing.T) {
		conn := tracker(t)
		conn.Must("GET", "cached")
		cluster.Nodes[1].Kill()
		conn.ExpectNext("[invalidate (nil)]")
	})
}

func TestAClientsOwnWriteIsOneBroadcastForEachPrefix(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	status := cluster.WaitSettled()
	users, items := slices.Sorted(slices.Values(status.Keys("user"))), slices.Sorted(slices.Values(status.Keys("item")))
	conn := cluster.Nodes[0].Dial()
	conn.Must("HELLO", "3")
	conn.Expect("OK", "CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", "user", "PREFIX", "item")
	write := []string{"MSET", "other", "1"}
	for _, key := range slices.Concat(users, items) {
		write = append(write, key, "1")
	}
	conn.Expect("OK", write...)
	expectPushed(t, conn, fmt.Sprintf("[invalidate %v]", users), fmt.Sprintf("[invalidate %v]", items))

	conn.Expect("OK", "CLIENT", "TRACKING", "OFF")
	conn.Expect("OK", "CLIENT", "TRACKING", "ON")
	conn.Must(append([]string{"MGET"}, users...)...)
	conn.Expect("OK", "CONFIG", "SET", "tracking-table-max-keys", "1")
	if got := pushed(t, conn); len(got) != len(users)-1 {
		t.Errorf("a table of one key gave the messages %q", got)
	}
	if info := harness.Format(conn.Must("INFO", "stats")); !strings.Contains(info, "tracking_total_items:1\r") {
		t.Errorf("INFO gave %s", info)
	}
}

func TestARedirectIsBrokenOnceItsTargetHasQuit(t *testing.T) {
	t.Parallel()
	node := harness.StartCluster(t, harness.Patient(1)).Nodes[0]
	conn, target := node.Dial(), node.Dial()
	conn.Expect("OK", "CLIENT", "TRACKING", "ON", "REDIRECT", harness.Format(target.Must("CLIENT", "ID")))
	// A reply that it leaves unread keeps the target's connection open.
	conn.Must("SETRANGE", "large", "16000000", "x")
	target.Send("GET", "large")
	target.Send("QUIT")
	check(t, target.Flush())
	harness.Eventually(t, "a broken redirect", func() error {
		conn.Must("GET", "k")
		conn.Must("INCR", "k")
		if info := harness.Format(conn.Must("CLIENT", "TRACKINGINFO")); !strings.Contains(info, "broken_redirect") {
			return fmt.Errorf("TRACKINGINFO gave %s", info)
		}
		return nil
	})
}
