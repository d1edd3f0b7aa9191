//go:build faults

package faults

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// With one node down at a time, only that node's own clients may notice. Each fault
// lasts until the others have gone on without it.
func TestClientsOfSurvivorsSeeNoError(t *testing.T) {
	t.Parallel()
	s := onThreeNodes()
	s.workloads = "transfers|counters|queues"
	underLoad(t, s, func(r *run) {
		healed := map[string]time.Duration{} // an older connection to the node may break
		for i, strike := range []func(*round) func(){(*round).kill, (*round).pause, (*round).crash, (*round).terminate, (*round).pause, (*round).kill} {
			victim, began := r.Nodes[i%len(r.Nodes)], time.Since(r.began)
			heal := strike(&round{run: r, spared: []*harness.Node{victim}})
			r.awaitTakeOver(victim)
			heal()
			r.WaitSettled()
			healed[victim.Name] = time.Since(r.began)
			r.advance()
			for _, h := range r.histories {
				for _, o := range h.sorted() {
					if o.answer > began && o.joined > healed[o.node] && o.node != victim.Name && o.err != nil && !errors.Is(o.err, errWatched) {
						t.Fatalf("with %s down: %v", victim.Name, o)
					}
				}
			}
		}
	})
}

// awaitTakeOver waits until a node leads nothing, and every shard takes writes.
func (r *run) awaitTakeOver(node *harness.Node) {
	r.t.Helper()
	other := r.Others(node)[0]
	harness.Eventually(r.t, "others to take over from "+node.Name, func() error {
		status, err := other.Status()
		if err == nil && (status.Settled || slices.Contains(status.Leaders(), node.Name)) {
			err = fmt.Errorf("%+v", status)
		}
		if err != nil {
			return err
		}
		return r.writeEverywhere(other, status, 1)
	})
}
