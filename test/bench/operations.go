package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const dumpName = "dump.rdb"

// store is one server of a peer, whose data outlasts a restart.
type store struct {
	*system
	program, dir string
}

// operation is a row that is timed once, on Flotilla and on each peer.
type operation struct {
	name     string
	flotilla func() time.Duration
	peer     func(program string) time.Duration
}

func operationRows(b *bench) {
	heading := fmt.Sprintf("seconds for %d keys, timed once, against peers with appendfsync always.\n"+
		"One node: restart after SIGKILL; `flotilla backup` against SAVE; `flotilla import` against a start from that file until it is in the AOF.\n"+
		"Three nodes: one that missed all writes against a new replica; a fourth node against a fourth primary of a Redis Cluster with no replicas\n"+
		"%*s Flotilla    Redis   Valkey   speed", b.Keys, nameWidth, "")
	node := once(func() *system { return b.filled(lineup{b.flotilla(1, 1)})[0] })
	stores := map[string]func() *store{}
	for _, program := range []string{b.Redis, b.Valkey} {
		stores[program] = once(func() *store {
			s := &store{program: program, dir: b.TempDir()}
			s.system = b.filled(lineup{b.syncedServer(program, append(primaryFlags(), "--dir", s.dir)...)})[0]
			return s
		})
	}
	dump := filepath.Join(b.TempDir(), dumpName)
	backup := once(func() time.Duration {
		addr := node().addr
		return timed(func() { b.command(b.Flotilla, "backup", dump, "--addr", addr) })
	})
	for _, o := range []operation{
		{"restart", func() time.Duration { return b.restart(node(), b.Keys) }, func(p string) time.Duration { return b.restartPeer(stores[p]()) }},
		{"backup", backup, func(p string) time.Duration {
			conn := b.dial(stores[p]().system)
			return timed(func() { conn.Expect("OK", "SAVE") })
		}},
		{"import", func() time.Duration { backup(); return b.importFile(dump) }, func(p string) time.Duration { return b.loadPeer(p, dump) }},
		{"catch-up", b.catchUp, func(p string) time.Duration { return b.catchUpPeer(stores[p]()) }},
		{"rebalancing", b.rebalance, b.rebalancePeer},
	} {
		b.row(heading, o.name, func() string {
			own, redis, valkey := o.flotilla().Seconds(), o.peer(b.Redis).Seconds(), o.peer(b.Valkey).Seconds()
			speed := min(redis, valkey) / own
			b.record(o.name, speed, 0)
			return fmt.Sprintf("%8.2f %8.2f %8.2f %6.2fx", own, redis, valkey, speed)
		})
	}
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// restart kills the one node of a system, and times it until it has its keys again.
func (b *bench) restart(s *system, keys int) time.Duration {
	node := s.cluster.Nodes[0]
	node.Kill()
	return timed(func() {
		node.Start()
		s.processes[0] = node.Process
		node.WaitListening(s.addr)
		b.awaitKeys(s, keys)
	})
}

func (b *bench) restartPeer(s *store) time.Duration {
	s.processes[0].Kill()
	return timed(func() {
		s.system = b.syncedServer(s.program, append(primaryFlags(), "--dir", s.dir)...)
		b.awaitKeys(s.system, b.Keys)
	})
}

func (b *bench) importFile(dump string) time.Duration {
	s := b.flotilla(1, 1)
	defer b.retire(s)
	return timed(func() {
		b.command(b.Flotilla, "import", dump, "--addr", s.addr)
		b.dial(s).Expect(strconv.Itoa(b.Keys), "DBSIZE")
	})
}

func (b *bench) loadPeer(program, dump string) time.Duration {
	dir := b.TempDir()
	b.check(os.Link(dump, filepath.Join(dir, dumpName)))
	return timed(func() {
		s := b.server([]string{program}, "--dir", dir, "--appendfsync", "always")
		b.awaitKeys(s, b.Keys)
		b.dial(s).Expect("OK", "CONFIG", "SET", "appendonly", "yes")
		b.awaitLogged(s)
	})
}

// awaitLogged waits until a peer has written the whole of its data to its AOF.
func (b *bench) awaitLogged(s *system) {
	b.awaitText(s, "aof_enabled:1\r\naof_rewrite_in_progress:0\r\naof_rewrite_scheduled:0", 1, "INFO", "persistence")
}

func (b *bench) catchUp() time.Duration {
	cluster := b.flotilla(3, 1).cluster
	defer cluster.Kill()
	leader := cluster.Leader("")
	behind := cluster.Others(leader)[0]
	behind.Kill()
	b.fill(b.Keys, b.sets(1).commands, &system{addr: leader.Addr})
	return timed(func() {
		behind.Start()
		behind.Await("to catch up", func() error {
			status, err := behind.Status()
			if err == nil && !slices.ContainsFunc(status.Nodes, func(m harness.Member) bool { return m.Name == behind.Name && m.Keys == b.Keys }) {
				return fmt.Errorf("the nodes are %+v", status.Nodes)
			}
			return err
		})
	})
}

func (b *bench) catchUpPeer(primary *store) time.Duration {
	return timed(func() {
		replica := b.syncedServer(primary.program, replicaFlags(primary.system)...)
		b.awaitKeys(replica, b.Keys)
		b.awaitLogged(replica)
	})
}

func (b *bench) rebalance() time.Duration {
	cluster := harness.StartCluster(b, harness.Options{Binary: b.Flotilla})
	defer cluster.Kill()
	s := b.filled(lineup{systemOf(cluster)})[0]
	return timed(func() {
		cluster.Add().Start()
		harness.Eventually(b, "a fourth shard", func() error {
			if shards := cluster.WaitSettled().Shards; len(shards) < len(cluster.Nodes) {
				return fmt.Errorf("the shards are %+v", shards)
			}
			return nil
		})
		b.dial(s).Expect(strconv.Itoa(b.Keys), "DBSIZE")
	})
}

func (b *bench) rebalancePeer(program string) time.Duration {
	s := b.redisCluster(program, 0, b.syncedServer)
	defer b.retire(s)
	keys := make([]string, b.Keys)
	for i := range keys {
		keys[i] = "key:" + padded(i)
	}
	b.fillRouted(s, keys)
	b.quiesce(s)
	return timed(func() {
		fourth := b.syncedServer(program, b.clusterFlags()...)
		s.processes = append(s.processes, fourth.processes...)
		b.command(cliOf(program), "--cluster", "add-node", fourth.addr, s.addr)
		b.awaitText(fourth, "cluster_state:ok", 1, "CLUSTER", "INFO")
		for _, addr := range s.members {
			b.awaitText(&system{addr: addr}, "master", len(s.processes), "CLUSTER", "NODES")
		}
		b.command(cliOf(program), "--cluster", "rebalance", s.addr, "--cluster-use-empty-masters", "--cluster-pipeline", "1000")
		if b.dial(fourth).Must("DBSIZE").Int == 0 {
			b.Fatalf("no keys moved to %s", fourth.addr)
		}
	})
}

// retire ends a system before its section does.
func (b *bench) retire(s *system) {
	for _, process := range s.processes {
		process.Kill()
	}
}
