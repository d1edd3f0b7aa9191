package proxy

import (
	"crypto/sha1"
	"fmt"
	"maps"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/internal/process"
)

// survey asks the other nodes only for what a command turns out to need, and once.
type survey struct {
	activity func() *activity
	cluster  func() *status.Cluster
}

func (s *Server) survey() survey {
	return survey{
		activity: sync.OnceValue(func() *activity { return new(s.activity()) }),
		cluster:  sync.OnceValue(s.status),
	}
}

// infoPage is the reply to INFO. The sections Server and CPU are about the node
// that answers, and the others about the cluster as one server. A field that has
// no meaning here is left out, unless clients are known to wait for it.
type infoPage struct {
	survey
	conn *conn
	text strings.Builder
}

func (c *conn) info(cmd *fsm.Command) error {
	asked := func(name string) bool {
		return slices.ContainsFunc(cmd.Args[1:], func(arg []byte) bool { return is(arg, name) })
	}
	p := infoPage{survey: c.server.survey(), conn: c}
	all := asked("all") || asked("everything")
	usual := all || len(cmd.Args) == 1 || asked("default")
	for _, section := range []struct {
		title string
		shown bool
		write func()
	}{
		{"Server", usual, p.writeServer}, {"Clients", usual, p.writeClients}, {"Memory", usual, p.writeMemory},
		{"Persistence", usual, p.writePersistence}, {"Stats", usual, p.writeStats}, {"Replication", usual, p.writeReplication},
		{"CPU", usual, p.writeCPU}, {"Modules", usual, func() {}}, {"Commandstats", all, p.writeCommands},
		{"Errorstats", usual, p.writeErrors}, {"Latencystats", all, p.writeLatencies},
		{"Cluster", usual, p.writeCluster}, {"Keyspace", usual, p.writeKeyspace},
	} {
		if section.shown || asked(section.title) {
			if p.text.Len() > 0 {
				p.line("")
			}
			p.line("# %s", section.title)
			section.write()
		}
	}
	c.reply.Verbatim(p.text.String())
	return nil
}

func (p *infoPage) line(format string, args ...any) {
	fmt.Fprintf(&p.text, format, args...)
	p.text.WriteString("\r\n")
}

func (p *infoPage) size(name string, bytes int) {
	p.line("%s:%d", name, bytes)
	p.line("%s_human:%s", name, humanBytes(bytes))
}

func (p *infoPage) counter(name string, counter stats.Counter) {
	p.line("%s:%d", name, p.activity().Counts.Counters[counter])
}

func (p *infoPage) writeServer() {
	server, own := p.conn.server, p.conn.data.Stats
	membership := server.Cluster.Meta()
	self, _ := membership.State().Member(membership.Self())
	_, port, _ := net.SplitHostPort(p.conn.socket.LocalAddr().String())
	uptime := secondsSince(own.Started)
	p.line("redis_version:%s", redisVersion)
	p.line("redis_mode:%s", p.conn.port.mode)
	p.line("flotilla_version:%s", server.Version)
	p.line("flotilla_node:%s", self.Name)
	p.line("os:%s %s", runtime.GOOS, runtime.GOARCH)
	p.line("arch_bits:%d", strconv.IntSize)
	p.line("process_id:%d", os.Getpid())
	p.line("run_id:%s", own.RunID)
	p.line("tcp_port:%s", port)
	p.line("server_time_usec:%d", clock.Now().UnixMicro())
	p.line("uptime_in_seconds:%d", uptime)
	p.line("uptime_in_days:%d", uptime/(24*60*60))
}

func (p *infoPage) writeClients() {
	a := p.activity()
	p.line("connected_clients:%d", a.Gauges[stats.Clients])
	p.line("maxclients:%d", p.conn.server.maxClients())
	p.line("blocked_clients:%d", a.Gauges[stats.BlockedClients])
	p.line("total_blocking_keys:%d", a.BlockingKeys)
	p.line("total_blocking_keys_on_nokey:%d", a.BlockingGroupKeys)
	p.line("tracking_clients:%d", a.Trackers)
	p.line("pubsub_clients:%d", a.Gauges[stats.Subscribers])
	p.line("watching_clients:%d", a.Gauges[stats.Watchers])
}

func (p *infoPage) writeMemory() {
	m, view := p.memory(), p.conn.data.Catalog.View()
	libraries, functions := view.Libraries.Counts()
	p.size("used_memory", m.used)
	p.size("used_memory_rss", m.resident)
	p.size("used_memory_peak", m.peak)
	p.line("used_memory_peak_perc:%.2f%%", 100*ratio(m.used, m.peak))
	p.line("used_memory_dataset:%d", m.used)
	p.line("number_of_cached_scripts:%d", view.ScriptCount())
	p.line("number_of_functions:%d", functions)
	p.line("number_of_libraries:%d", libraries)
	p.size("maxmemory", m.limit)
	p.line("maxmemory_policy:%s", view.Policy)
	p.line("mem_fragmentation_ratio:%.2f", ratio(m.resident, m.used))
	p.line("mem_fragmentation_bytes:%d", m.resident-m.used)
	p.line("mem_allocator:flotilla")
}

