package scaling

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
	"github.com/flotilla-cache/flotilla/test/harness"
)

var (
	keyCount  = flag.Int("keys", 5000, "keys in each cluster")
	hugeMB    = flag.Int("huge-mb", 2, "size of the one huge key")
	loadPause = flag.Duration("pause", 5*time.Millisecond, "each client's pause between two rounds")
)

const (
	// The keys that never change are alone in their database.
	stillDB  = "1"
	deadline = "4102444800000"
	accounts = 16
	balance  = 1000
	// spreadOver is how many keys a client of counters uses.
	spreadOver = 16
	// logTime sets an error beside the nodes' logs.
	logTime = "15:04:05.000"
)

var (
	field = strings.Repeat("f", 1000)
	// hugeKey is in a slot that the first move takes.
	hugeKey = lastSlotKey("huge")
)

func lastSlotKey(prefix string) string {
	return harness.Shard{Slots: []slots.Range{{First: slots.Count - 1, Last: slots.Count - 1}}}.Key(prefix)
}

func stillValue(i int) string { return fmt.Sprintf("%064d", i) }

// fill writes the keys that never change, and the huge one.
func fill(t *testing.T, node *harness.Node) {
	t.Helper()
	conn := node.Dial()
	pipeline(t, conn, *hugeMB*1000, func(i int) []string { return []string{"HSET", hugeKey, strconv.Itoa(i), field} }, nil)
	conn.Must("SELECT", stillDB)
	pipeline(t, conn, *keyCount, func(i int) []string { return []string{"SET", strconv.Itoa(i), stillValue(i), "PXAT", deadline} }, nil)
}

// expectFilled reads back all that fill wrote.
func expectFilled(t *testing.T, node *harness.Node) {
	t.Helper()
	conn := node.Dial()
	pipeline(t, conn, *hugeMB*1000, func(i int) []string { return []string{"HGET", hugeKey, strconv.Itoa(i)} }, func(int) string { return field })
	conn.Must("SELECT", stillDB)
	conn.Expect(strconv.Itoa(*keyCount), "DBSIZE")
	pipeline(t, conn, *keyCount, func(i int) []string { return []string{"GET", strconv.Itoa(i)} }, stillValue)
	pipeline(t, conn, *keyCount, func(i int) []string { return []string{"PEXPIRETIME", strconv.Itoa(i)} }, func(int) string { return deadline })
}

func pipeline(t *testing.T, conn *harness.Conn, n int, command func(int) []string, want func(int) string) {
	t.Helper()
	const depth = 2000
	for first := 0; first < n; first += depth {
		for i := first; i < min(first+depth, n); i++ {
			conn.Send(command(i)...)
		}
		check(t, conn.Flush())
		for i := first; i < min(first+depth, n); i++ {
			if reply, err := conn.Receive(); err != nil || want != nil && harness.Format(reply) != want(i) {
				t.Fatalf("%.60q gave %.80q, %v", command(i), reply.Raw, err)
			}
		}
	}
}

// load is clients on one node that check every reply. Each stops at its first error.
type load struct {
	t       *testing.T
	node    *harness.Node
	clients []*client
	stop    atomic.Bool
	running sync.WaitGroup
}

type client struct {
	*harness.Conn
	name    string
	rounds  atomic.Int64
	longest time.Duration
	err     atomic.Pointer[error]
}

// startLoad starts counters, transfers, a blocking queue, a sequence, writes to
// the huge key, and scans of the keys that never change.
func startLoad(t *testing.T, node *harness.Node, sequences bool) *load {
	t.Helper()
	l := &load{t: t, node: node}
	t.Cleanup(l.abandon)
	key := func(kind string, i int) string { return fmt.Sprint(node.Name, ":", kind, ":", i) }
	l.start("counters", func(c *client, round int) error {
		return c.expectEach(spreadOver, round, func(i int) []string { return []string{"INCR", key("counter", i)} })
	})
	if sequences {
		l.start("sequences", func(c *client, round int) error {
			return c.expectEach(spreadOver, round, func(i int) []string { return []string{"ID.NEXT", key("sequence", i)} })
		})
	}
	l.start("huge key", func(c *client, round int) error {
		return c.expectEach(1, round, func(int) []string { return []string{"HINCRBY", hugeKey, node.Name, "1"} })
	})
	l.startTransfers(key)
	l.startQueue(key)
	l.startScan()
	l.advance()
	return l
}

func (l *load) start(name string, round func(c *client, round int) error) {
	c := &client{Conn: l.node.Dial(), name: name + " on " + l.node.Name}
	l.clients = append(l.clients, c)
	l.running.Go(func() {
		for ; !l.stop.Load(); time.Sleep(*loadPause) {
			began := time.Now()
			if err := round(c, int(c.rounds.Load())+1); err != nil {
				err = fmt.Errorf("from %s to %s: %w", began.Format(logTime), time.Now().Format(logTime), err)
				c.err.Store(&err)
				return
			}
			c.longest = max(c.longest, time.Since(began))
			c.rounds.Add(1)
		}
	})
}

