package proxy

import (
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/fsm"
)

// memoryUse is the cluster's memory as that of one server: it counts each key
// once, however many replicas hold it.
type memoryUse struct {
	used, peak, resident, limit int
}

func (s *survey) memory() (m memoryUse) {
	cluster, activity, replicas := s.cluster(), s.activity(), 0
	m.used, m.limit = int(cluster.UsedBytes), int(cluster.UsableBytes)
	for _, node := range cluster.Nodes {
		replicas += node.Replicas
	}
	once := func(bytes int) int { return bytes * len(cluster.Shards) / max(replicas, len(cluster.Shards), 1) }
	m.peak, m.resident = max(once(activity.PeakBytes), m.used), once(activity.ResidentBytes)
	return m
}

// ratio is zero if the whole is.
func ratio(part, whole int) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

// humanBytes writes a size as INFO does.
func humanBytes(bytes int) string {
	size, units := float64(bytes), "BKMGTP"
	for ; size >= 1024 && len(units) > 1; units = units[1:] {
		size /= 1024
	}
	if units[0] == 'B' {
		return fmt.Sprint(bytes, "B")
	}
	return fmt.Sprintf("%.2f%c", size, units[0])
}

func memoryHandlers() map[string]handler {
	return map[string]handler{
		"memory|stats": (*conn).memoryStats, "memory|doctor": (*conn).memoryDoctor,
		"memory|purge": func(c *conn, _ *fsm.Command) error {
			askAll(c.server.purging, struct{}{})
			return c.ok(nil)
		},
		"memory|malloc-stats": func(c *conn, _ *fsm.Command) error {
			c.reply.Verbatim("Stats not supported for the current allocator")
			return nil
		},
	}
}

// purgeMemory gives the Go heap's free pages back. The keyspace's go by themselves.
func purgeMemory() { debug.FreeOSMemory() }

func (c *conn) memoryStats(*fsm.Command) error {
	survey := c.server.survey()
	m, keys, w := survey.memory(), survey.cluster().Keys, c.reply
	count := func(name string, n int) {
		w.BulkString(name)
		w.Count(n)
	}
	share := func(name string, f float64) {
		w.BulkString(name)
		w.Double(f)
	}
	w.Map(9)
	count("peak.allocated", m.peak)
	count("total.allocated", m.used)
	count("keys.count", keys)
	count("keys.bytes-per-key", int(ratio(m.used, keys)))
	count("dataset.bytes", m.used)
	share("peak.percentage", 100*ratio(m.used, m.peak))
	count("allocator.resident", m.resident)
	share("fragmentation", ratio(m.resident, m.used))
	count("fragmentation.bytes", m.resident-m.used)
	return nil
}

func (c *conn) memoryDoctor(*fsm.Command) error {
	survey := c.server.survey()
	m, cluster := survey.memory(), survey.cluster()
	var text strings.Builder
	fmt.Fprintf(&text, "%d keys use %s, counted once. At their peak they used %s.\n", cluster.Keys, humanBytes(m.used), humanBytes(m.peak))
	if ratio(m.used, m.limit) > 0.9 {
		fmt.Fprintf(&text, "That is nearly all of the %s that fit. Raise maxmemory or add nodes, unless keys may be evicted.\n", humanBytes(m.limit))
	}
	for _, node := range cluster.Nodes {
		if node.State == status.Up {
			fmt.Fprintf(&text, "%s holds %s in %d replicas.\n", node.Name, humanBytes(node.UsedBytes), node.Replicas)
		}
	}
	c.reply.Verbatim(text.String())
	return nil
}
