package main

import (
	"fmt"
	"os/exec"
	"runtime"
	"slices"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// aim is a pipeline depth, and the ratios of speed and CPU aimed for at it.
type aim struct {
	depth      int
	speed, cpu float64
}

func (b *bench) sets(depth int) load {
	return load{commands: script("SET key:__rand_int__ __data__"), depth: depth, keys: b.Keys, writes: true}
}

func (b *bench) gets(depth int) load {
	return load{commands: script("GET key:__rand_int__"), depth: depth, keys: b.Keys}
}

// filled gives each system all the keys that sets and gets use.
func (b *bench) filled(systems lineup) lineup { return b.filledTo(b.Keys, systems) }

func (b *bench) filledTo(keys int, systems lineup) lineup {
	b.fill(keys, b.sets(1).commands, systems...)
	for _, s := range systems {
		b.dial(s).Expect(fmt.Sprint(valueBytes), "STRLEN", "key:"+padded(keys-1))
		b.quiesce(s)
	}
	return systems
}

// through aims Flotilla's clients at the leader of its one shard, as the peers'
// are aimed at the primary, or else at a follower.
func through(leader bool, systems func() lineup) func() lineup {
	return func() lineup {
		flotilla := systems()[0]
		node := flotilla.cluster.Leader("")
		if !leader {
			node = flotilla.cluster.Others(node)[0]
		}
		flotilla.addr = node.Addr
		return systems()
	}
}

// atDepths makes a row of c for each aim. The name of c follows the depth.
func (b *bench) atDepths(heading string, c contest, loadAt func(depth int) load, aims ...aim) {
	suffix := c.name
	for _, a := range aims {
		c.load, c.target, c.cpuTarget = loadAt(a.depth), a.speed, a.cpu
		c.name = fmt.Sprintf("%s P%d%s", c.commands[0][0], a.depth, suffix)
		b.compare(heading, c)
	}
}

// proxied puts `flotilla proxy` before Flotilla, and leaves the peers as they are.
func (b *bench) proxied(systems func() lineup) contest {
	return contest{name: " through flotilla proxy", systems: once(func() lineup {
		return append(lineup{b.behindProxy(systems()[0])}, systems()[1:]...)
	})}
}

func durableRows(b *bench) {
	const heading = "three nodes, one shard, against a primary and two replicas with appendfsync always and WAITAOF 1 1 0 after each pipeline.\n" +
		"valkey-benchmark times a pipeline to its first reply, so the peers' p99 leaves out WAITAOF. Rows timed to the last reply use a Go client."
	systems := once(func() lineup { return b.filled(b.against(b.flotilla(3, 1), b.durable)) })
	b.atDepths(heading, contest{systems: through(true, systems), tailTarget: true}, b.sets, aim{1, 2, 0}, aim{16, 2.5, 0}, aim{64, 4, 0})
	whole := contest{name: " timed to the last reply", systems: through(true, systems), run: b.driveToLastReply, tailTarget: true}
	b.atDepths(heading, whole, b.sets, aim{depth: 1}, aim{depth: 16}, aim{depth: 64})
	b.atDepths(heading, contest{name: " through a follower", systems: through(false, systems)}, b.sets, aim{depth: 16})
	b.atDepths(heading, b.proxied(systems), b.sets, aim{depth: 16})
}

func asyncRows(b *bench) {
	const heading = "three nodes, one shard, durable unless in memory, against a primary and two asynchronous replicas with no disk"
	peers := once(func() lineup { return b.filled(lineup{b.asynchronous(b.Redis), b.asynchronous(b.Valkey)}) })
	with := func(durability string) func() lineup {
		return through(true, once(func() lineup {
			return append(b.filled(lineup{b.flotilla(3, 1, "--durability", durability)}), peers()...)
		}))
	}
	b.atDepths(heading, contest{systems: with("disk")}, b.sets, aim{16, 1, 0}, aim{64, 1.5, 0})
	b.atDepths(heading, contest{name: " in memory", systems: with("memory")}, b.sets, aim{16, 1.5, 0}, aim{64, 2, 0})
}

func getRows(b *bench) {
	systems := once(func() lineup { return b.filled(b.against(b.flotilla(1, 1), b.plainServer)) })
	b.atDepths("one node against one server", contest{systems: systems}, b.gets, aim{depth: 1}, aim{16, 1, 1.3}, aim{64, 1, 2})
}

func pinnedRows(b *bench) {
	const heading = "one node against one server, with the server on core 0 and the generator on core 1"
	if runtime.NumCPU() < 2 {
		b.row(heading, "GET", func() string { return "left out: there is only one core" })
		return
	}
	serverCore := []string{"taskset", "-c", "0"}
	systems := once(func() lineup {
		options := b.clusterOptions(1, 1)
		options.Launcher = serverCore
		return b.filled(b.against(systemOf(harness.StartCluster(b, options)), func(program string) *system {
			return b.server(slices.Concat(serverCore, []string{program}))
		}))
	})
	b.atDepths(heading, contest{systems: systems}, func(depth int) load {
		l := b.gets(depth)
		l.launcher = []string{"taskset", "-c", "1"}
		return l
	}, aim{1, 1, 0}, aim{16, 1, 1.3}, aim{64, 1, 2})
}

func shardedRows(b *bench) {
	const heading = "three nodes, three shards, against twemproxy before three asynchronous primaries with two replicas each"
	nutcracker, err := exec.LookPath("nutcracker")
	if err != nil {
		b.row(heading, "GET and SET", func() string { return "left out: nutcracker is not on PATH" })
		return
	}
	systems := once(func() lineup {
		return b.filled(b.against(b.flotilla(3, 3), func(program string) *system { return b.twemproxy(nutcracker, program) }))
	})
	b.atDepths(heading, contest{systems: systems}, b.gets, aim{1, 1, 0}, aim{16, 2, 0}, aim{64, 4, 0})
	b.atDepths(heading, contest{systems: systems}, b.sets, aim{16, 1, 0}, aim{64, 2, 0})
	b.atDepths(heading, b.proxied(systems), b.gets, aim{depth: 1}, aim{depth: 16})
}
