package main

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strconv"

	"github.com/flotilla-cache/flotilla/slots"
	"github.com/flotilla-cache/flotilla/test/harness"
)

const crossHeading = "three nodes, three shards, against a primary and two replicas with appendfsync always and WAITAOF 1 1 0 after writes"

const saleScript = `
if tonumber(redis.call('GET', KEYS[1])) <= 0 then return 0 end
redis.call('DECR', KEYS[1])
redis.call('RPUSH', KEYS[2], ARGV[1])
return 1`

// spread returns one key for each shard of a new cluster of three.
func spread(prefix string) (keys []string) {
	for _, r := range slots.Split(3) {
		keys = append(keys, harness.Shard{Slots: []slots.Range{r}}.Key(prefix))
	}
	return keys
}

func crossShardRows(b *bench) {
	systems := once(func() lineup {
		flotilla := b.flotilla(3, 3)
		if keys := flotilla.cluster.WaitSettled().Keys("probe"); !slices.Equal(keys, spread("probe")) {
			b.Fatalf("the shards do not own equal thirds of the slots")
		}
		return b.against(flotilla, b.durable)
	})
	stock, buyers := spread("stock"), spread("buyers")
	b.flashSale(systems, "flash sale in one shard", stock[0], buyers[0], 2)
	b.flashSale(systems, "flash sale across shards", stock[0], buyers[1], 0)
	b.moves(systems, lists(), "LMOVE %[1]s %[2]s LEFT RIGHT; LMOVE %[2]s %[1]s LEFT RIGHT")
	b.moves(systems, sets(), "SMOVE %[1]s %[2]s m:__rand_1st__; SMOVE %[2]s %[1]s m:__rand_1st__")

	keys := spread("mget")
	stocked := once(func() lineup {
		for _, s := range systems() {
			conn := b.dial(s)
			for _, key := range keys {
				conn.Must("SET", key, fmt.Sprintf("%*d", valueBytes, 0))
			}
		}
		return systems()
	})
	for _, depth := range []int{1, 16} {
		l := load{commands: [][]string{append([]string{"MGET"}, keys...)}, depth: depth}
		b.compare(crossHeading, contest{name: fmt.Sprintf("MGET of three shards P%d", depth), load: l, systems: stocked})
	}
	stocked = once(func() lineup { return b.filledTo(b.fewerKeys(), systems()) })
	for _, c := range b.hundredKeys() {
		c.systems = stocked
		b.compare(crossHeading, c)
	}
}

// flashSale times a sale that does not run out. Then it holds one that does, and
// checks that exactly the stock is sold.
func (b *bench) flashSale(systems func() lineup, name, stockKey, buyersKey string, target float64) {
	const ample, scarce = 1 << 40, 1000
	sale := load{
		commands: script("EVALSHA %x 2 %s %s buyer:__rand_int__", sha1.Sum([]byte(saleScript)), stockKey, buyersKey),
		depth:    1, keys: b.Keys, writes: true,
	}
	open := func(s *system, stock int) *harness.Conn {
		conn := b.dial(s)
		conn.Must("SCRIPT", "LOAD", saleScript)
		conn.Must("SET", stockKey, strconv.Itoa(stock))
		conn.Must("DEL", buyersKey)
		return conn
	}
	b.compare(crossHeading, contest{
		name: name, load: sale, target: target,
		systems: func() lineup {
			for _, s := range systems() {
				open(s, ample)
			}
			return systems()
		},
		verify: func(s *system) {
			conn := open(s, scarce)
			b.driveCount(s, sale, 2*scarce)
			conn.Expect("0", "GET", stockKey)
			conn.Expect(strconv.Itoa(scarce), "LLEN", buyersKey)
		},
	})
}

// moves times moving an element to a key of another shard and back. The clients
// are few, so that a small collection never runs dry.
func (b *bench) moves(systems func() lineup, t dataType, thereAndBack string) {
	const clients = 4
	for _, size := range []int{smallSize, b.Keys} {
		keys := spread(fmt.Sprintf("%.1s%d", thereAndBack, size))
		l := load{commands: script(thereAndBack, keys[0], keys[1]), depth: 1, keys: size, clients: clients, writes: true}
		b.compare(crossHeading, contest{
			name: fmt.Sprintf("%s on %d, %d clients", nameOf(l.commands), size, clients), load: l,
			systems: func() lineup { return b.build(systems(), t, keys[0], size) },
		})
	}
}
