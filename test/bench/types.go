package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const smallSize = 10

// dataType says how to build a value of any size, and what to time on it. In the
// commands, KEY is the value's key and SIZE its size. Writes keep that size.
type dataType struct {
	add     string
	element func(i int) []string
	// single is set if add takes only one element.
	single        bool
	reads, writes []string
}

func member(i int) []string { return []string{"m:" + padded(i)} }

// place puts points on a grid, about 100 m apart.
func place(i int) []string {
	const side, step = 1000, 0.001
	return append([]string{fmt.Sprint(10 + step*float64(i%side)), fmt.Sprint(step * float64(i/side))}, member(i)...)
}

func lists() dataType {
	return dataType{
		add: "RPUSH KEY", element: member,
		reads:  []string{"LRANGE KEY 0 9", "LINDEX KEY -5"},
		writes: []string{"LPUSH KEY m:__rand_int__; RPOP KEY"},
	}
}

func sets() dataType {
	return dataType{
		add: "SADD KEY", element: member,
		reads:  []string{"SISMEMBER KEY m:__rand_int__", "SRANDMEMBER KEY"},
		writes: []string{"SREM KEY m:__rand_1st__; SADD KEY m:__rand_1st__"},
	}
}

func dataTypes() []dataType {
	return []dataType{{
		add: "APPEND KEY", element: func(int) []string { return []string{"x"} }, single: true,
		reads:  []string{"GETRANGE KEY -10 -1"},
		writes: []string{"SETRANGE KEY 5 y", "SETBIT KEY SIZE 1; SETBIT KEY SIZE 0"},
	}, {
		add: "HSET KEY", element: func(i int) []string { return append(member(i), "1") },
		reads:  []string{"HGET KEY m:__rand_int__"},
		writes: []string{"HSET KEY m:__rand_int__ 7", "HINCRBY KEY m:__rand_int__ 1"},
	}, lists(), sets(), {
		add: "ZADD KEY", element: func(i int) []string { return append([]string{strconv.Itoa(i)}, member(i)...) },
		reads:  []string{"ZSCORE KEY m:__rand_int__", "ZRANK KEY m:__rand_int__", "ZRANGE KEY 0 9"},
		writes: []string{"ZADD KEY __rand_int__ m:__rand_int__"},
	}, {
		add: "GEOADD KEY", element: place,
		reads: []string{"GEOSEARCH KEY FROMMEMBER m:__rand_int__ BYRADIUS 150 m"},
	}, {
		add: "XADD KEY * field", element: member, single: true,
		reads:  []string{"XREVRANGE KEY + - COUNT 10"},
		writes: []string{"XADD KEY MAXLEN SIZE * field m:__rand_int__"},
	}, {
		add: "PFADD KEY", element: member,
		reads:  []string{"PFCOUNT KEY"},
		writes: []string{"PFADD KEY m:__rand_int__"},
	}}
}

func expand(commands, key string, size int) [][]string {
	return script("%s", strings.NewReplacer("KEY", key, "SIZE", strconv.Itoa(size)).Replace(commands))
}

// build gives each system a value of the type under key.
func (b *bench) build(systems lineup, t dataType, key string, size int) lineup {
	const elementsPerPipeline = 20_000
	perCommand := 500
	if t.single {
		perCommand = 1
	}
	add := expand(t.add, key, size)[0]
	var conns []*harness.Conn
	for _, s := range systems {
		conns = append(conns, b.dial(s))
	}
	for next := 0; next < size; {
		commands := 0
		for end := min(next+elementsPerPipeline, size); next < end; commands++ {
			words := slices.Clone(add)
			for last := min(next+perCommand, end); next < last; next++ {
				words = append(words, t.element(next)...)
			}
			for _, conn := range conns {
				conn.Send(words...)
			}
		}
		var senders errgroup.Group
		for _, conn := range conns {
			senders.Go(func() error { return conn.Drain(commands) })
		}
		b.check(senders.Wait())
	}
	for _, s := range systems {
		b.quiesce(s)
	}
	return systems
}

// nameOf joins the commands' names: "LPUSH+RPOP".
func nameOf(commands [][]string) string {
	var names []string
	for _, command := range commands {
		names = append(names, command[0])
	}
	return strings.Join(slices.Compact(names), "+")
}

func typeRows(b *bench) {
	const heading = "one node against one server with appendfsync always, at P16, on one small and one large value"
	systems := once(b.singles)
	for i, t := range dataTypes() {
		key := func(size int) string { return fmt.Sprintf("type%d:%d", i, size) }
		sizes := []int{smallSize, b.Keys}
		built := map[int]func() lineup{}
		for _, size := range sizes {
			built[size] = once(func() lineup { return b.build(systems(), t, key(size), size) })
		}
		for _, commands := range slices.Concat(t.reads, t.writes) {
			for _, size := range sizes {
				l := load{commands: expand(commands, key(size), size), keys: size}
				l.depth = 16 / len(l.commands)
				name := fmt.Sprintf("%s on %d", nameOf(l.commands), size)
				b.compare(heading, contest{name: name, load: l, systems: built[size], length: b.Length / 5})
			}
		}
	}
}
