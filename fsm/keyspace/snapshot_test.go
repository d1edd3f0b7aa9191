package keyspace

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// between is a lock that lets a test act between a snapshot's steps.
type between func()

func (between) Lock()     {}
func (b between) Unlock() { b() }

func beginSnapshot(t testing.TB, s *Store, lock sync.Locker) *Snapshot {
	t.Helper()
	snapshot, err := s.BeginSnapshot(lock)
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func streamOf(t testing.TB, snapshot *Snapshot) []byte {
	t.Helper()
	defer snapshot.Close()
	var out bytes.Buffer
	if err := snapshot.Stream(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func snapshotOf(t testing.TB, s *Store) []byte {
	return streamOf(t, beginSnapshot(t, s, new(sync.Mutex)))
}

func load(t testing.TB, stream []byte, now int64) *fixture {
	t.Helper()
	in := bytes.NewBuffer(append(stream[:len(stream):len(stream)], "rest"...))
	store, err := Load(testConfig(), allSlots(), in, now)
	if err != nil || in.String() != "rest" {
		t.Fatalf("%v, leaving %.20q", err, in)
	}
	f := fixtureOf(t, store)
	f.Begin(0, now)
	return f
}

func TestASnapshotIgnoresLaterWrites(t *testing.T) {
	eachSpread(t, func(t *testing.T, prefix string) {
		s := newFixture(t).store
		w := newWorkload(t, 4, s, prefix, 12_000)
		for round := range 4 {
			w.removals, w.rearrangeOdds = 0, 0
			w.run(15_000)
			want, digest := w.model.clone(), s.Digest()
			// Buckets split, merge and move under the cursor.
			w.removals, w.rearrangeOdds = round%2*95, round/2*3000
			snapshot := beginSnapshot(t, s, between(func() {
				w.run(300)
				s.Maintain(2000)
			}))
			w.run(1000)
			loaded := load(t, streamOf(t, snapshot), w.now).store
			want.mustMatch(t, loaded)
			mustBeSound(t, loaded)
			if loaded.Digest() != digest || s.Digest() == digest {
				t.Fatal("digests do not follow the content")
			}
			w.model.mustMatch(t, s)
			mustBeSound(t, s)
		}
	})
}

func TestASnapshotStreamsBesideAWriter(t *testing.T) {
	s := newFixture(t).store
	w := newWorkload(t, 5, s, "key:", 10_000)
	w.run(20_000)
	var lock sync.RWMutex
	want, snapshot, done := w.model.clone(), beginSnapshot(t, s, lock.RLocker()), make(chan error)
	var out bytes.Buffer
	go func() {
		defer close(done)
		defer snapshot.Close()
		done <- snapshot.Stream(&out)
	}()
	for range 200 {
		lock.Lock()
		w.run(50)
		lock.Unlock()
	}
	if err := errors.Join(<-done, <-done); err != nil {
		t.Fatal(err)
	}
	want.mustMatch(t, load(t, out.Bytes(), w.now).store)
}

func TestWritersThatOutrunASnapshotKeepItsBacklogSmall(t *testing.T) {
	f, steps := newFixture(t), 0
	f.fill("key:", 8000, 1000, 0)
	digest := f.store.Digest()
	var snapshot *Snapshot
	snapshot = beginSnapshot(t, f.store, between(func() {
		if steps++; steps == 3 {
			if f.fill("key:", 8000, 10, 0); len(snapshot.backlog) > maxBacklog {
				t.Errorf("%d bytes wait", len(snapshot.backlog))
			}
		}
	}))
	if load(t, streamOf(t, snapshot), epoch).store.Digest() != digest {
		t.Error("the snapshot differs")
	}
}

func TestASlowSnapshotHoldsFewObjectsThatWereRemoved(t *testing.T) {
	const keys, size = 400, 50_000
	f, steps := newFixture(t), 0
	fill := func() {
		for i := range keys {
			f.Replace(keyOf("key:", i), fact{Type: List, content: strings.Repeat(strconv.Itoa(steps), size)}.value(), 0)
		}
	}
	fill()
	digest := f.store.Digest()
	var snapshot *Snapshot
	snapshot = beginSnapshot(t, f.store, between(func() {
		switch steps++; steps {
		case 3:
			for i := range keys {
				f.Remove(keyOf("key:", i))
			}
		case 5:
			if fill(); len(snapshot.objects)+len(snapshot.dropped) > 2 {
				t.Errorf("%d and %d objects wait", len(snapshot.objects), len(snapshot.dropped))
			}
		}
	}))
	if load(t, streamOf(t, snapshot), epoch).store.Digest() != digest || steps < 5 {
		t.Errorf("the snapshot differs, after %d steps", steps)
	}
}

// fullDisk takes so many bytes.
type fullDisk int

func (d *fullDisk) Write(data []byte) (int, error) {
	if *d -= fullDisk(len(data)); *d < 0 {
		return 0, io.ErrShortWrite
	}
	return len(data), nil
}

func TestAFailedSnapshotLeavesNoTrace(t *testing.T) {
	s := newFixture(t).store
	w := newWorkload(t, 6, s, "key:", 10_000)
	w.run(20_000)
	snapshot, disk := beginSnapshot(t, s, between(func() { w.run(200) })), fullDisk(200_000)
	if _, err := s.BeginSnapshot(new(sync.Mutex)); !errors.Is(err, ErrSnapshotRunning) {
		t.Errorf("a second snapshot: %v", err)
	}
	if err := snapshot.Stream(&disk); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("streaming: %v", err)
	}
	snapshot.Close()
	mustBeSound(t, s)
	w.model.mustMatch(t, load(t, snapshotOf(t, s), w.now).store)
}

func TestClosingTheStoreFailsItsSnapshot(t *testing.T) {
	f := newFixture(t)
	f.fill("key:", 10_000, 1, 0)
	snapshot := beginSnapshot(t, f.store, between(f.store.Close))
	defer snapshot.Close()
	if err := snapshot.Stream(io.Discard); !errors.Is(err, ErrSnapshotClosed) {
		t.Errorf("streaming: %v", err)
	}
}

func smallSnapshot(t testing.TB) []byte {
	f := newFixture(t)
	f.Replace([]byte("text"), text(20), epoch)
	f.Replace([]byte("object"), fact{Type: List, content: string(make([]byte, 150))}.value(), 0)
	f.Replace([]byte("fields"), Value{Type: Hash, Packed: []byte("12345678")}, 0)
	return snapshotOf(t, f.store)
}

func TestLoadRefusesDamage(t *testing.T) {
	const start, endSize = 9, frameHeadSize + 1
	good := smallSnapshot(t)
	head, end := good[:len(good)-endSize:len(good)-endSize], good[len(good)-endSize:]
	with := func(frames []byte) []byte { return append(append(head, frames...), end...) }
	damaged := map[string][]byte{
		"a later version":        append([]byte{snapshotVersion + 1}, good[1:]...),
		"every key twice":        with(head[start:]),
		"a key too many":         with(appendItemFrame(nil, packedFrame, 0, nil, &Entry{Value: text(1)}, 0)),
		"an unknown database":    with(appendItemFrame(nil, packedFrame, allDatabases, nil, &Entry{Value: text(1)}, 0)),
		"an unknown type":        with(appendItemFrame(nil, packedFrame, 0, nil, &Entry{Value: Value{Type: typeCount}}, 0)),
		"an unfinished object":   with(appendItemFrame(nil, objectFrame, 0, nil, &Entry{Value: fact{Type: List}.value()}, 0)),
		"a piece with no object": with(appendFrame(nil, pieceFrame, nil)),
		"a huge length":          with([]byte{packedFrame, 0xff, 0xff, 0xff, 0xff}),
	}
	for n := range good {
		damaged[string(keyOf("cut at ", n))] = good[:n]
	}
	for name, stream := range damaged {
		if _, err := Load(testConfig(), allSlots(), bytes.NewReader(stream), epoch); err == nil {
			t.Errorf("%s was loaded", name)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(smallSnapshot(f))
	f.Fuzz(func(t *testing.T, stream []byte) {
		store, err := Load(testConfig(), allSlots(), bytes.NewReader(stream), epoch)
		if err != nil {
			return
		}
		defer store.Close()
		mustBeSound(t, store)
		if load(t, snapshotOf(t, store), epoch).store.Digest() != store.Digest() {
			t.Error("what was loaded does not survive a second snapshot")
		}
	})
}

func TestExportedEntriesComeBack(t *testing.T) {
	w, cfg := newWorkload(t, 7, newFixture(t).store, "", 1), testConfig()
	for i := range 200 {
		var want fact
		if i > 0 {
			want = w.fact()
		}
		exported := Export(nil, Entry{want.value(), want.deadline})
		if got, err := cfg.Import(exported); err != nil || factOf(got) != want {
			t.Fatalf("%.80v came back as %.80v, %v", want, factOf(got), err)
		}
		if _, err := cfg.Import(exported[:len(exported)-1]); err == nil {
			t.Fatalf("%.80v was imported without its last byte", want)
		}
	}
}
