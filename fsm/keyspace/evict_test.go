package keyspace

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"
)

// evict removes keys that hold at least so many bytes, if it can.
func (f *fixture) evict(want int) (victims []KeyRef) {
	db, now := f.DB(), f.Now()
	defer f.Begin(db, now)
	for want > 0 && f.store.CanEvict() {
		first := len(victims)
		freed, _ := f.store.Victims(now, want, 10_000, func(db int, key []byte) bool {
			victims = append(victims, KeyRef{DB: db, Key: bytes.Clone(key)})
			return true
		})
		want -= freed
		for _, k := range victims[first:] {
			f.Begin(k.DB, now)
			f.Evict(k.Key, f.store.Policy())
		}
	}
	return victims
}

func countWith(victims []KeyRef, part string) (n int) {
	for _, k := range victims {
		if bytes.Contains(k.Key, []byte(part)) {
			n++
		}
	}
	return n
}

func (f *fixture) readAll(prefix string, n int) {
	for i := range n {
		f.ReadAny(keyOf(prefix, i))
	}
}

func TestPolicyNames(t *testing.T) {
	for p := range policyCount {
		if got, err := ParsePolicy(strings.ToUpper(p.String())); got != p || err != nil {
			t.Errorf("%v was read as %v, %v", p, got, err)
		}
	}
	if _, err := ParsePolicy("lru"); err == nil || !strings.HasSuffix(err.Error(), "allkeys-random, noeviction") {
		t.Errorf("got %v", err)
	}
}

func TestEachPolicyPicksItsVictims(t *testing.T) {
	const group = 2000
	// Each kind of key is the worst by one measure, and has a hash tag and a
	// database of its own, by which sampling must not be swayed.
	kinds := []string{"{stale}", "{rare}", "{brief}"}
	for policy, worst := range map[Policy]string{
		AllKeysLRU: "{stale}", VolatileLRU: "{stale}", AllKeysLFU: "{rare}", VolatileLFU: "{rare}", VolatileTTL: "{brief}",
		AllKeysRandom: "", VolatileRandom: "",
	} {
		t.Run(policy.String(), func(t *testing.T) {
			f := newFixture(t)
			f.store.SetPolicy(policy)
			for db, kind := range kinds {
				f.Begin(db, epoch+int64(db)*1000)
				f.fill(kind+"timed", group, 10, epoch+int64(9-db)*minute)
				f.fill(kind+"kept", group, 10, 0)
				if kind != "{rare}" {
					f.readAll(kind+"timed", group)
					f.readAll(kind+"kept", group)
				}
			}
			victims := f.evict(group * 40 / 2)
			if kept := countWith(victims, "kept"); policy.volatile() != (kept == 0) {
				t.Errorf("%d of %d victims had no deadline", kept, len(victims))
			}
			for _, kind := range kinds {
				share := float64(countWith(victims, kind)) / float64(len(victims))
				if (kind == worst && share < 0.97) || (worst == "" && (share < 0.25 || share > 0.42)) {
					t.Errorf("%.0f%% of the victims were %s", 100*share, kind)
				}
			}
			mustBeSound(t, f.store)
		})
	}
}

func TestEvictionStopsAtWhatThePolicyCovers(t *testing.T) {
	for policy, want := range map[Policy]int{NoEviction: 0, VolatileLRU: 3, AllKeysLFU: 20_004} {
		f := newFixture(t)
		f.store.SetPolicy(policy)
		f.fill("kept", 20_000, 1, 0)
		f.fill("timed", 3, 1, epoch+1)
		f.Replace([]byte("only its fields expire"), Value{Type: Hash, Packed: []byte("12345678")}, 0)
		f.Select(HiddenDB)
		f.fill("sequence", 10, 8, 0)
		if got := len(f.evict(1 << 30)); got != want || f.Len() != 10 {
			t.Errorf("%v evicted %d keys, not %d, and left %d hidden ones", policy, got, want, f.Len())
		}
	}
}

func TestRefusedVictimsFreeNothing(t *testing.T) {
	f := newFixture(t)
	f.store.SetPolicy(AllKeysLRU)
	f.Replace([]byte("object"), fact{Type: List, content: string(make([]byte, 5000))}.value(), 0)
	for _, accepted := range []bool{false, true} {
		if freed, _ := f.store.Victims(epoch, 1, 100, func(int, []byte) bool { return accepted }); accepted != (freed > 5000) {
			t.Errorf("accepted %v, freed %d", accepted, freed)
		}
	}
}

func TestIdleTimeOutlastsTheStampsWrap(t *testing.T) {
	for _, policy := range []Policy{NoEviction, AllKeysLFU} {
		f, key := newFixture(t), []byte("key")
		f.store.SetPolicy(policy)
		f.Replace(key, text(1), 0)
		for age := int64(0); age < 400*24*60*minute; age += 25 * minute {
			f.store.Tick(epoch + age)
			f.Begin(0, epoch+age)
			f.settle()
			if idle := f.IdleSeconds(key) * 1000; idle < min(age, oldest) || idle > age {
				t.Fatalf("%v: idle for %d ms after %d", policy, idle, age)
			}
		}
	}
}

