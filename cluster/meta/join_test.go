package meta

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// try runs Join in the background, until the test ends.
func (n *node) try() {
	var joining sync.WaitGroup
	joining.Go(func() { _ = n.Join(n.t.Context()) })
	n.t.Cleanup(joining.Wait)
}

func checkSameLayout(t *testing.T, nodes ...*node) {
	t.Helper()
	for _, n := range nodes {
		if diff := cmp.Diff(nodes[0].State().Layout, n.State().Layout); diff != "" {
			t.Errorf("%s differs from %s:\n%s", n.config.Name, nodes[0].config.Name, diff)
		}
	}
}

func awaitVoters(t *testing.T, nodes []*node, voters int) {
	t.Helper()
	eventually(t, "the voters settle", func() bool {
		status := leaderOf(t, nodes...).Group().Status()
		return len(status.Voters) == voters && len(status.Nonvoters) == len(nodes)-voters &&
			!slices.ContainsFunc(status.Followers, func(f group.FollowerStatus) bool { return !f.CaughtUp })
	})
}

func TestFoundersAgreeWhateverTheOrderOfTheirLists(t *testing.T) {
	t.Parallel()
	nodes := openFounders(t, 3, Config{Secret: "s3cret", Shards: 6, Replicas: 5})
	nodes[1].SetJoin([]string{nodes[2].address(), strings.Replace(nodes[1].address(), "127.0.0.1", "localhost", 1), nodes[0].address()})
	extra := open(t, Config{Name: "extra", Secret: "s3cret", Expect: 3, Join: nodes[0].config.Join})
	nodes = append(nodes, extra)
	join(t, nodes...)
	checkWorking(t, nodes...)
	checkSameLayout(t, nodes...)
	state := extra.State()
	if len(state.Members) != 4 || len(state.Slots.Shards()) != 6 || state.HashSeed == 0 {
		t.Fatalf("%+v", state.Layout)
	}
	for _, shard := range state.Shards {
		if _, held := shard.ReplicaOn(extra.Self()); held || len(shard.Replicas) != 3 {
			t.Errorf("%+v", shard)
		}
	}
}

func TestFoundingWaitsAndSaysWhy(t *testing.T) {
	t.Parallel()
	for reason, spoil := range map[string]func(*Config){
		"has --expect 2 --replicas 1 --shards 2 and this node has --expect 2 --replicas 3": func(c *Config) { c.Replicas = 1 },
		"has --expect 2 --replicas 3 --shards 9 and":                                       func(c *Config) { c.Shards = 9 },
		"has --expect 3 --replicas 3 --shards 3 and":                                       func(c *Config) { c.Expect = 3 },
		"are both named":             func(c *Config) { c.Name = "a" },
		"not all 2 founders answer:": func(c *Config) { c.Secret = "other" },
	} {
		config := Config{Name: "b", Expect: 2}
		spoil(&config)
		a, b := open(t, Config{Name: "a", Expect: 2}), open(t, config)
		introduce(a, b)
		a.try()
		b.try()
		defer func() { // all wait side by side
			if a.awaitLog(reason); a.State() != nil || b.State() != nil {
				t.Errorf("founded although %s", reason)
			}
		}()
	}
}

// Founders crash after each number of steps, and one may lose its disk.
func TestFoundingSurvivesCrashes(t *testing.T) {
	t.Parallel()
	for steps := 1; steps <= 4; steps++ {
		for _, wiped := range []int{-1, 0, 2} {
			t.Run(fmt.Sprintf("steps=%d,wiped=%d", steps, wiped), func(t *testing.T) { crashFounders(t, steps, wiped) })
		}
	}
}

func crashFounders(t *testing.T, steps, wiped int) {
	nodes := openFounders(t, 3, Config{})
	slices.SortFunc(nodes, func(a, b *node) int { return strings.Compare(a.Self().String(), b.Self().String()) })
	for _, n := range nodes {
		n.network.Handle(peer.ServiceJoin, n.serveJoin)
	}
	var founded *State
	for step := range steps {
		n := nodes[step%3]
		if founded, _ = n.found(n.probeSeeds(t.Context())); founded != nil {
			if err := n.machine.store.replace(founded); err != nil {
				t.Fatal(err)
			}
		}
	}
	if (founded != nil) != (steps == 4) {
		t.Fatalf("after %d steps, founded: %v", steps, founded != nil)
	}
	for i, n := range nodes {
		if n.stop(); i == wiped {
			n.config.DataDir = ""
		}
		nodes[i] = n.reopen()
	}
	introduce(nodes...)
	join(t, nodes...)
	for _, n := range nodes {
		if got := n.State().Cluster; got != nodes[0].State().Cluster || founded != nil && wiped != 0 && got != founded.Cluster {
			t.Errorf("%s is in another cluster", n.config.Name)
		}
	}
}

func TestOneNodeGrowsToFiveVoters(t *testing.T) {
	t.Parallel()
	nodes := []*node{open(t, Config{Name: "first"})}
	join(t, nodes[0])
	nodes[0].update(Put("scripts", "a", []byte("return 1")))
	for i, voters := range []int{1, 3, 3, 5, 5} {
		n := open(t, Config{Name: string(rune('a' + i)), Join: []string{nodes[i].address()}})
		if join(t, n); n.get("scripts", "a") != "return 1" {
			t.Error("a new member lacks the tables")
		}
		nodes = append(nodes, n)
		awaitVoters(t, nodes, voters)
	}
	awaitLinks(t, nodes...)
	if log := nodes[0].logged(); strings.Count(log, "member joined") != 5 {
		t.Error("want one line for each new member")
	}
	nodes[0].stop()
	checkWorking(t, nodes[1:]...)
}

