// Package metrics tells Prometheus about one node. Each figure is the node's own,
// read when it is scraped, so a scrape waits for no other node and sums over the
// nodes count everything once.
package metrics

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flotilla-cache/flotilla/cluster"
	"github.com/flotilla-cache/flotilla/cluster/disk"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/histogram"
	"github.com/flotilla-cache/flotilla/slots"
)

// Source is the node to describe.
type Source struct {
	Cluster          *cluster.Node
	Version, DataDir string
	Joined, Ready    func() bool
}

// Handler serves the node's metrics, and those of its process.
func Handler(source Source) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{source}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector struct{ Source }

// Describe describes nothing, as the metrics depend on the node's state.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := scrape{c.Source, out}
	s.gauge("build_info", "Always 1, with Flotilla's version.", 1, "version", c.Version)
	s.gauge("ready", "1 if /readyz answers 200.", flag(c.Ready()))
	if c.Joined() {
		s.work()
		s.cluster()
	}
}

// scrape sends metrics. Their labels are given as names and values in turn.
type scrape struct {
	Source
	out chan<- prometheus.Metric
}

func describe(name, help string, labels []string) (desc *prometheus.Desc, values []string) {
	var names []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, strings.ToValidUTF8(labels[i+1], "?"))
	}
	return prometheus.NewDesc("flotilla_"+name, help, names, nil), values
}

func (s scrape) gauge(name, help string, value int64, labels ...string) {
	desc, values := describe(name, help, labels)
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), values...)
}

func (s scrape) counter(name, help string, value uint64, labels ...string) {
	desc, values := describe(name, help, labels)
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), values...)
}

