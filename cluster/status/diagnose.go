package status

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"
	"github.com/flotilla-cache/flotilla/slots"
)

// namedAtMost keeps a sentence short in a large cluster.
const namedAtMost = 8

// diagnose fills in Problems, Health and Settled from the nodes and shards.
func (c *Cluster) diagnose() {
	c.Problems = []Problem{}
	c.findLeaderless()
	c.findAbsentNodes()
	c.findWeakShards()
	c.findStuckRemovals()
	c.findUnledMetadata()
	c.findStoppedMetadata()
	c.Settled, c.Health = len(c.Problems) == 0, Healthy
	if !c.Settled {
		c.Health = c.Problems[0].Health
	}
	c.adviseOnProxies()
	c.adviseOnSize()
	c.adviseOnZones()
}

func (c *Cluster) note(health Health, what, action string) {
	c.Problems = append(c.Problems, Problem{health, what, action})
}

func (c *Cluster) findLeaderless() {
	if lost := c.shardsWhere(func(s Shard) bool { return s.Leader == "" && !s.hasMajority() }); len(lost) > 0 {
		var absent []string
		owned := 0
		for _, shard := range lost {
			absent = append(absent, shard.nodesIn(Missing)...)
			owned += slots.SetOf(shard.Slots...).Len()
		}
		slices.Sort(absent)
		c.note(Unavailable,
			fmt.Sprintf("Too few replicas of %s answer to elect a leader, so %.0f%% of the slots are not served.",
				nameShards(lost), 100*float64(owned)/slots.Count),
			c.adviseOnOutage(slices.Compact(absent)))
	}
	if electing := c.shardsWhere(func(s Shard) bool { return s.Leader == "" && s.hasMajority() }); len(electing) > 0 {
		c.note(Unavailable, fmt.Sprintf("An election is under way for %s, and commands wait for it.", nameShards(electing)),
			"It should take about a second. If it lasts, check that the nodes can reach each other's peer ports and that their disks respond.")
	}
}

func (c *Cluster) adviseOnOutage(absent []string) string {
	switch {
	case len(absent) == 0:
		return "Wait a few seconds for the replicas that are left to carry on."
	case c.Durability == inMemory:
		return fmt.Sprintf("Start %s again, or mend the network. To go on without waiting for --replace-after, run `flotilla remove` for each that is gone.", list(absent))
	}
	return fmt.Sprintf("Bring back %s with the same data directory, or mend the network. Service resumes once a majority is back. "+
		"If it is lost for good, see `flotilla recover`.", list(absent))
}

func (c *Cluster) findAbsentNodes() {
	for _, node := range c.Nodes {
		switch {
		case node.State == Up || node.Proxy:
		case node.Former:
			c.note(Degraded, fmt.Sprintf("%s came back with an empty disk, and its former self (%s) is still a member.", node.Name, node.ID),
				"Keep the other nodes running until its replicas have been rebuilt.")
		case node.Gone || node.Leaving:
			c.note(Degraded, fmt.Sprintf("%s is down, and is being replaced; it was last at %s.", node.Name, node.Address),
				"If no move is under way, no node is free to take its replicas: start it again, or another with --join.")
		case node.State == Silent:
			c.note(Degraded, fmt.Sprintf("%s is connected at %s, but did not answer in time.", node.Name, node.Address),
				"Check whether it is short of CPU or memory, or its disk is stalling.")
		default:
			c.note(Degraded, fmt.Sprintf("%s is down or unreachable; it was last at %s.", node.Name, node.Address),
				"Start it again with the same data directory, at any address. Stop no other node until it has caught up. "+
					"It is replaced after --replace-after, or at once by `flotilla remove`.")
		}
	}
}

func (c *Cluster) findWeakShards() {
	for _, node := range c.Nodes {
		on := func(states ...CopyState) []Shard {
			return c.shardsWhere(func(s Shard) bool {
				return s.Leader != "" && slices.ContainsFunc(s.Replicas, func(r Copy) bool {
					// A replica that joins a whole shard is a move, and no weakness.
					return r.NodeID == node.ID && slices.Contains(states, r.State) && (r.State != Joining || s.voters() < c.Replicas)
				})
			})
		}
		if behind := on(Behind, Joining); len(behind) > 0 {
			c.note(Degraded, fmt.Sprintf("%s is catching up on %s.", node.Name, nameShards(behind)),
				"Wait, and stop no other node meanwhile. If the lag does not fall, check its disk and its network.")
		}
		if idle := on(Missing); len(idle) > 0 && node.State == Up {
			c.note(Degraded, fmt.Sprintf("%s is up, but does not run its replica of %s.", node.Name, nameShards(idle)),
				"It may still be loading. If this lasts, its log has the cause.")
		}
	}
	wanted := min(c.Replicas, len(c.current()))
	if few := c.shardsWhere(func(s Shard) bool { return len(s.Replicas) < wanted }); len(few) > 0 {
		c.note(Degraded, fmt.Sprintf("There are fewer than %d replicas of %s.", wanted, nameShards(few)),
			"Wait for the cluster to copy the data to the other nodes.")
	}
}

