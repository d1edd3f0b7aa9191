package ids

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func foundCluster(t testing.TB) *meta.Cluster {
	cluster, err := meta.Open(meta.Config{Name: "n", DataDir: t.TempDir(), Listen: "127.0.0.1:0", ElectionTimeout: 150 * time.Millisecond})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })
	must(t, cluster.Join(t.Context()))
	return cluster
}

// dial is a clock that moves only when it is set.
type dial struct{ millis atomic.Int64 }

func newDial() *dial {
	d := new(dial)
	d.millis.Store(Epoch + 1e9)
	return d
}

func (d *dial) now() time.Time { return time.UnixMilli(d.millis.Load()) }

func newGenerator(t testing.TB, metadata Metadata, now func() time.Time) *Snowflakes {
	s := NewSnowflakes(metadata, now, time.Minute)
	t.Cleanup(s.Close)
	return s
}

func draw(t testing.TB, s *Snowflakes, n int) []int64 {
	t.Helper()
	ids := make([]int64, n)
	if err := s.Fill(ids); err != nil {
		t.Error(err)
	}
	return ids
}

// crowd makes all workers but one busy for years, so that every lease shares that one.
func crowd(t *testing.T, cluster *meta.Cluster) {
	var changes []meta.Change
	for worker := 1; worker < workers; worker++ {
		changes = append(changes, meta.Put(leaseTable, strconv.Itoa(worker), wire.AppendUint64(wire.AppendUint64(nil, 1e12), 1)))
	}
	must(t, cluster.Update(t.Context(), changes...))
}

func TestNoClockOrRestartRepeatsASnowflake(t *testing.T) {
	cluster := foundCluster(t)
	crowd(t, cluster)
	drawn := make([][]int64, 4)
	var nodes sync.WaitGroup
	for node := range drawn {
		nodes.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(node)))
			for range 4 {
				clock, start := newDial(), len(drawn[node])
				s := newGenerator(t, cluster, clock.now)
				for range 20 {
					clock.millis.Add([]int64{0, 1, -1, -60_000, leaseMillis / 2, leaseMillis, 100_000}[random.IntN(7)])
					drawn[node] = append(drawn[node], draw(t, s, 1+random.IntN(2*sequences))...)
				}
				if !slices.IsSorted(drawn[node][start:]) {
					t.Error("one process's ids went down")
				}
			}
		})
	}
	nodes.Wait()
	all := slices.Sorted(slices.Values(slices.Concat(drawn...)))
	if n := len(all); len(slices.Compact(all)) != n || all[0] <= 0 {
		t.Errorf("%d ids hold a duplicate, or start at %d", n, all[0])
	}
}

func TestASnowflakeShowsItsTime(t *testing.T) {
	clock := newDial()
	s := newGenerator(t, foundCluster(t), clock.now)
	worker := Decode(draw(t, s, 1)[0]).Worker
	at := clock.millis.Add(3 * leaseMillis)
	ids := draw(t, s, sequences+1)
	if a, b := Decode(ids[7]), Decode(ids[sequences]); a != (Parts{at, worker, 7}) || b != (Parts{at + 1, worker, 0}) {
		t.Errorf("at %d got %+v and %+v", at, a, b)
	}
	clock.millis.Store(Epoch + 1<<timeBits)
	if err := s.Fill(ids); !errors.Is(err, ErrClockBeyondRange) {
		t.Errorf("in 2094: %v", err)
	}
	if clock.millis.Store(0); draw(t, s, 1)[0] <= ids[sequences] {
		t.Error("an id went down in 1970")
	}
}

func TestABurstDoesNotOutrunTheClock(t *testing.T) {
	ids := draw(t, newGenerator(t, foundCluster(t), time.Now), 200*sequences)
	if ahead := time.Until(time.UnixMilli(Decode(ids[len(ids)-1]).UnixMillis)); ahead > 2*maxBorrowed {
		t.Errorf("the last id is %v ahead", ahead)
	}
}

// faulty answers updates without passing them on, while answer is set.
type faulty struct {
	*meta.Cluster
	answer atomic.Pointer[error]
}

func (f *faulty) Update(ctx context.Context, changes ...meta.Change) error {
	if answer := f.answer.Load(); answer != nil {
		return *answer
	}
	return f.Cluster.Update(ctx, changes...)
}

// A nil answer is what a copy of a node gets when its update is taken for a repeat.
func TestSnowflakesStopWhereTheLeaseEnds(t *testing.T) {
	for _, answer := range []error{meta.ErrUnavailable, meta.ErrUncertain, nil} {
		metadata, clock := &faulty{Cluster: foundCluster(t)}, newDial()
		s := newGenerator(t, metadata, clock.now)
		draw(t, s, 1)
		s.timeout = 30 * time.Millisecond
		metadata.answer.Store(&answer)
		clock.millis.Add(leaseMillis - 1)
		draw(t, s, sequences)
		if err := s.Fill(make([]int64, 1)); err == nil || !strings.HasPrefix(err.Error(), "UNAVAILABLE") {
			t.Errorf("%v: beyond the lease got %v", answer, err)
		}
		metadata.answer.Store(nil)
		s.timeout = time.Minute
		draw(t, s, 1)
	}
}

func TestARecoverySuspendsSequencesAndWaitsOutLeases(t *testing.T) {
	cluster, clock := foundCluster(t), newDial()
	floor := clock.millis.Load() + leaseMillis
	must(t, cluster.Update(t.Context(), AfterRecovery(cluster.State(), clock.now())...))
	if err := newGenerator(t, cluster, clock.now).Fill(make([]int64, 1)); err == nil || !strings.Contains(err.Error(), "in 20 s") {
		t.Errorf("got %v", err)
	}
	for _, at := range []int64{floor - 10*leaseMillis, floor} {
		if clock.millis.Store(at); Decode(draw(t, newGenerator(t, cluster, clock.now), 1)[0]).UnixMillis < floor {
			t.Errorf("at %d an id was below the floor", at)
		}
	}
	must(t, cluster.Update(t.Context(), AfterRecovery(cluster.State(), time.UnixMilli(Epoch))...))
	if got := floorOf(cluster.State()) + Epoch; got < floor+2*leaseMillis {
		t.Errorf("a clock that is behind put the floor at %d, with leases from %d", got, floor)
	}
	before := Sequences(cluster.State())
	must(t, cluster.Update(t.Context(), Resume()))
	if after := Sequences(cluster.State()); before != fsm.SequencesSuspended || after != fsm.SequencesSound {
		t.Errorf("sequences were %v and then %v", before, after)
	}
}
