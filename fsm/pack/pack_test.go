package pack

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestEditsMatchASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	lengths := []int{0, 1, 1, 5, 127, 128, 300, 16383, 16384}
	var seq Seq
	var model [][]byte
	for step := range 3000 {
		element := bytes.Repeat([]byte{byte(random.IntN(256))}, lengths[random.IntN(len(lengths))])
		i := random.IntN(len(model) + 1)
		offset := seq.Skip(0, i)
		switch op := random.IntN(4); {
		case op == 0:
			seq, model = seq.Append(element), append(model, element)
		case op == 1:
			seq, model = seq.Insert(offset, element, nil), slices.Insert(model, i, element, nil)
		case op == 2 && i < len(model):
			seq, model[i] = seq.Replace(offset, element), element
		default:
			seq, model = seq.Delete(offset, 4), slices.Delete(model, i, min(i+4, len(model)))
		}
		if !slices.EqualFunc(slices.Collect(seq.All()), model, bytes.Equal) {
			t.Fatalf("step %d: the elements differ", step)
		}
		if count, ok := Check(seq); !ok || count != len(model) || seq.Count() != count {
			t.Fatalf("step %d: Check = %d, %v and Count = %d, want %d", step, count, ok, seq.Count(), len(model))
		}
	}
}

func TestStride(t *testing.T) {
	seq := Seq(nil).Append([]byte("a"), []byte("b"), []byte("b"), []byte("c"))
	for key, want := range map[string]int{"a": 0, "b": 4, "c": -1, "": -1} {
		if got := seq.Find([]byte(key), 2); got != want {
			t.Errorf("Find(%q) = %d, want %d", key, got, want)
		}
	}

}

func TestCheckRefusesDamage(t *testing.T) {
	for _, data := range []string{"\x02a", "\x80", "\x81\x00a", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"} {
		if _, ok := Check([]byte(data)); ok {
			t.Errorf("Check accepted %q", data)
		}
	}
}

func TestNoAllocation(t *testing.T) {
	seq, element := make(Seq, 0, 64), []byte("element")
	allocations := testing.AllocsPerRun(10, func() {
		seq = seq[:0].Append(element, element).Insert(0, element).Replace(0, element[:2]).Delete(0, 1)
		for got := range seq.All() {
			if !bytes.Equal(got, element) {
				t.Fatal("wrong element")
			}
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