func TestAClockThatIsBehindSeesNoIdleTime(t *testing.T) {
	f, key := newFixture(t), []byte("key")
	f.Replace(key, text(1), 0)
	if f.Begin(0, epoch-10*minute); f.IdleSeconds(key) != 0 {
		t.Errorf("idle for %d s", f.IdleSeconds(key))
	}
}

func TestFrequencyRisesSlowlyAndDecays(t *testing.T) {
	f, key := newFixture(t), []byte("key")
	f.store.SetPolicy(AllKeysLFU)
	f.Replace(key, text(1), 0)
	uses := 0
	// The middles are Redis's, from the table in redis.conf.
	for _, want := range []struct{ uses, least, most int }{{0, 5, 5}, {1, 6, 6}, {100, 8, 13}, {1000, 14, 25}, {100_000, 120, 170}, {1_000_000, 255, 255}} {
		for ; uses < want.uses; uses++ {
			f.ReadAny(key)
		}
		if got := int(f.Usage(key).Frequency(epoch)); got < want.least || got > want.most {
			t.Errorf("frequency %d after %d uses", got, uses)
		}
	}
	f.Replace(key, text(500), epoch+1000*minute)
	if later := int64(epoch + 100*minute); f.Usage(key).Frequency(later) != 155 {
		t.Errorf("frequency %d after a write and 100 minutes", f.Usage(key).Frequency(later))
	}
}

func TestUsageSurvivesASnapshot(t *testing.T) {
	f, key := newFixture(t), []byte("key")
	f.store.SetPolicy(AllKeysLFU)
	f.Replace(key, text(1), 0)
	want := Usage{epoch - 3*minute, 77}
	f.SetUsage(key, want)
	stream := snapshotOf(t, f.store)
	if got := load(t, stream, epoch+minute).Usage(key); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := load(t, stream, epoch+7*24*60*minute).Usage(key); got != (Usage{LastUsed: want.LastUsed}) {
		t.Errorf("a week later: %+v", got)
	}
}

func TestHintsTellAFollowerWhatIsHot(t *testing.T) {
	for _, policy := range []Policy{AllKeysLRU, AllKeysLFU} {
		leader, follower := newFixture(t), newFixture(t)
		for _, f := range []*fixture{leader, follower} {
			f.store.SetPolicy(policy)
			f.Begin(3, epoch)
			f.fill("hot", 1000, 10, 0)
			f.Begin(3, epoch+2000)
			f.fill("cold", 2*maxHints, 10, 0)
			f.Begin(3, epoch+4000)
		}
		leader.store.CollectHints(true)
		leader.readAll("hot", 1000)
		follower.store.ApplyHints(leader.store.TakeHints(nil))
		if lost := countWith(follower.evict(maxHints*32), "hot"); lost > 0 {
			t.Errorf("%v: the follower evicted %d hot keys", policy, lost)
		}
		leader.readAll("cold", 2*maxHints)
		if first, second := leader.store.TakeHints(nil), leader.store.TakeHints(nil); len(first) != maxHints*HintBytes || len(second) != 0 {
			t.Errorf("%v: took %d and then %d bytes of hints", policy, len(first), len(second))
		}
	}
}

func TestAPassOfHintsCoversEveryKey(t *testing.T) {
	leader, follower := newFixture(t), newFixture(t)
	for i, f := range []*fixture{follower, leader} {
		for _, db := range []int{0, 15} {
			f.Begin(db, epoch+int64(i)*minute)
			f.fill("key", 3000, 10, 0)
		}
	}
	var cursor HintCursor
	for more := true; more; {
		var hints []byte
		hints, more = leader.store.AppendHints(nil, &cursor, 500)
		follower.store.ApplyHints(hints)
	}
	for i := range 6000 {
		follower.Begin(i%2*15, epoch+minute)
		if idle := follower.IdleSeconds(keyOf("key", i/2)); idle != 0 {
			t.Fatalf("key %d has been idle for %d s", i, idle)
		}
	}
}

// TestLRUComesCloseToTheExactOrder replays a Zipf trace, against a cache of the
// same size that evicts the very oldest key.
func TestLRUComesCloseToTheExactOrder(t *testing.T) {
	const capacity, requests = 5000, 200_000
	trace := make([]int, requests)
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 1, 100_000)
	for i := range trace {
		trace[i] = int(zipf.Uint64())
	}
	exact, lastUse, oldestUse := 0, map[int]int{}, 0
	for i, key := range trace {
		if _, hit := lastUse[key]; hit {
			exact++
		}
		for lastUse[key] = i; len(lastUse) > capacity; oldestUse++ {
			if lastUse[trace[oldestUse]] == oldestUse {
				delete(lastUse, trace[oldestUse])
			}
		}
	}
	for policy, margin := range map[Policy]int{AllKeysLRU: -requests / 400, AllKeysLFU: requests / 100} {
		f, hits := newFixture(t), 0
		f.store.SetPolicy(policy)
		for i, n := range trace {
			f.Begin(0, epoch+int64(i)/10)
			if key := keyOf("key:", n); f.ReadAny(key).Exists() {
				hits++
			} else if f.Replace(key, text(12), 0); f.Len() > capacity+windowVictims/2 {
				f.evict(32 * windowVictims)
			}
		}
		if t.Logf("%v: %d hits, and %d in the exact order", policy, hits, exact); hits < exact+margin {
			t.Fail()
		}
	}
}
