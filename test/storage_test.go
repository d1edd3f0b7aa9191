package test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const (
	churnKeys       = 64
	churnValueBytes = 16 << 10
	churnRounds     = 160
	churnBytes      = churnRounds * churnKeys * churnValueBytes
)

// churnValue is incompressible, and differs in each round.
func churnValue(round, key int) string {
	value := make([]byte, churnValueBytes)
	_, _ = rand.NewChaCha8([32]byte{byte(round), byte(key)}).Read(value)
	return string(value)
}

// churn overwrites the same keys, and returns the most disk that a node used.
func churn(t *testing.T, nodes []*harness.Node) (peakBytes int64) {
	conn := nodes[0].Dial()
	for round := range churnRounds {
		for key := range churnKeys {
			conn.Send("SET", fmt.Sprint("churn:", key), churnValue(round, key))
		}
		check(t, conn.Drain(churnKeys))
		for _, node := range nodes {
			peakBytes = max(peakBytes, diskUse(t, node.Dir))
		}
	}
	return peakBytes
}

func diskUse(t *testing.T, dir string) (size int64) {
	check(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) { // the node removes files as we look
			return err
		}
		return nil
	}))
	return size
}

func TestDiskStaysBoundedAndALateNodeCatchesUpBySnapshot(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Patient(3, "--log-retention", "1mb"))
	status := cluster.WaitSettled()
	first, second, late := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	conn := first.Dial()
	conn.SetAll(status.Keys("deleted"), "known to the late node")
	late.Kill()
	for _, key := range status.Keys("deleted") {
		conn.Expect("1", "DEL", key)
	}
	conn.SetAll(status.Keys("early"), "only in the snapshot")

	// With far less on disk than was written, the log cannot reach back to where
	// the late node stopped.
	if peak := churn(t, cluster.Others(late)); peak > churnBytes/3 {
		t.Fatalf("a node used %d MiB of disk for %d MiB of overwrites", peak>>20, churnBytes>>20)
	}
	load := harness.StartCounters(t, status, "load", cluster.Others(late), 2)
	cluster.Start()
	load.Advance()
	tally := load.Finish()

	// Reads go to leaders. To read the late node's own copy, leave it as the only
	// running node with the newest entries, so that it must win every election.
	second.Kill()
	conn.SetAll(status.Keys("newest"), "not on the second node")
	first.Kill()
	second.Start()
	conn = late.Dial()
	conn.ExpectAll(status.Keys("newest"), "not on the second node")
	conn.ExpectAll(status.Keys("early"), "only in the snapshot")
	conn.ExpectAll(status.Keys("deleted"), "(nil)")
	expectCounters(t, conn, tally, 0)
	for key := range churnKeys {
		conn.Expect(churnValue(churnRounds-1, key), "GET", fmt.Sprint("churn:", key))
	}
}
