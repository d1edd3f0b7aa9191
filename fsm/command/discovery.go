package command

// clusterRows are those that clients set up for Redis Cluster use.
func clusterRows() []Spec {
	noReplicas := []string{"Every node is a primary, since it leads some shards and follows others."}
	alone := []string{"It is refused in a transaction or a script, as it scans the slot."}
	return []Spec{
		{Name: "cluster", Arity: -2, Summary: "Describes the cluster, on the port of `--cluster-listen`."},
		{Name: "cluster|slots", Arity: 2, Flags: anyTime, Summary: "Says which node leads each range of slots.", Differs: noReplicas},
		{Name: "cluster|shards", Arity: 2, Flags: anyTime, Summary: "Lists the nodes, each with the slots that it leads."},
		{Name: "cluster|nodes", Arity: 2, Flags: Stale, Summary: "Lists the nodes and their slots, as text."},
		{Name: "cluster|info", Arity: 2, Flags: Stale, Summary: "Sums up the cluster's state."},
		{Name: "cluster|myid", Arity: 2, Flags: Stale, Summary: "Returns the node's id."},
		{Name: "cluster|myshardid", Arity: 2, Flags: Stale, Summary: "Returns the node's id, as it has no replicas to share one with."},
		{Name: "cluster|keyslot", Arity: 3, Flags: Stale, Usage: "<key>", Summary: "Returns a key's slot."},
		{Name: "cluster|countkeysinslot", Arity: 3, Flags: Stale, Usage: "<slot>", Summary: "Counts a slot's keys.", Differs: alone},
		{Name: "cluster|getkeysinslot", Arity: 4, Flags: Stale, Usage: "<slot> <count>", Summary: "Lists a slot's keys.", Differs: alone},
		helpRow("cluster"),
		{Name: "asking", Arity: 1, Flags: Fast, ACL: ACLConnection, Summary: "Does nothing, since no reply is ever ASK."},
		{Name: "readonly", Arity: 1, Flags: anyTime | Fast, ACL: ACLConnection,
			Summary: "Lets the connection read from the nearest replica, and see stale values.",
			Differs: []string{"It works on the main port too, where a node has replicas to read from all the same."}},
		{Name: "readwrite", Arity: 1, Flags: anyTime | Fast, ACL: ACLConnection, Summary: "Undoes READONLY."},
	}
}

// sentinelRows are those with which clients set up for Sentinel find a node.
func sentinelRows() []Spec {
	const asks = Admin | ownState
	return []Spec{
		{Name: "sentinel", Arity: -2, Summary: "Names a live node, on the port of `--sentinel-listen`."},
		{Name: "sentinel|get-master-addr-by-name", Arity: 3, Flags: asks, Usage: "<name>",
			Summary: "Returns the address of the node that stands for the primary.",
			Differs: []string{"Any name will do, as there is one cluster to name."}},
		{Name: "sentinel|master", Arity: 3, Flags: asks, Usage: "<name>", Summary: "Describes that node."},
		{Name: "sentinel|masters", Arity: 2, Flags: asks, Summary: "Describes that node under each name of `--sentinel-name`."},
		{Name: "sentinel|replicas", Arity: 3, Flags: asks, Usage: "<name>", Summary: "Describes the other nodes."},
		{Name: "sentinel|slaves", Arity: 3, Flags: asks, Usage: "<name>", Summary: "Is an older name of REPLICAS."},
		{Name: "sentinel|sentinels", Arity: 3, Flags: asks, Usage: "<name>", Summary: "Describes the other nodes' Sentinel ports."},
		{Name: "sentinel|myid", Arity: 2, Flags: asks, Summary: "Returns the node's id."},
		helpRow("sentinel"),
	}
}
