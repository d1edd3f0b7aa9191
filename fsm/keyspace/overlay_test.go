package keyspace

import (
	"bytes"
	"errors"
	"testing"
)

func TestOverlaysAnswerAsTheStoreWould(t *testing.T) {
	for seed := range uint64(20) {
		s := newFixture(t).store
		w := newWorkload(t, seed, s, "key:", 60)
		w.run(300)
		base, lower := w.model.clone(), NewOverlay(s)
		upper := NewOverlay(lower)
		w.gate.Bind(upper, false)
		w.rearrangeOdds = 40
		for range 30 {
			before := w.model.clone()
			w.now += 500
			w.run(w.IntN(30))
			w.model.mustMatch(t, upper)
			if w.IntN(3) == 0 {
				w.model = before
				upper.Reset(lower)
			} else {
				upper.Fold()
			}
			w.model.mustMatch(t, lower)
		}
		base.mustMatch(t, s)
	}
}

// storeSource fetches keys as another shard would.
type storeSource struct {
	gate Gate
	err  error
}

func (s *storeSource) Fetch(db int, key []byte) (Entry, error) {
	s.gate.Begin(db, 1)
	e, err := testConfig().Import(Export(nil, s.gate.Peek(key)))
	return e, errors.Join(err, s.err)
}

func TestChangesBringTheSourceUpToDate(t *testing.T) {
	f, source := newFixture(t), new(storeSource)
	source.gate.Bind(f.store, true)
	w := newWorkload(t, 1, f.store, "key:", 200)
	w.run(500)
	o := NewSourceOverlay(testConfig(), source)
	w.gate.Bind(o, false)
	w.run(500)
	if o.Err() != nil {
		t.Fatal(o.Err())
	}
	for change := range o.Changes() {
		if f.Begin(change.DB, 1); change.Exists() {
			f.Replace(change.Key, change.Value, change.Deadline)
		} else {
			f.Remove(change.Key)
		}
	}
	w.model.mustMatch(t, f.store)

	if w.gate.Len(); !errors.Is(o.Err(), ErrWholeKeyspace) {
		t.Errorf("counting keys: %v", o.Err())
	}
	o.ClearErr()
	source.err = errors.New("unreachable")
	if w.gate.Peek([]byte("new")); !errors.Is(o.Err(), source.err) {
		t.Errorf("a failed fetch: %v", o.Err())
	}
}

func TestARefusedKeyFailsOnlyTheUpperOverlay(t *testing.T) {
	f, errLocked := newFixture(t), errors.New("locked")
	lower := NewOverlay(f.store)
	lower.Admit = func(db int, key []byte) error {
		if db == 1 && bytes.Equal(key, []byte("locked")) {
			return errLocked
		}
		return nil
	}
	upper := NewOverlay(lower)
	f.Bind(upper, false)
	f.Replace([]byte("locked"), text(1), 0)
	f.Swap(0, 1)
	upper.Fold()
	// Database 0 is now the store's database 1.
	if f.Replace([]byte("locked"), text(2), 0); !errors.Is(upper.Err(), errLocked) {
		t.Fatalf("got %v", upper.Err())
	}
	upper.ClearErr()
	upper.Reset(lower)
	model{{}, {"locked": {Type: String, content: "\x00"}}, {}}.mustMatch(t, upper)
}
