package set

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const seed = 7

func collect(members iter.Seq[[]byte]) (all []string) {
	// Members must outlast the iteration, so they are all gathered first.
	for _, member := range slices.Collect(members) {
		all = append(all, string(member))
	}
	return all
}

func sorted(members []string) []string { return slices.Sorted(slices.Values(members)) }

func byNumber(a, b string) int {
	x, _ := resp.ParseInt([]byte(a))
	y, _ := resp.ParseInt([]byte(b))
	return cmp.Compare(x, y)
}

// check compares v with members, whose order counts unless v is large.
func check(t *testing.T, v keyspace.Value, members []string) {
	t.Helper()
	s := Open(v)
	got := collect(s.All())
	for rank, member := range got {
		if string(s.At(rank, nil)) != member || !s.Has([]byte(member)) {
			t.Fatalf("At or Has misses %q of rank %d", member, rank)
		}
	}
	if v.Object != nil {
		got, members = sorted(got), sorted(members)
	}
	if !slices.Equal(got, members) || s.Len() != len(members) {
		t.Fatalf("Len is %d and the members are %q, want %q", s.Len(), got, members)
	}
}

func recode(t *testing.T, v keyspace.Value) keyspace.Value {
	t.Helper()
	decoder := NewDecoder(seed)
	err := v.Object.Encode(decoder.Add)
	if err == nil {
		v.Object, err = decoder.Finish()
	}
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestSetMatchesAModel(t *testing.T) {
	for _, size := range []struct {
		pool, textAfter int
		encoding        string
	}{{300, 9999, "intset"}, {100, 1000, "listpack"}, {300, 1000, "hashtable"}, {3000, 9999, "hashtable"}} {
		random := rand.New(rand.NewPCG(1, 2))
		var v, clone keyspace.Value
		var members, cloneMembers []string
		pool := make([]string, size.pool)
		for i := range pool {
			pool[i] = strconv.FormatInt(int64(random.Uint64())>>(63-i*64/size.pool), 10)
		}
		for step := range 3000 {
			// Ever wider numbers come into play.
			member := pool[random.IntN(min(1+step*size.pool/900, size.pool))]
			if step > size.textAfter && step%50 == 0 {
				member = "0" + member
			}
			s, at := Edit(v, make([]byte, random.IntN(8000)), seed), slices.Index(members, member)
			switch {
			case step%3 == 1:
				if s.Remove([]byte(member)) != (at >= 0) {
					t.Fatalf("Remove(%s) is wrong", member)
				}
				members = slices.DeleteFunc(members, func(m string) bool { return m == member })
			case s.Add([]byte(member)) != (at < 0):
				t.Fatalf("Add(%s) is wrong", member)
			case at < 0:
				members = append(members, member)
			}
			if v = s.Value(); Encoding(v) == "intset" {
				slices.SortFunc(members, byNumber)
			}
			if step%50 == 0 {
				check(t, v, members)
				check(t, clone, cloneMembers)
				if v.Object != nil {
					check(t, recode(t, v), members)
					clone, cloneMembers = keyspace.Value{Type: keyspace.Set, Object: v.Object.Clone()}, slices.Clone(members)
				}
			}
		}
		if Encoding(v) != size.encoding {
			t.Errorf("%+v ended as %s", size, Encoding(v))
		}
	}
}

func TestAlgebraMatchesCounting(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		sets, holders := make([]Set, 1+random.IntN(6)), map[string]int{}
		for i := range sets {
			sets[i] = Edit(keyspace.Value{}, nil, seed)
			prefix := []string{"", "", "", "m"}[random.IntN(4)]
			for range []int{0, 10, 100, 2000}[random.IntN(4)] {
				if member := prefix + strconv.Itoa(random.IntN(700)); sets[i].Add([]byte(member)) {
					holders[member]++
				}
			}
		}
		expect := func(name string, operation func(*Set, []Set), keeps func(member string) bool) {
			var want []string
			for member := range holders {
				if keeps(member) {
					want = append(want, member)
				}
			}
			result := Edit(keyspace.Value{}, nil, seed)
			operation(&result, slices.Clone(sets))
			if got := sorted(collect(result.All())); !slices.Equal(got, sorted(want)) {
				t.Fatalf("%s = %q, want %q", name, got, sorted(want))
			}
		}
		expect("union", (*Set).AddUnion, func(string) bool { return true })
		expect("intersection", (*Set).AddIntersection, func(m string) bool { return holders[m] == len(sets) })
		expect("difference", (*Set).AddDifference, func(m string) bool { return holders[m] == 1 && sets[0].Has([]byte(m)) })
	}
}

func TestDecoderRefusesDamage(t *testing.T) {
	for _, piece := range []string{"", "\x02a", "\x01a\x01a"} {
		decoder := NewDecoder(seed)
		err := decoder.Add([]byte(piece))
		if err == nil {
			_, err = decoder.Finish()
		}
		if err == nil {
			t.Errorf("accepted %q", piece)
		}
	}
}
