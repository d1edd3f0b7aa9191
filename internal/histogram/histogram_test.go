package histogram

import (
	"testing"
	"time"
)

func TestABucketIncludesItsLimit(t *testing.T) {
	for d, bucket := range map[time.Duration]int{-1: 0, 0: 0, 1000: 0, 1001: 1, 2000: 1, 2001: 2, Limit(10): 10, Limit(10) + 1: 11, time.Hour: Buckets - 1} {
		var h Histogram
		h.Add(d)
		if counts := h.Read(); counts.Buckets[bucket] != 1 || counts.Total() != 1 {
			t.Errorf("%v is not in bucket %d: %v", d, bucket, counts)
		}
	}
}

func TestQuantilesAndSums(t *testing.T) {
	var counts, slow Counts
	counts.Observe(100*time.Microsecond, 90)
	slow.Observe(3*time.Millisecond, 10)
	counts.Add(slow)
	if counts.SumMicros != 39_000 || counts.Quantile(0.45) != 96*time.Microsecond || counts.Quantile(1) != Limit(12) {
		t.Errorf("got %v, %v and %v", counts, counts.Quantile(0.45), counts.Quantile(1))
	}
	if median := new(Counts).Quantile(0.5); median != 0 {
		t.Errorf("the median of nothing is %v", median)
	}
}
