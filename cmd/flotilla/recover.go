package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/slots"
)

type recoverCommand struct {
	DataDir   string   `default:"flotilla-data" help:"Data directory of a surviving node, which must not be running."`
	Survivors []string `placeholder:"NAME" help:"All nodes that survive, the same on each of them. Default: this one alone."`
	Yes       bool     `env:"-" help:"Go ahead. Without it, only say what may be lost."`
}

func (c *recoverCommand) Help() string {
	return "For when a majority is lost for good. Stop every surviving node, run this on each with the same --survivors, and start them again. " +
		"They go on as a new cluster, which the lost nodes can only join with an empty data directory."
}

func (c *recoverCommand) Run() error {
	var names []string
	for _, name := range c.Survivors {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	r, err := meta.ProposeRecovery(c.DataDir, names)
	if err != nil {
		return err
	}
	defer r.Close()
	printLosses(os.Stdout, r)
	if !c.Yes {
		return errors.New("nothing has changed; to go ahead, run this again with --yes")
	}
	if err := r.Commit(); err != nil {
		return err
	}
	fmt.Printf("\nThis node will start as part of cluster %v, once every survivor has been through this command and is running.\n", r.NewCluster)
	return nil
}

func printLosses(w io.Writer, r *meta.Recovery) {
	fmt.Fprintf(w, "Survivors of cluster %v: %s\n", r.Cluster, strings.Join(meta.Names(r.Survivors), ", "))
	fmt.Fprintf(w, "Given up for good: %s\n\n", orDash(strings.Join(meta.Names(r.Lost), ", ")))
	survives := func(id group.ReplicaID) bool {
		return slices.ContainsFunc(r.Survivors, func(m meta.Member) bool { return m.ID == id.Node })
	}
	for _, shard := range r.Shards {
		voters, left := shard.Voters(), 0
		for _, id := range voters {
			if survives(id) && !slices.Contains(shard.Lost, id) {
				left++
			}
		}
		loss := "nothing is lost"
		if left == 0 || r.Memory {
			loss = "ALL ITS KEYS may be lost"
		} else if 2*left < len(voters) {
			loss = "its LATEST WRITES may be lost, and with them parts of transactions across shards"
		}
		fmt.Fprintf(w, "Shard %d (%.0f%% of the slots) keeps %d of %d replicas: %s.\n",
			shard.ID, 100*float64(shard.SlotCount())/slots.Count, left, len(voters), loss)
	}
	for _, move := range r.Moves {
		moving := slots.SetOf(r.Shards[move.From-1].Ranges...).Last(move.Slots).Ranges()
		fmt.Fprintf(w, "The slots %v were moving from shard %d to shard %d. If that ended and no survivor heard of it, ANY OF THEIR KEYS may be lost.\n",
			moving, move.From, move.To)
	}
	fmt.Fprintln(w, "\nThe latest changes of settings, users and functions may be lost.\n"+
		"ID.NEXT will refuse until you have raised each sequence with ID.RAISE and run ID.RESUME.")
}
