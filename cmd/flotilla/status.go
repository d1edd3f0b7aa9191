package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/slots"
)

type statusCommand struct {
	Target target `embed:""`
	JSON   bool   `help:"Print JSON, as /status gives it."`
}

func (c *statusCommand) Run(ctx context.Context) error {
	client, err := c.Target.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	reply, err := client.Do(ctx, "FLOTILLA", "STATUS").Text()
	if err != nil {
		return c.Target.explain(err)
	}
	var out bytes.Buffer
	if c.JSON {
		err = json.Indent(&out, []byte(reply+"\n"), "", "  ")
	} else {
		var cluster status.Cluster
		err = json.Unmarshal([]byte(reply), &cluster)
		printStatus(&out, cluster)
	}
	if err != nil {
		return c.Target.explain(err)
	}
	_, err = out.WriteTo(os.Stdout)
	return err
}

func printStatus(w io.Writer, cluster status.Cluster) {
	fmt.Fprintf(w, "Cluster %s is %s.\n", cluster.ID, cluster.Health)
	fmt.Fprintf(w, "Its data takes %s of the %s that the nodes' budgets leave usable. The policy is %s.\n",
		formatBytes(int(cluster.UsedBytes)), formatBytes(int(cluster.UsableBytes)), cluster.Policy)
	for _, problem := range cluster.Problems {
		mark := "!"
		if problem.Health == status.Healthy {
			mark = "-"
		}
		fmt.Fprintf(w, "\n%s %s\n  %s\n", mark, problem.What, problem.Action)
	}
	if len(cluster.Moves) > 0 {
		fmt.Fprintln(w, "\nUnder way:")
	}
	for _, move := range cluster.Moves {
		fmt.Fprintln(w, " ", move.What)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nNODE\tZONE\tPEER ADDRESS\tSTATE\tREPLICAS\tLEADS\tKEYS\tMEMORY")
	for _, node := range cluster.Nodes {
		printNode(table, node)
	}
	fmt.Fprintln(table, "\nSHARD\tSLOTS\tLEADER\tTERM\tKEYS\tMEMORY\tOTHER REPLICAS")
	for _, shard := range cluster.Shards {
		fmt.Fprintf(table, "%d\t%d\t%s\t%d\t%s\t%s\t%s\n", shard.ID, slots.SetOf(shard.Slots...).Len(), orDash(shard.Leader), shard.Term,
			humanize.Comma(int64(shard.Keys)), formatBytes(shard.UsedBytes), orDash(otherReplicas(shard)))
	}
	_ = table.Flush() // w is a buffer
}

func printNode(w io.Writer, node status.Node) {
	name, counts := node.Name, "-\t-\t-\t-"
	if node.Proxy {
		name += " (proxy)"
	}
	if node.Former {
		name += " (former)"
	}
	if node.Leaving {
		name += " (leaving)"
	}
	if node.State == status.Up && !node.Proxy {
		counts = fmt.Sprintf("%d\t%d\t%s\t%s of %s", node.Replicas, node.Leads, humanize.Comma(int64(node.Keys)),
			formatBytes(node.UsedBytes), formatBytes(int(node.MaxBytes)))
	}
	fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", name, orDash(node.Zone), node.Address, node.State, counts)
}

func otherReplicas(shard status.Shard) string {
	var described []string
	for _, replica := range shard.Replicas {
		switch {
		case replica.State == status.Leading:
		case replica.State == status.Following:
			described = append(described, replica.Node)
		case replica.State == status.Missing || replica.Lag == 0:
			described = append(described, fmt.Sprintf("%s (%s)", replica.Node, replica.State))
		default:
			described = append(described, fmt.Sprintf("%s (%s, lag %d)", replica.Node, replica.State, replica.Lag))
		}
	}
	return strings.Join(described, ", ")
}

func formatBytes(bytes int) string { return humanize.IBytes(uint64(bytes)) }

func orDash(text string) string { return cmp.Or(text, "-") }
