package hll

import "math"

// histogram counts the registers that hold each rank.
type histogram [registerMask + 1]int

// estimate is the improved raw estimator of Otmar Ertl's "New cardinality
// estimation algorithms for HyperLogLog sketches". Products are converted to
// float64 so that no architecture fuses them with a sum.
func (h *histogram) estimate() int64 {
	const m, alpha = registerCount, 0.5 / math.Ln2
	sum := float64(m * tau(1-float64(h[maxRank])/m))
	for rank := maxRank - 1; rank > 0; rank-- {
		sum = float64((sum + float64(h[rank])) * 0.5)
	}
	sum += float64(m * sigma(float64(h[0])/m))
	count := math.Round(alpha * m * m / sum)
	if count >= math.MaxInt64 {
		return math.MaxInt64 // Only forged registers get here; converting would differ by architecture.
	}
	return int64(count)
}

// sigma corrects for the share x of registers that are still zero.
func sigma(x float64) float64 {
	if x == 1 {
		return math.Inf(1)
	}
	for sum, weight := x, 1.0; ; weight *= 2 {
		x = float64(x * x)
		next := sum + float64(x*weight)
		if next == sum {
			return sum
		}
		sum = next
	}
}

// tau corrects for saturated registers, given the share x of all others.
func tau(x float64) float64 {
	if x == 0 || x == 1 {
		return 0
	}
	for sum, weight := 1-x, 0.5; ; weight /= 2 {
		x = math.Sqrt(x)
		next := sum - float64((1-x)*(1-x)*weight)
		if next == sum {
			return sum / 3
		}
		sum = next
	}
}
