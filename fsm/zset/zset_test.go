package zset

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/pack"
)

const testSeed = 7

// stored is a set between commands, and what it should hold.
type stored struct {
	value keyspace.Value
	model map[string]float64
}

func (s *stored) sorted() (members []Scored) {
	for member, score := range s.model {
		members = append(members, Scored{[]byte(member), score})
	}
	Sort(members)
	return members
}

func randomScore(random *rand.Rand) float64 {
	return []float64{float64(random.IntN(20) - 10), random.NormFloat64(), float64(random.Int64() >> random.IntN(63)),
		math.Inf(random.IntN(2) - 1)}[random.IntN(4)]
}

func (s *stored) change(t *testing.T, random *rand.Rand, names int) {
	z := Edit(s.value, nil, testSeed)
	name := fmt.Sprint(random.IntN(names))
	if names > maxPackedLen && len(name) == 1 {
		name = strings.Repeat(name, 300)
	}
	_, existed := s.model[name]
	switch roll := random.IntN(1000); {
	case roll < 750:
		if s.model[name] = randomScore(random); z.Put([]byte(name), s.model[name]) == existed {
			t.Fatalf("Put of %q misreports that it was there", name)
		}
	case roll < 999:
		if delete(s.model, name); z.Remove([]byte(name)) != existed {
			t.Fatalf("Remove of %q misreports that it was there", name)
		}
	default:
		from := random.IntN(z.Len()/2 + 1)
		to := from + random.IntN(z.Len()-from+1)
		z.Delete(from, to)
		for _, m := range s.sorted()[from:to] {
			delete(s.model, string(m.Member))
		}
	}
	s.value = z.Value()
}

func (s *stored) verify(t *testing.T, random *rand.Rand) {
	t.Helper()
	z, want := Open(s.value), s.sorted()
	scanned := map[string]float64{}
	for cursor, first := uint64(0), true; first || cursor != 0; first = false {
		cursor = z.Scan(cursor, 50, func(member []byte, score float64) { scanned[string(member)] = score })
	}
	if z.Len() != len(want) || !maps.Equal(scanned, s.model) {
		t.Fatalf("%d members, %d scanned, want %d", z.Len(), len(scanned), len(want))
	}
	low, high := ScoreBound{randomScore(random), random.IntN(2) == 0}, ScoreBound{randomScore(random), random.IntN(2) == 0}
	from, to := z.ScoreRanks(low, high)
	for rank, m := range want {
		member, score := z.At(rank)
		found, _ := z.Score(m.Member)
		if !bytes.Equal(member, m.Member) || score != m.Score || found != score || z.Rank(member, score) != rank {
			t.Fatalf("rank %d holds %q at %v, want %q at %v", rank, member, score, m.Member, m.Score)
		}
		inside := (score > low.Score || (score == low.Score && !low.Exclusive)) &&
			(score < high.Score || (score == high.Score && !high.Exclusive))
		if inside != (from <= rank && rank < to) {
			t.Fatalf("%v to %v gives ranks %d to %d, and rank %d has %v", low, high, from, to, rank, score)
		}
	}
}

func decoded(t *testing.T, o keyspace.Object) keyspace.Value {
	t.Helper()
	decoder := Codec().NewDecoder(testSeed)
	if err := o.Encode(decoder.Add); err != nil {
		t.Fatal(err)
	}
	o, err := decoder.Finish()
	if err != nil {
		t.Fatal(err)
	}
	return keyspace.Value{Object: o}
}

func TestSetsAndCopiesFollowTheirModels(t *testing.T) {
	for _, names := range []int{100, 200, 5000} {
		random := rand.New(rand.NewPCG(uint64(names), 1))
		all := []*stored{{model: map[string]float64{}}}
		for step := range 20_000 {
			s := all[random.IntN(len(all))*(step%2)]
			s.change(t, random, names)
			if step%500 == 0 {
				s.verify(t, random)
			}
			if o := s.value.Object; o != nil && step%4000 == 0 {
				all = append(all, &stored{keyspace.Value{Object: o.Clone()}, maps.Clone(s.model)}, &stored{decoded(t, o), maps.Clone(s.model)})
			}
		}
		for _, s := range all {
			s.verify(t, random)
		}
		if large := all[0].value.Object != nil; large != (names > maxPackedLen) {
			t.Errorf("with %d names, large is %v", names, large)
		}
	}
}

// A replica restored from a snapshot has a tree of another shape, and must pick
// the same members even where a range of names makes no sense.
func TestLexRanksDoNotDependOnShape(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 1))
	grown := Edit(keyspace.Value{}, nil, testSeed)
	for i := range 3000 {
		grown.Insert(fmt.Append(nil, i), randomScore(random))
	}
	restored := Open(decoded(t, grown.large))
	for i := range 1000 {
		low, high := LexBound{Member: fmt.Append(nil, i)}, LexBound{Member: fmt.Append(nil, random.IntN(3000))}
		from, to := grown.LexRanks(low, high, false)
		if otherFrom, otherTo := restored.LexRanks(low, high, false); from != otherFrom || to != otherTo {
			t.Fatalf("ranks %d to %d, and %d to %d once restored", from, to, otherFrom, otherTo)
		}
	}
}

func TestScoresKeepTheirBits(t *testing.T) {
	for score, size := range map[float64]int{31: 1, -32: 1, 4095: 2, 1.8e12: 7, 1<<53 - 1: 8, 1 << 53: 9, 0.1: 9,
		math.Copysign(0, -1): 9, math.Inf(-1): 9} {
		entry := append(appendScore(nil, score), 'm')
		member, got := split(entry)
		if math.Float64bits(got) != math.Float64bits(score) || string(member) != "m" || len(entry) != size+1 || !wellFormed(entry) {
			t.Errorf("%v is stored as %x and read as %v", score, entry, got)
		}
	}
}

func TestDecoderRefusesBadInput(t *testing.T) {
	entry := func(score float64, member string) []byte { return append(appendScore(nil, score), member...) }
	for name, piece := range map[string]pack.Seq{
		"cut piece":    {5, 0},
		"no score":     {0},
		"cut score":    {2, fullScore, 0},
		"padded score": {2, 0x80, 0},
		"not a number": pack.Seq{}.Append(entry(math.NaN(), "a")),
		"out of order": pack.Seq{}.Append(entry(2, "a"), entry(1, "b")),
		"member twice": pack.Seq{}.Append(entry(1, "a"), entry(2, "a")),
	} {
		if Codec().NewDecoder(testSeed).Add(piece) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
