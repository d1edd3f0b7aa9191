package stream

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/rdb"
)

// twin is a stream with one group, beside a plain model of it. IDs are ms-0.
type twin struct {
	stream  *Stream
	entries map[uint64]string
	pending map[uint64]string
	random  *rand.Rand
}

func newTwin(seed uint64) *twin {
	w := &twin{New(), map[uint64]string{}, map[uint64]string{}, rand.New(rand.NewPCG(seed, 0))}
	w.stream.AddGroup("g", ID{}, 0)
	return w
}

func (w *twin) clone() *twin {
	return &twin{w.stream.Clone().(*Stream), maps.Clone(w.entries), maps.Clone(w.pending), rand.New(rand.NewPCG(w.random.Uint64(), 0))}
}

func (w *twin) add() {
	pairs := [][]byte{{'a' + byte(w.random.IntN(4)/3)}, fmt.Append(nil, w.random.Uint32(), strings.Repeat("x", w.random.IntN(90)))}
	id := ID{Ms: w.stream.Last.Ms + 1}
	w.stream.Add(id, pairs)
	w.entries[id.Ms] = fmt.Sprintf("%s", pairs)
}

func (w *twin) change() {
	s, consumer := w.stream, string(rune('a'+w.random.IntN(3)))
	id := ID{Ms: s.Last.Ms - w.random.Uint64N(min(s.Last.Ms, 1<<w.random.IntN(12))+1)}
	switch n := w.random.IntN(1000); {
	case n < 500:
		w.add()
	case n < 650:
		s.Delete(id)
		delete(w.entries, id.Ms)
	case n < 655:
		oldest, _ := s.Oldest()
		id.Ms = oldest.ID.Ms + w.random.Uint64N(80)
		s.Trim(Trim{MaxLen: math.MaxInt64, MinID: id})
		maps.DeleteFunc(w.entries, func(ms uint64, _ string) bool { return ms < id.Ms })
	case n < 900:
		g := s.EditGroup(s.Group([]byte("g")))
		g.See([]byte(consumer), 1)
		g.SetPending(Pending{ID: id, Consumer: consumer})
		w.pending[id.Ms] = consumer
	case n < 999:
		s.EditGroup(s.Group([]byte("g"))).Acknowledge(id)
		delete(w.pending, id.Ms)
	default:
		g := s.EditGroup(s.Group([]byte("g")))
		g.See([]byte(consumer), 1)
		g.RemoveConsumer(consumer)
		maps.DeleteFunc(w.pending, func(_ uint64, owner string) bool { return owner == consumer })
	}
}

func (w *twin) check(t *testing.T, s *Stream) {
	forward := slices.Collect(s.Range(ID{}, MaxID(), false))
	backward := slices.Collect(s.Range(ID{}, MaxID(), true))
	entries, pending, owned := map[uint64]string{}, map[uint64]string{}, map[uint64]string{}
	for i, e := range forward {
		entries[e.ID.Ms] = fmt.Sprintf("%s", slices.Collect(e.Texts))
		if _, found := s.Get(e.ID); !found || backward[len(forward)-1-i].ID != e.ID {
			t.Errorf("entry %v is misplaced", e.ID)
		}
	}
	ordered := slices.IsSortedFunc(forward, func(a, b Entry) int { return cmp.Compare(a.ID.Ms, b.ID.Ms) })
	if !ordered || !maps.Equal(entries, w.entries) || s.Len() != int64(len(entries)) {
		t.Errorf("%d entries, with a length of %d, differ from the model's %d", len(entries), s.Len(), len(w.entries))
	}
	g, counted := s.Group([]byte("g")), 0
	for p := range g.Pending(ID{}, MaxID()) {
		pending[p.ID.Ms] = p.Consumer
	}
	for c := range g.Consumers {
		counted += c.Pending
		for p := range g.PendingFor(c.Name, ID{}, MaxID()) {
			owned[p.ID.Ms] = c.Name
		}
	}
	if !maps.Equal(pending, w.pending) || !maps.Equal(owned, w.pending) || counted != len(pending) {
		t.Errorf("%d pending, %d owned and %d counted differ from the model's %d", len(pending), len(owned), counted, len(w.pending))
	}
}

func TestClonesChangeIndependently(t *testing.T) {
	twins := []*twin{newTwin(1), nil, nil}
	for round := range 40 {
		twins[0] = cmp.Or(twins[round%3], twins[0])
		twins[1], twins[2] = twins[0].clone(), twins[0].clone()
		var running sync.WaitGroup
		for _, w := range twins {
			running.Go(func() {
				for range 200 {
					w.change()
				}
				w.check(t, w.stream)
			})
		}
		running.Wait()
	}
}

func pieces(s *Stream) (all [][]byte) {
	_ = s.Encode(func(piece []byte) error {
		all = append(all, bytes.Clone(piece))
		return nil
	})
	return all
}

func decode(pieces [][]byte) (*Stream, error) {
	d := Codec().NewDecoder(0)
	for _, piece := range pieces {
		if err := d.Add(piece); err != nil {
			return nil, err
		}
	}
	object, err := d.Finish()
	s, _ := object.(*Stream)
	return s, err
}

func TestEncodingsKeepEverything(t *testing.T) {
	w := newTwin(2)
	for range 12_000 {
		w.change()
	}
	encoded := pieces(w.stream)
	decoded, err := decode(encoded)
	if err != nil || len(encoded) < 2 {
		t.Fatalf("%d pieces: %v", len(encoded), err)
	}
	w.check(t, decoded)
	if !slices.EqualFunc(pieces(decoded), encoded, bytes.Equal) || decoded.Size() != w.stream.Size() {
		t.Errorf("decoding changed the encoding, or the size from %d to %d", w.stream.Size(), decoded.Size())
	}

	d, _, err := rdb.Open(w.stream.RDB().Payload())
	if err != nil {
		t.Fatal(err)
	}
	valueType, _ := d.Next()
	restored := FromRDB(d, valueType)
	if d.Err() != nil {
		t.Fatal(d.Err())
	}
	w.check(t, restored)
}

func TestDamagedEncodingIsRefusedOrUsable(t *testing.T) {
	w := newTwin(3)
	for range 40 {
		w.change()
	}
	sound, refused := pieces(w.stream)[0], 0
	for range 3000 {
		piece := bytes.Clone(sound)
		piece[w.random.IntN(len(piece))] = byte(w.random.Uint32())
		s, err := decode([][]byte{piece})
		if err != nil {
			refused++
		} else if s.RDB().Payload(); s.Trim(Trim{}) == 0 || s.Len() != 0 {
			t.Fatalf("%q decoded to a stream that cannot be emptied", piece)
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func BenchmarkAddAndTrim(b *testing.B) {
	s, pairs := New(), [][]byte{[]byte("sensor"), []byte("1234"), []byte("temperature"), []byte("19.8")}
	b.ReportAllocs()
	for b.Loop() {
		s.Add(ID{Ms: s.Last.Ms + 1}, pairs)
		s.Trim(Trim{MaxLen: 100_000})
	}
}
