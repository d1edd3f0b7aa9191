package command

// The rows of the commands that a proxy serves. They have no handler here: the
// proxy binds one to each.

const (
	// anyTime is for commands that Redis runs while it loads or is stale.
	anyTime = Loading | Stale
	// ownState is for those that a script may not run, too.
	ownState = NoScript | anyTime
	// greeting is for those that work before AUTH.
	greeting = ownState | Fast | NoAuth | AllowBusy
)

func connectionRows() []Spec {
	const others = Admin | ownState
	return []Spec{
		{Name: "hello", Arity: -1, Flags: greeting, Summary: "Chooses the protocol, signs in and describes the server."},
		{Name: "auth", Arity: -2, Flags: greeting, Summary: "Signs in."},
		{Name: "quit", Arity: -1, Flags: greeting, Summary: "Closes the connection."},
		{Name: "reset", Arity: 1, Flags: greeting, Summary: "Makes the connection as good as new."},
		{Name: "select", Arity: 2, Flags: anyTime | Fast, Summary: "Chooses a database."},
		{Name: "ping", Arity: -1, Flags: Fast, Summary: "Answers PONG, or its argument."},
		{Name: "echo", Arity: 2, Flags: anyTime | Fast, Summary: "Answers its argument."},
		{Name: "client", Arity: -2, Summary: "Works on connections."},
		{Name: "client|id", Arity: 2, Flags: ownState, Summary: "Returns the connection's id, which is unique in the cluster."},
		{Name: "client|setname", Arity: 3, Flags: ownState, Summary: "Names the connection."},
		{Name: "client|getname", Arity: 2, Flags: ownState, Summary: "Returns the connection's name."},
		{Name: "client|setinfo", Arity: 4, Flags: ownState, Summary: "Records the client library's name or version."},
		{Name: "client|info", Arity: 2, Flags: ownState, Summary: "Describes the connection."},
		{Name: "client|list", Arity: -2, Flags: others, Summary: "Describes the connections of all nodes."},
		{Name: "client|kill", Arity: -3, Flags: others, Summary: "Closes connections, on any node."},
		{Name: "client|unblock", Arity: -3, Flags: others, Summary: "Ends the wait of a blocked connection, on any node."},
		{Name: "client|reply", Arity: 3, Flags: ownState, Summary: "Turns replies on or off, or skips one."},
		{Name: "client|tracking", Arity: -3, Flags: ownState, Summary: "Turns invalidation messages for client-side caching on or off."},
		{Name: "client|caching", Arity: 3, Flags: ownState, Summary: "Says whether the next command's keys are tracked."},
		{Name: "client|getredir", Arity: 2, Flags: ownState, Summary: "Returns the connection that gets this one's invalidations."},
		{Name: "client|trackinginfo", Arity: 2, Flags: ownState, Summary: "Describes the connection's tracking."},
		helpRow("client"),
	}
}

