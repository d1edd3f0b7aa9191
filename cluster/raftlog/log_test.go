package raftlog

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-cache/flotilla/cluster/disk"
	"github.com/flotilla-cache/flotilla/cluster/disk/disktest"
)

func small() Options { return Options{SegmentBytes: 1 << 10, CacheBytes: 512} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t testing.TB, dir disk.Dir, options Options) *Log {
	t.Helper()
	l, err := Open(dir, options)
	must(t, err)
	return l
}

func entryAt(index, term uint64) *raft.Log {
	return &raft.Log{Index: index, Term: term, Data: bytes.Repeat([]byte{byte(index), byte(term)}, int(index%40))}
}

// settle waits for the janitor.
func settle(l *Log) {
	for {
		l.mu.Lock()
		busy := l.err == nil && (l.next == nil || len(l.retired) > 0)
		l.mu.Unlock()
		if !busy {
			return
		}
		l.wakeJanitor()
		time.Sleep(20 * time.Microsecond)
	}
}

func fill(t testing.TB, l *Log, from, through uint64) {
	t.Helper()
	for index := from; index <= through; index++ {
		must(t, l.StoreLog(entryAt(index, 1)))
		must(t, l.Sync())
		settle(l)
	}
}

// contents returns the term of every entry by index, having checked its data.
func contents(t testing.TB, l *Log) map[uint64]uint64 {
	t.Helper()
	terms := map[uint64]uint64{}
	first, last := l.bounds()
	for index := max(first, 1); index <= last; index++ {
		var entry raft.Log
		must(t, l.GetLog(index, &entry))
		if entry.Index != index || !bytes.Equal(entry.Data, entryAt(index, entry.Term).Data) {
			t.Fatalf("entry %d reads as %+v", index, entry)
		}
		terms[index] = entry.Term
	}
	return terms
}

// history is what a log must and may hold after a power loss.
type history struct {
	terms           []uint64 // by index
	compacted, kept uint64   // the entries after compacted, through kept, must be there
}

func (h history) check(t *testing.T, left *disktest.Disk) {
	t.Helper()
	l := mustOpen(t, left.Dir("log"), small())
	found := contents(t, l)
	for index := h.compacted + 1; index <= h.kept; index++ {
		if found[index] == 0 {
			t.Fatalf("synced entry %d is gone", index)
		}
	}
	for index, term := range found {
		if index > h.compacted && (index >= uint64(len(h.terms)) || h.terms[index] != term) {
			t.Fatalf("entry %d of term %d is back from the dead", index, term)
		}
	}
	// A record of the same size as a torn one must not revive those behind it.
	_, last := l.bounds()
	fill(t, l, last+1, last+1)
	again := mustOpen(t, left.AfterPowerLoss(rand.New(rand.NewPCG(1, 1))).Dir("log"), small())
	if _, got := again.bounds(); got != last+1 {
		t.Fatalf("after appending %d the log ends at %d", last+1, got)
	}
	must(t, errors.Join(l.Close(), again.Close()))
}

func TestPowerLossAtEveryChange(t *testing.T) {
	for seed := range uint64(4) {
		type crash struct {
			history
			left *disktest.Disk
		}
		var mu sync.Mutex
		var crashes []crash
		h := history{terms: []uint64{0}}
		update := func(change func()) {
			mu.Lock()
			defer mu.Unlock()
			change()
		}
		d, tearing, random := disktest.New(), rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
		d.Before(func(disktest.Op, string) error {
			update(func() {
				crashes = append(crashes, crash{history{slices.Clone(h.terms), h.compacted, h.kept}, d.AfterPowerLoss(tearing)})
			})
			return nil
		})
		l := mustOpen(t, d.Dir("log"), small())
		for term, step := uint64(1), 0; step < 200; step++ {
			last := uint64(len(h.terms) - 1)
			switch roll := random.IntN(12); {
			case roll == 0 && last > h.compacted:
				from := last - random.Uint64N(min(last-h.compacted, 20))
				update(func() { h.kept = from - 1 })
				must(t, l.DeleteRange(from, last))
				update(func() { h.terms = h.terms[:from] })
				term++
			case roll == 1:
				update(func() { h.compacted += random.Uint64N(last - h.compacted + 1) })
				must(t, l.Compact(h.compacted, random.Int64N(500)))
			default:
				for range 1 + random.IntN(4) {
					update(func() { h.terms = append(h.terms, term) })
					last++
					must(t, l.StoreLog(entryAt(last, term)))
				}
				must(t, l.Sync())
				update(func() { h.kept = last })
			}
			settle(l)
		}
		must(t, l.Close())
		for _, c := range crashes {
			c.check(t, c.left)
		}
	}
}

