package harness

// Discovery is a node's ports for cluster and Sentinel clients.
type Discovery struct {
	Cluster, Sentinel string
}

// StartWithDiscovery is Start with both ports open, at the same addresses each time.
func (n *Node) StartWithDiscovery(flags ...string) {
	n.cluster.t.Helper()
	if n.Discovery == (Discovery{}) {
		port := FreePorts(n.cluster.t, 2)
		n.Discovery = Discovery{Loopback(port), Loopback(port + 1)}
	}
	n.Start(append(flags, "--cluster-listen", n.Discovery.Cluster, "--sentinel-listen", n.Discovery.Sentinel)...)
}

// StartClusterWithDiscovery is StartCluster with those ports on every node.
func StartClusterWithDiscovery(t T, options Options) *Cluster {
	t.Helper()
	c := NewCluster(t, options)
	for _, node := range c.Nodes {
		node.StartWithDiscovery()
	}
	c.WaitSettled()
	return c
}
