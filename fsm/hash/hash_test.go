package hash

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/pack"
)

const seed = 7

type modelField struct {
	value    string
	deadline int64
	// born orders the fields by insertion.
	born int
}

type model map[string]modelField

func (m model) check(t *testing.T, v keyspace.Value) {
	t.Helper()
	h, rank, lastBorn := Open(v), 0, -1
	var next int64
	for field, value := range h.All() {
		want, ok := m[string(field)]
		got, _ := h.Get(field)
		deadline, _ := h.Deadline(field)
		ranked, _ := h.At(rank)
		if !ok || string(value) != want.value || !bytes.Equal(got, value) || deadline != want.deadline || !bytes.Equal(ranked, field) {
			t.Fatalf("field %q of rank %d is %q until %d, want %+v", field, rank, value, deadline, want)
		}
		if v.Object == nil && want.born <= lastBorn {
			t.Fatalf("field %q is out of order", field)
		}
		if deadline != 0 && (next == 0 || deadline < next) {
			next = deadline
		}
		rank, lastBorn = rank+1, want.born
	}
	if rank != len(m) || h.Len() != len(m) || NextDeadline(v) != next {
		t.Fatalf("%d fields, Len %d and next deadline %d, want %d and %d", rank, h.Len(), NextDeadline(v), len(m), next)
	}
	if len(v.Packed) > maxPackedBytes {
		t.Fatalf("%d packed bytes", len(v.Packed))
	}
}

// step makes one random change to both h and m.
func (m model) step(t *testing.T, h *Hash, random *rand.Rand, now, fields, longest int) {
	t.Helper()
	field := strconv.Itoa(random.IntN(fields))
	old, exists := m[field]
	switch op := random.IntN(100); {
	case op < 55:
		set := h.Update
		if op < 35 {
			set, old.deadline = h.Set, 0
		}
		if old.value = strings.Repeat("v", random.IntN(longest)); !exists {
			old.born = now
		}
		if m[field] = old; set([]byte(field), []byte(old.value)) == exists {
			t.Fatalf("setting %q gave %v", field, exists)
		}
	case op < 65:
		if delete(m, field); h.Delete([]byte(field)) != exists {
			t.Fatalf("Delete(%q) = %v", field, !exists)
		}
	case op < 98 && exists:
		if old.deadline = int64((now/100 + 1 + random.IntN(20)) * 100); op > 90 {
			old.deadline = 0
		}
		m[field] = old
		h.SetDeadline([]byte(field), old.deadline)
	case op >= 98:
		h.Purge(int64(now))
		maps.DeleteFunc(m, func(_ string, f modelField) bool { return f.deadline != 0 && f.deadline < int64(now) })
	}
}

func encode(t *testing.T, object keyspace.Object) (whole []byte, decoded keyspace.Object) {
	t.Helper()
	decoder := NewDecoder(seed)
	err := object.Encode(func(piece []byte) error {
		if whole = append(whole, piece...); len(piece) > 70<<10 {
			t.Errorf("a piece of %d bytes", len(piece))
		}
		return decoder.Add(piece)
	})
	if err != nil {
		t.Fatal(err)
	}
	if decoded, err = decoder.Finish(); err != nil {
		t.Fatal(err)
	}
	return whole, decoded
}

func TestHashMatchesAModel(t *testing.T) {
	for name, size := range map[string]struct {
		fields, longest int
		large           bool
	}{
		"small":       {20, 200, false},
		"many fields": {2000, 8, true},
		"long values": {400, 1500, true},
		"near limit":  {200, 300, true},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			var v, clone keyspace.Value
			m, cloneModel := model{}, model{}
			for now := range 6000 {
				h := Edit(v, nil, seed)
				m.step(t, &h, random, now, size.fields, size.longest)
				if v = h.Value(); now%97 != 0 {
					continue
				}
				m.check(t, v)
				cloneModel.check(t, clone)
				if v.Object != nil {
					clone, cloneModel = keyspace.Value{Type: keyspace.Hash, Object: v.Object.Clone()}, maps.Clone(m)
					before, decoded := encode(t, v.Object)
					if after, _ := encode(t, decoded); !bytes.Equal(before, after) {
						t.Fatal("the encoding depends on history")
					}
					m.check(t, keyspace.Value{Type: keyspace.Hash, Object: decoded})
				}
			}
			if large := v.Object != nil; large != size.large {
				t.Errorf("large = %v", large)
			}
		})
	}
}

func TestPurgeKeepsADeadlineOfNow(t *testing.T) {
	for _, fields := range []int{2, 2 * maxPackedFields} {
		h := Edit(keyspace.Value{}, nil, seed)
		for i := range fields {
			field := []byte(strconv.Itoa(i))
			h.Set(field, nil)
			h.SetDeadline(field, int64(10+i%2))
		}
		var left []int
		for now := range int64(3) {
			h.Purge(10 + now)
			left = append(left, h.Len())
		}
		if !slices.Equal(left, []int{fields, fields / 2, 0}) {
			t.Errorf("of %d fields, these were left: %v", fields, left)
		}
	}
}

func TestDecoderRefusesDamage(t *testing.T) {
	entry := pack.Seq(nil).Append([]byte("f"), []byte("v"), nil)
	for name, piece := range map[string][]byte{
		"empty":             nil,
		"cut":               entry[:len(entry)-1],
		"repeated":          slices.Concat(entry, entry),
		"short deadline":    pack.Seq(nil).Append(nil, nil, []byte("1")),
		"negative deadline": pack.Seq(nil).Append(nil, nil, appendDeadline(nil, -1)),
	} {
		decoder := NewDecoder(seed)
		err := decoder.Add(piece)
		if err == nil {
			_, err = decoder.Finish()
		}
		if err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
