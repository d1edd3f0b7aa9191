package keyspace

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/slots"
)

func TestStoreMatchesAMap(t *testing.T) {
	eachSpread(t, func(t *testing.T, prefix string) {
		s := newFixture(t).store
		w := newWorkload(t, 1, s, prefix, 25_000)
		// The store grows, shrinks, and grows again while it is rearranged.
		for _, phase := range []struct{ removals, rearrangeOdds int }{{5, 0}, {97, 0}, {10, 5000}} {
			w.removals, w.rearrangeOdds = phase.removals, phase.rearrangeOdds
			for round := range 300 {
				w.run(200)
				if s.Maintain(500); round%100 == 99 {
					w.model.mustMatch(t, s)
					mustBeSound(t, s)
				}
			}
		}
	})
}

func TestRemovingEveryKeyLeavesNothing(t *testing.T) {
	eachSpread(t, func(t *testing.T, prefix string) {
		const keys = 60_000
		f := newFixture(t)
		f.fill(prefix, keys, 64, 0)
		for n, i := range rand.New(rand.NewPCG(1, 2)).Perm(keys) {
			if !f.Remove(keyOf(prefix, i)) {
				t.Fatalf("key %d is lost", i)
			}
			if n == keys*9/10 {
				f.settle()
				mustBeSound(t, f.store)
				if stats := f.store.Stats(); stats.HeldBytes > stats.UsedBytes+1<<20 {
					t.Errorf("%d bytes are held for %d used", stats.HeldBytes, stats.UsedBytes)
				}
			}
		}
		if used := f.store.Stats().UsedBytes; used != 0 {
			t.Errorf("%d bytes are still used", used)
		}
	})
}

func TestAKeyCostsLittleBeyondItsPayload(t *testing.T) {
	const keys = 300_000
	f := newFixture(t)
	f.fill("key:", keys, 64, 0)
	if overhead := float64(f.store.Stats().HeldBytes)/keys - 80; overhead > 15 {
		t.Errorf("a key costs %.1f bytes", overhead)
	}
}

func TestFlushedMemoryIsFreed(t *testing.T) {
	f := newFixture(t)
	for range 100 {
		f.fill("key:", 100, 1000, 0)
		f.Flush(0)
	}
	if waiting := len(f.store.flushed); waiting > allDatabases+1 {
		t.Errorf("%d flushed databases wait", waiting)
	}
	if f.settle(); f.store.Stats().HeldBytes != 0 {
		t.Errorf("%d bytes are still held", f.store.Stats().HeldBytes)
	}
}

