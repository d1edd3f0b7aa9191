package command

// monitoringRows are the operator's commands, which a proxy serves.
func monitoringRows() []Spec {
	const reads, acts = Admin | anyTime, Admin | ownState
	timed := []string{"A command's time is what its client waited at the node, disks and other nodes included. " +
		"Pipelined commands that run together are timed together."}
	return []Spec{
		{Name: "config|resetstat", Arity: 2, Flags: acts, Summary: "Zeroes the counters of INFO and of the metrics, on every node."},
		{Name: "config|rewrite", Arity: 2, Flags: acts, Summary: "Answers OK.",
			Differs: []string{"It changes no file, since the cluster already keeps what CONFIG SET has set."}},
		{Name: "monitor", Arity: 1, Flags: acts, Summary: "Streams the commands of all nodes.",
			Differs: []string{"Lines are in order for each client but not between clients, as nodes work side by side. A line is cut at 4 MiB."}},
		{Name: "lastsave", Arity: 1, Flags: anyTime | Fast, ACL: ACLAdmin | ACLDangerous,
			Summary: "Returns when the node started, as a Redis does that has saved no RDB file."},
		{Name: "lolwut", Arity: -1, Flags: ReadOnly | Fast, Summary: "Draws a boat for each node, and gives the version."},

		{Name: "slowlog", Arity: -2, Summary: "Works on the slow commands of all nodes."},
		{Name: "slowlog|get", Arity: -2, Flags: reads, Usage: "[<count>]", Summary: "Returns the latest slow commands.", Differs: timed},
		{Name: "slowlog|len", Arity: 2, Flags: reads, Summary: "Counts the entries of the slow log."},
		{Name: "slowlog|reset", Arity: 2, Flags: reads, Summary: "Empties the slow log."},
		helpRow("slowlog"),

		{Name: "latency", Arity: -2, Summary: "Reports on the latency of all nodes."},
		{Name: "latency|latest", Arity: 2, Flags: acts, Summary: "Returns the latest and the worst spike of each event.",
			Differs: []string{"The events are `command` and `fast-command`. The others name work that only Redis does."}},
		{Name: "latency|history", Arity: 3, Flags: acts, Usage: "<event>", Summary: "Returns an event's spikes."},
		{Name: "latency|graph", Arity: 3, Flags: acts, Usage: "<event>", Summary: "Draws an event's spikes."},
		{Name: "latency|reset", Arity: -2, Flags: acts, Usage: "[<event> ...]", Summary: "Forgets spikes."},
		{Name: "latency|doctor", Arity: 2, Flags: acts, Summary: "Sums up the spikes in words."},
		{Name: "latency|histogram", Arity: -2, Flags: acts, Usage: "[<command> ...]", Summary: "Returns how long commands have taken.", Differs: timed},
		helpRow("latency"),

		{Name: "memory|stats", Arity: 2, Summary: "Returns the cluster's use of memory, with each key counted once.",
			Differs: []string{"Fields about Redis's own structures are left out."}},
		{Name: "memory|doctor", Arity: 2, Summary: "Sums up the use of memory in words."},
		{Name: "memory|purge", Arity: 2, Summary: "Makes every node give free memory back to the system."},
		{Name: "memory|malloc-stats", Arity: 2, Summary: "Says that there are none, as a Redis does without jemalloc."},

		{Name: "client|pause", Arity: -3, Flags: acts, Usage: "<milliseconds> [WRITE | ALL]",
			Summary: "Holds back the commands, or the writes, of the clients of all nodes.",
			Differs: []string{"Keys go on expiring, since shards do that by themselves. A node that is out of reach or starts later is not paused."}},
		{Name: "client|unpause", Arity: 2, Flags: acts, Summary: "Ends a pause."},
		{Name: "client|no-touch", Arity: 3, Flags: ownState, Usage: "ON | OFF", Summary: "Keeps the connection's reads from counting as uses, for eviction.",
			Differs: []string{"Writes still count, and so may reads in a script, a transaction or a command that gathers values from several shards, " +
				"as those are run again apart from their connection."}},
		{Name: "client|no-evict", Arity: 3, Flags: acts, Usage: "ON | OFF", Summary: "Makes the connection one of the last to be closed at `--max-client-memory`."},

		{Name: "module", Arity: -2, Summary: "Works on modules, of which there are none."},
		{Name: "module|list", Arity: 2, Flags: Admin | NoScript, Summary: "Returns an empty list."},
		helpRow("module"),
	}
}
