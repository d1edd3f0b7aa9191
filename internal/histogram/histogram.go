// Package histogram counts durations in buckets that double.
package histogram

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// Buckets is their number. The last holds all that is above 17 seconds.
const Buckets = 26

// Limit returns the longest duration in a bucket: 1 µs for the first.
func Limit(bucket int) time.Duration { return time.Microsecond << bucket }

// Histogram is safe for concurrent use, and its zero value is empty.
type Histogram struct {
	sumMicros atomic.Uint64 // nanoseconds would overflow in weeks under deep pipelines
	counts    [Buckets]atomic.Uint64
}

// Add counts an event.
func (h *Histogram) Add(d time.Duration) {
	h.counts[bucketOf(d)].Add(1)
	h.sumMicros.Add(micros(d))
}

func bucketOf(d time.Duration) int {
	return min(bits.Len64(uint64(max(d-1, 0)/time.Microsecond)), Buckets-1)
}

func micros(d time.Duration) uint64 {
	return uint64((max(d, 0) + time.Microsecond/2) / time.Microsecond)
}

// Read returns the counts so far.
func (h *Histogram) Read() (c Counts) {
	c.SumMicros = h.sumMicros.Load()
	for i := range c.Buckets {
		c.Buckets[i] = h.counts[i].Load()
	}
	return c
}

// Counts is a reading of a Histogram, or a histogram for one goroutine.
type Counts struct {
	// Buckets[i] counts what took more than half of 2^i µs, up to all of it.
	Buckets   [Buckets]uint64 `json:"buckets"`
	SumMicros uint64          `json:"sum_micros"`
}

// Total returns the number of events.
func (c *Counts) Total() (n uint64) {
	for _, count := range c.Buckets {
		n += count
	}
	return n
}

// Add adds other's events.
func (c *Counts) Add(other Counts) {
	c.SumMicros += other.SumMicros
	for i, count := range other.Buckets {
		c.Buckets[i] += count
	}
}

// Observe counts n events that each took d.
func (c *Counts) Observe(d time.Duration, n uint64) {
	c.Buckets[bucketOf(d)] += n
	c.SumMicros += micros(d * time.Duration(n))
}

// Quantile estimates the duration within which a share of the events ended,
// taking those of a bucket to be spread evenly.
func (c *Counts) Quantile(share float64) time.Duration {
	rank, from := share*float64(c.Total()), time.Duration(0)
	for i, count := range c.Buckets {
		if count > 0 && rank <= float64(count) {
			return from + time.Duration(float64(Limit(i)-from)*rank/float64(count))
		}
		rank, from = rank-float64(count), Limit(i)
	}
	return 0
}
