package keyspace

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flotilla-cache/flotilla/slots"
)

// epoch is 2027-01-01.
const epoch = 1_798_761_600_000

// blob is the tests' Object, of type List. It is changed in place.
type blob struct{ data []byte }

func (b *blob) Clone() Object { return &blob{bytes.Clone(b.data)} }
func (b *blob) Size() int     { return len(b.data) }

func (b *blob) Encode(emit func([]byte) error) error {
	for piece := range slices.Chunk(b.data, 100) {
		if err := emit(piece); err != nil {
			return err
		}
	}
	return nil
}

func (b *blob) Add(piece []byte) error  { b.data = append(b.data, piece...); return nil }
func (b *blob) Finish() (Object, error) { return b, nil }

// A Hash of the tests starts with an inner deadline, which Purge clears.
func innerDeadline(v Value) int64 {
	if len(v.Packed) < 8 {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(v.Packed))
}

func testConfig() Config {
	return Config{Seed: 7, Codecs: &Codecs{
		List: {NewDecoder: func(uint64) Decoder { return new(blob) }},
		Hash: {NextDeadline: innerDeadline, Purge: func(g *Gate, key []byte, v Value) {
			clear(v.Packed[:8])
			g.Put(key, v)
		}},
	}}
}

func allSlots() *slots.Set { return slots.SetOf(slots.Split(1)...) }

// fixture is a store, and a gate on it in database 0.
type fixture struct {
	Gate
	store *Store
}

func newFixture(t testing.TB) *fixture { return fixtureOf(t, NewStore(testConfig(), allSlots())) }

func fixtureOf(t testing.TB, store *Store) *fixture {
	t.Cleanup(store.Close)
	f := &fixture{store: store}
	f.Bind(store, false)
	f.Begin(0, epoch)
	return f
}

func keyOf(prefix string, i int) []byte { return fmt.Appendf(nil, "%s%012d", prefix, i) }

func text(size int) Value { return Value{Type: String, Packed: make([]byte, size)} }

func (f *fixture) fill(prefix string, n, size int, deadline int64) {
	value := text(size)
	for i := range n {
		f.Replace(keyOf(prefix, i), value, deadline)
	}
}

func (f *fixture) settle() {
	for f.store.Maintain(10_000) {
		continue
	}
}

// fact is what a key holds, in a form that can be compared.
type fact struct {
	Type     Type
	content  string
	deadline int64
}

func factOf(e Entry) fact {
	if e.Object != nil {
		return fact{e.Type, string(e.Object.(*blob).data), e.Deadline}
	}
	return fact{e.Type, string(e.Packed), e.Deadline}
}

func (f fact) value() Value {
	if f.Type == List {
		return Value{Type: List, Object: &blob{[]byte(f.content)}}
	}
	return Value{Type: f.Type, Packed: []byte(f.content)}
}

// model is what a space should hold, in the three databases that tests use.
type model [3]map[string]fact

func newModel() model { return model{{}, {}, {}} }

func (m model) clone() model { return model{maps.Clone(m[0]), maps.Clone(m[1]), maps.Clone(m[2])} }

// lookup applies the key's deadlines and returns what is left.
func (m *model) lookup(db int, key []byte, now int64) fact {
	f := m[db][string(key)]
	switch {
	case passed(f.deadline, now):
		delete(m[db], string(key))
	case f.Type == Hash && passed(innerDeadline(f.value()), now):
		f.content = string(make([]byte, 8)) + f.content[8:]
		m[db][string(key)] = f
	}
	return m[db][string(key)]
}

func (m model) mustMatch(t testing.TB, space Space) {
	t.Helper()
	for db, want := range m {
		var last item
		n := 0
		space.walk(db, 0, func(it item) bool {
			if got := factOf(it.Entry); got != want[string(it.key)] || (n > 0 && compareItems(last, it) >= 0) {
				t.Fatalf("db %d: key %.40q, after %.40q, holds %.80v and not %.80v", db, it.key, last.key, got, want[string(it.key)])
			}
			last, n = it, n+1
			return true
		})
		if n != len(want) || space.count(db) != n {
			t.Fatalf("db %d: met %d keys and counted %d, of %d", db, n, space.count(db), len(want))
		}
	}
}

// workload makes random changes to a space and to its model.
type workload struct {
	testing.TB
	*rand.Rand
	gate  Gate
	model model
	now   int64
	// Keys are prefix and a number below keys.
	prefix string
	keys   int
	// Of a hundred steps, removals remove a key. One step in rearrangeOdds
	// flushes or swaps, unless that is 0.
	removals, rearrangeOdds int
}

func newWorkload(t testing.TB, seed uint64, space Space, prefix string, keys int) *workload {
	w := &workload{TB: t, Rand: rand.New(rand.NewPCG(seed, 0)), model: newModel(), now: epoch, prefix: prefix, keys: keys, removals: 15}
	w.gate.Bind(space, false)
	return w
}