func (s scrape) histogram(name, help string, counts histogram.Counts, labels ...string) {
	// Below 16 µs there is nothing to act on, and the last bucket has no limit.
	const firstBucket = 4
	buckets, total := map[float64]uint64{}, uint64(0)
	for i, count := range counts.Buckets[:histogram.Buckets-1] {
		if total += count; i >= firstBucket {
			buckets[histogram.Limit(i).Seconds()] = total
		}
	}
	desc, values := describe(name, help, labels)
	s.out <- prometheus.MustNewConstHistogram(desc, counts.Total(), float64(counts.SumMicros)/1e6, buckets, values...)
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func (s scrape) work() {
	own := s.Cluster.Backend().Stats
	counts, gauges := own.Read(), own.Gauges()
	s.commands(counts)
	s.errors(counts)
	s.gauge("clients", "Client connections.", gauges[stats.Clients])
	s.gauge("clients_blocked", "Clients that wait in a blocking command or a pause.", gauges[stats.BlockedClients])
	s.gauge("clients_subscribed", "Clients that have subscriptions.", gauges[stats.Subscribers])
	s.counter("connections_total", "Client connections accepted.", counts.Counters[stats.Connections])
	s.counter("connections_rejected_total", "Client connections refused at --max-clients.", counts.Counters[stats.RejectedConnections])
	s.counter("connections_dropped_total", "Clients dropped for reading too slowly.", counts.Counters[stats.DroppedClients])
	s.counter("client_received_bytes_total", "Bytes of requests.", counts.Counters[stats.InputBytes])
	s.counter("client_sent_bytes_total", "Bytes of replies and messages.", counts.Counters[stats.OutputBytes])
	s.counter("keyspace_hits_total", "Keys that reads found, in shards that this node led.", counts.Counters[stats.Hits])
	s.counter("keyspace_misses_total", "Keys that reads missed, in shards that this node led.", counts.Counters[stats.Misses])
	s.counter("expired_keys_total", "Keys that expired, in shards that this node led.", counts.Counters[stats.ExpiredKeys])
	s.counter("evicted_keys_total", "Keys evicted, in shards that this node led.", counts.Counters[stats.EvictedKeys])
}

func (s scrape) commands(counts stats.Counts) {
	byKind := map[string]*histogram.Counts{"read": {}, "write": {}, "script": {}, "other": {}}
	for name, row := range counts.Commands {
		s.counter("commands_total", "Commands run, those in scripts and transactions included.", row.Calls, "command", name)
		byKind[kindOf(s.Cluster.Backend().Table.Named(name))].Add(row.Latency)
	}
	for kind, latency := range byKind {
		s.histogram("command_duration_seconds", "Time until a command's reply, without the wait of a blocked one.", *latency, "kind", kind)
	}
}

func kindOf(spec *command.Spec) string {
	switch {
	case spec.Is(command.Script):
		return "script"
	case spec.Is(command.Write):
		return "write"
	case spec.Is(command.ReadOnly):
		return "read"
	}
	return "other"
}

// errors has every code from the start, so that a rate sees the first error too.
// Scripts' own codes stay off this port, as they may be made of users' data.
func (s scrape) errors(counts stats.Counts) {
	const name, help = "errors_total", "Error replies, by their first word."
	others := counts.ErrorReplies
	for code := range strings.FieldsSeq(stats.OwnCodes) {
		s.counter(name, help, counts.Errors[code], "code", code)
		others -= counts.Errors[code]
	}
	s.counter(name, help, others, "code", "other")
}

func (s scrape) cluster() {
	membership := s.Cluster.Meta()
	var members, connected int64
	for _, member := range membership.Members() {
		if !member.Dataless {
			members, connected = members+1, connected+flag(member.Connected || member.ID == membership.Self())
		}
	}
	s.gauge("members", "Nodes of the cluster that hold data.", members)
	s.gauge("members_connected", "Those of them that this node reaches, itself included.", connected)

	state, own, used := membership.State(), map[slots.Shard]status.Replica{}, 0
	for _, replica := range s.Cluster.Shards().Replicas() {
		own[replica.Shard], used = replica, used+replica.Stats.UsedBytes
		s.replica(state, replica, min(int64(state.Replicas), members))
	}
	moves := len(state.Moves)
	for _, shard := range state.Shards {
		moves += len(shard.Joining)
		// Every node lists every shard, so that one whose replicas are all gone shows too.
		s.gauge("shard_leader", "1 if this node leads the shard.", flag(own[shard.ID].Leading), "shard", strconv.Itoa(int(shard.ID)))
	}
	s.gauge("moves", "Replicas being copied, and ranges of slots being moved.", int64(moves))

	s.gauge("memory_used_bytes", "Memory that the data of this node's replicas uses.", int64(used))
	s.gauge("memory_limit_bytes", "This node's maxmemory.", s.Cluster.Budget().Bytes())
	s.gauge("memory_evicts", "1 if maxmemory-policy evicts.", flag(s.Cluster.Backend().Catalog.View().Policy != keyspace.NoEviction))
	s.histogram("log_sync_duration_seconds", "Time to write a shard's log and sync it.", membership.Host().Syncs())
	if free, err := disk.FreeBytes(s.DataDir); err == nil && !state.Memory {
		s.gauge("disk_free_bytes", "Free space on the disk of the data directory.", free)
	}
}

func (s scrape) replica(state *meta.State, r status.Replica, wanted int64) {
	shard := strconv.Itoa(int(r.Shard))
	s.gauge("shard_keys", "Keys in this node's replica of the shard.", int64(r.Keys()), "shard", shard)
	s.gauge("shard_log_bytes", "Size of the replica's Raft log.", r.Raft.LogBytes, "shard", shard)
	s.counter("shard_elections_total", "Elections and hand-overs that the shard has had: its Raft term.", r.Raft.Term, "shard", shard)
	if !r.Leading {
		return
	}
	inSync, lags := int64(1), map[string]uint64{}
	for _, follower := range r.Raft.Followers {
		inSync += flag(follower.Voter && follower.CaughtUp)
		// A node that lost its disk shares its name with its former self.
		member, _ := state.Member(follower.ID.Node)
		lags[member.Name] = max(lags[member.Name], follower.Lag)
	}
	for name, lag := range lags {
		s.gauge("shard_replica_lag_entries", "Log entries by which a replica trails this leader.", int64(lag), "shard", shard, "replica", name)
	}
	s.gauge("shard_replicas_in_sync", "Voters that keep up with this leader, itself included.", inSync, "shard", shard)
	s.gauge("shard_replicas_wanted", "Replicas that the shard should have.", wanted, "shard", shard)
}