// writePersistence describes a server that has a log and has never saved an RDB file.
func (p *infoPage) writePersistence() {
	durable := 1
	if p.conn.server.Cluster.Meta().State().Memory {
		durable = 0
	}
	p.line("loading:0")
	p.line("async_loading:0")
	p.counter("rdb_changes_since_last_save", stats.Changes)
	p.line("rdb_bgsave_in_progress:0")
	p.line("rdb_last_save_time:%d", p.conn.data.Stats.Started.Unix())
	p.line("rdb_last_bgsave_status:ok")
	p.line("aof_enabled:%d", durable)
	p.line("aof_rewrite_in_progress:0")
	p.line("aof_rewrite_scheduled:0")
}

func (p *infoPage) writeStats() {
	a, subscriptions := p.activity(), p.conn.data.Bus
	p.counter("total_connections_received", stats.Connections)
	p.line("total_commands_processed:%d", a.Counts.Total().Calls)
	p.line("instantaneous_ops_per_sec:%.0f", a.CommandsPerSecond)
	p.counter("total_net_input_bytes", stats.InputBytes)
	p.counter("total_net_output_bytes", stats.OutputBytes)
	p.line("instantaneous_input_kbps:%.2f", a.InputBytesPerSecond/1024)
	p.line("instantaneous_output_kbps:%.2f", a.OutputBytesPerSecond/1024)
	p.counter("rejected_connections", stats.RejectedConnections)
	p.counter("acl_access_denied_auth", stats.DeniedLogins)
	p.counter("acl_access_denied_cmd", stats.DeniedCommands)
	p.counter("acl_access_denied_key", stats.DeniedKeys)
	p.counter("acl_access_denied_channel", stats.DeniedChannels)
	p.counter("expired_keys", stats.ExpiredKeys)
	p.counter("evicted_keys", stats.EvictedKeys)
	p.counter("keyspace_hits", stats.Hits)
	p.counter("keyspace_misses", stats.Misses)
	p.line("pubsub_channels:%d", subscriptions.NameCount(bus.Channels))
	p.line("pubsub_patterns:%d", subscriptions.NameCount(bus.Patterns))
	p.line("pubsubshard_channels:%d", subscriptions.NameCount(bus.ShardChannels))
	p.line("tracking_total_keys:%d", a.TrackedKeys)
	p.line("tracking_total_items:%d", a.TrackedPairs)
	p.line("tracking_total_prefixes:%d", a.TrackedPrefixes)
	p.line("total_error_replies:%d", a.Counts.ErrorReplies)
	p.counter("client_output_buffer_limit_disconnections", stats.DroppedClients)
}

func (p *infoPage) writeReplication() {
	server := p.conn.server
	p.line("role:master")
	p.line("connected_slaves:%d", server.assuredReplicas())
	p.line("master_failover_state:no-failover")
	p.line("master_replid:%x", sha1.Sum([]byte(server.Cluster.Meta().State().Cluster.String())))
	p.line("master_repl_offset:0")
}

func (p *infoPage) writeCPU() {
	user, system := process.CPU()
	p.line("used_cpu_sys:%.6f", system.Seconds())
	p.line("used_cpu_user:%.6f", user.Seconds())
}

func (p *infoPage) writeCommands() {
	commands := p.activity().Counts.Commands
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		row := commands[name]
		p.line("cmdstat_%s:calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
			name, row.Calls, row.Latency.SumMicros, ratio(int(row.Latency.SumMicros), int(row.Calls)), row.Rejected, row.Failed)
	}
}

func (p *infoPage) writeErrors() {
	errors := p.activity().Counts.Errors
	for _, code := range slices.Sorted(maps.Keys(errors)) {
		p.line("errorstat_%s:count=%d", code, errors[code])
	}
}

func (p *infoPage) writeLatencies() {
	commands, percentiles := p.activity().Counts.Commands, p.conn.data.Catalog.View().Monitoring.Percentiles
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		latency := commands[name].Latency
		var fields []string
		for _, percentile := range percentiles {
			fields = append(fields, fmt.Sprintf("p%g=%.3f", percentile, float64(latency.Quantile(percentile/100))/float64(time.Microsecond)))
		}
		if len(fields) > 0 && latency.Total() > 0 {
			p.line("latency_percentiles_usec_%s:%s", name, strings.Join(fields, ","))
		}
	}
}

func (p *infoPage) writeCluster() {
	enabled := 0
	if p.conn.port.mode == Cluster {
		enabled = 1
	}
	p.line("cluster_enabled:%d", enabled)
}

func (p *infoPage) writeKeyspace() {
	var keys, expires [keyspace.Databases]int
	for _, shard := range p.cluster().Shards {
		for _, db := range shard.Databases {
			keys[db.Index] += db.Keys
			expires[db.Index] += db.Expires
		}
	}
	for db, n := range keys {
		if n > 0 {
			p.line("db%d:keys=%d,expires=%d,avg_ttl=0", db, n, expires[db])
		}
	}
}
