package scaling

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// BenchmarkIdle measures what a node costs at rest, as the mean over a cluster.
// The first two cases differ in groups, and the first and the others in peers.
func BenchmarkIdle(b *testing.B) {
	for _, size := range []struct{ nodes, shards int }{{3, 3}, {3, 48}, {9, 9}, {15, 15}} {
		b.Run(fmt.Sprintf("%d nodes, %d shards", size.nodes, size.shards), func(b *testing.B) {
			c := harness.StartCluster(b, options(size.nodes, "--shards", strconv.Itoa(size.shards)))
			conn := c.Nodes[0].Dial()
			for _, key := range c.WaitSettled().Keys("key") {
				conn.Must("SET", key, "value")
			}
			before, began := costOf(c), time.Now()
			time.Sleep(10 * time.Second)
			after := costOf(c)
			b.ReportMetric(100*(after.cpuNanos-before.cpuNanos)/float64(time.Since(began)), "%core")
			b.ReportMetric(after.residentBytes/(1<<20), "MiB")
			b.ReportMetric(after.files, "files")
			b.ReportMetric(0, "ns/op")
		})
	}
}

type cost struct{ cpuNanos, residentBytes, files float64 }

func costOf(c *harness.Cluster) (mean cost) {
	number := func(path string, field int) float64 {
		text, _ := os.ReadFile(path)
		n, _ := strconv.ParseFloat(strings.Fields(string(text))[field], 64)
		return n / float64(len(c.Nodes))
	}
	const tickNanos = 1e7
	for _, node := range c.Nodes {
		process := fmt.Sprint("/proc/", node.PID())
		files, _ := filepath.Glob(process + "/fd/*")
		mean.cpuNanos += (number(process+"/stat", 13) + number(process+"/stat", 14)) * tickNanos
		mean.residentBytes += number(process+"/statm", 1) * float64(os.Getpagesize())
		mean.files += float64(len(files)) / float64(len(c.Nodes))
	}
	return mean
}
