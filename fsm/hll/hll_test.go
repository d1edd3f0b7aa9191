package hll

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func filled(t testing.TB, from, to int) Sketch {
	s := New(nil)
	for i := from; i < to; i++ {
		var err error
		if s, err = s.Add([]byte(strconv.Itoa(i))); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestLayoutsAndUnionsAgree(t *testing.T) {
	for _, n := range []int{0, 1, 10, 1000, 2500, 200_000} {
		whole := filled(t, 0, n)
		count, err := whole.Count()
		if err != nil || math.Abs(float64(count)-float64(n)) > 0.03*float64(n) {
			t.Fatalf("%d elements count as %d, %v", n, count, err)
		}
		var u Union
		if u.Add(filled(t, 0, n/2)) != nil || u.Add(filled(t, n/3, n)) != nil {
			t.Fatal("a valid sketch was refused")
		}
		merged, _ := New(nil).Merge(&u)
		if got, _ := merged.Count(); got != count || u.Count() != count {
			t.Errorf("%d elements: whole %d, union %d, merged %d", n, count, u.Count(), got)
		}
		for i := range min(n, 3000) {
			if !merged.Covers([]byte(strconv.Itoa(i))) {
				t.Fatalf("%d of %d was lost", i, n)
			}
		}
	}
}

func TestDamageIsFoundAlikeAndNeverPanics(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	sound := []Sketch{filled(t, 0, 3), filled(t, 0, 1600), filled(t, 0, 5000)}
	for i := range 1500 {
		value := slices.Clone(sound[i%len(sound)])
		value[headerSize+random.IntN(len(value)-headerSize)] = byte(random.Uint32())
		if s, ok := Open(value[:len(value)-random.IntN(2)]); ok {
			checkSketch(t, s, []byte(strconv.Itoa(-i)))
		}
	}
}

func BenchmarkCovers(b *testing.B) {
	s, element := filled(b, 0, 100_000), []byte("visitor:1234567")
	for b.Loop() {
		s.Covers(element)
	}
}

func BenchmarkCount(b *testing.B) {
	s := filled(b, 0, 100_000)
	for b.Loop() {
		_, _ = s.Count()
	}
}

// FuzzSketch takes any string that a client could SET and then use as a sketch.
func FuzzSketch(f *testing.F) {
	for _, n := range []int{0, 3, 1600, 5000} {
		f.Add([]byte(filled(f, 0, n)), []byte("element"))
	}
	f.Add([]byte(append(filled(f, 0, 3), 0x7f, 0xff)), []byte{})
	f.Add([]byte(filled(f, 0, 0)[:headerSize+1]), []byte{})
	f.Fuzz(func(t *testing.T, value, element []byte) {
		if s, ok := Open(slices.Clone(value)); ok {
			checkSketch(t, s, element)
		}
	})
}

// checkSketch requires every operation to agree on whether s is sound.
func checkSketch(t *testing.T, s Sketch, element []byte) {
	var u Union
	s.markStale()
	count, err := s.Count()
	if unionErr := u.Add(s); (err == nil) != (unionErr == nil) || (err == nil && u.Count() != count) {
		t.Fatalf("alone %d, %v; in a union %d, %v", count, err, u.Count(), unionErr)
	}
	s.Covers(element)
	if grown, addErr := s.Add(element); err == nil && (addErr != nil || !grown.Covers(element)) {
		t.Fatalf("a countable sketch did not take an element: %v", addErr)
	}
}
