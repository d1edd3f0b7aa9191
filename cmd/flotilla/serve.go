package main

import (
	"context"
	"errors"
	"os"

	"github.com/flotilla-cache/flotilla/node"
)

type serveCommand struct {
	Node node.Config `embed:""`
}

func (c *serveCommand) Help() string {
	return "To found a cluster of three, start each node with the same --join A,B,C --expect 3. " +
		"To add a node, start it with --join and the peer address of any member."
}

func (c *serveCommand) Run(ctx context.Context) error {
	if err := c.Node.Check(); err != nil {
		return err
	}
	n, err := node.Open(c.Node, version(), c.Node.Logging.Logger(os.Stderr))
	if err != nil {
		return err
	}
	go node.GovernMemory(ctx, n)
	err = n.Run(ctx)
	return errors.Join(err, n.Stop())
}
