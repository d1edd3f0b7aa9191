package placement

import (
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/slots"
)

func TestPlan(t *testing.T) {
	const even = "abc bca cab"
	for name, c := range map[string]struct {
		zones, shards       string
		away, gone, leaving string
		prepare             func(*world)
		want                string
	}{
		"a founder rests":     {zones: "-", shards: "a"},
		"three nodes rest":    {zones: "---", shards: even},
		"replicas come first": {zones: "---", shards: "a", want: "copy shard 1 to b"},
		"then shards and slots": {zones: "---", shards: "abc", want: "found shard 2 on [b c a]; found shard 3 on [c a b]; " +
			"share the slots out among 3 shards; move slots from shard 1 to shard 3, with 5461 to go"},
		"not while nodes still come": {zones: "---", shards: "abc", prepare: func(w *world) { w.seen.Restless = true }},
		"nor while one is away":      {zones: "----", shards: even, away: "a"},
		"fixed shards move whole": {zones: "----", shards: even, prepare: func(w *world) { w.layout.FixedShards = true },
			want: "move shard 3 from c to d; move shard 1 from b to d"},
		"a proxy gets nothing":       {zones: "----", shards: even, prepare: func(w *world) { w.layout.Members[3].Dataless = true }},
		"no room for a lost replica": {zones: "---", shards: even, gone: "c"},
		"a lost node is replaced":    {zones: "----", shards: even, gone: "c", want: "move shard 1 from c to d; move shard 2 from c to d"},
		"in its own zone":            {zones: "xyzxz", shards: "abc", gone: "c", want: "move shard 1 from c to e"},
		"or else in another":         {zones: "xyzx", shards: "abc", gone: "c", want: "move shard 1 from c to d"},
		"but not without a majority": {zones: "-----", shards: "abc", gone: "c", away: "b"},
		"the dead before the living": {zones: "----", shards: "abc", leaving: "a", gone: "c", want: "move shard 1 from c to d"},
		"a wiped node needs no wait": {zones: "----", shards: "abc", away: "c", prepare: func(w *world) { w.layout.Members[2].Successor = 4 },
			want: "move shard 1 from c to d"},
		"a copy to a lost node is given up": {zones: "----", shards: "abc", gone: "d", prepare: func(w *world) { w.layout.MoveReplica(1, 1, 4) },
			want: "stop copying shard 1 to d"},
		"an empty node retires": {zones: "----", shards: even, leaving: "d", want: "retire d"},
		"but not a voter": {zones: "----", shards: even, leaving: "d", prepare: func(w *world) {
			w.layout.Members[3].Replica = group.ReplicaID{Node: 4}
			w.seen.Voters = []group.ReplicaID{{Node: 4}}
		}},
		"replicas spread over zones": {zones: "xxyz", shards: "abc", prepare: func(w *world) { w.layout.FixedShards = true },
			want: "move shard 1 from a to d"},
		"leaders spread": {zones: "---", shards: "abc abc cab", want: "let b lead shard 1"},
		"along a chain": {zones: "----", shards: "ab ad bc dc", prepare: func(w *world) { w.layout.Replicas = 2 },
			want: "let c lead shard 3; let b lead shard 1"},
	} {
		w := newWorld(t, c.zones, c.shards)
		w.mark(Away, c.away)
		w.mark(Gone, c.gone)
		for _, leaver := range c.leaving {
			w.layout.Dismiss(idOf(leaver))
		}
		if c.prepare != nil {
			c.prepare(w)
		}
		if got := strings.Join(w.plan(), "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestCarryingOn(t *testing.T) {
	for name, c := range map[string]struct {
		disk, recovering        bool
		shards, restarted, away string
		gone                    string
		// logs has the length of each answering replica's log.
		logs map[rune]uint64
		want string
	}{
		"a majority is left":       {shards: "abc", restarted: "a", logs: map[rune]uint64{'b': 5}},
		"silence proves nothing":   {shards: "abc", away: "ab", logs: map[rune]uint64{'c': 5}},
		"from the survivor":        {shards: "abc", restarted: "ab", logs: map[rune]uint64{'a': 0, 'b': 0, 'c': 5}, want: "carry shard 1 on from c"},
		"from the furthest on":     {shards: "abc", restarted: "a", gone: "b", logs: map[rune]uint64{'a': 7, 'c': 5}, want: "carry shard 1 on from a"},
		"or empty":                 {shards: "abc", restarted: "ab", away: "c", want: "start shard 1 again, empty, on [a b]"},
		"a lone replica, in place": {shards: "b", restarted: "b", logs: map[rune]uint64{'b': 0}, want: "start shard 1 again, empty, on [b]"},
		"or elsewhere":             {shards: "b", gone: "b", want: "start shard 1 again, empty, on [a]"},
		"never on disk":            {disk: true, shards: "abc", gone: "ab", logs: map[rune]uint64{'c': 5}},
		"unless told to":           {disk: true, recovering: true, shards: "abc", restarted: "ab", logs: map[rune]uint64{'a': 0, 'b': 0, 'c': 5}, want: "carry shard 1 on from c"},
		"and then all are heard":   {disk: true, recovering: true, shards: "abc", restarted: "ab", away: "c", logs: map[rune]uint64{'a': 0, 'b': 0}},
	} {
		w := newWorld(t, "---", c.shards)
		w.layout.Memory, w.layout.Replicas, w.layout.Shards[0].Recovering = !c.disk, len(c.shards), c.recovering
		w.mark(Away, c.away)
		w.mark(Gone, c.gone)
		for _, name := range c.restarted {
			lost, _ := w.layout.Shards[0].ReplicaOn(idOf(name))
			w.layout.RenewReplica(1, lost)
		}
		w.seen.Leaderless = map[slots.Shard][]Remnant{1: nil}
		for name, length := range c.logs {
			id, _ := w.layout.Shards[0].ReplicaOn(idOf(name))
			w.seen.Leaderless[1] = append(w.seen.Leaderless[1], Remnant{id, group.Status{LastIndex: length}})
		}
		if got := strings.Join(w.plan(), "; "); !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestCheckRemoval(t *testing.T) {
	for _, c := range []struct{ zones, shards, away, leaving, want string }{
		{"----", "abc", "", "", ""},
		{"----", "bcd", "", "", ""},
		{"----", "abc", "a", "", ""},
		{"-", "a", "", "", "too few nodes"},
		{"---", "abc", "a", "", "too few nodes"},
		{"----", "abc", "", "b", "too few nodes"},
		{"----", "abc bcd", "d", "", "bring back d"},
		{"-----", "abc", "bc", "", "no majority"},
		{"xyzz", "abc", "", "", `another node in "x"`},
		{"xyzz", "abc", "a", "", ""},
	} {
		w := newWorld(t, c.zones, c.shards)
		w.mark(Away, c.away)
		for _, leaver := range c.leaving {
			w.layout.Dismiss(idOf(leaver))
		}
		if err := CheckRemoval(w.layout, w.seen, idOf('a')); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestEverySizeOnTheWayUpAndDownIsBalanced(t *testing.T) {
	w := newWorld(t, "-", "a")
	check := func() {
		t.Helper()
		w.settle()
		leads := make([]int, len(w.layout.Members))
		for _, shard := range w.layout.Shards {
			leads[shard.Replicas[0].Node-1]++
		}
		if Pending(w.layout) || w.fullest() > 1.1 || slices.Max(leads)-slices.Min(leads) > 1 {
			t.Errorf("%d nodes: the fullest has %.2f of the mean, and they lead %v", len(leads), w.fullest(), leads)
		}
	}
	for range 19 {
		w.join("")
		check()
	}
	for ; w.lastID > 3; w.lastID-- {
		w.layout.Dismiss(w.lastID)
		check()
	}
}