// all pipelines commands, and returns their replies.
func (c *client) all(commands ...[]string) ([]resp.Value, error) {
	for _, command := range commands {
		c.Send(command...)
	}
	replies, err := make([]resp.Value, len(commands)), c.Flush()
	for i := 0; i < len(replies) && err == nil; i++ {
		if replies[i], err = c.Receive(); err != nil {
			return nil, fmt.Errorf("%.60q: %w", commands[i], err)
		}
	}
	return replies, err
}

// expectEach requires the same number in reply to each of n commands.
func (c *client) expectEach(n, want int, command func(int) []string) error {
	commands := make([][]string, n)
	for i := range commands {
		commands[i] = command(i)
	}
	replies, err := c.all(commands...)
	for i := 0; i < len(replies) && err == nil; i++ {
		if harness.Format(replies[i]) != strconv.Itoa(want) {
			err = fmt.Errorf("%q gave %q, want %d", commands[i], replies[i].Raw, want)
		}
	}
	return err
}

// startTransfers has one client move money, and know every balance, while
// another checks their sum.
func (l *load) startTransfers(key func(string, int) string) {
	read, balances, conn := []string{"MGET"}, make([]int, accounts), l.node.Dial()
	for i := range balances {
		read, balances[i] = append(read, key("account", i)), balance
		conn.Must("SET", key("account", i), strconv.Itoa(balance))
	}
	random := rand.New(rand.NewPCG(1, 1))
	l.start("transfers", func(c *client, _ int) error {
		pair := random.Perm(accounts)
		from, to := pair[0], pair[1]
		balances[from], balances[to] = balances[from]-7, balances[to]+7
		replies, err := c.all([]string{"MULTI"}, []string{"DECRBY", key("account", from), "7"}, []string{"INCRBY", key("account", to), "7"}, []string{"EXEC"})
		if want := fmt.Sprint([]int{balances[from], balances[to]}); err == nil && harness.Format(replies[3]) != want {
			return fmt.Errorf("a transfer gave %q, want %s", replies[3].Raw, want)
		}
		return err
	})
	l.start("audits", func(c *client, _ int) error {
		reply, err := c.Do(read...)
		sum := 0
		for _, item := range reply.Items {
			n, _ := strconv.Atoi(string(item.Text))
			sum += n
		}
		if err == nil && sum != accounts*balance {
			return fmt.Errorf("the accounts add up to %d", sum)
		}
		return err
	})
}

// startQueue has a consumer block on each of some lists in turn, before the push.
func (l *load) startQueue(key func(string, int) string) {
	producer := l.node.Dial()
	l.start("queue", func(c *client, round int) error {
		list, job := key("queue", round%spreadOver), strconv.Itoa(round)
		c.Send("BLPOP", list, "0")
		if err := c.Flush(); err != nil {
			return err
		}
		time.Sleep(*loadPause)
		if _, err := producer.Do("RPUSH", list, job); err != nil {
			return err
		}
		reply, err := c.Receive()
		if err == nil && harness.Format(reply) != fmt.Sprint([]string{list, job}) {
			return fmt.Errorf("job %s came as %q", job, reply.Raw)
		}
		return err
	})
}

// startScan requires each pass to meet every key once, and DBSIZE to stay as it is.
func (l *load) startScan() {
	cursor, met := "0", map[string]bool{}
	l.start("scan", func(c *client, _ int) error {
		replies, err := c.all([]string{"SELECT", stillDB}, []string{"DBSIZE"}, []string{"SCAN", cursor, "COUNT", strconv.Itoa(min(*keyCount/50, 1000))})
		if err != nil {
			return err
		}
		if int(replies[1].Int) != *keyCount {
			return fmt.Errorf("DBSIZE gave %d", replies[1].Int)
		}
		for _, key := range replies[2].Items[1].Items {
			if met[string(key.Text)] {
				return fmt.Errorf("SCAN met %q twice", key.Text)
			}
			met[string(key.Text)] = true
		}
		if cursor = string(replies[2].Items[0].Text); cursor != "0" {
			return nil
		}
		defer clear(met)
		if len(met) != *keyCount {
			return fmt.Errorf("SCAN met %d keys", len(met))
		}
		return nil
	})
}

// advance waits until every client has finished a round that it began after the call.
func (l *load) advance() {
	l.t.Helper()
	for _, c := range l.clients {
		goal := c.rounds.Load() + 2
		harness.Eventually(l.t, c.name, func() error {
			if err := c.err.Load(); err != nil {
				l.t.Fatalf("%s: %v", c.name, *err)
			}
			if c.rounds.Load() < goal {
				return errors.New("no reply")
			}
			return nil
		})
	}
}

// finish fails the test if a client has met an error.
func (l *load) finish() {
	l.t.Helper()
	l.advance()
	l.stop.Store(true)
	l.running.Wait()
	var report []string
	for _, c := range l.clients {
		if err := c.err.Load(); err != nil {
			l.t.Errorf("%s: %v", c.name, *err)
		}
		report = append(report, fmt.Sprintf("%s: %d rounds, longest %v", c.name, c.rounds.Load(), c.longest.Round(time.Millisecond)))
	}
	l.t.Log(strings.Join(report, "; "))
}

// abandon ends the load of a node that was killed.
func (l *load) abandon() {
	l.stop.Store(true)
	for _, c := range l.clients {
		_ = c.Close()
	}
}
