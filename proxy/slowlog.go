package proxy

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/internal/histogram"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/proxy/history"
)

func slownessHandlers() map[string]handler {
	return map[string]handler{
		"slowlog|get": (*conn).slowLogGet,
		"slowlog|len": func(c *conn, _ *fsm.Command) error {
			c.reply.Count(c.server.slowCommands(0).Len)
			return nil
		},
		"slowlog|reset": func(c *conn, _ *fsm.Command) error {
			askAll(c.server.forgettingSlow, struct{}{})
			return c.ok(nil)
		},
		"latency|latest": (*conn).latencyLatest, "latency|history": (*conn).latencyHistory, "latency|reset": (*conn).latencyReset,
		"latency|graph": (*conn).latencyGraph, "latency|doctor": (*conn).latencyDoctor, "latency|histogram": (*conn).latencyHistogram,
	}
}

func (s *Server) slowCommands(count int) history.SlowPage {
	pages := slices.Collect(maps.Values(askAll(s.listingSlow, count)))
	return history.MergeSlow(pages, count, s.backend.Catalog.View().Monitoring.SlowLogLength)
}

func (c *conn) slowLogGet(cmd *fsm.Command) error {
	count := 10
	if len(cmd.Args) > 3 {
		return errSubcommand(cmd)
	} else if len(cmd.Args) == 3 {
		n, ok := resp.ParseInt(cmd.Args[2])
		if count = int(n); !ok || n < -1 {
			return command.Error("ERR count should be greater than or equal to -1")
		} else if n == -1 {
			count = math.MaxInt
		}
	}
	entries, w := c.server.slowCommands(count).Entries, c.reply
	w.Array(len(entries))
	for _, e := range entries {
		w.Array(6)
		w.Int(int64(e.ID))
		w.Int(e.UnixMicros / 1e6)
		w.Int(e.TookMicros)
		w.Array(len(e.Args))
		for _, arg := range e.Args {
			w.Bulk(arg)
		}
		w.BulkString(e.Address)
		w.BulkString(e.Name)
	}
	return nil
}

func (s *Server) latencyEvents() history.Events {
	events := history.Events{}
	for _, more := range askAll(s.listingSpikes, struct{}{}) {
		events.Add(more)
	}
	return events
}

func (c *conn) latencyLatest(*fsm.Command) error {
	events, w := c.server.latencyEvents(), c.reply
	w.Array(len(events))
	for _, name := range events.Names() {
		w.Array(4)
		w.BulkString(name)
		w.Int(events[name].Latest().UnixSeconds)
		w.Int(events[name].Latest().Millis)
		w.Int(events[name].MaxMillis)
	}
	return nil
}

func (c *conn) latencyHistory(cmd *fsm.Command) error {
	spikes := c.server.latencyEvents()[string(cmd.Args[2])].Spikes
	c.reply.Array(len(spikes))
	for _, spike := range spikes {
		c.reply.Array(2)
		c.reply.Int(spike.UnixSeconds)
		c.reply.Int(spike.Millis)
	}
	return nil
}

func (c *conn) latencyReset(cmd *fsm.Command) error {
	var names []string
	for _, arg := range cmd.Args[2:] {
		names = append(names, string(arg))
	}
	forgotten := slices.Concat(slices.Collect(maps.Values(askAll(c.server.forgettingSpikes, names)))...)
	slices.Sort(forgotten)
	c.reply.Count(len(slices.Compact(forgotten)))
	return nil
}

func (c *conn) latencyGraph(cmd *fsm.Command) error {
	name := string(cmd.Args[2])
	series, found := c.server.latencyEvents()[name]
	if !found {
		return errorf("ERR No samples available for event '%.128s'", name)
	}
	c.reply.Verbatim(series.Graph(name, clock.Now().Unix()))
	return nil
}

func (c *conn) latencyDoctor(*fsm.Command) error {
	var text strings.Builder
	events := c.server.latencyEvents()
	for _, name := range events.Names() {
		series := events[name]
		fmt.Fprintf(&text, "%s: %d latency spikes. The latest took %d ms, and the worst %d ms.\n",
			name, len(series.Spikes), series.Latest().Millis, series.MaxMillis)
	}
	switch {
	case len(events) > 0:
		syncs := c.server.Cluster.Meta().Host().Syncs()
		fmt.Fprintf(&text, "\nSLOWLOG GET names the commands. A write also waits for disks and for the other nodes: "+
			"on this node, 99%% of syncs have taken under %.1f ms.\n", syncs.Quantile(0.99).Seconds()*1e3)
	case !c.data.Catalog.View().Monitoring.WatchesSpikes():
		text.WriteString("Latency monitoring is off. CONFIG SET latency-monitor-threshold <milliseconds> turns it on.\n")
	default:
		text.WriteString("No command has reached latency-monitor-threshold.\n")
	}
	c.reply.Verbatim(text.String())
	return nil
}

func (c *conn) latencyHistogram(cmd *fsm.Command) error {
	asked := map[*command.Spec]bool{}
	for _, name := range cmd.Args[2:] {
		if spec := c.data.Table.Named(string(name)); spec != nil {
			asked[spec] = true
		}
	}
	commands, w := c.server.activity().Counts.Commands, c.reply
	start, listed := w.Mark(), 0
	for _, spec := range c.data.Table.All() {
		latency := commands[spec.Name].Latency
		if latency.Total() > 0 && (len(cmd.Args) == 2 || asked[spec] || asked[spec.Container]) {
			w.BulkString(spec.Name)
			writeHistogram(w, &latency)
			listed++
		}
	}
	w.Wrap(start, (*resp.Writer).Map, listed)
	return nil
}

// writeHistogram gives, for each bucket that has any, the calls that took at most its limit.
func writeHistogram(w *resp.Writer, latency *histogram.Counts) {
	w.Map(2)
	w.BulkString("calls")
	w.Int(int64(latency.Total()))
	w.BulkString("histogram_usec")
	start, listed, calls := w.Mark(), 0, uint64(0)
	for bucket, count := range latency.Buckets {
		if calls += count; count > 0 {
			w.Int(histogram.Limit(bucket).Microseconds())
			w.Int(int64(calls))
			listed++
		}
	}
	w.Wrap(start, (*resp.Writer).Map, listed)
}
