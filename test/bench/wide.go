package main

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const singlesHeading = "one node against one server with appendfsync always"

const limiterScript = `
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return count`

// fewerKeys is for rows that do not turn on the size of the data, to load quickly.
func (b *bench) fewerKeys() int { return b.Keys / 10 }

// on is a row of commands on fewerKeys keys.
func (b *bench) on(name string, depth int, commands [][]string) contest {
	return contest{name: name, load: load{commands: commands, depth: depth, keys: b.fewerKeys()}}
}

func (c contest) withClients(clients int) contest {
	c.clients = clients
	return c
}

func (c contest) withFlags(flags ...string) contest {
	c.flags = flags
	return c
}

func (c contest) writing() contest {
	c.writes = true
	return c
}

func (b *bench) hundredKeys() []contest {
	repeated := func(name string, args ...string) [][]string {
		return [][]string{append([]string{name}, slices.Repeat(args, 100)...)}
	}
	return []contest{
		b.on("MGET of 100 keys", 1, repeated("MGET", "key:__rand_int__")),
		b.on("MSET of 100 keys", 1, repeated("MSET", "key:__rand_int__", "__data__")).writing(),
	}
}

func (b *bench) reconnecting() contest {
	return b.on("GET, a new connection for each", 1, b.gets(1).commands).withFlags("-k", "0")
}

func wideRows(b *bench) {
	systems := once(func() lineup { return b.filledTo(b.fewerKeys(), b.singles()) })
	get, set := b.gets(1).commands, b.sets(1).commands
	multi := script("MULTI; SET key:__rand_int__ __data__; INCR count:__rand_int__; EXEC")
	// A short run would be spent on accepting the connections.
	crowd := b.on("GET P1, 5000 connections", 1, get).withClients(5000)
	crowd.length = max(b.Length, time.Second)
	for _, c := range slices.Concat([]contest{
		b.on("9 GETs to 1 SET, P10", 1, slices.Concat(slices.Repeat(get, 9), set)),
		b.on("1 GET to 1 SET, P16", 8, slices.Concat(get, set)),
		b.on("SET P1, one client", 1, set).withClients(1),
		b.on("GET P1, one client", 1, get).withClients(1),
		b.on("INCR P1 of one hot key", 1, script("INCR hot")),
		b.on("INCR P16 of one hot key", 16, script("INCR hot")),
		b.on("GET P16 of one hot key", 16, script("GET key:%s", padded(0))),
	}, b.hundredKeys(), []contest{
		b.on("MULTI of SET and INCR, P4", 1, multi),
		b.on("MULTI of SET and INCR, P16", 4, multi),
		b.scripted("EVALSHA P16 that reads", 16, "return redis.call('GET', KEYS[1])", "key:__rand_int__"),
		b.scripted("EVALSHA P1 of a rate limiter", 1, limiterScript, "rate:__rand_int__ 600000"),
		b.scripted("EVALSHA P16 of a rate limiter", 16, limiterScript, "rate:__rand_int__ 600000"),
		b.queue(), b.broadcast(1), b.broadcast(1000),
		b.on("GET P16 in RESP3", 16, get).withFlags("-3"),
		b.reconnecting(), crowd,
		b.evicting(), // last, for it evicts the others' keys
	}) {
		c.systems, c.length = systems, max(c.length, b.Length/2)
		b.compare(singlesHeading, c)
	}
}

func (b *bench) scripted(name string, depth int, source, keyAndArgs string) contest {
	c := b.on(name, depth, script("EVALSHA %x 1 %s", sha1.Sum([]byte(source)), keyAndArgs))
	c.prepare = func(s *system) { b.dial(s).Must("SCRIPT", "LOAD", source) }
	return c
}

// evicting sets new keys in a full cache.
func (b *bench) evicting() contest {
	budget, before := max(16*b.Keys, 4*mebibyte), map[*system]int{}
	return contest{
		name: "SET P16 at full memory, allkeys-lru",
		load: load{commands: script("SET new:__rand_int__ __data__"), depth: 16, keys: 1e9},
		prepare: func(s *system) {
			b.bound(s, budget, "allkeys-lru")
			b.fill(budget/valueBytes, script("SET old:__rand_int__ __data__"), s)
			before[s] = b.statistic(s, "evicted_keys")
		},
		verify: func(s *system) {
			if b.statistic(s, "evicted_keys") == before[s] {
				b.Fatalf("%s evicted nothing", s.addr)
			}
		},
	}
}

func valueRows(b *bench) {
	systems := once(b.singles)
	for _, shape := range []struct{ bytes, depth, clients int }{
		{16, 16, defaultClients}, {1000, 16, defaultClients}, {100_000, 1, defaultClients}, {1_000_000, 1, 4}, {10_000_000, 1, 2},
	} {
		// No size takes more room than the keys of other sections do.
		l := load{dataBytes: shape.bytes, depth: shape.depth, clients: shape.clients}
		l.keys = max(min(b.fewerKeys(), b.Keys*valueBytes/shape.bytes), 2)
		get, set := script("GET %d:__rand_int__", shape.bytes), script("SET %d:__rand_int__ __data__", shape.bytes)
		stocked := once(func() lineup { return b.stock(systems(), l) })
		for _, commands := range [][][]string{get, set} {
			c := contest{load: l, systems: stocked, length: b.Length / 2}
			if shape.bytes > mebibyte { // valkey-benchmark 9.1 crashes on the largest
				c.run, c.verify = b.driveToLastReply, func(s *system) { b.inspect(s, c.load) }
			}
			c.commands = commands
			c.name = fmt.Sprintf("%s P%d of %s, %d clients", nameOf(commands), l.depth, humanize.Bytes(uint64(shape.bytes)), l.clients)
			b.compare(singlesHeading, c)
		}
	}
}

// stock sets the keys of a size of value.
func (b *bench) stock(systems lineup, l load) lineup {
	value := strings.Repeat("x", l.dataBytes)
	for _, s := range systems {
		conn, perPipeline := b.dial(s), max(mebibyte/(l.dataBytes+valueBytes), 1)
		for first := 0; first < l.keys; first += perPipeline {
			count := min(perPipeline, l.keys-first)
			for i := range count {
				conn.Send("SET", fmt.Sprint(l.dataBytes, ":", padded(first+i)), value)
			}
			b.check(conn.Drain(count))
		}
	}
	return systems
}
