package geo

import "math"

// Package math's trigonometry gives different last bits on amd64 and arm64,
// where the compiler fuses its multiplications and additions, and replicas that
// store a distance must agree. These functions spell out every rounding. They
// carry extra precision, so that they nearly always give the correctly rounded
// result, as does the C library under Redis.

// wide is a number held as a sum, in which low is below high's last bit.
type wide struct{ high, low float64 }

const (
	halfPiHigh = 0x1.921fb54442d18p0
	halfPiLow  = math.Pi/2 - halfPiHigh
)

func exactSum(a, b float64) wide {
	sum := a + b
	fromB := sum - a
	return wide{sum, (a - (sum - fromB)) + (b - fromB)}
}

func (a wide) plus(b wide) wide {
	sum := exactSum(a.high, b.high)
	return exactSum(sum.high, sum.low+a.low+b.low)
}

func (a wide) times(b wide) wide {
	product := float64(a.high * b.high)
	return wide{product, math.FMA(a.high, b.low, math.FMA(a.low, b.high, math.FMA(a.high, b.high, -product)))}
}

func quotient(a, b float64) wide {
	q := a / b
	return wide{q, math.FMA(-q, b, a) / b}
}

// series sums 1 + r(1)x² + r(1)r(2)x⁴ + ..., where ratio gives r(n) as a
// fraction, from 2n. Only the first terms are large enough to need extra precision.
func series(x wide, terms int, ratio func(twice float64) (numerator, denominator float64)) wide {
	const wideTerms = 3
	square := x.times(x)
	if square.high < 0x1p-14 {
		terms = 5
	}
	sum := wide{high: 1}
	for n := terms; n > wideTerms; n-- {
		numerator, denominator := ratio(float64(2 * n))
		sum.high = math.FMA(square.high*numerator/denominator, sum.high, 1)
	}
	for n := wideTerms; n > 0; n-- {
		sum = square.times(quotient(ratio(float64(2 * n)))).times(sum).plus(wide{high: 1})
	}
	return sum
}

func sin(x float64) float64 { return shiftedSin(x, 0) }
func cos(x float64) float64 { return shiftedSin(x, 1) }

// shiftedSin returns sin(x + quarters×π/2), for x within a few turns of zero.
func shiftedSin(x float64, quarters int) float64 {
	nearest := math.Round(x / halfPiHigh)
	r := wide{halfPiHigh, halfPiLow}.times(wide{high: -nearest}).plus(wide{high: x})
	quarters += int(nearest)
	var y wide
	if quarters&1 == 0 {
		y = r.times(series(r, 10, func(m float64) (float64, float64) { return -1, m * (m + 1) }))
	} else {
		y = series(r, 10, func(m float64) (float64, float64) { return -1, m * (m - 1) })
	}
	if quarters&2 != 0 {
		return -(y.high + y.low)
	}
	return y.high + y.low
}

// asin returns the arcsine of x, which must not be negative.
func asin(x float64) float64 {
	nearZero := func(x wide) wide {
		return x.times(series(x, 30, func(m float64) (float64, float64) { return (m - 1) * (m - 1), m * (m + 1) }))
	}
	if x >= 1 {
		return halfPiHigh
	}
	if x <= 0.5 {
		y := nearZero(wide{high: x})
		return y.high + y.low
	}
	// asin x = π/2 − 2 asin √((1−x)/2)
	half := (1 - x) / 2
	root := math.Sqrt(half)
	y := nearZero(wide{root, math.FMA(-root, root, half) / (2 * root)})
	return y.times(wide{high: -2}).plus(wide{halfPiHigh, halfPiLow}).high
}
