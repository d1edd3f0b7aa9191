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

// heldCluster is three filled nodes, which stop at a step for as long as the plan says so.
func heldCluster(t *testing.T, step string) (c *harness.Cluster, plan string) {
	faulty := options(3)
	faulty.Binary = harness.FaultyBinary(t)
	c, plan = harness.NewCluster(t, faulty), filepath.Join(t.TempDir(), "plan")
	check(t, fault.Plan{HoldAt: step}.Save(plan))
	for _, node := range c.Nodes {
		startHeld(node, plan)
	}
	c.WaitSettled()
	fill(t, c.Nodes[0])
	return c, plan
}

func startHeld(node *harness.Node, plan string) {
	node.Env = []string{fault.Variable + "=" + plan}
	node.Start()
}

// One survivor has the source of a move. The other has its target, and missed the copy.
func TestRecoverAfterAMoveLosesNoOldKey(t *testing.T) {
	t.Parallel()
	c, plan := heldCluster(t, "move-copying")
	laggard := c.Add()
	startHeld(laggard, plan)
	source := awaitVictim(t, c, "move-copying", "source")
	target := awaitStatus(t, source, "the new shard", func(s status.Cluster) bool { return len(s.Shards) == 4 }).Shards[3]
	other := c.Nodes[slices.IndexFunc(c.Nodes, func(n *harness.Node) bool {
		return !slices.ContainsFunc(target.Replicas, func(r status.Copy) bool { return r.Node == n.Name })
	})]
	laggard.Kill()
	check(t, fault.Plan{}.Save(plan))
	awaitStatus(t, other, "the move to end or to wait", func(s status.Cluster) bool {
		return s.Shards[3].Keys > 0 && s.Keys == *keyCount+1 || slices.ContainsFunc(c.Nodes, func(n *harness.Node) bool { return strings.Contains(n.Log(), "waits for a replica") })
	})
	lose(c, c.Nodes...)
	c.Nodes = []*harness.Node{laggard, other}
	for _, node := range c.Nodes {
		flotilla(t, []string{"recover", "--data-dir", node.Dir, "--survivors", laggard.Name + "," + other.Name, "--yes"}, 0, "were moving from shard")
	}
	c.Start()
	expectFilled(t, other)
}

func killAt(t *testing.T, step, role string) {
	c, plan := heldCluster(t, step)
	loads := map[*harness.Node]*load{}
	for _, node := range c.Nodes[:2] {
		loads[node] = startLoad(t, node, true)
	}
	startHeld(c.Add(), plan)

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
