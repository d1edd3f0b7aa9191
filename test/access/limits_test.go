package access

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const (
	mebibyte = 1 << 20
	// clientMemory is the budget of these tests' nodes.
	clientMemory = "32mb"
)

func TestInputPastALimitIsRefusedWhileOthersAreServed(t *testing.T) {
	t.Parallel()
	node := startNode(t, "--password", "word", "--max-client-memory", clientMemory, "--request-timeout", "6s")
	user := func() *harness.Conn {
		conn := node.Dial()
		conn.Must("AUTH", "word")
		return conn
	}
	other, chunk := user(), strings.Repeat("x", mebibyte)
	other.Must("SET", "large", chunk)
	bulk := fmt.Sprintf("$%d\r\n%s\r\n", len(chunk), chunk)
	for _, c := range []struct {
		name, start string
		// next, if set, is sent until the connection ends.
		next          func(i int) string
		guest, silent bool
		want          string
	}{
		{name: "arguments before AUTH", start: "*11\r\n", guest: true, want: "ERR Protocol error: unauthenticated multibulk length"},
		{name: "argument before AUTH", start: "*2\r\n$16385\r\n", guest: true, want: "unauthenticated bulk length"},
		{name: "arguments", start: "*16777217\r\n", want: "invalid multibulk length"},
		{name: "argument", start: "*2\r\n$536870913\r\n", want: "invalid bulk length"},
		{name: "inline", start: chunk[:70_000], want: "too big inline request"},
		{name: "request", start: "*900\r\n", next: func(int) string { return bulk }, silent: true},
		{name: "transaction", start: "MULTI\r\n", next: func(int) string { return "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n" + bulk }, silent: true},
		{name: "replies", next: func(int) string { return strings.Repeat("GET large\r\n", 100) }, silent: true},
		{name: "watches", next: func(i int) string { return fmt.Sprint("WATCH ", i, chunk[:60_000], "\r\n") }, silent: true},
		{name: "subscriptions", next: func(i int) string { return fmt.Sprint("SUBSCRIBE ", i, chunk[:60_000], "\r\n") }, silent: true},
	} {
		conn, began := node.Dial(), time.Now()
		if !c.guest {
			conn.Must("AUTH", "word")
		}
		check(t, conn.SetWriteDeadline(time.Now().Add(harness.Patience)))
		_, err := io.WriteString(conn, c.start)
		for i := 0; c.next != nil && err == nil; i++ {
			if _, err = io.WriteString(conn, c.next(i)); i%16 == 0 {
				other.Expect("OK", "SET", "served", c.name)
			}
		}
		if got := expectClosed(t, conn); !c.silent && !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
		other.Expect("OK", "SET", "served", c.name)
		t.Logf("%s: refused after %v", c.name, time.Since(began).Round(time.Millisecond))
	}
	node.AwaitLog("--max-client-memory", 1)
	other.ExpectError("pattern is limited", "KEYS", chunk[:9000])
	other.ExpectError("pattern is limited", "PSUBSCRIBE", chunk[:9000])
	other.ExpectError("limited to 262144 bytes", "ACL", "SETUSER", "ada", "~"+chunk)
	other.ExpectError("exceeds maximum", "SETRANGE", "k", "536870912", "x")
	other.ExpectError("memory limit", "EVAL", "return string.rep('x', 2^30)", "0")
	other.ExpectError("time limit", "EVAL", "while true do end", "0")
	other.Expect("2", "DBSIZE")
}

func TestLargeRequestsTakeTurns(t *testing.T) {
	t.Parallel()
	node, value := startNode(t, "--max-client-memory", clientMemory), strings.Repeat("x", 3*mebibyte)
	var writers sync.WaitGroup
	for range 24 {
		conn := node.Dial()
		writers.Go(func() {
			if _, err := conn.Do("EXISTS", value); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
}

func TestStrangersMakeWayAndThenTheNodeIsFull(t *testing.T) {
	t.Parallel()
	node := startNode(t, "--password", "word", "--max-clients", "3")
	var strangers, users []*harness.Conn
	for range 3 {
		strangers = append(strangers, node.Dial())
		strangers[len(strangers)-1].ExpectError("NOAUTH", "PING")
	}
	for _, stranger := range strangers {
		users = append(users, node.Dial())
		users[len(users)-1].Expect("OK", "AUTH", "word")
		expectClosed(t, stranger)
	}
	node.Dial().ExpectError("ERR max number of clients reached", "AUTH", "word")
	users[0].Expect("[maxclients 3]", "CONFIG", "GET", "maxclients")

	users[1].Must("SUBSCRIBE", "news")
	users[0].Expect("OK", "CONFIG", "SET", "timeout", "1")
	expectClosed(t, users[0])
	expectClosed(t, users[2])
	users[1].Expect("[pong ]", "PING")
}
