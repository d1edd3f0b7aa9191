package test

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// block sends a command through a node, and returns once it waits.
func block(t *testing.T, node *harness.Node, args ...string) (conn *harness.Conn, id string) {
	t.Helper()
	conn = node.Dial()
	id = harness.Format(conn.Must("CLIENT", "ID"))
	conn.Send(args...)
	check(t, conn.Flush())
	awaitClient(t, node.Dial(), id, "flags=b")
	return conn, id
}

// awaitClient waits until a client's line in CLIENT LIST holds text or, without
// any, until it has no line.
func awaitClient(t *testing.T, observer *harness.Conn, id, text string) {
	t.Helper()
	harness.Eventually(t, "the client to show "+text, func() error {
		if line := harness.Format(observer.Must("CLIENT", "LIST", "ID", id)); !strings.Contains(line, text) || text == "" && line != "" {
			return fmt.Errorf("it shows %q", line)
		}
		return nil
	})
}

func TestBlockingCommands(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	nodes, status := cluster.Nodes, cluster.WaitSettled()
	writer := nodes[0].Dial()

	t.Run("the longest waiter wins, on whichever node", func(t *testing.T) {
		keys := status.Keys("order")
		var waiters []*harness.Conn
		for i := range 6 {
			conn, _ := block(t, nodes[(i+1)%3], "BLPOP", keys[i%2], keys[2], "0")
			waiters = append(waiters, conn)
		}
		writer.Expect("6", "RPUSH", keys[2], "0", "1", "2", "3", "4", "5")
		for i, conn := range waiters {
			conn.ExpectNext(fmt.Sprintf("[%s %d]", keys[2], i))
		}
	})

	t.Run("a waiter woken by one key leaves another to an older one", func(t *testing.T) {
		for i := range 10 {
			shared, own := fmt.Sprintf("{%d}shared", i), fmt.Sprintf("{%d}own", i)
			older, _ := block(t, nodes[i%3], "BLPOP", shared, "0")
			younger, _ := block(t, nodes[(i+1)%3], "BLPOP", shared, own, "0")
			writer.Must("EVAL", "redis.call('RPUSH', KEYS[1], 1) redis.call('RPUSH', KEYS[2], 2)", "2", own, shared)
			younger.ExpectNext(fmt.Sprintf("[%s 1]", own))
			older.ExpectNext(fmt.Sprintf("[%s 2]", shared))
		}
	})

	t.Run("the first key listed wins", func(*testing.T) {
		keys := status.Keys("first")
		writer.Must("EVAL", "for _, key in ipairs(KEYS) do redis.call('ZADD', key, 1, 'm') end", "2", keys[0], keys[2])
		writer.Expect(fmt.Sprintf("[%s m 1]", keys[2]), "BZPOPMIN", keys[1], keys[2], keys[0], "0")
	})

	t.Run("a client that has gone takes nothing", func(t *testing.T) {
		key := status.Keys("gone")[1]
		for i := range 20 {
			conn, _ := block(t, nodes[i%3], "BRPOP", key, "0")
			// Close alone sends nothing while a child of a parallel test holds a copy of the socket.
			check(t, errors.Join(conn.Conn.(*net.TCPConn).CloseWrite(), conn.Close()))
			writer.Expect("1", "LPUSH", key, "job")
			writer.Expect(fmt.Sprintf("[%s job]", key), "BLPOP", key, "0")
		}
	})

	t.Run("a move across shards wakes the next waiter", func(t *testing.T) {
		keys := status.Keys("chain")
		last, _ := block(t, nodes[1], "BLMPOP", "0", "1", keys[2], "LEFT")
		second, _ := block(t, nodes[2], "BRPOPLPUSH", keys[1], keys[2], "0")
		first, _ := block(t, nodes[0], "BLMOVE", keys[0], keys[1], "LEFT", "LEFT", "0")
		writer.Must("LPUSH", keys[0], "job")
		first.ExpectNext("job")
		second.ExpectNext("job")
		last.ExpectNext(fmt.Sprintf("[%s [job]]", keys[2]))
	})

	t.Run("an entry goes to every reader, and to one of a group", func(t *testing.T) {
		keys := status.Keys("stream")
		writer.Must("XGROUP", "CREATE", keys[1], "g", "$", "MKSTREAM")
		var conns []*harness.Conn
		for _, node := range nodes[1:] {
			reader, _ := block(t, node, "XREAD", "BLOCK", "0", "STREAMS", keys[0], keys[1], "$", "$")
			member, _ := block(t, node, "XREADGROUP", "GROUP", "g", node.Name, "BLOCK", "0", "STREAMS", keys[1], ">")
			conns = append(conns, reader, member)
		}
		writer.Must("XADD", keys[1], "1-1", "f", "v")
		for _, conn := range conns[:3] {
			conn.ExpectNext(fmt.Sprintf("[[%s [[1-1 [f v]]]]]", keys[1]))
		}
		writer.Must("DEL", keys[1])
		if _, err := conns[3].Receive(); harness.ErrorCode(err) != "NOGROUP" {
			t.Fatalf("the reader of a deleted stream got %v", err)
		}
	})

	t.Run("CLIENT UNBLOCK and KILL reach other nodes", func(t *testing.T) {
		conn, id := block(t, nodes[1], "BLPOP", "never", "0")
		conn.Send("PING")
		check(t, conn.Flush())
		writer.Expect("1", "CLIENT", "UNBLOCK", id)
		conn.ExpectNext("(nil)")
		conn.ExpectNext("PONG")
		writer.Expect("0", "CLIENT", "UNBLOCK", id)
		_, id = block(t, nodes[2], "BLPOP", "never", "0")
		writer.Expect("1", "CLIENT", "KILL", "ID", id)
		awaitClient(t, writer, id, "")
	})

	t.Run("a wait outlives its shard's leader", func(t *testing.T) {
		key := status.Keys("failover")[0]
		victim := cluster.Leader(key)
		others := cluster.Others(victim)
		conn, _ := block(t, others[0], "BLPOP", key, "0")
		victim.Kill()
		others[1].Dial().Must("LPUSH", key, "job")
		conn.ExpectNext(fmt.Sprintf("[%s job]", key))
	})
}

func TestInfoCountsTheKeysThatHaveWaiters(t *testing.T) {
	t.Parallel()
	node := harness.StartCluster(t, harness.Patient(1)).Nodes[0]
	conn := node.Dial()
	awaitCounts := func(keys, groupKeys int) {
		want := fmt.Sprintf("total_blocking_keys:%d\r\ntotal_blocking_keys_on_nokey:%d\r\n", keys, groupKeys)
		harness.Eventually(t, want, func() error {
			if info := harness.Format(conn.Must("INFO", "clients")); !strings.Contains(info, want) {
				return fmt.Errorf("INFO gave %s", info)
			}
			return nil
		})
	}
	for _, group := range []string{"billing", "mail"} {
		conn.Must("XGROUP", "CREATE", "orders", group, "$", "MKSTREAM")
		block(t, node, "XREADGROUP", "GROUP", group, "c", "BLOCK", "0", "STREAMS", "orders", ">")
	}
	block(t, node, "BLPOP", "urgent", "later", "0")
	awaitCounts(3, 1)
	conn.Must("DEL", "orders")
	awaitCounts(2, 0)
}
