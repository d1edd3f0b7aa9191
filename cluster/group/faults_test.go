package group

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

// witness checks what clients could see: one history, and no read that misses
// a write acknowledged before it began.
type witness struct {
	t *testing.T

	mu      sync.Mutex
	digests map[uint64]uint64 // by count
	latest  uint64
	reads   int
}

func (w *witness) saw(state tally, atLeast uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if state.Count < atLeast {
		w.t.Errorf("saw entry %d as the last after %d was acknowledged", state.Count, atLeast)
	}
	if digest, seen := w.digests[state.Count]; seen && digest != state.Digest {
		w.t.Errorf("two histories at entry %d", state.Count)
	}
	w.digests[state.Count], w.latest = state.Digest, max(w.latest, state.Count)
}

func (w *witness) progress() (latest uint64, reads int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest, w.reads
}

// use reads and writes through one life of one replica.
func (w *witness) use(g *Group, l *ledger) {
	for {
		reign, err := g.Lead(w.t.Context())
		if err != nil {
			return
		}
		for !reign.over() {
			before, _ := w.progress()
			if state, _ := l.read(); reign.HasLease() {
				w.saw(state, before)
				w.mu.Lock()
				w.reads++
				w.mu.Unlock()
			}
			select {
			case state := <-l.propose(reign, 300):
				w.saw(state, before+1)
			case <-time.After(5 * time.Millisecond):
			}
			time.Sleep(200 * time.Microsecond)
		}
	}
}

func TestRandomFaultsLeaveOneHistory(t *testing.T) {
	t.Parallel()
	for _, size := range []int{3, 5} {
		c := newCluster(t, size, size, snapshotEvery(8<<10), func(c *cluster) { c.config.ElectionTimeout /= 2 })
		random := rand.New(rand.NewPCG(uint64(size), 0))
		w := &witness{t: t, digests: map[uint64]uint64{}}
		var clients sync.WaitGroup
		attach := func(n *node) {
			g, l := n.Group, n.ledger
			clients.Go(func() { w.use(g, l) })
		}
		advance := func() {
			writes, reads := w.progress()
			eventually(t, "reads and writes go on", func() bool {
				nowWrites, nowReads := w.progress()
				return nowWrites > writes+40 && nowReads > reads
			})
		}
		for _, n := range c.nodes {
			attach(n)
		}
		for range 12 {
			victim, _ := c.leader()
			if random.IntN(3) == 0 {
				victim = c.nodes[random.IntN(size)]
			}
			switch random.IntN(3) {
			case 0:
				victim.isolated.Store(true)
				advance()
				victim.isolated.Store(false)
			case 1:
				victim.stop(ErrClosed) // silent, but with its log not yet synced by Close
				left := victim.disk.AfterPowerLoss(random)
				must(t, victim.Close())
				victim.disk = left
				advance()
				c.start(victim)
				attach(victim)
			default:
				_ = victim.HandOver(t.Context()) // any outcome must be safe
				advance()
			}
		}
		for _, n := range c.nodes {
			must(t, n.Err())
			must(t, n.Close())
		}
		clients.Wait()
		for _, n := range c.nodes {
			c.start(n)
		}
		latest, _ := w.progress()
		w.saw(c.converge(), latest+1)
	}
}
