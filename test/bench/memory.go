package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"
)

func memoryRows(b *bench) {
	const keyBytes, elements = 16, 5
	heading := fmt.Sprintf("one node against one server. Resident bytes a key beyond the payload, from idle to %v after the load\n%*s Flotilla    Redis   Valkey  of the better peer's",
		b.restAfterLoad(), nameWidth, "")
	for _, shape := range []struct {
		name, command      string
		keys, payloadBytes int
		target             float64
	}{
		{"strings", "SET key:__rand_int__ __data__", 5 * b.Keys, valueBytes, 0.5},
		{"strings with a TTL", "SET key:__rand_int__ __data__ EX 86400", 5 * b.Keys, valueBytes, 1},
		{"hashes of 5", "HSET key:__rand_int__ field:01 value:01 field:02 value:02 field:03 value:03 field:04 value:04 field:05 value:05", 2 * b.Keys, elements * 16, 1},
		{"sets of 5", "SADD key:__rand_int__ member:1 member:2 member:3 member:4 member:5", 2 * b.Keys, elements * 8, 1},
		// The scores fit a byte each.
		{"sorted sets of 5", "ZADD key:__rand_int__ 1 member:1 2 member:2 3 member:3 4 member:4 5 member:5", 2 * b.Keys, elements * 9, 1},
	} {
		b.row(heading, fmt.Sprintf("%d %s", shape.keys, shape.name), func() (line string) {
			defer b.close()
			var overheads []float64
			for _, grown := range b.growth(shape.keys, script("%s", shape.command)) {
				overhead := float64(grown)/float64(shape.keys) - float64(keyBytes+shape.payloadBytes)
				overheads = append(overheads, overhead)
				line += fmt.Sprintf("%8.1f ", overhead)
			}
			ratio := overheads[0] / slices.Min(overheads[1:])
			return line + fmt.Sprintf("%6.2fx", ratio) + verdict(ratio <= shape.target, fmt.Sprintf("%gx", shape.target))
		})
	}
}

func (b *bench) restAfterLoad() time.Duration { return min(10*b.Length, 10*time.Second) }

// growth loads new servers, and returns by how much each one's resident memory
// grew.
func (b *bench) growth(keys int, commands [][]string) []int {
	systems := b.against(b.flotilla(1, 1), b.plainServer)
	grown := make([]int, len(systems))
	for i, s := range systems {
		grown[i] = -b.residentBytes(s)
	}
	b.fill(keys, commands, systems...)
	for _, s := range systems {
		b.dial(s).Expect(strconv.Itoa(keys), "DBSIZE")
	}
	time.Sleep(b.restAfterLoad())
	for i, s := range systems {
		grown[i] += b.residentBytes(s)
	}
	return grown
}
