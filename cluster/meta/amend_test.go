package meta

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

func (n *node) amend(edit func(*Layout)) {
	n.t.Helper()
	if err := n.Amend(deadline(n.t, patience), func(l *Layout) error { edit(l); return nil }); err != nil {
		n.t.Error(err)
	}
}

func addMember(t *testing.T, sponsor *node, config Config) *node {
	t.Helper()
	config.Join = []string{sponsor.address()}
	n := open(t, config)
	join(t, n)
	return n
}

func TestAmendmentsFromAllNodesEachApplyOnce(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	before := nodes[0].State()
	frozen := before.encode()
	var edits sync.WaitGroup
	for _, n := range nodes {
		edits.Go(func() { n.amend(func(l *Layout) { l.AddShard([]peer.NodeID{n.Self()}) }) })
	}
	edits.Wait()
	nodes[0].amend(func(l *Layout) { l.BeginMove(1, 6, 10); l.PreferLeader(2, nodes[0].Self()) })
	move, _ := nodes[0].State().MoveOf(6)
	for range 2 {
		nodes[0].amend(func(l *Layout) { l.FinishMove(move.ID, []slots.Range{{First: 5, Last: 9}}) })
	}
	checkWorking(t, nodes...)
	checkSameLayout(t, nodes...)
	after := nodes[1].reopen().State()
	if len(after.Shards) != 6 || len(after.Moves) != 0 || after.Slots.Epoch() != before.Epoch+1 ||
		after.Slots.Owner(4) != 1 || after.Slots.Owner(5) != 6 || after.Shards[1].Replicas[0].Node != nodes[0].Self() {
		t.Errorf("%+v", after.Layout)
	}
	if !slices.Equal(frozen, before.encode()) {
		t.Error("an earlier state changed")
	}
}

func TestDatalessMembersNeverVote(t *testing.T) {
	t.Parallel()
	nodes := found(t, 1)
	for _, name := range []string{"p1", "p2"} {
		nodes = append(nodes, addMember(t, nodes[0], Config{Name: name, Dataless: true}))
	}
	awaitVoters(t, nodes, 1)
	checkWorking(t, nodes...)
	nodes[1].stop()
	err := open(t, Config{Name: "p1", Join: []string{nodes[0].address()}}).Join(deadline(t, patience))
	if err == nil || !strings.Contains(err.Error(), "other kind") {
		t.Errorf("a node with data took the name of one without: %v", err)
	}
	nodes[1].config.Dataless = false
	if err := nodes[1].reopen().Join(deadline(t, patience)); err == nil || !strings.Contains(err.Error(), "cannot pass between") {
		t.Errorf("got %v", err)
	}
}

func TestARemovedMemberStopsAndStaysOut(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	leaver := addMember(t, nodes[0], Config{Name: "leaver"})
	nodes[0].amend(func(l *Layout) { l.Dismiss(leaver.Self()) })
	if err := leaver.Sync(deadline(t, patience)); err != nil {
		t.Fatal(err)
	}
	nodes[0].amend(func(l *Layout) { l.Retire(leaver.Self()) })
	select {
	case <-leaver.Dismissed():
	case <-time.After(patience):
	}
	if !errors.Is(leaver.WhyDismissed(), ErrRemoved) {
		t.Fatalf("got %v", leaver.WhyDismissed())
	}
	awaitVoters(t, nodes, 3)
	if err := leaver.reopen().Join(deadline(t, patience)); err == nil || !strings.Contains(err.Error(), "was removed") {
		t.Errorf("got %v", err)
	}
}

func TestAMemberDroppedWhileAwayJoinsAgain(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	absent := addMember(t, nodes[0], Config{Name: "absent"})
	awaitVoters(t, append(slices.Clone(nodes), absent), 3)
	absent.stop()
	nodes[0].amend(func(l *Layout) { l.Retire(absent.Self()) })
	awaitVoters(t, nodes, 3)
	nodes = append(nodes, absent.reopen())
	join(t, nodes[3])
	nodes[3].awaitLog("joins afresh")
	awaitVoters(t, nodes, 3)
	checkWorking(t, nodes...)
	checkSameLayout(t, nodes...)
}

func TestACopyOfARunningNodeIsRefused(t *testing.T) {
	t.Parallel()
	original := found(t, 1)[0]
	config := Config{Name: "copy", DataDir: t.TempDir()}
	if err := os.CopyFS(config.DataDir, os.DirFS(original.config.DataDir)); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		clone := open(t, config)
		if err := clone.Join(deadline(t, patience)); err == nil || !strings.Contains(err.Error(), "is a copy") {
			t.Errorf("got %v", err)
		}
		clone.stop()
	}
}
