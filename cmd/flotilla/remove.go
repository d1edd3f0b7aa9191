package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
)

type removeCommand struct {
	Target target `embed:""`
	Node   string `arg:"" name:"name" help:"Name of the node, as 'flotilla status' shows it."`
}

func (c *removeCommand) Help() string {
	return "Moves the node's replicas to other nodes and ends its membership, at which it stops. It may be running or down. " +
		"A removal that would leave a shard with fewer replicas, or fewer zones, is refused."
}

func (c *removeCommand) Run(ctx context.Context) error {
	client, err := c.Target.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	name := strings.TrimSpace(c.Node)
	for shown := int64(-1); ; {
		progress, err := client.Do(ctx, "FLOTILLA", "REMOVE", name).Int64Slice()
		switch begun := shown >= 0; {
		case err == nil && len(progress) != 2:
			return fmt.Errorf("%s gave the unexpected answer %v", c.Target.Addr, progress)
		case err == nil && progress[0] == 1, begun && remote.HasErrorPrefix(err, "no member"):
			fmt.Printf("Removed %s.\n", name)
			return nil
		case err != nil && begun:
			return fmt.Errorf("lost sight of the removal, which may go on; `flotilla status` shows it: %w", c.Target.explain(err))
		case remote.HasErrorPrefix(err, "cannot remove") || remote.HasErrorPrefix(err, "no member"):
			return errors.New(strings.TrimPrefix(err.Error(), "ERR "))
		case err != nil:
			return c.Target.explain(err)
		case progress[1] != shown:
			shown = progress[1]
			fmt.Printf("Draining %s: replicas left: %d\n", name, shown)
		}
	}
}
