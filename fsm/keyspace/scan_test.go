package keyspace

import (
	"math/rand/v2"
	"testing"

	"github.com/flotilla-cache/flotilla/slots"
)

func TestAScanMeetsEachLastingKeyOnce(t *testing.T) {
	eachSpread(t, func(t *testing.T, prefix string) {
		const lasting = 3000
		// The scan alternates between replicas whose tables have different shapes.
		replicas := []*fixture{newFixture(t), newFixture(t)}
		for _, f := range replicas {
			f.fill(prefix+"lasting", lasting, 1, 0)
		}
		w, met := newWorkload(t, 3, replicas[0].store, prefix, 20_000), map[string]int{}
		for cursor, calls := uint64(0), 0; cursor != 0 || calls == 0; calls++ {
			w.removals = calls / 50 % 2 * 95
			w.run(300)
			cursor = replicas[calls%2].Scan(cursor, 1+w.IntN(40), func(key []byte, _ Type) { met[string(key)]++ })
			if cursor >= 1<<53 {
				t.Fatalf("JavaScript cannot hold the cursor %d", cursor)
			}
		}
		for i := range lasting {
			if n := met[string(keyOf(prefix+"lasting", i))]; n != 1 {
				t.Fatalf("met key %d %d times", i, n)
			}
		}
	})
}

func TestAScanPassesFromShardToShard(t *testing.T) {
	// Four runs of slots alternate between two shards. Each also holds keys that
	// it does not own, as it does during a move.
	ranges := slots.Split(4)
	shards := []*fixture{
		fixtureOf(t, NewStore(testConfig(), slots.SetOf(ranges[0], ranges[2]))),
		fixtureOf(t, NewStore(testConfig(), slots.SetOf(ranges[1], ranges[3]))),
	}
	for _, keys := range []int{0, 3, 1000} {
		met := map[string]int{}
		for _, f := range shards {
			f.fill("key:", keys, 1, 0)
		}
		total := 0
		for cursor, calls := uint64(0), 0; cursor != 0 || calls == 0; calls++ {
			owner := shards[int(CursorSlot(cursor))/(slots.Count/4)%2]
			cursor = owner.Scan(cursor, 10, func(key []byte, _ Type) { met[string(key)]++; total++ })
		}
		if len(met) != keys || total != keys {
			t.Errorf("met %d keys %d times, of %d", len(met), total, keys)
		}
	}
}

func TestRandomKeyReachesEveryLiveKey(t *testing.T) {
	eachSpread(t, func(t *testing.T, prefix string) {
		f, random, met := newFixture(t), rand.New(rand.NewPCG(1, 1)), map[string]bool{}
		f.fill(prefix+"gone", 50, 1, epoch-1)
		if key, ok := f.RandomKey(random); ok {
			t.Fatalf("found %q", key)
		}
		f.fill(prefix, 10, 1, 0)
		for i := 0; i < 100_000 && len(met) < 10; i++ {
			key, _ := f.RandomKey(random)
			met[string(key)] = true
		}
		if len(met) != 10 || met[""] {
			t.Errorf("met %v", met)
		}
	})
}
