package main

import (
	"fmt"
	"os/exec"
	"runtime"
	"slices"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// depthTarget is a pipeline depth, and the ratio aimed for at it.
type depthTarget struct {
	depth  int
	target float64
}

func (b *bench) sets(depth int) load {
	return load{commands: script("SET key:__rand_int__ __data__"), depth: depth, keys: b.Keys, writes: true}
}

func (b *bench) gets(depth int) load {
	return load{commands: script("GET key:__rand_int__"), depth: depth, keys: b.Keys}
}

// filled gives each system all the keys that sets and gets use.
func (b *bench) filled(systems lineup) lineup {
	for _, s := range systems {
		b.fill(s, b.Keys, b.sets(1).commands)
		conn := harness.Dial(b, s.addr)
		conn.Expect(fmt.Sprint(valueBytes), "STRLEN", "key:"+padded(b.Keys-1))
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

func (b *bench) atDepths(heading string, systems func() lineup, loadAt func(depth int) load, depths ...depthTarget) {
	for _, d := range depths {
		l := loadAt(d.depth)
		b.compare(heading, contest{name: fmt.Sprintf("%s P%d", l.commands[0][0], d.depth), load: l, systems: systems, target: d.target})
	}
}

func durableRows(b *bench) {
	const heading = "three nodes, one shard, against a primary and two replicas with appendfsync always and WAITAOF 1 1 0 after each pipeline.\n" +
		"valkey-benchmark times a pipeline to its first reply, so the peers' p99 leaves out WAITAOF. Rows timed to the last reply use a Go client."
	systems := once(func() lineup { return b.filled(b.against(b.flotilla(3, 1), b.durable)) })
	b.atDepths(heading, through(true, systems), b.sets, depthTarget{1, 2}, depthTarget{16, 2.5}, depthTarget{64, 4})
	b.compare(heading, contest{name: "SET P16 through a follower", load: b.sets(16), systems: through(false, systems)})
	for _, depth := range []int{1, 16} {
		name := fmt.Sprintf("SET P%d timed to the last reply", depth)
		b.compare(heading, contest{name: name, load: b.sets(depth), systems: through(true, systems), run: b.driveToLastReply})
	}
}

func asyncRows(b *bench) {
	const heading = "three nodes, one shard, durable, against a primary and two asynchronous replicas with no disk"
	systems := once(func() lineup { return b.filled(b.against(b.flotilla(3, 1), b.asynchronous)) })
	b.atDepths(heading, through(true, systems), b.sets, depthTarget{16, 1}, depthTarget{64, 1.5})
}

func getRows(b *bench) {
	systems := once(func() lineup { return b.filled(b.against(b.flotilla(1, 1), b.plainServer)) })
	b.atDepths("one node against one server", systems, b.gets, depthTarget{1, 0}, depthTarget{16, 1}, depthTarget{64, 1})
}

func pinnedRows(b *bench) {
	const heading = "one node against one server, with the server on core 0 and the generator on core 1"
	if runtime.NumCPU() < 2 {
		b.row(heading, "GET", func() string { return "left out: there is only one core" })
		return
	}
	serverCore := []string{"taskset", "-c", "0"}
	systems := once(func() lineup {
		return b.filled(b.against(b.flotilla(1, 1, serverCore...), func(program string) *system {
			return b.server(slices.Concat(serverCore, []string{program}))
		}))
	})
	b.atDepths(heading, systems, func(depth int) load {
		l := b.gets(depth)
		l.launcher = []string{"taskset", "-c", "1"}
		return l
	}, depthTarget{1, 1}, depthTarget{16, 1}, depthTarget{64, 1})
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
	b.atDepths(heading, systems, b.gets, depthTarget{1, 1}, depthTarget{16, 2}, depthTarget{64, 4})
	b.atDepths(heading, systems, b.sets, depthTarget{16, 1}, depthTarget{64, 2})
}