func TestEveryFlippedBitIsReportedOrHarmless(t *testing.T) {
	d := disktest.New()
	l := mustOpen(t, d.Dir("log"), small())
	fill(t, l, 1, 40)
	must(t, l.Close())
	reported := 0
	for path, size := range d.Sizes() {
		for offset := range size {
			rotten := d.AfterPowerLoss(rand.New(rand.NewPCG(1, 1)))
			rotten.FlipBit(path, offset)
			l, err := Open(rotten.Dir("log"), small())
			if err == nil {
				if got := len(contents(t, l)); got != 40 {
					t.Fatalf("a flip at %s:%d silently left %d entries", path, offset, got)
				}
				must(t, l.Close())
				continue
			}
			reported++
			var damage *DamageError
			if !errors.As(err, &damage) || damage.Path != path || damage.Offset > int64(offset) || int64(offset)-damage.Offset > 130 {
				t.Fatalf("a flip at %s:%d gave: %v", path, offset, err)
			}
		}
	}
	if reported < 40*recordOverhead {
		t.Fatalf("only %d flips were reported", reported)
	}
}

func TestDamageWhileOpenAndMissingSegment(t *testing.T) {
	d := disktest.New()
	l := mustOpen(t, d.Dir("log"), small())
	fill(t, l, 1, 60)
	at := l.locations[3]
	path := "log/" + at.segment.name()
	d.FlipBit(path, int(at.offset)+20)
	var damage *DamageError
	if err := l.GetLog(4, new(raft.Log)); !errors.As(err, &damage) || *damage != (DamageError{path, at.offset}) {
		t.Fatalf("reading a damaged entry: %v", err)
	}
	d.FlipBit(path, int(at.offset)+20)
	must(t, l.Close())
	must(t, d.Dir("log").Remove(l.segments[1].name()))
	if _, err := Open(d.Dir("log"), small()); !errors.As(err, &damage) || damage.Path != "log/"+l.segments[1].name() {
		t.Fatalf("opening without a segment: %v", err)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	header := encodeHeader(1, 1)
	header[0] = 2
	_, err := decodeHeader("file", appendChecksum(header[:headerBytes-checksumBytes], 0), 1)
	if err == nil || !strings.Contains(err.Error(), "format 2, and this build reads format 1") {
		t.Fatal(err)
	}
}

func TestFailedSyncPoisons(t *testing.T) {
	d := disktest.New()
	l := mustOpen(t, d.Dir("log"), Options{})
	broken := errors.New("input/output error")
	d.Before(func(op disktest.Op, _ string) error {
		if op == disktest.Sync {
			return broken
		}
		return nil
	})
	must(t, l.StoreLog(entryAt(1, 1)))
	first := l.Sync()
	d.Before(nil)
	for i, err := range []error{first, l.Sync(), l.StoreLog(entryAt(2, 1)), l.DeleteRange(1, 1), l.Close()} {
		if !errors.Is(err, broken) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestEntryFoundAfterAFailedSyncIsMadeDurable(t *testing.T) {
	d := disktest.New()
	l := mustOpen(t, d.Dir("log"), Options{})
	fill(t, l, 1, 2)
	d.Before(func(op disktest.Op, _ string) error {
		if op == disktest.Sync {
			return errors.New("input/output error")
		}
		return nil
	})
	must(t, l.StoreLog(entryAt(3, 1)))
	if l.Sync() == nil || l.Close() == nil {
		t.Fatal("the sync did not fail")
	}
	d.Before(nil)
	l = mustOpen(t, d.Dir("log"), Options{})
	fill(t, l, 4, 4)
	after := mustOpen(t, d.AfterPowerLoss(rand.New(rand.NewPCG(1, 1))).Dir("log"), Options{})
	if got := len(contents(t, after)); got != 4 {
		t.Fatalf("%d of 4 entries are left", got)
	}
	must(t, errors.Join(l.Close(), after.Close()))
}

func TestSharedSyncIsOneWriteAndOneSync(t *testing.T) {
	d := disktest.New()
	l := mustOpen(t, d.Dir("log"), Options{})
	settle(l)
	var ops []disktest.Op
	d.Before(func(op disktest.Op, _ string) error {
		ops = append(ops, op)
		return nil
	})
	for index := range uint64(10) {
		must(t, l.StoreLog(entryAt(index+1, 1)))
	}
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if err := l.Sync(); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if !slices.Equal(ops, []disktest.Op{disktest.Write, disktest.Sync}) {
		t.Fatal(ops)
	}
	if sizes := d.Sizes(); len(sizes) != 2 || sizes["log/"+l.current().name()] != firstSegmentBytes || sizes["log/"+l.next.name()] != segmentGrowth*firstSegmentBytes {
		t.Fatalf("a tiny log takes %v", sizes)
	}
	must(t, l.Close())
}

func TestCompactionKeepsATrailAndReusesFiles(t *testing.T) {
	d := disktest.New()
	l := mustOpen(t, d.Dir("log"), small())
	files := map[disk.File]bool{}
	for last := uint64(100); last <= 2000; last += 100 {
		fill(t, l, last-99, last)
		for _, s := range l.segments {
			files[s.file] = true
		}
		must(t, l.Compact(last-10, 2000))
		settle(l)
		if trail := l.BytesAfter(0) - l.BytesAfter(last-10); trail < 1900 || trail > 3200 {
			t.Fatalf("the trail holds %d bytes", trail)
		}
		if l.cacheBytes > small().CacheBytes {
			t.Fatalf("the cache holds %d bytes", l.cacheBytes)
		}
	}
	if len(files) > 20 || l.current().sequence < 100 {
		t.Fatalf("%d segments took %d files", l.current().sequence, len(files))
	}
	if err := l.GetLog(1, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
		t.Fatal(err)
	}
	must(t, l.Close())
}

func TestIdleLogGivesMemoryBackAndSeals(t *testing.T) {
	l := mustOpen(t, disktest.New().Dir("log"), Options{})
	must(t, l.StoreLog(&raft.Log{Index: 1, Data: make([]byte, 1<<20)}))
	must(t, l.Sync())
	j := janitor{log: l}
	j.restIfIdle()
	if l.cacheBytes == 0 {
		t.Fatal("a busy log dropped its cache")
	}
	j.restIfIdle()
	if l.cacheBytes > 0 || !l.sealed {
		t.Fatalf("an idle log caches %d bytes; sealed: %v", l.cacheBytes, l.sealed)
	}
	must(t, l.Close())
}

func TestRealFilesWipeAndOrder(t *testing.T) {
	dir, err := disk.OpenDir(t.TempDir() + "/new/log")
	must(t, err)
	l := mustOpen(t, dir, small())
	fill(t, l, 1, 20)
	if l.StoreLog(entryAt(22, 1)) == nil || l.DeleteRange(1, 5) == nil {
		t.Fatal("the log allowed a gap")
	}
	must(t, l.DeleteRange(1, 20))
	fill(t, l, 500, 502)
	must(t, l.Close())
	l = mustOpen(t, dir, small())
	if got := fmt.Sprint(contents(t, l)); got != "map[500:1 501:1 502:1]" {
		t.Fatal(got)
	}
	must(t, l.Close())
}

func FuzzOpen(f *testing.F) {
	f.Add(appendRecord(appendRecord(nil, 1, 28, entryAt(1, 1)), 1, 28, &raft.Log{Type: typeTruncate}))
	f.Fuzz(func(t *testing.T, records []byte) {
		dir := disktest.New().Dir("log")
		file, err := dir.Create((&segment{sequence: 1}).name())
		must(t, err)
		_, err = file.WriteAt(append(encodeHeader(1, 1), records...), 0)
		must(t, err)
		checkOpens(t, dir)
	})
}

// FuzzOpenRecords gets past the checksums: each four bytes become a valid record.
func FuzzOpenRecords(f *testing.F) {
	f.Add([]byte{0, 1, 28, 3, 0, 2, 28, 0, byte(typeTruncate), 2, 99, 0, byte(typeBegin), 28, 28, 0, byte(typeSeal), 0, 0, 0})
	f.Fuzz(func(t *testing.T, plan []byte) {
		dir := disktest.New().Dir("log")
		segments := [][]byte{encodeHeader(1, 1)}
		for ; len(plan) >= 4; plan = plan[4:] {
			record := raft.Log{Type: raft.LogType(plan[0]), Index: uint64(int8(plan[1])), Data: make([]byte, plan[3])}
			if record.Type == typeBegin {
				segments = append(segments, encodeHeader(uint64(len(segments)+1), 1))
			}
			last := &segments[len(segments)-1]
			*last = appendRecord(*last, 1, int64(int8(plan[2])), &record)
		}
		for i, data := range segments {
			file, err := dir.Create((&segment{sequence: uint64(i + 1)}).name())
			must(t, err)
			_, err = file.WriteAt(data, 0)
			must(t, err)
		}
		checkOpens(t, dir)
	})
}

// checkOpens expects a report of damage, or a log whose every entry reads back.
func checkOpens(t *testing.T, dir disk.Dir) {
	l, err := Open(dir, small())
	if damage := new(DamageError); errors.As(err, &damage) {
		return
	}
	must(t, err)
	for i := range uint64(len(l.locations)) {
		var entry raft.Log
		if err := l.GetLog(l.first+i, &entry); err != nil || entry.Index != l.first+i {
			t.Fatalf("entry %d reads as %d: %v", l.first+i, entry.Index, err)
		}
	}
	must(t, errors.Join(l.Compact(everything, 0), l.Close()))
}

func BenchmarkAppendAndSync(b *testing.B) {
	dir, err := disk.OpenDir(b.TempDir())
	must(b, err)
	l := mustOpen(b, dir, Options{})
	entries := []*raft.Log{{Term: 1, Data: make([]byte, 4<<10)}}
	b.ReportAllocs()
	for b.Loop() {
		entries[0].Index++
		must(b, errors.Join(l.StoreLogs(entries), l.Sync()))
	}
	must(b, l.Close())
}
