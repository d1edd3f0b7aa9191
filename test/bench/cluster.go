package main

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/slots"
	"github.com/flotilla-cache/flotilla/test/harness"
)

func clusterRows(b *bench) {
	const heading = "the cluster port of three nodes, three shards, durable, against Redis Cluster: three primaries with two asynchronous replicas each"
	systems := once(func() lineup {
		return b.filledBySlot(b.against(b.routedFlotilla(), func(program string) *system {
			return b.redisCluster(program, 2, b.bareServer)
		}))
	})
	// In cluster mode valkey-benchmark notices the end of a run only four times a second.
	c := contest{systems: systems, length: max(b.Length, time.Second), run: b.drive, verify: b.expectHits}
	for _, command := range []string{"GET {tag}:__rand_int__", "SET {tag}:__rand_int__ __data__"} {
		b.atDepths(heading, c, func(depth int) load {
			return load{commands: script("%s", command), depth: depth, keys: b.keysPerSlot()}
		}, aim{16, 1, 0}, aim{64, 1, 0})
	}
}

func (b *bench) keysPerSlot() int { return max(b.Keys/slots.Count, 1) }

func (b *bench) routedFlotilla() *system {
	s := systemOf(harness.StartClusterWithDiscovery(b, b.clusterOptions(3, 3)))
	for _, node := range s.cluster.Nodes {
		b.leading(s.cluster, node)
		s.members = append(s.members, node.Discovery.Cluster)
	}
	s.addr = s.members[0]
	return s
}

func (b *bench) clusterFlags() []string {
	return append(primaryFlags(), "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(harness.FreePorts(b, 1)))
}

// cliOf returns the client that comes with a server. Valkey's cannot rebalance a Redis.
func cliOf(server string) string {
	dir, name := filepath.Split(server)
	return dir + strings.Replace(name, "-server", "-cli", 1)
}

// redisCluster starts three primaries, each with so many replicas.
func (b *bench) redisCluster(program string, replicas int, start func(program string, flags ...string) *system) *system {
	s := &system{}
	for range 3 * (1 + replicas) {
		server := start(program, b.clusterFlags()...)
		s.members, s.processes = append(s.members, server.addr), append(s.processes, server.processes...)
	}
	s.addr = s.members[0]
	b.command(cliOf(program), slices.Concat([]string{"--cluster", "create"}, s.members, []string{"--cluster-replicas", strconv.Itoa(replicas), "--cluster-yes"})...)
	for _, addr := range s.members[:3] {
		b.awaitText(&system{addr: addr}, "cluster_state:ok", 1, "CLUSTER", "INFO")
		b.awaitText(&system{addr: addr}, "state=online", replicas, "INFO", "replication")
	}
	return s
}

// filledBySlot gives every slot its keys. valkey-benchmark picks the slot of each
// pipeline at random, so it only leaves a marker in each, which gives away its tag.
func (b *bench) filledBySlot(systems lineup) lineup {
	const draws = 8 * slots.Count // misses about five slots
	scout := systems[len(systems)-1]
	b.driveCount(scout, load{commands: script("SET {tag} marker"), depth: 1}, draws)
	var keys []string
	for _, addr := range scout.members[:3] {
		conn := b.dial(&system{addr: addr})
		for _, tag := range conn.Must("KEYS", "*").Items {
			for i := range b.keysPerSlot() {
				keys = append(keys, string(tag.Text)+":"+padded(i))
			}
		}
		conn.Must("FLUSHALL")
	}
	for _, s := range systems {
		b.fillRouted(s, keys)
		b.quiesce(s)
	}
	return systems
}

// fillRouted sets each key at the server that owns its slot.
func (b *bench) fillRouted(s *system, keys []string) {
	value := strings.Repeat("x", valueBytes)
	var writers errgroup.Group
	for _, owner := range b.dial(s).Must("CLUSTER", "SLOTS").Items {
		first, last, port := owner.Items[0].Int, owner.Items[1].Int, owner.Items[2].Items[1].Int
		conn := harness.Dial(b, harness.Loopback(int(port)))
		writers.Go(func() error {
			for batch := range slices.Chunk(keys, 10_000) {
				sent := 0
				for _, key := range batch {
					if slot := int64(slots.Of([]byte(key))); first <= slot && slot <= last {
						conn.Send("SET", key, value)
						sent++
					}
				}
				if err := conn.Drain(sent); err != nil {
					return err
				}
			}
			return nil
		})
	}
	b.check(writers.Wait())
}

// expectHits covers for valkey-benchmark, which counts redirections and misses as
// work done.
func (b *bench) expectHits(s *system) {
	for _, addr := range s.members[:3] {
		server := &system{addr: addr}
		if errors := regexp.MustCompile(`errorstat_(MOVED|ASK|CLUSTERDOWN)\S*`).FindAll(b.dial(server).Must("INFO", "errorstats").Text, -1); errors != nil {
			b.Fatalf("%s has answered with %s", addr, errors)
		}
		if hits, misses := b.statistic(server, "keyspace_hits"), b.statistic(server, "keyspace_misses"); misses > hits/20 {
			b.Fatalf("%s had %d hits and %d misses", addr, hits, misses)
		}
	}
}
