package test

import (
	"strconv"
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
