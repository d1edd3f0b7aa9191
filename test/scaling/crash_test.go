//go:build faults

package scaling

import (
	"errors"
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/internal/fault"
	"github.com/flotilla-cache/flotilla/test/harness"
)

var everyVictim = flag.Bool("every-victim", false, "kill each of source, target and metadata leader at each step, not one of them")

func TestANodeIsKilledAtEachStepOfAMove(t *testing.T) {
	steps := []string{
		"move-fenced", "move-copying", "move-sent", "move-released", "move-decided",
		"replica-added", "replica-promoted", "replica-removed",
	}
	roles := []string{"source", "target", "metadata leader"}
	for i, step := range steps {
		for j, role := range roles {
			if *everyVictim || i%len(roles) == j {
				t.Run(step+" "+role, func(t *testing.T) {
					t.Parallel()
					killAt(t, step, role)
				})
			}
		}
	}
}

func killAt(t *testing.T, step, role string) {
	faulty := options(3)
	faulty.Binary = harness.FaultyBinary(t)
	c, plan := harness.NewCluster(t, faulty), filepath.Join(t.TempDir(), "plan")
	check(t, fault.Plan{HoldAt: step}.Save(plan))
	start := func(node *harness.Node) {
		node.Env = []string{fault.Variable + "=" + plan}
		node.Start()
	}
	for _, node := range c.Nodes {
		start(node)
	}
	c.WaitSettled()
	fill(t, c.Nodes[0])
	loads := map[*harness.Node]*load{}
	for _, node := range c.Nodes[:2] {
		loads[node] = startLoad(t, node, true)
	}
	start(c.Add())

	victim := awaitVictim(t, c, step, role)
	if load := loads[victim]; load != nil {
		load.abandon()
		delete(loads, victim)
	}
	victim.Kill()
	check(t, fault.Plan{}.Save(plan))
	for _, load := range loads {
		load.advance()
	}
	victim.Start()
	expectBalanced(t, settle(t, c))
	for _, load := range loads {
		load.finish()
	}
	expectFilled(t, victim)
}

// awaitVictim waits until a node is held at a step, and finds the one that has a role in its move.
func awaitVictim(t *testing.T, c *harness.Cluster, step, role string) (victim *harness.Node) {
	harness.Eventually(t, "a node to reach "+step, func() error {
		i := slices.IndexFunc(c.Nodes, func(n *harness.Node) bool { return strings.Contains(n.Log(), fault.Holding+step) })
		if i < 0 {
			return errors.New("none has")
		}
		cluster, err := statusOf(c.Nodes[i])
		if err != nil {
			return err
		}
		// The first move of slots is to the new shard, and may have ended.
		source, target := c.Nodes[i].Name, cluster.Shards[len(cluster.Shards)-1].Leader
		if strings.HasPrefix(step, "replica") {
			m := slices.IndexFunc(cluster.Moves, func(m status.Move) bool {
				return m.Kind == status.ReplicaMove && cluster.Shards[m.Shard-1].Leader == c.Nodes[i].Name
			})
			if m < 0 {
				return errors.New("its shard has another leader")
			}
			source, target = cluster.Moves[m].From, cluster.Moves[m].To
		}
		name := map[string]string{"source": source, "target": target, "metadata leader": cluster.MetadataLeader}[role]
		if i = slices.IndexFunc(c.Nodes, func(n *harness.Node) bool { return n.Name == name }); i < 0 {
			return errors.New("there is no " + role)
		}
		victim = c.Nodes[i]
		return nil
	})
	return victim
}