func serverRows() []Spec {
	return []Spec{
		{Name: "time", Arity: 1, Flags: anyTime | Fast, Summary: "Returns the node's clock.",
			Differs: []string{"In a script it counts whole milliseconds, as it is the time by which keys expire."}},
		{Name: "role", Arity: 1, Flags: ownState | Fast, ACL: ACLAdmin | ACLDangerous, Summary: "Describes the cluster as one primary."},
		{Name: "info", Arity: -1, Flags: anyTime, ACL: ACLDangerous, Summary: "Describes the server."},
		{Name: "command", Arity: -1, Flags: anyTime, ACL: ACLConnection, Summary: "Describes every command."},
		{Name: "command|count", Arity: 2, Flags: anyTime, ACL: ACLConnection, Summary: "Counts the commands."},
		{Name: "command|info", Arity: -2, Flags: anyTime, ACL: ACLConnection, Summary: "Describes commands."},
		{Name: "command|docs", Arity: -2, Flags: anyTime, ACL: ACLConnection, Summary: "Returns commands' summaries."},
		{Name: "command|list", Arity: -2, Flags: anyTime, ACL: ACLConnection, Summary: "Names the commands."},
		{Name: "command|getkeys", Arity: -3, Flags: anyTime, ACL: ACLConnection, Summary: "Finds the keys in a command."},
		{Name: "command|getkeysandflags", Arity: -3, Flags: anyTime, ACL: ACLConnection, Summary: "Finds the keys in a command, and what it does to each."},
		helpRow("command"),
		{Name: "config", Arity: -2, Summary: "Works on the cluster's settings."},
		{Name: "config|get", Arity: -3, Flags: Admin | ownState, Summary: "Returns the settings that match patterns."},
		{Name: "config|set", Arity: -4, Flags: Admin | ownState, Summary: "Changes settings on every node, and keeps them.",
			Differs: []string{"Parameters that tune Redis's own encodings, threads and timers are kept and have no effect: `*-max-listpack-*`, `*-max-ziplist-*`, " +
				"`set-max-intset-entries`, `list-compress-depth`, `hll-sparse-max-bytes`, `stream-node-max-*`, `lazyfree-lazy-*`, `sanitize-dump-payload`, " +
				"`activerehashing`, `activedefrag`, `active-expire-effort`, `hz` and `dynamic-hz`."}},
		helpRow("config"),
		{Name: "flotilla", Arity: -2, Summary: "Works on the cluster."},
		{Name: "flotilla|status", Arity: 2, Flags: anyTime, ACL: ACLDangerous, Summary: "Describes nodes and shards, in JSON."},
		{Name: "flotilla|remove", Arity: 3, Flags: anyTime, ACL: ACLAdmin | ACLDangerous,
			Summary: "Drains a node, waits a second at most, and returns whether it is removed and how many replicas it still has."},
		{Name: "flotilla|backup", Arity: 2, Flags: Admin | NoScript | NoMulti | SkipSlowlog,
			Summary: "Returns the next piece of an RDB file of the whole cluster, which may be empty, or nil after the last."},
		helpRow("flotilla"),
		{Name: "wait", Arity: 3, Flags: Blocking, ACL: ACLConnection, Group: GroupGeneric,
			Summary: "Counts the replicas, beside the leader, that hold the connection's writes.",
			Differs: []string{"A write is acknowledged only once a majority holds it, so WAIT counts that majority, as `connected_slaves` does."}},
		{Name: "waitaof", Arity: 4, Flags: Blocking, ACL: ACLConnection, Group: GroupGeneric,
			Summary: "Counts the replicas that have synced the connection's writes to disk."},
	}
}

func pubSubRows() []Spec {
	const listens, publishes, asks = PubSub | ownState, PubSub | anyTime | Fast, PubSub | anyTime
	return []Spec{
		{Name: "subscribe", Arity: -2, Flags: listens, Summary: "Listens to channels."},
		{Name: "psubscribe", Arity: -2, Flags: listens, Summary: "Listens to the channels that match patterns."},
		{Name: "ssubscribe", Arity: -2, Flags: listens, ChannelsAt: keysFrom(1, -1, KeyInspect),
			Summary: "Listens to shard channels, which reach the whole cluster too."},
		{Name: "unsubscribe", Arity: -1, Flags: listens, Summary: "Stops listening to channels."},
		{Name: "punsubscribe", Arity: -1, Flags: listens, Summary: "Stops listening to patterns."},
		{Name: "sunsubscribe", Arity: -1, Flags: listens, ChannelsAt: keysFrom(1, -1, KeyInspect),
			Summary: "Stops listening to shard channels."},
		{Name: "publish", Arity: 3, Flags: publishes, Summary: "Sends a message, and counts its receivers on all nodes.",
			Differs: []string{"A script's messages are sent once it has committed, so that nobody hears of writes that were dropped."}},
		{Name: "spublish", Arity: 3, Flags: publishes, ChannelsAt: keyAt(1, KeyInspect),
			Summary: "Sends a message to a shard channel."},
		{Name: "pubsub", Arity: -2, Summary: "Describes the cluster's subscriptions."},
		{Name: "pubsub|channels", Arity: -2, Flags: asks, Summary: "Lists the channels that have subscribers."},
		{Name: "pubsub|numsub", Arity: -2, Flags: asks, Summary: "Counts the subscribers of channels."},
		{Name: "pubsub|numpat", Arity: 2, Flags: asks, Summary: "Counts the patterns that have subscribers."},
		{Name: "pubsub|shardchannels", Arity: -2, Flags: asks, Summary: "Lists the shard channels that have subscribers."},
		{Name: "pubsub|shardnumsub", Arity: -2, Flags: asks, Summary: "Counts the subscribers of shard channels."},
		helpRow("pubsub"),
	}
}