func TestReadsAndOverwritesDoNotAllocate(t *testing.T) {
	f, key, value := newFixture(t), []byte("key"), text(64)
	f.store.CollectHints(true)
	if allocs := testing.AllocsPerRun(100, func() {
		f.Replace(key, value, 0)
		f.ReadAny(key)
	}); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestAReadOnlyGateChangesNothing(t *testing.T) {
	f, key := newFixture(t), []byte("key")
	f.Replace(key, text(1), epoch+5)
	before := f.store.Digest()
	var reader Gate
	reader.Bind(f.store, true)
	for name, act := range map[string]func(){
		"read":   func() { reader.ReadAny(key) },
		"keys":   func() { reader.Keys(func([]byte, Type) {}) },
		"random": func() { reader.RandomKey(rand.New(rand.NewPCG(1, 1))) },
		"write":  func() { reader.Replace([]byte("other"), text(1), 0) },
		"flush":  func() { reader.Flush(0) },
	} {
		reader.Begin(0, epoch+6)
		if act(); !reader.Report().NeedsLog || f.store.Digest() != before {
			t.Errorf("%s: %+v", name, reader.Report())
		}
	}
	if reader.Begin(0, epoch+5); !reader.ReadAny(key).Exists() {
		t.Error("a key has expired at its very deadline")
	}
}

func TestEvents(t *testing.T) {
	f, key := newFixture(t), []byte("key")
	f.RecordEvents(Notification)
	f.Replace(key, text(1), epoch)
	f.Begin(0, epoch+1)
	f.ReadAny(key)
	f.Replace(key, text(1), 0)
	f.Evict(key, AllKeysLRU)
	f.Evict(key, AllKeysLRU)
	f.Select(HiddenDB)
	f.Replace(key, text(1), 0)
	var names []string
	for _, event := range f.Events() {
		names = append(names, event.Name)
	}
	if want := []string{"new", "expired", "keymiss", "new", "evicted"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
	if stats := f.store.Stats(); stats.ExpiredKeys != 1 || stats.EvictedKeys != 1 {
		t.Errorf("%+v", stats)
	}
}

// sweep runs one whole pass, and expires what it finds if asked to.
func (f *fixture) sweep(now int64, expire bool) (found, calls int) {
	for more := true; more; calls++ {
		var due []KeyRef
		more = f.store.Sweep(now, 1000, func(db int, key []byte) { due = append(due, KeyRef{DB: db, Key: slices.Clone(key)}) })
		for _, k := range due {
			if f.Begin(k.DB, now); expire {
				f.Expire(k.Key)
			}
		}
		found += len(due)
	}
	return found, calls
}

func TestSweepsFindAllThatIsDue(t *testing.T) {
	eachSpread(t, func(t *testing.T, prefix string) {
		f := newFixture(t)
		w := newWorkload(t, 2, f.store, prefix, 5000)
		w.rearrangeOdds = 5000
		for range 10 {
			// Passes whose findings never reach the log are cut by writes.
			for range 30 {
				w.run(300)
				f.store.Sweep(w.now, 200, func(int, []byte) {})
			}
			f.sweep(w.now, false)
			f.sweep(w.now, false) // Ends a pass that a swap has carried behind the sweep.
			f.sweep(w.now, true)
			for db := range w.model {
				for key := range w.model[db] {
					w.model.lookup(db, []byte(key), w.now)
				}
			}
			w.model.mustMatch(t, f.store)
		}
	})
}

func TestSweepsSkipWhatIsNotDue(t *testing.T) {
	f := newFixture(t)
	f.fill("late:", 50_000, 1, epoch+1000)
	f.fill("soon:", 10, 1, epoch+10)
	if found, calls := f.sweep(epoch+11, true); found != 10 || calls > 1 {
		t.Errorf("found %d keys in %d calls", found, calls)
	}
}

const benchmarkKeys = 5_000_000

// BenchmarkBatch gives the time of one command in a prefetched batch.
func BenchmarkBatch(b *testing.B) {
	f, value := newFixture(b), text(64)
	f.fill("key:", benchmarkKeys, 64, 0)
	b.Logf("%.1f bytes a key beyond the payload", float64(f.store.Stats().HeldBytes)/benchmarkKeys-80)
	refs, names := make([]KeyRef, 1<<20), make([]byte, 0, 16<<20)
	for i := range refs {
		names = append(names, keyOf("key:", rand.IntN(benchmarkKeys))...)
		refs[i] = KeyRef{Key: names[16*i:], Slot: slots.Of(names[16*i:])}
	}
	var reply []byte
	run := func(name string, width int, command func(key []byte)) {
		b.Run(name, func(b *testing.B) {
			for i := 0; i < b.N; i += width {
				batch := refs[i%len(refs):][:width]
				f.store.Prefetch(batch)
				for _, k := range batch {
					f.Begin(0, epoch+int64(i/1000))
					f.Hint(k.Key, k.Slot)
					command(k.Key)
				}
			}
		})
	}
	read := func(key []byte) { reply = append(reply[:0], f.ReadAny(key).Packed...) }
	run("read alone", 1, read)
	run("read", PrefetchWidth, read)
	run("write", PrefetchWidth, func(key []byte) { f.Replace(key, value, 0) })
	b.Run("pick a victim", func(b *testing.B) {
		f.store.SetPolicy(AllKeysLRU)
		for i := 0; i < b.N; {
			f.store.Victims(f.Now(), 100_000, 1<<20, func(int, []byte) bool { i++; return true })
		}
	})
}

// BenchmarkGrowth fills a store with ten million keys, and gives the time of the
// slowest thousand writes. With a tag, one slot holds them all.
func BenchmarkGrowth(b *testing.B) {
	const keys, batch = 10_000_000, 1000
	for _, prefix := range []string{"key:", "{k}:"} {
		b.Run(prefix, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				f, value, key := newFixture(b), text(16), keyOf(prefix, 0)
				for i := 0; i < keys; i += batch {
					start := time.Now()
					for n := range batch {
						binary.BigEndian.PutUint32(key[len(key)-4:], uint32(i+n))
						f.Replace(key, value, 0)
					}
					slowest = max(slowest, time.Since(start))
				}
				f.store.Close()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/keys, "ns/key")
			b.ReportMetric(slowest.Seconds()*1e3, "slowest-ms")
		})
	}
}
