package list

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// stored is a list between commands, and what it should hold.
type stored struct {
	value keyspace.Value
	model [][]byte
}

func (s *stored) change(t *testing.T, random *rand.Rand, scratch []byte, growing bool) {
	l, n := Edit(s.value, scratch), len(s.model)
	element := bytes.Repeat([]byte{byte(random.IntN(30))}, []int{0, 1, 1, 1, 1, 1, 20, 20, 20, 700}[random.IntN(10)])
	switch roll := random.IntN(100); {
	case n == 0 || roll < 30 || (growing && roll < 80):
		index := []int{0, n, random.IntN(n + 1)}[random.IntN(3)]
		l.Insert(index, element)
		s.model = slices.Insert(s.model, index, element)
	case roll%3 == 0:
		index := random.IntN(n)
		l.Set(index, element)
		s.model[index] = element
	case roll%3 == 1:
		from := random.IntN(n)
		to := min(n, from+random.IntN(8))
		l.Delete(from, to)
		s.model = slices.Delete(s.model, from, to)
	default:
		limit, reverse := 1+random.IntN(5), random.IntN(2) == 0
		if got, want := l.Remove(element, limit, reverse), s.remove(element, limit, reverse); got != want {
			t.Fatalf("removed %d, want %d", got, want)
		}
	}
	if s.value = (keyspace.Value{}); l.Len() > 0 {
		s.value = l.Value()
		s.value.Packed = bytes.Clone(s.value.Packed)
	}
}

func (s *stored) remove(want []byte, limit int, reverse bool) (removed int) {
	if reverse {
		slices.Reverse(s.model)
		defer func() { slices.Reverse(s.model) }()
	}
	s.model = slices.DeleteFunc(s.model, func(element []byte) bool {
		if removed == limit || !bytes.Equal(element, want) {
			return false
		}
		removed++
		return true
	})
	return removed
}

func (s *stored) verify(t *testing.T) {
	t.Helper()
	if l := Open(s.value); !slices.EqualFunc(slices.Collect(l.All()), s.model, bytes.Equal) {
		t.Fatalf("a list of %d differs from its model of %d", l.Len(), len(s.model))
	}
}

func decoded(t *testing.T, o keyspace.Object) keyspace.Object {
	t.Helper()
	decoder := Codec().NewDecoder(0)
	if err := o.Encode(decoder.Add); err != nil {
		t.Fatal(err)
	}
	o, err := decoder.Finish()
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestListFollowsItsModelThroughBothForms(t *testing.T) {
	random, scratch := rand.New(rand.NewPCG(1, 1)), make([]byte, 0, 2*maxPackedBytes)
	var s stored
	var copies []stored
	formChanges := 0
	for step := range 20_000 {
		wasLarge := s.value.Object != nil
		s.change(t, random, scratch, step%4000 < 2500)
		s.verify(t)
		if wasLarge != (s.value.Object != nil) {
			formChanges++
		}
		if o := s.value.Object; o != nil && step%200 == 0 {
			copies = append(copies, stored{keyspace.Value{Object: o.Clone()}, slices.Clone(s.model)},
				stored{keyspace.Value{Object: decoded(t, o)}, slices.Clone(s.model)})
		}
	}
	for _, c := range copies {
		c.verify(t)
	}
	if formChanges < 6 {
		t.Errorf("the form changed only %d times", formChanges)
	}
}

func TestDecoderRefusesBadInput(t *testing.T) {
	decoder := Codec().NewDecoder(0)
	if decoder.Add([]byte{5, 'a'}) == nil {
		t.Error("a cut element was accepted")
	}
	if _, err := decoder.Finish(); err == nil {
		t.Error("an empty list was accepted")
	}
}