func transactionRows() []Spec {
	const control = ownState | Fast | AllowBusy
	return []Spec{
		{Name: "multi", Arity: 1, Flags: control, Summary: "Starts to queue a transaction."},
		{Name: "exec", Arity: 1, Flags: ownState | SkipSlowlog, Summary: "Runs the queued commands atomically, on any shards.",
			Differs: []string{"Commands that touch no key, such as CONFIG SET and PUBLISH, run in order once the others have committed."}},
		{Name: "discard", Arity: 1, Flags: control, Summary: "Drops the queued commands."},
		{Name: "watch", Arity: -2, Flags: control, KeyAt: []KeyRange{keysFrom(1, -1, KeyInspect)},
			Summary: "Makes the next EXEC fail if keys change first.",
			Differs: []string{"EXEC also fails if a watched key's shard has changed leader, which may have hidden a write."}},
		{Name: "unwatch", Arity: 1, Flags: control, Summary: "Stops watching keys."},
	}
}

func scriptingRows() []Spec {
	const runs = Script | NoScript | Stale | SkipMonitor | NoMandatoryKeys
	written, read := []KeyRange{countedKeys(2, KeyReadWrite)}, []KeyRange{countedKeys(2, KeyRead)}
	limited := []string{"A script that passes its time or memory limit is dropped with all its writes, so that none can hold a shard for ever."}
	return []Spec{
		{Name: "eval", Arity: -3, Flags: runs, KeyAt: written, Summary: "Runs a Lua script atomically, on any keys.", Differs: limited},
		{Name: "evalsha", Arity: -3, Flags: runs, KeyAt: written, Summary: "Runs a script by its digest."},
		{Name: "eval_ro", Arity: -3, Flags: runs | ReadOnly, KeyAt: read, Summary: "Runs a script that may not write."},
		{Name: "evalsha_ro", Arity: -3, Flags: runs | ReadOnly, KeyAt: read, Summary: "Runs a script that may not write, by its digest."},
		{Name: "fcall", Arity: -3, Flags: runs, KeyAt: written, Summary: "Runs a function atomically, on any keys."},
		{Name: "fcall_ro", Arity: -3, Flags: runs | ReadOnly, KeyAt: read, Summary: "Runs a function that may not write."},
		{Name: "script", Arity: -2, Summary: "Works on the cluster's scripts."},
		{Name: "script|load", Arity: 3, Flags: NoScript | Stale, Summary: "Makes a script known to every node, across restarts."},
		{Name: "script|show", Arity: 3, Flags: NoScript, Usage: "<sha1>", Summary: "Returns the source of a script, as Valkey does."},
		{Name: "script|exists", Arity: -3, Flags: NoScript, Summary: "Says which digests are known."},
		{Name: "script|flush", Arity: -2, Flags: NoScript, Summary: "Forgets every script."},
		{Name: "script|kill", Arity: 2, Flags: NoScript | AllowBusy, Summary: "Ends the scripts that have run for longer than `busy-reply-threshold`, on any node.",
			Differs: []string{"It also ends a script that has written, since those writes can still be dropped."}},
		helpRow("script"),
		{Name: "function", Arity: -2, Summary: "Works on the cluster's libraries of functions."},
		{Name: "function|load", Arity: -3, Flags: Write | DenyOOM | NoScript, Summary: "Adds or replaces a library."},
		{Name: "function|delete", Arity: 3, Flags: Write | NoScript, Summary: "Removes a library."},
		{Name: "function|flush", Arity: -2, Flags: Write | NoScript, Summary: "Removes every library."},
		{Name: "function|list", Arity: -2, Flags: NoScript, Summary: "Describes the libraries."},
		{Name: "function|dump", Arity: 2, Flags: NoScript, Summary: "Serializes the libraries."},
		{Name: "function|restore", Arity: -3, Flags: Write | DenyOOM | NoScript, Summary: "Loads what FUNCTION DUMP gave."},
		{Name: "function|stats", Arity: 2, Flags: NoScript | AllowBusy, Summary: "Counts libraries and functions."},
		{Name: "function|kill", Arity: 2, Flags: NoScript | AllowBusy, Summary: "Ends the functions that have run for longer than `busy-reply-threshold`, on any node.",
			Differs: []string{"It also ends a function that has written, since those writes can still be dropped."}},
		helpRow("function"),
	}
}
