// Package budget divides each node's memory among the shards that it holds.
//
// A node's budget is its own flag's, or that of CONFIG SET. Every node publishes
// its own in the metadata, and every leader tells the others what its shard uses,
// so each leader can work out what all of its shard's replicas have room for.
package budget

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/slots"
)

// Config holds what a node was started with.
type Config struct {
	// Bytes is the node's budget, or zero for DefaultBytes.
	Bytes        int64
	DefaultBytes int64
}

func (c Config) bytes() int64 { return cmp.Or(c.Bytes, c.DefaultBytes) }

// Use is a shard's use of memory on each of its replicas.
type Use struct {
	Bytes int64
	// Yields says that the shard evicts what is beyond its limit.
	Yields bool
}

// LeastWriteBytes is the room below which a shard is full. With none, even an
// empty shard would admit a write under a budget of one byte.
const LeastWriteBytes = 16

// silence is how long a leader's word on its shard's use holds.
const silence = 3 * time.Second

// sharedUse is a Use that is read and written without a lock.
type sharedUse struct {
	packed atomic.Int64
	// trustedUntil counts from the Budget's start.
	trustedUntil atomic.Int64
}

func (s *sharedUse) load() Use {
	packed := s.packed.Load()
	return Use{packed >> 1, packed&1 != 0}
}

func (s *sharedUse) store(u Use) {
	if u.Bytes <<= 1; u.Yields {
		u.Bytes++
	}
	s.packed.Store(u.Bytes)
}

// Budget is one node's view of the cluster's memory. It is safe for concurrent use.
type Budget struct {
	config  Config
	meta    *meta.Cluster
	started time.Time
	plan    atomic.Pointer[Plan]
	uses    [meta.MaxShards + 1]sharedUse
}

// New returns a node's budget.
func New(config Config, cluster *meta.Cluster) *Budget {
	return &Budget{config: config, meta: cluster, started: time.Now()}
}

// Plan returns the budgets as they stand. The node must be a member.
func (b *Budget) Plan() *Plan {
	state := b.meta.State()
	plan := b.plan.Load()
	if plan == nil || plan.state != state {
		plan = newPlan(state, b.meta.Self(), b.config)
		b.plan.Store(plan)
	}
	return plan
}

// Bytes returns this node's budget.
func (b *Budget) Bytes() int64 {
	if b.meta.State() == nil {
		return b.config.bytes()
	}
	return b.Plan().Bytes(b.meta.Self())
}

// NoteLeader records what a shard's leader says of its use.
func (b *Budget) NoteLeader(shard slots.Shard, u Use) {
	if shard <= meta.MaxShards {
		b.uses[shard].trustedUntil.Store(int64(time.Since(b.started) + silence))
		b.uses[shard].store(u)
	}
}

// NoteReplica records what this node's replica of a shard uses. That counts while
// no leader is heard from, and so none evicts.
func (b *Budget) NoteReplica(shard slots.Shard, bytes int64) {
	if int64(time.Since(b.started)) > b.uses[shard].trustedUntil.Load() {
		b.uses[shard].store(Use{Bytes: bytes})
	}
}

func (b *Budget) use(shard slots.Shard) Use { return b.uses[shard].load() }

// Limit returns the bytes that a shard may use, which fit on each of its replicas.
func (b *Budget) Limit(shard slots.Shard) int64 { return b.Plan().limit(shard, b.use) }

// Spent reports whether no shard has room for a write, as far as this node has
// heard. It is for refusing at once what no shard would run.
func (b *Budget) Spent() bool {
	plan := b.Plan()
	for _, shard := range plan.state.Shards {
		if u := b.use(shard.ID); u.Yields || plan.limit(shard.ID, b.use)-u.Bytes >= LeastWriteBytes {
			return false
		}
	}
	return len(plan.state.Shards) > 0
}

// limit lets a shard have whatever the others on a node leave, since hash tags or
// one huge key may put all data in one shard. It may always have its share by
// slots too, of the memory of those that yield: as it grows, their limits fall.
func (p *Plan) limit(shard slots.Shard, use func(slots.Shard) Use) int64 {
	limit := int64(math.MaxInt64)
	if int(shard) >= len(p.shards) {
		return limit
	}
	own := p.shards[shard].slots
	for _, node := range p.shards[shard].nodes {
		left, shared, sharingSlots := node.bytes, node.bytes, own
		for _, other := range node.shards {
			if other == shard {
				continue
			}
			u := use(other)
			if left -= u.Bytes; u.Yields {
				sharingSlots += p.shards[other].slots
			} else {
				shared -= u.Bytes
			}
		}
		limit = min(limit, max(left, shared/max(sharingSlots, 1)*own, 0))
	}
	return limit
}

// Uses returns the bytes of each shard. Just after a start it may not have heard
// of all, and says so.
func (b *Budget) Uses() (uses map[slots.Shard]int64, known bool) {
	uses, known = map[slots.Shard]int64{}, true
	for _, shard := range b.meta.State().Shards {
		uses[shard.ID] = b.use(shard.ID).Bytes
		known = known && b.uses[shard.ID].trustedUntil.Load() > 0
	}
	return uses, known || time.Since(b.started) > silence
}
