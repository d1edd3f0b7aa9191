// Package node makes one running node out of the layers below: it checks the
// configuration, opens the ports, serves HTTP and stops everything in order.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/flotilla-cache/flotilla/cluster"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/proxy"
)

// Stopping takes about a second at most when all is well. These bound it when it is not.
const (
	handOverTimeout = 5 * time.Second
	drainGrace      = 5 * time.Second // beyond the request timeout
)

// Node is a member of a cluster, or about to become one.
type Node struct {
	config   Config
	version  string
	log      *slog.Logger
	warnings []string // held back until nothing can refuse the start

	secrets     secrets
	clientPorts []clientPort
	httpPort    net.Listener
	cluster     *cluster.Node
	proxy       *proxy.Server
	http        *http.Server

	joined, stopping atomic.Bool
	surveys          singleflight.Group
	servers          sync.WaitGroup
}

// Open reads the secrets, binds the ports and locks the data directory.
// It logs nothing, so that its error is all that a refused start prints.
func Open(config Config, version string, log *slog.Logger) (*Node, error) {
	n := &Node{config: config, version: version, log: log}
	if err := n.open(); err != nil {
		n.closePorts()
		return nil, err
	}
	return n, nil
}

func (n *Node) open() error {
	if err := n.readSecrets(); err != nil {
		return err
	}
	proxyConfig, err := n.proxyConfig()
	if err != nil {
		return err
	}
	if err := n.openPorts(); err != nil {
		return err
	}
	clusterConfig := n.config.forCluster(n.secrets.clusterSecret(), n.log)
	if err := n.config.Memory.addTo(&clusterConfig); err != nil {
		return err
	}
	if n.cluster, err = cluster.Open(clusterConfig); err != nil {
		return err
	}
	n.cluster.Backend().Catalog.SetPasswords(n.secrets.passwords)
	proxyConfig.Cluster = n.cluster
	n.proxy = proxy.New(proxyConfig)
	n.http = n.newHTTPServer()
	n.http.Handler = n.guardHost(n.http.Handler)
	return nil
}

// PeerAddress returns where other nodes reach this one.
func (n *Node) PeerAddress() string { return n.cluster.Meta().Network().Advertised() }

// HTTPAddress returns the address of the HTTP port.
func (n *Node) HTTPAddress() string { return n.httpPort.Addr().String() }

// SetJoin replaces --join before Run, for nodes whose ports the system picks.
func (n *Node) SetJoin(addresses []string) { n.cluster.Meta().SetJoin(addresses) }

// Ready reports whether clients should be sent here.
func (n *Node) Ready() bool { return n.whyNotReady() == "" }

func (n *Node) whyNotReady() string {
	switch {
	case n.stopping.Load():
		return "shutting down"
	case !n.joined.Load():
		return "waiting to found or join a cluster"
	case !n.cluster.Ready():
		return "catching up, or cut off from the other nodes"
	}
	return ""
}

// Run joins the cluster and starts to serve. It returns when ctx ends, or with
// the error that the node cannot go on after. Either way, the caller stops the node.
func (n *Node) Run(ctx context.Context) error {
	n.log.Info("starting", "version", n.version, "clients", n.clientPorts[0].Addr().String(), "peers", n.PeerAddress(),
		"http", n.HTTPAddress(), "data", n.config.DataDir)
	for _, warning := range slices.Concat(n.warnings, n.config.FromConfig.Warnings) {
		n.log.Warn(warning)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	n.followSecrets(ctx)
	n.servers.Go(func() { fail(portError{"HTTP", n.http.Serve(n.httpPort)}) })
	if err := n.cluster.Join(ctx); err == nil {
		n.serveClients(ctx, fail)
		n.joined.Store(true)
		n.log.Info("serving clients")
	} else if ctx.Err() == nil {
		return err
	}
	select {
	case err := <-n.cluster.Failed():
		return err
	case <-n.cluster.Meta().Dismissed():
		if err := n.cluster.Meta().WhyDismissed(); !errors.Is(err, meta.ErrRemoved) {
			return err
		}
		n.log.Info("this node has been removed from the cluster")
	case <-ctx.Done():
	}
	if err, failed := errors.AsType[portError](context.Cause(ctx)); failed {
		return err
	}
	return nil
}

type portError struct {
	port  string
	cause error
}

func (e portError) Error() string { return fmt.Sprintf("the %s port failed: %v", e.port, e.cause) }

// Leave moves this node's replicas to others and ends its membership, while it
// goes on serving clients. Call it between Run and Stop. Any number of nodes may
// leave at once: those that the cluster cannot spare get steward.ErrUnsafe.
func (n *Node) Leave(ctx context.Context) error {
	if !n.joined.Load() {
		return nil
	}
	return n.cluster.Steward().Drain(ctx)
}

// Stop leaves a cluster that goes on: it passes on this node's leaderships,
// answers the commands that have begun, and closes everything.
func (n *Node) Stop() error {
	n.log.Info("stopping")
	n.stopping.Store(true)
	if n.joined.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
		defer cancel()
		n.cluster.HandOver(ctx)
	}
	return StopTogether(n)
}

// StopTogether stops nodes without handing over. None closes while another
// still needs its vote to answer a command.
func StopTogether(nodes ...*Node) error {
	var draining sync.WaitGroup
	for _, n := range nodes {
		draining.Go(n.drain)
	}
	draining.Wait()
	var errs []error
	for _, n := range nodes {
		errs = append(errs, n.close())
	}
	return errors.Join(errs...)
}

func (n *Node) drain() {
	n.stopping.Store(true)
	ctx, cancel := context.WithTimeout(context.Background(), n.config.RequestTimeout+drainGrace)
	defer cancel()
	n.proxy.Shutdown(ctx)
	n.resign()
}

func (n *Node) close() error {
	// Shutdown waits for handlers, which read from the cluster.
	ctx, cancel := context.WithTimeout(context.Background(), surveyTimeout)
	defer cancel()
	if n.http.Shutdown(ctx) != nil {
		_ = n.http.Close()
	}
	n.closePorts()
	n.servers.Wait()
	return n.cluster.Close()
}

// closePorts frees those that no server has taken over.
func (n *Node) closePorts() {
	for _, port := range n.clientPorts {
		_ = port.Close()
	}
	if n.httpPort != nil {
		_ = n.httpPort.Close()
	}
}
