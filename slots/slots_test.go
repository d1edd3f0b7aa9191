package slots

import (
	"slices"
	"testing"
)

// The expected slots are a real Redis's answers to CLUSTER KEYSLOT.
func TestOfAgreesWithRedis(t *testing.T) {
	for key, want := range map[string]Slot{
		"":                                     0,
		"foo":                                  12182,
		"123456789":                            12739,
		"a key longer than two steps of eight": 3697,
		"{user:1}:cart":                        10778,
		"user:1":                               10778,
		"a{}b{c}":                              7353,
		"a{{b}}c":                              6215,
		"a{b}{c}":                              3300,
		"open{only":                            6317,
		"}x{y":                                 12615,
	} {
		if got := Of([]byte(key)); got != want {
			t.Errorf("Of(%q) = %d, want %d", key, got, want)
		}
	}
}

func TestSplitGivesEverySlotOneOwner(t *testing.T) {
	for _, n := range []int{1, 3, 7, 200} {
		owned := map[Shard][]Range{}
		var want []Shard
		for i, r := range Split(n) {
			if size := SetOf(r).Len(); size != r.Len() || size < Count/n || size > Count/n+1 {
				t.Errorf("range %v of %d holds %d slots", r, n, size)
			}
			owned[Shard(i+1)] = []Range{r}
			want = append(want, Shard(i+1))
		}
		m, err := NewMap(1, owned)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(m.Shards(), want) || m.Owner(Count-1) != Shard(n) {
			t.Errorf("%d shards: got %v", n, m.Shards())
		}
	}
}

func TestNewMapRefusesGapsAndOverlaps(t *testing.T) {
	for name, owned := range map[string]map[Shard][]Range{
		"gap":      {1: {{0, 10}}, 2: {{12, Count - 1}}},
		"overlap":  {1: {{0, 10}}, 2: {{10, Count - 1}}},
		"too high": {1: {{0, Count}}},
	} {
		if _, err := NewMap(1, owned); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
