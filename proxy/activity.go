package proxy

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/poll"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/internal/process"
	"github.com/flotilla-cache/flotilla/proxy/history"
)

// sampleInterval is the time over which INFO's instantaneous rates are taken.
const sampleInterval = time.Second

// oversight is what a server keeps for operators, and its ways to that of other
// nodes. Every command about it covers the whole cluster, so that it makes no
// difference to which node a load balancer sends a tool.
type oversight struct {
	ledger  stats.Ledger
	slowLog history.SlowLog
	spikes  history.Latency
	pause   atomic.Pointer[pause]

	sampleMu sync.Mutex
	sampled  sample

	describing       poll.Topic[struct{}, activity]
	resetting        poll.Topic[struct{}, struct{}]
	purging          poll.Topic[struct{}, struct{}]
	pausing          poll.Topic[pausing, struct{}]
	listingSlow      poll.Topic[int, history.SlowPage]
	forgettingSlow   poll.Topic[struct{}, struct{}]
	listingSpikes    poll.Topic[struct{}, history.Events]
	forgettingSpikes poll.Topic[[]string, []string]
}

func (s *Server) oversee(desk *poll.Desk) {
	order := func(name string, obey func()) poll.Topic[struct{}, struct{}] {
		return poll.NewTopic(desk, name, func(struct{}) struct{} {
			obey()
			return struct{}{}
		})
	}
	s.describing = poll.NewTopic(desk, "activity", func(struct{}) activity { return s.ownActivity() })
	s.resetting = order("reset-stats", s.resetStats)
	s.purging = order("purge-memory", purgeMemory)
	s.pausing = poll.NewTopic(desk, "client-pause", s.applyPause)
	s.listingSlow = poll.NewTopic(desk, "slowlog-get", s.slowLog.Newest)
	s.forgettingSlow = order("slowlog-reset", s.slowLog.Reset)
	s.listingSpikes = poll.NewTopic(desk, "latency-events", func(struct{}) history.Events { return s.spikes.Read() })
	s.forgettingSpikes = poll.NewTopic(desk, "latency-reset", s.spikes.Reset)
	s.serving.Go(s.keepSampling)
}

// sample is what has to be looked at regularly.
type sample struct {
	CommandsPerSecond, InputBytesPerSecond, OutputBytesPerSecond float64
	// PeakBytes is the most that the node's replicas have used together.
	PeakBytes int
}

// activity is what a node says of its work, or the sum for all nodes.
type activity struct {
	stats.Reading
	sample
	Gauges                                               stats.Gauges
	Trackers, TrackedKeys, TrackedPairs, TrackedPrefixes int
	BlockingKeys, BlockingGroupKeys                      int
	ResidentBytes                                        int
}

func (s *Server) ownActivity() activity {
	counts := s.backend.Stats
	a := activity{Reading: stats.Reading{RunID: counts.RunID, Counts: counts.Read()}, Gauges: counts.Gauges(), ResidentBytes: process.ResidentBytes()}
	a.Trackers, a.TrackedKeys, a.TrackedPairs, a.TrackedPrefixes = s.trackers.Counts()
	a.BlockingKeys, a.BlockingGroupKeys = s.Cluster.Shards().BlockingKeys()
	s.sampleMu.Lock()
	defer s.sampleMu.Unlock()
	a.sample = s.sampled
	return a
}

// activity returns that of the whole cluster.
func (s *Server) activity() (sum activity) {
	for node, a := range askAll(s.describing, struct{}{}) {
		s.ledger.Enter(node, a.Reading)
		for gauge, n := range a.Gauges {
			sum.Gauges[gauge] += n
		}
		sum.CommandsPerSecond += a.CommandsPerSecond
		sum.InputBytesPerSecond += a.InputBytesPerSecond
		sum.OutputBytesPerSecond += a.OutputBytesPerSecond
		sum.PeakBytes += a.PeakBytes
		sum.Trackers += a.Trackers
		sum.TrackedKeys += a.TrackedKeys
		sum.TrackedPairs += a.TrackedPairs
		sum.TrackedPrefixes += a.TrackedPrefixes
		sum.BlockingKeys += a.BlockingKeys
		sum.BlockingGroupKeys += a.BlockingGroupKeys
		sum.ResidentBytes += a.ResidentBytes
	}
	sum.Counts = s.ledger.Sum()
	return sum
}

func (s *Server) resetStats() {
	s.backend.Stats.Reset()
	s.ledger.Reset()
	s.sampleMu.Lock()
	defer s.sampleMu.Unlock()
	s.sampled = sample{}
}

func (s *Server) keepSampling() {
	var earlier stats.Counts
	for then := time.Now(); ; {
		select {
		case <-s.stopping.Done():
			return
		case <-time.After(sampleInterval):
		}
		counts, now, used := s.backend.Stats.Read(), time.Now(), 0
		for _, replica := range s.Cluster.Shards().Replicas() {
			used += replica.Stats.UsedBytes
		}
		rate := func(from, to uint64) float64 { return float64(to-min(from, to)) / now.Sub(then).Seconds() }
		s.sampleMu.Lock()
		s.sampled = sample{
			rate(earlier.Total().Calls, counts.Total().Calls),
			rate(earlier.Counters[stats.InputBytes], counts.Counters[stats.InputBytes]),
			rate(earlier.Counters[stats.OutputBytes], counts.Counters[stats.OutputBytes]),
			max(s.sampled.PeakBytes, used),
		}
		s.sampleMu.Unlock()
		earlier, then = counts, now
	}
}
