package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/node"
)

const (
	maxDevNodes = 16
	devLockFile = "dev.lock"
	anyPort     = node.Address("127.0.0.1:0")
)

type devCommand struct {
	Nodes    int           `default:"3" help:"Number of nodes."`
	Port     int           `default:"6379" help:"Client port of the first node. The others take the ports after it."`
	DataDir  string        `placeholder:"DIR" help:"Directory for the nodes' data. Default: flotilla/dev in the user's cache directory."`
	Fresh    bool          `env:"-" help:"Erase the data of earlier runs first."`
	LogLevel node.LogLevel `default:"warn" help:"Least level to log: debug, info, warn or error."`
}

func (c *devCommand) Run(ctx context.Context) error {
	switch {
	case c.Nodes < 1 || c.Nodes > maxDevNodes:
		return fmt.Errorf("--nodes must be from 1 to %d", maxDevNodes)
	case c.Port < 1 || c.Port > math.MaxUint16-c.Nodes+1:
		return fmt.Errorf("--port must be from 1 to %d", math.MaxUint16-c.Nodes+1)
	}
	lock, err := c.lockDirectory()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := c.prepareDirectory(); err != nil {
		return err
	}
	var level slog.LevelVar
	level.Set(slog.Level(c.LogLevel))
	nodes, err := c.open(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: &level})))
	if err == nil {
		err = c.serve(ctx, nodes)
	}
	level.Set(slog.LevelError) // or each node would warn that the others have gone
	return errors.Join(err, node.StopTogether(nodes...))
}

func (c *devCommand) lockDirectory() (*flock.Flock, error) {
	if c.DataDir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("set --data-dir: %w", err)
		}
		c.DataDir = filepath.Join(cache, "flotilla", "dev")
	}
	if err := os.MkdirAll(c.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data directory: %w", err)
	}
	lock := flock.New(filepath.Join(c.DataDir, devLockFile))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("the data directory %s is in use by another flotilla dev: stop it, or set --data-dir and --port", c.DataDir)
	}
	return lock, err
}

func devName(i int) string { return fmt.Sprint("dev-node-", i+1) }

// prepareDirectory touches only the folders that dev itself makes: the
// directory may be one in which the user keeps other things.
func (c *devCommand) prepareDirectory() error {
	var earlier []string
	for i := range maxDevNodes {
		path := filepath.Join(c.DataDir, devName(i))
		if _, err := os.Stat(path); err == nil {
			earlier = append(earlier, path)
		}
	}
	if c.Fresh {
		for _, path := range earlier {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
	} else if len(earlier) > c.Nodes {
		return fmt.Errorf("%s holds a cluster of %d nodes: run it with --nodes %[2]d, or erase it with --fresh", c.DataDir, len(earlier))
	}
	return nil
}

// open returns the nodes that it opened, even with an error.
func (c *devCommand) open(log *slog.Logger) (nodes []*node.Node, err error) {
	var peers []string
	for i := range c.Nodes {
		n, err := c.openNode(i, log.With("node", devName(i)))
		if err != nil {
			return nodes, err
		}
		nodes, peers = append(nodes, n), append(peers, n.PeerAddress())
	}
	for _, n := range nodes {
		n.SetJoin(peers)
	}
	return nodes, nil
}

func (c *devCommand) openNode(i int, log *slog.Logger) (*node.Node, error) {
	var config node.Config
	if err := kong.ApplyDefaults(&config); err != nil {
		return nil, err
	}
	config.Name, config.DataDir = devName(i), filepath.Join(c.DataDir, devName(i))
	config.Listen, config.PeerListen = node.Address(fmt.Sprint("127.0.0.1:", c.Port+i)), anyPort
	config.Expect, config.Memory.Neighbours = c.Nodes, c.Nodes-1
	if i > 0 || !isFree(config.HTTPListen) {
		config.HTTPListen = anyPort
	}
	n, err := node.Open(config, version(), log)
	if errors.Is(err, syscall.EADDRINUSE) {
		err = fmt.Errorf("%s is in use: stop what listens there, or choose other ports with --port", config.Listen)
	}
	return n, err
}

func isFree(address node.Address) bool {
	listener, err := net.Listen("tcp", string(address))
	return err == nil && listener.Close() == nil
}

func (c *devCommand) serve(ctx context.Context, nodes []*node.Node) error {
	running, ctx := errgroup.WithContext(ctx)
	go node.GovernMemory(ctx, nodes...)
	for _, n := range nodes {
		running.Go(func() error { return n.Run(ctx) })
	}
	for slices.ContainsFunc(nodes, func(n *node.Node) bool { return !n.Ready() }) {
		select {
		case <-ctx.Done():
			return running.Wait()
		case <-time.After(10 * time.Millisecond):
		}
	}
	c.greet(nodes[0].HTTPAddress())
	return running.Wait()
}

func (c *devCommand) greet(httpAddress string) {
	cluster, status := fmt.Sprintf("one node, on port %d", c.Port), "flotilla status"
	if c.Nodes > 1 {
		cluster = fmt.Sprintf("%d nodes, on ports %d to %d. Any of them serves every key", c.Nodes, c.Port, c.Port+c.Nodes-1)
	}
	if c.Port != defaultPort {
		status += fmt.Sprint(" --addr 127.0.0.1:", c.Port)
	}
	fmt.Printf(`Flotilla is ready: %s.

  Connect    redis-cli -p %d
  Status     %s
  Dashboard  http://%s
  Data       %s (--fresh erases it)

Press Ctrl-C to stop.
`, cluster, c.Port, status, httpAddress, c.DataDir)
}
