package dict

import (
	"bytes"
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func keyOf(i int) []byte { return strconv.AppendInt([]byte("key:"), int64(i), 10) }

func filled(n int) *Dict {
	d := New(7)
	for i := range n {
		d.Set(keyOf(i), keyOf(i))
	}
	return d
}

// measure recomputes the size of what lies below e, and checks its counts.
func measure(t *testing.T, e edge) (size int) {
	t.Helper()
	count := 0
	if e.leaf != nil {
		size, count = e.leaf.size(), len(e.leaf.slots)
	} else if e.branch != nil {
		size = branchBytes
		for _, child := range e.branch.edges {
			size += measure(t, child)
			count += child.count
		}
	}
	if count != e.count {
		t.Fatalf("an edge counts %d entries and has %d", e.count, count)
	}
	return size
}

func check(t *testing.T, d *Dict, model map[string]string) {
	t.Helper()
	keys := slices.SortedFunc(maps.Keys(model), func(a, b string) int {
		return cmp.Or(cmp.Compare(d.hash([]byte(a)), d.hash([]byte(b))), cmp.Compare(a, b))
	})
	rank := 0
	for key, value := range d.All() {
		ranked, _ := d.At(rank)
		got, ok := d.Get(key)
		if string(key) != keys[rank] || string(value) != model[keys[rank]] || !bytes.Equal(ranked, key) || !ok || !bytes.Equal(got, value) {
			t.Fatalf("rank %d: All gives %q and At %q, want %q with its value", rank, key, ranked, keys[rank])
		}
		rank++
	}
	if rank != len(model) || d.Len() != len(model) {
		t.Fatalf("All gave %d entries and Len is %d, want %d", rank, d.Len(), len(model))
	}
	if want := dictBytes + measure(t, d.root); d.Size() != want {
		t.Fatalf("Size = %d, want %d", d.Size(), want)
	}
}

func TestClonesMatchTheirModels(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	dicts, models := []*Dict{New(7), New(7), New(7)}, []map[string]string{{}, {}, {}}
	lengths := []int{0, 1, 8, 8, 8, 100, 250, 1000}
	for round := range 48 {
		which, other := random.IntN(3), random.IntN(3)
		d, model := dicts[which], models[which]
		setPercent := []int{90, 60, 0, 2}[round/6%4]
		for range 6000 {
			key := keyOf(random.IntN(3000))
			_, present := model[string(key)]
			if random.IntN(100) < setPercent {
				value := strings.Repeat(string(rune('a'+random.IntN(26))), lengths[random.IntN(len(lengths))])
				if model[string(key)] = value; d.Set(key, []byte(value)) == present {
					t.Fatalf("Set(%s) = %v", key, present)
				}
			} else if delete(model, string(key)); d.Delete(key) != present {
				t.Fatalf("Delete(%s) = %v", key, !present)
			}
		}
		for i := range dicts {
			check(t, dicts[i], models[i])
		}
		dicts[other], models[other] = d.Clone(), maps.Clone(model)
	}
}

func TestTiedHashesStayTogether(t *testing.T) {
	d, seen := New(7), map[uint32]int{}
	for i := 0; d.Len() == 0; i++ {
		hash := d.hash(keyOf(i))
		if earlier, tie := seen[hash]; tie {
			d.Set(keyOf(i), nil)
			d.Set(keyOf(earlier), nil)
			check(t, d, map[string]string{string(keyOf(i)): "", string(keyOf(earlier)): ""})
		}
		seen[hash] = i
	}
	visits := 0
	if next := d.Scan(0, 1, func(_, _ []byte) { visits++ }); next != 0 || visits != 2 {
		t.Errorf("Scan visited %d entries and returned %d", visits, next)
	}
}

func TestScanVisitsLastingEntriesOnce(t *testing.T) {
	const lasting, passing = 500, 8000
	d, visits := filled(lasting), map[string]int{}
	for cursor, step := uint64(0), 0; step == 0 || cursor != 0; step++ {
		cursor = d.Scan(cursor, 100, func(key, _ []byte) { visits[string(key)]++ })
		for i := lasting; i < passing; i++ {
			if step%2 == 0 {
				d.Set(keyOf(i), nil)
			} else {
				d.Delete(keyOf(i))
			}
		}
	}
	for i := range lasting {
		if n := visits[string(keyOf(i))]; n != 1 {
			t.Fatalf("%s was visited %d times", keyOf(i), n)
		}
	}
}

func TestMemoryFollowsTheContents(t *testing.T) {
	const n = 50_000
	d := filled(n)
	if perEntry := d.Size() / n; perEntry > 2*len(keyOf(n))+24 {
		t.Errorf("%d bytes an entry", perEntry)
	}
	for i := range n - 1 {
		d.Delete(keyOf(i))
	}
	if d.root.leaf == nil || d.Size() > 1024 {
		t.Errorf("one entry takes %d bytes", d.Size())
	}
}

func TestCloneIsReadWhileTheOriginalIsWritten(t *testing.T) {
	d := filled(2000)
	clone, intact := d.Clone(), make(chan int)
	go func() {
		count := 0
		for key, value := range clone.All() {
			if bytes.Equal(key, value) {
				count++
			}
		}
		intact <- count
	}()
	for i := range 2000 {
		d.Set(keyOf(i), keyOf(i+1))
		d.Delete(keyOf(i / 2))
	}
	if count := <-intact; count != 2000 {
		t.Errorf("the clone has %d intact entries", count)
	}
}

func TestLookupAndOverwriteDoNotAllocate(t *testing.T) {
	d, key := filled(1000), keyOf(500)
	if n := testing.AllocsPerRun(10, func() { d.Get(key); d.Set(key, key); d.At(3) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestSampleIsDistinctAndFair(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var picks [10]int
	for range 5000 {
		ranks := slices.Compact(slices.Sorted(Sample(random, len(picks), 4)))
		if len(ranks) != 4 {
			t.Fatalf("Sample gave %v", ranks)
		}
		for _, rank := range ranks {
			picks[rank]++
		}
	}
	if slices.Min(picks[:]) < 1850 || slices.Max(picks[:]) > 2150 {
		t.Errorf("picks by rank: %v, want about 2000 each", picks)
	}
}

func BenchmarkDict(b *testing.B) {
	for _, n := range []int{10, 1_000_000} {
		d, key := filled(n), []byte("key:00000000")
		b.Run("Get/"+strconv.Itoa(n), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				d.Get(strconv.AppendInt(key[:4], int64(i%n), 10))
			}
		})
		b.Run("DeleteAndSet/"+strconv.Itoa(n), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				key = strconv.AppendInt(key[:4], int64(i%n), 10)
				d.Delete(key)
				d.Set(key, key)
			}
		})
	}
}
