package harness

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Options describe a cluster. The zero value is three nodes with default flags.
type Options struct {
	Nodes int
	// Flags follow those that the harness gives to `flotilla serve`.
	Flags []string
	// Binary replaces the one that the harness builds.
	Binary string
	// Launcher is a command that becomes the one after it, such as taskset.
	Launcher []string
}

// Cluster is a set of founders, each a process of its own.
type Cluster struct {
	Nodes []*Node

	t       T
	options Options
}

// Node is one member of a Cluster. Its Process is that of its latest start.
type Node struct {
	*Process
	Name string
	Dir  string
	// Addr is for clients.
	Addr     string
	PeerAddr string
	HTTPAddr string

	cluster *Cluster
}

// NewCluster gives each node a name, addresses and a directory, and starts none.
func NewCluster(t T, options Options) *Cluster {
	t.Helper()
	if options.Binary == "" {
		options.Binary = Binary(t)
	}
	c := &Cluster{t: t, options: options}
	for i := range cmp.Or(options.Nodes, 3) {
		node := &Node{Name: fmt.Sprint("n", i+1), Dir: filepath.Join(t.TempDir(), "data"), cluster: c}
		node.Readdress()
		c.Nodes = append(c.Nodes, node)
	}
	return c
}

// StartCluster returns a running, settled cluster.
func StartCluster(t T, options Options) *Cluster {
	t.Helper()
	c := NewCluster(t, options)
	c.Start()
	return c
}

// Start starts the nodes that are down, and waits until the cluster is settled.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, node := range c.Nodes {
		if node.Process == nil || !node.Running() {
			node.Start()
		}
	}
	c.WaitSettled()
}

// Kill sends SIGKILL to all nodes before it waits for any.
func (c *Cluster) Kill() {
	c.t.Helper()
	for _, node := range c.Nodes {
		node.Signal(syscall.SIGKILL)
	}
	for _, node := range c.Nodes {
		node.Wait()
	}
}

// WaitSettled waits until every node is ready, says that the cluster is
// settled, and names the same leaders as the others. It returns that status.
func (c *Cluster) WaitSettled() Status {
	c.t.Helper()
	for _, node := range c.Nodes {
		node.WaitReady()
	}
	var agreed Status
	Eventually(c.t, "the cluster to settle", func() error {
		for i, node := range c.Nodes {
			status, err := node.Status()
			switch {
			case err != nil:
				return err
			case !status.Settled || slices.Contains(status.Leaders(), ""):
				return fmt.Errorf("%s says %+v", node.Name, status)
			case i > 0 && !slices.Equal(status.Leaders(), agreed.Leaders()):
				return fmt.Errorf("the leaders are %v to one node and %v to another", agreed.Leaders(), status.Leaders())
			}
			agreed = status
		}
		return nil
	})
	return agreed
}

// Leader returns the node that leads the shard of key, once the cluster is settled.
func (c *Cluster) Leader(key string) *Node {
	c.t.Helper()
	name := c.WaitSettled().ShardOf(key).Leader
	return c.Nodes[slices.IndexFunc(c.Nodes, func(node *Node) bool { return node.Name == name })]
}

// Others returns all nodes but one.
func (c *Cluster) Others(but *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(node *Node) bool { return node == but })
}

// Readdress picks new addresses for the node's next start. Nodes that start
// from now on name the new one in --join.
func (n *Node) Readdress() {
	n.cluster.t.Helper()
	port := FreePorts(n.cluster.t, 3)
	n.Addr, n.PeerAddr, n.HTTPAddr = Loopback(port), Loopback(port+1), Loopback(port+2)
}

// CommandLine returns the words that start the node. Of a flag that is given
// twice, the later counts.
func (n *Node) CommandLine(flags ...string) []string {
	c := n.cluster
	own := []string{
		c.options.Binary, "serve", "--name", n.Name, "--data-dir", n.Dir,
		"--listen", n.Addr, "--peer-listen", n.PeerAddr, "--http-listen", n.HTTPAddr,
	}
	if len(c.Nodes) > 1 {
		var founders []string
		for _, node := range c.Nodes {
			founders = append(founders, node.PeerAddr)
		}
		own = append(own, "--join", strings.Join(founders, ","), "--expect", strconv.Itoa(len(founders)))
	}
	return slices.Concat(c.options.Launcher, own, c.options.Flags, flags)
}

// Start starts the node, for the first time or again, and does not wait for it.
func (n *Node) Start(flags ...string) {
	n.cluster.t.Helper()
	words := n.CommandLine(flags...)
	n.Process = Start(n.cluster.t, n.Name, Command(words[0], words[1:]...))
}

// WaitReady waits until /readyz answers 200.
func (n *Node) WaitReady() {
	n.t.Helper()
	n.Await("to be ready", func() error {
		_, err := n.Get("/readyz")
		return err
	})
}

// Dial connects to the node's client port.
func (n *Node) Dial() *Conn {
	n.t.Helper()
	return Dial(n.t, n.Addr)
}
