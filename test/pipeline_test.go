package test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func TestAPipelineReadsItsOwnWritesInOrder(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Patient(3))
	keys := cluster.WaitSettled().Keys("key")
	const rounds = 3000
	for _, node := range cluster.Nodes {
		conn := node.Dial()
		for i := range rounds {
			conn.Send("SET", keys[i%len(keys)], strconv.Itoa(i))
			conn.Send("ECHO", strconv.Itoa(-i))
			conn.Send("GET", keys[i%len(keys)])
		}
		check(t, conn.Flush())
		for i := range rounds {
			conn.ExpectNext("OK")
			conn.ExpectNext(strconv.Itoa(-i))
			conn.ExpectNext(strconv.Itoa(i))
		}
	}
}

func TestFiveMillionCommandsWrittenBeforeAnyReplyIsRead(t *testing.T) {
	t.Parallel()
	const commands, commandsPerWrite = 5_000_000, 10_000
	cluster := harness.StartCluster(t, harness.Patient(3))
	keys := cluster.WaitSettled().Keys("key")
	conn := cluster.Nodes[0].Dial()
	for i := range commands {
		conn.Send("INCR", keys[i%len(keys)])
		if (i+1)%commandsPerWrite == 0 {
			check(t, conn.Flush())
		}
	}
	for i := range commands {
		if reply, err := conn.Receive(); reply.Int != int64(i/len(keys)+1) {
			t.Fatalf("reply %d is %q, %v", i, reply.Raw, err)
		}
	}
}

// The transactions take turns among the shards in long and short stretches. Some
// cross shards, fail in part, are dropped whole, or are no transactions at all.
func TestPipelinedTransactionsShareLogEntriesButNotFailures(t *testing.T) {
	t.Parallel()
	const transactions, stretch = 3000, 300
	cluster := harness.StartCluster(t, harness.Steady(3))
	before := cluster.WaitSettled()
	keys, conn := before.Keys("count"), cluster.Nodes[0].Dial()
	conn.Expect("OK", "ID.SUSPEND")
	random, counts := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	var wanted []string
	send := func(want string, args ...string) {
		conn.Send(args...)
		wanted = append(wanted, want)
	}
	count := func(key string) string {
		counts[key]++
		return strconv.Itoa(counts[key])
	}
	for i := range transactions {
		key, other := keys[i/stretch%len(keys)], keys[random.IntN(len(keys))]
		send("OK", "MULTI")
		send("QUEUED", "INCR", key)
		switch random.IntN(100) {
		case 0:
			send("QUEUED", "INCR", other)
			send("["+count(key)+" "+count(other)+"]", "EXEC")
		case 1:
			send("QUEUED", "EVAL", "return redis.call('INCR', ARGV[1])", "0", other)
			send("["+count(key)+" "+count(other)+"]", "EXEC")
		case 2:
			send("QUEUED", "LPOP", key)
			send("["+count(key)+" WRONGTYPE", "EXEC")
		case 3:
			send("QUEUED", "EVAL", "return redis.call('ID.NEXT', KEYS[1])", "1", key)
			send("EXECABORT Transaction discarded because of: SUSPENDED", "EXEC")
		case 4:
			send("ERR wrong number of arguments", "INCR")
			send("EXECABORT Transaction discarded because of previous errors", "EXEC")
		case 5:
			send("QUEUED", "ECHO", "inside")
			send("["+count(key)+" inside]", "EXEC")
		case 6:
			send("OK", "DISCARD")
			send(count(key), "INCR", key)
		default:
			send("["+count(key)+"]", "EXEC")
		}
	}
	check(t, conn.Flush())
	for i, want := range wanted {
		if reply, err := conn.Receive(); !strings.HasPrefix(harness.Format(reply), want) {
			t.Fatalf("reply %d is %q (%v), not %s", i, reply.Raw, err, want)
		}
	}
	var entries uint64
	for i, shard := range cluster.WaitSettled().Shards {
		entries += shard.LogIndex - before.Shards[i].LogIndex
	}
	if entries > transactions/2 {
		t.Errorf("%d transactions took %d log entries", transactions, entries)
	}
}
