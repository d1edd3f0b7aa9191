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

// Patient describes a cluster whose request timeout a busy machine cannot reach.
func Patient(nodes int, flags ...string) Options {
	return Options{Nodes: nodes, Flags: append([]string{"--request-timeout", "60s"}, flags...)}
}

// Steady is Patient, and a busy machine causes no election and breaks no link either.
// Those rightly lose messages, abort watches, clear caches and reorder waiters.
func Steady(nodes int, flags ...string) Options {
	return Patient(nodes, append([]string{"--election-timeout", "2s"}, flags...)...)
}

// Cluster is a set of nodes, each a process of its own. A test that removes one
// for good takes it out of Nodes.
type Cluster struct {
	Nodes []*Node

	founders []*Node
	named    int
	t        T
	options  Options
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
	// Discovery is set by StartWithDiscovery.
	Discovery Discovery
	// Advertise, if set, is where other nodes reach PeerAddr.
	Advertise string
	// Env is added to the environment of each start.
	Env []string

	cluster *Cluster
}

// NewCluster gives each node a name, addresses and a directory, and starts none.
func NewCluster(t T, options Options) *Cluster {
	t.Helper()
	if options.Binary == "" {
		options.Binary = Binary(t)
	}
	c := &Cluster{t: t, options: options}
	for range cmp.Or(options.Nodes, 3) {
		c.founders = append(c.founders, c.Add())
	}
	return c
}

// Add prepares one more node, which joins the others once it is started.
func (c *Cluster) Add() *Node {
	c.t.Helper()
	c.named++
	node := &Node{Name: fmt.Sprint("n", c.named), Dir: filepath.Join(c.t.TempDir(), "data"), cluster: c}
	node.Readdress()
	c.Nodes = append(c.Nodes, node)
	return node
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
// twice, the later counts, but each --join adds to the list.
func (n *Node) CommandLine(flags ...string) []string {
	c := n.cluster
	own := []string{
		c.options.Binary, "serve", "--name", n.Name, "--data-dir", n.Dir,
		"--listen", n.Addr, "--peer-listen", n.PeerAddr, "--http-listen", n.HTTPAddr,
	}
	if founder := slices.Contains(c.founders, n); !founder || len(c.founders) > 1 {
		own = append(own, "--join", strings.Join(c.seeds(), ","))
		if founder {
			own = append(own, "--expect", strconv.Itoa(len(c.founders)))
		}
	}
	if n.Advertise != "" {
		own = append(own, "--advertise", n.Advertise)
	}
	return slices.Concat(c.options.Launcher, own, c.options.Flags, flags)
}

// seeds returns the peer addresses of the founders, and then of the other nodes.
func (c *Cluster) seeds() (addresses []string) {
	for _, node := range slices.Concat(c.founders, c.Nodes) {
		if address := cmp.Or(node.Advertise, node.PeerAddr); !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// Start starts the node, for the first time or again, and does not wait for it.
func (n *Node) Start(flags ...string) {
	n.cluster.t.Helper()
	words := n.CommandLine(flags...)
	cmd := Command(words[0], words[1:]...)
	cmd.Env = append(cmd.Env, n.Env...)
	n.Process = Start(n.cluster.t, n.Name, cmd)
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
