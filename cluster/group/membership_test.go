package group

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	metrics "github.com/hashicorp/go-metrics/compat"
)

// dispatchHooks runs code on Raft's main goroutine, before and after it appends
// entries as a leader. Its metrics are the only way in there.
type dispatchHooks struct {
	metrics.BlackholeSink
	armed         atomic.Bool
	before, after func()
}

func (h *dispatchHooks) SetGaugeWithLabels(key []string, _ float32, _ []metrics.Label) {
	if slices.Contains(key, "dispatchNumLogs") && h.armed.Load() {
		h.before()
	}
}

func (h *dispatchHooks) AddSampleWithLabels(key []string, _ float32, _ []metrics.Label) {
	if slices.Contains(key, "dispatchLog") && h.armed.Swap(false) {
		h.after()
	}
}

// The hooks are global, so this does not run beside other tests.
func TestAPromotionThatIsAcknowledgedAtOnceCommitsInAnIdleGroup(t *testing.T) {
	c := newCluster(t, 3, 2)
	newcomer := c.nodes[2]
	c.start(newcomer)
	c.onLeader("it is added", func(leader *node) error { return leader.AddNonvoter(t.Context(), newcomer.id) })
	c.converge()
	leader, _ := c.leader()
	lost := c.others(leader)[0]

	hooks := &dispatchHooks{
		before: func() { lost.isolated.Store(true) },
		after: func() {
			eventually(t, "the newcomer has acknowledged", func() bool {
				return slices.ContainsFunc(leader.Status().Followers, func(f FollowerStatus) bool { return f.ID == newcomer.id && f.Lag == 0 })
			})
		},
	}
	_, err := metrics.NewGlobal(&metrics.Config{FilterDefault: true, TimerGranularity: 1}, hooks)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	hooks.armed.Store(true)
	c.onLeader("it is promoted", func(leader *node) error { return leader.Promote(ctx, newcomer.id) })
	if hooks.armed.Load() {
		t.Fatal("Raft no longer reports the metrics on which this test relies")
	}
}
