package test

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// Every fifth client's script is dropped after its writes, by a suspended sequence.
func TestWritesToOneHotKeyShareCommitsButNotFailures(t *testing.T) {
	t.Parallel()
	const clients, each, stock = 30, 40, 900
	const sale = `
		if redis.call('GET', KEYS[1]) == '0' then return 0 end
		redis.call('DECR', KEYS[1])
		redis.call('RPUSH', KEYS[2], ARGV[1])
		if ARGV[1] == 'dropped' then redis.call('ID.NEXT', KEYS[1]) end
		return redis.call('LLEN', KEYS[2])`
	cluster := harness.StartCluster(t, harness.Steady(3))
	before := cluster.WaitSettled()
	keys, conn := before.Keys("sale"), cluster.Nodes[0].Dial()
	conn.Expect("OK", "SET", keys[0], strconv.Itoa(stock))
	conn.Expect("OK", "ID.SUSPEND")
	var buyers [stock + 1]atomic.Pointer[string]
	var running sync.WaitGroup
	for i := range clients {
		conn, name := cluster.Nodes[0].Dial(), "buyer"+strconv.Itoa(i)
		if i%5 == 0 {
			name = "dropped"
		}
		running.Go(func() {
			for range each {
				reply, err := conn.Do("EVAL", sale, "2", keys[0], keys[1], name)
				if err != nil && (name != "dropped" || harness.ErrorCode(err) != "SUSPENDED") {
					t.Errorf("%s got %v", name, err)
				} else if err == nil && reply.Int > 0 && buyers[reply.Int].Swap(&name) != nil {
					t.Errorf("item %d was sold twice", reply.Int)
				}
			}
		})
	}
	running.Wait()
	conn.Expect("0", "GET", keys[0])
	conn.Expect(strconv.Itoa(stock), "LLEN", keys[1])
	for i, item := range conn.Must("LRANGE", keys[1], "0", "-1").Items {
		if told := buyers[i+1].Load(); told == nil || *told != string(item.Text) || !strings.HasPrefix(*told, "buyer") {
			t.Fatalf("item %d went to %s, who was not told so", i+1, item.Text)
		}
	}
	// The shard that does not decide logs two entries for each commit.
	if entries := cluster.WaitSettled().Shards[1].LogIndex - before.Shards[1].LogIndex; entries >= 3*stock/2 {
		t.Errorf("%d sales took %d log entries", stock, entries)
	}
}
