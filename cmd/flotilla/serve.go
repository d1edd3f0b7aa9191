package main

import (
	"context"
	"errors"
	"os"

	"github.com/alecthomas/kong"

	"github.com/flotilla-cache/flotilla/node"
)

type serveCommand struct {
	Node node.Config `embed:""`
}

func (c *serveCommand) Help() string {
	return "To found a cluster of three, start each node with the same --join A,B,C --expect 3. " +
		"To add a node, start it with --join and the peer address of any member."
}

// BeforeResolve is kong's hook.
func (c *serveCommand) BeforeResolve(line *kong.Context) (err error) {
	c.Node.FromConfig, err = readRedisConf(line)
	return err
}

func (c *serveCommand) Run(ctx context.Context) error {
	if err := c.Node.Check(); err != nil {
		return err
	}
	log := c.Node.Logging.Logger(os.Stderr)
	if err := c.Node.LearnZone(ctx, log); err != nil {
		return err
	}
	n, err := node.Open(c.Node, version(), log)
	if err != nil {
		return err
	}
	governing, stopGoverning := context.WithCancel(context.Background())
	go node.GovernMemory(governing, n)
	if err = n.Run(ctx); err == nil && ctx.Err() != nil {
		n.LeaveIfSurplus()
	}
	stopGoverning()
	return errors.Join(err, n.Stop())
}
