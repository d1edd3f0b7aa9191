package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/flotilla-cache/flotilla/node"
)

type proxyCommand struct {
	Node node.Config `embed:""`
}

func (c *proxyCommand) Help() string {
	return "A proxy serves every command as a node does, and forwards each to the node that has its keys. " +
		"It holds no data and has no vote, so any number may come and go."
}

// trimProxyFlags takes the flags about data away from `flotilla proxy`, which has
// the rest in common with `flotilla serve`.
func trimProxyFlags(parser *kong.Kong) error {
	aboutData := []string{
		"config", "data-dir", "expect", "replicas", "shards", "durability", "maxmemory", "maxmemory-policy", "log-retention", "replace-after",
		"kubernetes-statefulset", "kubernetes-drain-timeout",
	}
	for _, command := range parser.Model.Children {
		if command.Name != "proxy" {
			continue
		}
		for _, flag := range command.Flags {
			if slices.Contains(aboutData, flag.Name) {
				flag.Hidden, flag.Envs, flag.Tag.Envs = true, nil, nil
			} else if flag.Name == "name" {
				flag.Help = `Name of this proxy, unique in the cluster. Default: the host name and --listen's port.`
			}
		}
	}
	return nil
}

func (c *proxyCommand) Run(ctx context.Context, line *kong.Context) error {
	for _, given := range line.Path {
		if given.Flag != nil && given.Flag.Hidden && !given.Resolved {
			return fmt.Errorf("--%s is for `flotilla serve`: a proxy holds no data", given.Flag.Name)
		}
	}
	if len(c.Node.Join) == 0 {
		return errors.New("a proxy needs --join, with the peer address of any node")
	}
	// Each run is a new member, whose copy of the cluster's metadata is all that it stores.
	dir, err := os.MkdirTemp("", "flotilla-proxy-")
	if err != nil {
		return fmt.Errorf("a proxy needs a writable temporary directory (TMPDIR): %w", err)
	}
	defer os.RemoveAll(dir)
	c.Node.MakeDataless(dir)
	return (&serveCommand{Node: c.Node}).Run(ctx)
}