// adviseOnProxies names those that are away, which weakens no shard.
func (c *Cluster) adviseOnProxies() {
	for _, node := range c.Nodes {
		if node.Proxy && node.State != Up && !node.Former && !node.Leaving {
			c.note(Healthy, fmt.Sprintf("The proxy %s does not answer; it was last at %s.", node.Name, node.Address),
				"No data is at risk. It is forgotten after --replace-after, or at once by `flotilla remove`.")
		}
	}
}

func (c *Cluster) adviseOnSize() {
	if nodes := len(c.current()); nodes < min(c.Replicas, 3) {
		c.note(Healthy, fmt.Sprintf("With %s, the cluster stops serving if one fails.", count(nodes, "node")),
			fmt.Sprintf("Start %s with --join to survive that.", count(3-nodes, "more node")))
	}
}

// adviseOnZones finds shards that the loss of one zone would stop. Nodes that
// name no zone are taken to share none.
func (c *Cluster) adviseOnZones() {
	zoneOf := map[string]string{}
	for _, node := range c.Nodes {
		zoneOf[node.ID] = node.Zone
	}
	exposed := map[string][]Shard{}
	for _, shard := range c.Shards {
		inZone := map[string]int{}
		for _, replica := range shard.Replicas {
			inZone[zoneOf[replica.NodeID]]++
		}
		for zone, replicas := range inZone {
			if zone != "" && replicas > 1 && 2*replicas >= len(shard.Replicas) {
				exposed[zone] = append(exposed[zone], shard)
			}
		}
	}
	for _, zone := range slices.Sorted(maps.Keys(exposed)) {
		c.note(Healthy, fmt.Sprintf("Replicas share the zone %s, whose loss would stop %s.", zone, nameShards(exposed[zone])),
			"Spread the nodes over three zones or more.")
	}
}

func (c *Cluster) findStuckRemovals() {
	for _, node := range c.Nodes {
		moving := slices.ContainsFunc(c.Moves, func(m Move) bool { return m.Kind == ReplicaMove })
		if node.Leaving && node.Replicas > 0 && !moving {
			c.note(Degraded, fmt.Sprintf("%s is being removed, and still has %s.", node.Name, count(node.Replicas, "replica")),
				"If this lasts, no node is free to take them: start another with --join.")
		}
	}
}

func (c *Cluster) findUnledMetadata() {
	if c.MetadataLeader != "" {
		return
	}
	c.note(Degraded, "The cluster's metadata has no leader, so no node can join and nothing moves or heals.",
		"It should take about a second. If it lasts, bring back the nodes that are down; if they are lost for good, see `flotilla recover`.")
}

func (c *Cluster) findStoppedMetadata() {
	for _, node := range c.Nodes {
		if node.metadataDown {
			c.note(Degraded, fmt.Sprintf("A fault of the disk has stopped the replica of the metadata on %s.", node.Name),
				"That node's log names the file. The replica returns by itself once the disk works and has room.")
		}
	}
}

// current returns the nodes that hold data, and still hold their names.
func (c *Cluster) current() []Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n Node) bool { return n.Former || n.Proxy })
}

func (c *Cluster) shardsWhere(match func(Shard) bool) []Shard {
	return slices.DeleteFunc(slices.Clone(c.Shards), func(s Shard) bool { return !match(s) })
}

func (s Shard) nodesIn(state CopyState) (names []string) {
	for _, replica := range s.Replicas {
		if replica.State == state {
			names = append(names, replica.Node)
		}
	}
	return names
}

func (s Shard) hasMajority() bool {
	return 2*(len(s.nodesIn(Missing))+s.lost) < s.voters()+s.lost
}

func (s Shard) voters() int { return len(s.Replicas) - len(s.nodesIn(Joining)) }

func nameShards(shards []Shard) string {
	ids := make([]string, len(shards))
	for i, shard := range shards {
		ids[i] = strconv.Itoa(int(shard.ID))
	}
	if len(ids) == 1 {
		return "shard " + ids[0]
	}
	return "shards " + list(ids)
}

// list joins words as a sentence would.
func list(words []string) string {
	if len(words) > namedAtMost {
		words = append(slices.Clip(words[:namedAtMost-1]), count(len(words)-namedAtMost+1, "other"))
	}
	return english.WordSeries(words, "and")
}

func count(n int, noun string) string { return english.Plural(n, noun, "") }
