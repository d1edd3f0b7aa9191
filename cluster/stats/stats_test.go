package stats

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/fsm/command"
)

func TestStripesLoseNothingAndBatchesAllocateNothing(t *testing.T) {
	table := command.NewTable()
	node, get, set, ok := New(table), table.Named("get"), table.Named("set"), []byte("+OK\r\n")
	batch := func(stripe *Stripe, tally *Tally) {
		for _, spec := range []*command.Spec{get, get, set, get} {
			tally.Note(spec, ok)
		}
		stripe.Record(tally, time.Millisecond)
	}
	var all sync.WaitGroup
	for range 50 {
		all.Go(func() {
			stripe, tally := node.Stripe(), new(Tally)
			for range 100 {
				batch(stripe, tally)
			}
			node.Read()
		})
	}
	all.Wait()
	if row := node.Read().Commands["get"]; row.Calls != 15_000 || row.Latency.SumMicros != 15_000_000 {
		t.Errorf("GET has %+v", row)
	}
	stripe, tally := node.Stripe(), new(Tally)
	if allocations := testing.AllocsPerRun(100, func() { batch(stripe, tally) }); allocations > 0 {
		t.Errorf("a batch allocates %v times", allocations)
	}
}

func TestInventedCodesAreBoundedAndCrowdOutNoOwnCode(t *testing.T) {
	table := command.NewTable()
	node, tally := New(table), new(Tally)
	for i := range 1000 {
		tally.Note(table.Named("eval"), fmt.Appendf(nil, "-CODE%d text\r\n", i))
	}
	tally.Note(table.Named("set"), []byte("-OOM command not allowed\r\n"))
	node.Stripe().Record(tally, Untimed)
	counts := node.Read()
	if set := counts.Commands["set"]; len(counts.Errors) != maxErrorCodes+1 || counts.ErrorReplies != 1001 || counts.Errors["OOM"] != 1 || set.Rejected != 1 || set.Calls != 0 {
		t.Errorf("%d codes, %d replies, and SET has %+v", len(counts.Errors), counts.ErrorReplies, set)
	}
}
