package meta

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-cache/flotilla/cluster/peer"
)

func TestUpdatesAreAtomicAndLeaveOldStatesAlone(t *testing.T) {
	t.Parallel()
	n := open(t, Config{Name: "n"})
	join(t, n)
	n.update(Put("t", "a", []byte("1")), Put("t", "b", []byte("2")), Put("t", "", nil), Put("u", "x", []byte("3")))
	before := n.State()
	version := before.Table("t").Version()

	err := n.Update(t.Context(), Clear("u"), IfVersion("t", version+1))
	if !errors.Is(err, ErrConflict) || n.get("u", "x") != "3" {
		t.Fatalf("got %v", err)
	}
	if err := n.Update(t.Context(), Put("t", strings.Repeat("k", MaxKeyBytes+1), nil)); !errors.Is(err, ErrTooLarge) {
		t.Fatalf("got %v", err)
	}
	n.update(IfVersion("t", version), IfVersion("none", 0), Delete("t", "a"), Put("t", "b", []byte("4")), Clear("u"), Put("u", "y", []byte("5")))
	select {
	case <-before.Changed():
	default:
		t.Error("no notice of the change")
	}
	check := func(state *State, table string, want map[string][]byte) {
		t.Helper()
		if diff := cmp.Diff(want, maps.Collect(state.Table(table).All())); diff != "" {
			t.Error(diff)
		}
	}
	check(before, "t", map[string][]byte{"": {}, "a": []byte("1"), "b": []byte("2")})
	check(n.State(), "t", map[string][]byte{"": {}, "b": []byte("4")})
	check(n.State(), "u", map[string][]byte{"y": []byte("5")})

	restarted := n.reopen()
	if !sameState(restarted.State(), n.State()) {
		t.Error("the state differs after a restart")
	}
	join(t, restarted)
	checkWorking(t, restarted)
	check(restarted.State(), "u", map[string][]byte{"y": []byte("5")})
}

func TestUpdateReturnsOnceConnectedMembersHaveIt(t *testing.T) {
	t.Parallel()
	nodes := openFounders(t, 3, Config{})
	for _, n := range nodes {
		n.links = peer.NewLinks(n.network, patience) // so that a busy machine takes none down
		n.handleCalls()
	}
	join(t, nodes...)
	awaitLinks(t, nodes...)
	for i := range 9 {
		start := time.Now()
		nodes[i%3].update(Put("t", "k", []byte(strconv.Itoa(i))))
		for _, n := range nodes {
			if n.get("t", "k") != strconv.Itoa(i) && time.Since(start) < leastSpreadTimeout {
				t.Fatalf("%s lacks update %d", n.config.Name, i)
			}
		}
	}
}

func TestRepeatedCommandAppliesOnce(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	n := nodes[0]
	request := command{origin: n.Self(), sequence: 1, changes: []Change{Put("t", "k", []byte("first"))}}.encode()
	first, err := n.askLeader(deadline(t, patience), kindPropose, request)
	if err != nil {
		t.Fatal(err)
	}
	nodes[1].update(Put("t", "k", []byte("second")))
	leader := leaderOf(t, nodes...)
	eventually(t, "the leader has handed over", func() bool {
		_ = leader.HandOver(t.Context())
		return leader.Group().Reign() == nil
	})
	again, err := n.askLeader(deadline(t, patience), kindPropose, request)
	if err := errors.Join(err, n.Sync(deadline(t, patience))); err != nil || !bytes.Equal(first, again) || n.get("t", "k") != "second" {
		t.Errorf("receipts %v and %v, value %q, %v", first, again, n.get("t", "k"), err)
	}
}

func TestCounterStepsByOneAcrossAFailover(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	leader := leaderOf(t, nodes...)
	others := slices.DeleteFunc(nodes, func(n *node) bool { return n == leader })
	const each = 20
	var writers sync.WaitGroup
	for _, n := range slices.Concat(others, others) {
		writers.Go(func() {
			for done := 0; done < each; {
				table := n.State().Table("t")
				value, _ := table.Get("count")
				count, _ := strconv.Atoi(string(value))
				err := n.Update(deadline(t, patience), IfVersion("t", table.Version()), Put("t", "count", []byte(strconv.Itoa(count+1))))
				if err == nil {
					done++
				} else if !errors.Is(err, ErrConflict) {
					t.Error(err)
					return
				}
			}
		})
	}
	leader.machine.reach(deadline(t, patience), each, nil)
	leader.stop()
	writers.Wait()
	if err := others[0].Sync(deadline(t, patience)); err != nil || others[0].get("t", "count") != strconv.Itoa(4*each) {
		t.Errorf("count %s, %v", others[0].get("t", "count"), err)
	}

	others[1].stop()
	eventually(t, "no leader is known", func() bool {
		_, known := others[0].Group().Leader()
		return !known
	})
	short := deadline(t, 50*time.Millisecond)
	if update, sync := others[0].Update(short, Clear("t")), others[0].Sync(short); !errors.Is(update, ErrUnavailable) || !errors.Is(sync, ErrUnavailable) {
		t.Errorf("without a majority: %v; %v", update, sync)
	}
}

func TestLaggardCatchesUpBySnapshot(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	nodes[0].update(Put("t", "gone", nil))
	nodes[2].stop()
	nodes[0].update(Delete("t", "gone"))
	value, written := make([]byte, snapshotBytes/4), int64(0)
	eventually(t, "both others have taken snapshots and cut their logs", func() bool {
		nodes[0].update(Put("t", "big", value))
		written += int64(len(value))
		return max(nodes[0].Group().Status().LogBytes, nodes[1].Group().Status().LogBytes) < written-snapshotBytes/2
	})
	laggard := nodes[2].reopen()
	join(t, laggard)
	if err := laggard.Sync(deadline(t, patience)); err != nil || !sameState(laggard.State(), nodes[0].State()) {
		t.Fatalf("did not catch up: %v", err)
	}
	if !sameState(laggard.reopen().State(), nodes[0].State()) {
		t.Error("the snapshot was not saved")
	}
}

func TestChangeCopiesLittleOfALargeTable(t *testing.T) {
	state, err := head{Layout: *newLayout([]Member{{ID: 1}}, terms{Founders: 1, Replicas: 1, Shards: 1})}.state()
	if err != nil {
		t.Fatal(err)
	}
	var fill []Change
	for i := range 50_000 {
		fill = append(fill, Put("scripts", fmt.Sprint(i), nil))
	}
	state, _ = state.apply(command{revision: 1, changes: fill})
	if allocs := testing.AllocsPerRun(10, func() { state.apply(command{revision: 2, changes: fill[:1]}) }); allocs > 50 {
		t.Errorf("one put made %v allocations", allocs)
	}
}

func TestTruncatedInputIsRefused(t *testing.T) {
	state, _ := head{Layout: *newLayout([]Member{{ID: 1}}, terms{Founders: 1, Replicas: 1, Shards: 1})}.state()
	cmd := command{revision: 1, changes: []Change{Put("t", "k", []byte("v")), {op: opAdmit, member: Member{ID: 2, Name: "n"}}}}
	state, _ = state.apply(cmd)
	for data := cmd.encode(); len(data) > 0; {
		data = data[:len(data)-1]
		if _, err := decodeCommand(data); err == nil {
			t.Errorf("decoded a command from %d bytes", len(data))
		}
	}
	for data := state.encode(); len(data) > 0; {
		data = data[:len(data)-1]
		if _, err := decodeState(data); err == nil {
			t.Errorf("decoded a state from %d bytes", len(data))
		}
	}
}