func (w *workload) key() []byte {
	switch i := w.IntN(w.keys); {
	case i == 0:
		return nil
	case i%50 == 0: // Around the length at which the header no longer holds it.
		return append(keyOf(w.prefix, i), make([]byte, 40+i/50%20)...)
	default:
		return keyOf(w.prefix, i)
	}
}

func (w *workload) deadline() int64 {
	if w.IntN(4) > 0 {
		return 0
	}
	return w.now + w.Int64N(20_000)
}

func (w *workload) fact() fact {
	size := w.IntN(40)
	switch n := w.IntN(2000); {
	case n == 0:
		size = w.IntN(80_000)
	case n < 40:
		size = w.IntN(6000)
	}
	content := bytes.Repeat([]byte{byte(w.Uint32())}, size)
	f := fact{Type: []Type{String, String, List, Hash}[w.IntN(4)], deadline: w.deadline()}
	if f.Type == Hash {
		content = append(binary.LittleEndian.AppendUint64(nil, uint64(w.deadline())), content...)
	}
	f.content = string(content)
	return f
}

func (w *workload) run(steps int) {
	for range steps {
		w.step()
	}
}

func (w *workload) step() {
	w.now += w.Int64N(2)
	db, key, g := max(w.IntN(10)-7, 0), w.key(), &w.gate
	g.Begin(db, w.now)
	if w.rearrangeOdds > 0 && w.IntN(w.rearrangeOdds) == 0 {
		w.rearrange()
		return
	}
	want := w.model.lookup(db, key, w.now)
	if got := factOf(g.ReadAny(key)); got != want {
		w.Fatalf("db %d: key %.40q holds %.80v and not %.80v", db, key, got, want)
	}
	switch n := w.IntN(100); {
	case n < w.removals:
		if g.Remove(key) != (want.Type != None) {
			w.Fatalf("db %d: removing %.40q misreported", db, key)
		}
		delete(w.model[db], string(key))
		return
	case n%4 == 0 && want.content != "":
		want.content = w.editInPlace(key)
	case n%4 == 1 && want.Type != None:
		want.deadline = w.deadline()
		g.SetDeadline(key, want.deadline)
	default:
		want = w.fact()
		g.Replace(key, want.value(), want.deadline)
	}
	w.model[db][string(key)] = want
}

func (w *workload) editInPlace(key []byte) string {
	v := w.gate.EditAny(key).Value
	switch {
	case v.Object != nil:
		b := v.Object.(*blob)
		b.data[0]++
		b.data = append(b.data, 'x')
	case len(v.Packed) > 9: // What is put aliases the record that it replaces.
		v.Packed[8]++
		v.Packed = v.Packed[:len(v.Packed)-1]
	}
	content := factOf(Entry{Value: v}).content
	w.gate.Put(key, v)
	return content
}

func (w *workload) rearrange() {
	if a, b := w.IntN(3), w.IntN(3); a == b {
		w.gate.Flush(a)
		w.model[a] = map[string]fact{}
	} else {
		w.gate.Swap(a, b)
		w.model[a], w.model[b] = w.model[b], w.model[a]
	}
}

// mustBeSound checks the books and the bits that no reply shows.
func mustBeSound(t testing.TB, s *Store) {
	t.Helper()
	for db, d := range &s.dbs {
		if d == nil {
			continue
		}
		var expires, recordBytes, objectBytes, buckets, sampled int
		for p, ok := d.seek(0); ok; p, ok = d.after(&p) {
			if buckets++; p.timed()&^p.used() != 0 || (s.snapshot == nil && p.saved != 0) {
				t.Fatalf("db %d: stray bits in %+v", db, *p.bucket)
			}
			for used := p.used(); used != 0; used = used.rest() {
				it, r := d.itemAt(&p, used.first()), d.recordAt(p.bucket, used.first())
				next := d.cfg.nextDeadline(&it.Entry)
				if (next != 0) != (p.timed()>>used.first()&1 != 0) || d.bucketFor(it.pos) != p.bucket {
					t.Fatalf("db %d: key %.40q is misfiled", db, it.key)
				}
				if it.Deadline != 0 {
					expires++
				}
				recordBytes, objectBytes = recordBytes+len(r), objectBytes+d.bytesOf(r)-len(r)
			}
		}
		for place := range d.buckets.Places(bucketSize) {
			if ref, ok := d.buckets.AtPlace(place, bucketSize); ok {
				sampled += d.bucketAt(link(ref)).used().len()
			}
		}
		got := []int{d.expires, d.records.Used(), d.objectBytes, d.buckets.Used(), d.keys}
		if want := []int{expires, recordBytes, objectBytes, buckets * bucketSize, sampled}; !slices.Equal(got, want) {
			t.Fatalf("db %d: the books say %v, and a count %v", db, got, want)
		}
	}
}

// eachSpread runs a test with keys in all slots, and with all keys in one.
func eachSpread(t *testing.T, test func(t *testing.T, prefix string)) {
	t.Run("spread", func(t *testing.T) { test(t, "key:") })
	t.Run("one slot", func(t *testing.T) { test(t, "{t}:") })
}
