package command

// refusedRows are the commands of Redis that have no place here. Each row gives
// its reason, to the client and in the reference.
func refusedRows() []Spec {
	const (
		offline = Admin | NoScript

		noFile      = "the cluster keeps its own logs and snapshots; `flotilla backup` writes an RDB file"
		noModules   = "modules are C libraries for Redis's own process"
		ownReplicas = "the cluster picks its own leaders and replicas; `flotilla import --follow` copies from a Redis"
		ownMoves    = "the cluster moves keys by itself; DUMP and RESTORE copy one to another server"
		noStream    = "each shard has its own log, so there is no one stream of writes to follow; `flotilla backup` writes an RDB file"
		ownLayout   = "the cluster places its own slots and replicas; --join adds a node, and `flotilla remove` takes one away"
		ownShape    = "links and replicas are not those of Redis Cluster; `flotilla status` shows them"
		internals   = "it works on Redis's internals"
	)
	rows := []Spec{
		{Name: "save", Arity: 1, Flags: offline | NoMulti, Refusal: noFile},
		{Name: "bgsave", Arity: -1, Flags: offline, Refusal: noFile},
		{Name: "bgrewriteaof", Arity: 1, Flags: offline, Refusal: noFile},
		{Name: "module|load", Arity: -3, Flags: offline, Refusal: noModules},
		{Name: "module|loadex", Arity: -3, Flags: offline, Refusal: noModules},
		{Name: "module|unload", Arity: 3, Flags: offline, Refusal: noModules},
		{Name: "replicaof", Arity: 3, Flags: offline | Stale, Refusal: ownReplicas},
		{Name: "slaveof", Arity: 3, Flags: offline | Stale, Refusal: ownReplicas},
		{Name: "failover", Arity: -1, Flags: offline | Stale, Refusal: ownReplicas},
		{Name: "sync", Arity: 1, Flags: offline | NoMulti, Refusal: noStream},
		{Name: "psync", Arity: -3, Flags: offline | NoMulti, Refusal: noStream},
		{Name: "replconf", Arity: -1, Flags: offline | anyTime | AllowBusy, Refusal: noStream},
		{Name: "cluster|reset", Arity: -2, Flags: offline | Stale, Refusal: "a node leaves its cluster by `flotilla remove`"},
		{Name: "migrate", Arity: -6, Flags: Write, Group: GroupGeneric, ACL: ACLDangerous, Refusal: ownMoves},
		{Name: "restore-asking", Arity: -4, Flags: Write | DenyOOM, ACL: ACLKeyspace | ACLDangerous, Refusal: ownMoves},
		{Name: "debug", Arity: -2, Flags: offline | anyTime, Refusal: internals},
		{Name: "pfdebug", Arity: 3, Flags: Write | DenyOOM | Admin, Group: GroupHyperLogLog, Refusal: internals},
		{Name: "pfselftest", Arity: 1, Flags: Admin, Group: GroupHyperLogLog, Refusal: internals},
		{Name: "script|debug", Arity: 3, Flags: NoScript, Refusal: "a script runs at its shard's leader, which cannot wait for a debugger"},
		{Name: "shutdown", Arity: -1, Flags: offline | anyTime | NoMulti | AllowBusy,
			Refusal: "it would stop whichever node the client has reached; send SIGTERM to the one that should stop"},
	}
	for _, sub := range []string{
		"addslots", "addslotsrange", "bumpepoch", "delslots", "delslotsrange", "failover", "flushslots", "forget", "meet",
		"replicate", "saveconfig", "set-config-epoch", "setslot",
	} {
		rows = append(rows, Spec{Name: "cluster|" + sub, Arity: -2, Flags: Admin | Stale, Refusal: ownLayout})
	}
	for _, sub := range []string{"count-failure-reports", "links", "replicas", "slaves"} {
		rows = append(rows, Spec{Name: "cluster|" + sub, Arity: -2, Flags: Admin | Stale, Refusal: ownShape})
	}
	for i := range rows {
		rows[i].Summary, rows[i].Differs = "Is refused.", []string{"Refused: " + rows[i].Refusal + "."}
	}
	return rows
}