func TestNameIsRefusedWhileItsHolderAnswers(t *testing.T) {
	t.Parallel()
	nodes := found(t, 2)
	for _, name := range []string{"n0", "n1"} {
		err := open(t, Config{Name: name, Join: []string{nodes[0].address()}}).Join(deadline(t, patience))
		if err == nil || !strings.Contains(err.Error(), `the name "`+name+`" belongs to the running member`) {
			t.Errorf("got %v", err)
		}
	}
	if members := nodes[0].Members(); len(members) != 2 || !members[0].Alive || !members[1].Alive {
		t.Errorf("%+v", members)
	}
}

func TestWipedFounderIsANewMember(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	before, former := nodes[1].State(), nodes[0]
	nodes[0] = former.wipe()
	join(t, nodes[0])
	checkWorking(t, nodes...)
	after := nodes[1].State()
	holder, _ := after.Named("n0")
	old, _ := after.Member(former.Self())
	if after.Cluster != before.Cluster || holder.ID != nodes[0].Self() || old.Successor != holder.ID || !cmp.Equal(before.Shards, after.Shards) {
		t.Fatalf("%+v", after.Layout)
	}
	awaitVoters(t, nodes, 3)

	// The old disk may turn up after all. It follows again, without a vote.
	nodes = append(nodes, former.reopen())
	join(t, nodes[3])
	awaitVoters(t, nodes, 3)
	nodes[1].stop()
	checkWorking(t, nodes[0], nodes[2], nodes[3])
}

func TestEmptyMajorityFoundsNothingWhileAMemberAnswers(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	nodes[0].stop()
	nodes[1].stop()
	a, b := nodes[0].wipe(), nodes[1].wipe()
	a.try()
	b.try()
	a.awaitLog("cannot admit this node yet")
	if a.State() != nil || b.State() != nil || len(nodes[2].State().Members) != 3 {
		t.Error("empty disks outvoted a member")
	}
}

func TestTwoClustersRefuseEachOther(t *testing.T) {
	t.Parallel()
	a, b := open(t, Config{Name: "a"}), open(t, Config{Name: "b"})
	join(t, a, b)
	b.update(Put("t", "k", []byte("kept")))
	b = b.reopen()
	b.SetJoin([]string{a.address()})
	join(t, b)
	a.awaitLog("it belongs to cluster " + b.State().Cluster.String())
	b.awaitLog("it belongs to cluster " + a.State().Cluster.String())
	if b.get("t", "k") != "kept" || len(a.State().Members) != 1 || len(b.State().Members) != 1 {
		t.Error("the clusters mixed")
	}
}

func TestAllReturnOnNewAddresses(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	checkWorking(t, nodes...)
	before := nodes[0].State()
	for _, n := range nodes {
		n.stop()
	}
	for i, n := range nodes {
		nodes[i] = n.reopen()
	}
	introduce(nodes...)
	if join(t, nodes[0]); !sameState(nodes[0].State(), before) {
		t.Error("a node without a leader does not know its last state")
	}
	join(t, nodes[1:]...)
	checkWorking(t, nodes...)
	awaitLinks(t, nodes...)

	// Now one moves with no --join at all, and goes by the addresses that it remembers.
	nodes[2].stop()
	nodes[0].awaitLog("member is unreachable")
	nodes[2] = nodes[2].reopen()
	nodes[2].SetJoin(nil)
	join(t, nodes[2])
	checkWorking(t, nodes...)
	nodes[0].awaitLog(`"member is back" name=n2 address=` + nodes[2].address())
}

func sameState(a, b *State) bool { return slices.Equal(a.encode(), b.encode()) }

func TestOpenRefusesWithOneClearLine(t *testing.T) {
	t.Parallel()
	running := open(t, Config{Name: "running"})
	damaged := func(spoil func(dir string) error) func(*Config) {
		return func(c *Config) {
			n := open(t, *c)
			join(t, n)
			n.stop()
			if err := spoil(c.DataDir); err != nil {
				t.Fatal(err)
			}
		}
	}
	without := func(name string) func(*Config) {
		return damaged(func(dir string) error { return os.RemoveAll(filepath.Join(dir, name)) })
	}
	withIdentity := func(text string) func(*Config) {
		return damaged(func(dir string) error { return os.WriteFile(filepath.Join(dir, identityFile), []byte(text), 0o600) })
	}
	for want, spoil := range map[string]func(*Config){
		"is in use by another node":                 func(c *Config) { c.DataDir = running.config.DataDir },
		"address already in use":                    func(c *Config) { c.Listen = running.address() },
		`--join: "node1" is not a host:port`:        func(c *Config) { c.Join = []string{"node1"} },
		"--name must be printable":                  func(c *Config) { c.Name = "a\nb" },
		"--shards must be":                          func(c *Config) { c.Shards = MaxShards + 1 },
		"has lost its " + stateFile:                 without(stateFile),
		"has lost its " + identityFile:              without(identityFile),
		"has lost its " + groupFolder:               without(groupFolder),
		"is damaged":                                withIdentity(""),
		"version 2, and this build reads version 1": withIdentity(`{"version":2,"node":"x"}`),
	} {
		config := Config{Name: "n", DataDir: t.TempDir(), Listen: "127.0.0.1:0"}
		spoil(&config)
		if _, err := Open(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
