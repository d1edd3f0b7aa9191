package status

import (
	"time"

	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/internal/histogram"
)

// Vitals counts a node's work since it started. Two readings give its rates.
type Vitals struct {
	RunID         string           `json:"run_id"`
	UptimeSeconds float64          `json:"uptime_seconds"`
	Clients       int64            `json:"clients"`
	Commands      uint64           `json:"commands"`
	Hits          uint64           `json:"hits"`
	Misses        uint64           `json:"misses"`
	Latency       histogram.Counts `json:"latency"`
}

// VitalsOf reads a node's counts.
func VitalsOf(node *stats.Node) *Vitals {
	counts := node.Read()
	total := counts.Total()
	return &Vitals{
		RunID: node.RunID, UptimeSeconds: time.Since(node.Started).Seconds(), Clients: node.Gauges()[stats.Clients],
		Commands: total.Calls, Hits: counts.Counters[stats.Hits], Misses: counts.Counters[stats.Misses], Latency: total.Latency,
	}
}
