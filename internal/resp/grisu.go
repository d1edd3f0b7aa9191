package resp

import (
	"math"
	"math/big"
	"math/bits"
	"sync"
)

// grisu2 returns a decimal, digits × 10^place, that reads back as the positive,
// finite f, by Loitsch's Grisu2 algorithm. strconv always finds the shortest
// such decimal and Grisu2 misses it for about one number in two thousand (it
// gives 941.8788500000001 for 941.87885). Redis prints what Grisu2 finds, so
// only this gives the same replies.
//
// The reals that round to f form an interval. It is scaled by a power of ten
// into 64-bit fixed point, and narrowed by one unit at each end to cover the
// error of scaling. Digits are then taken from its upper end until dropping the
// rest stays inside it, and the last digit is lowered to come nearest to f.
func grisu2(f float64) (digits uint64, place int) {
	low, middle, high, exponent := roundingInterval(f)
	power := powerToScale(exponent)
	low, middle, high = power.scale(low)+1, power.scale(middle), power.scale(high)-1
	width, above := high-low, high-middle
	shift := uint(-(exponent + power.binary + 64))
	one := uint64(1) << shift

	// Throughout, high = digits×unit + rest, in the fixed point's units.
	digits, place = high>>shift, -power.decimal
	rest, unit := high&(one-1), one
	for digits >= 10 && rest+digits%10*unit <= width {
		digits, rest, unit, place = digits/10, rest+digits%10*unit, unit*10, place+1
	}
	for inside := rest <= width; !inside; inside = rest < width {
		rest, width, above, place = rest*10, width*10, above*10, place-1
		digits, rest = digits*10+rest>>shift, rest&(one-1)
	}
	for rest < above && width-rest >= unit && (rest+unit < above || above-rest > rest+unit-above) {
		digits, rest = digits-1, rest+unit
	}
	return digits, place
}

// roundingInterval returns f and the points halfway to its neighbours, each to
// be multiplied by 2^exponent. The top bit of high is set.
func roundingInterval(f float64) (low, middle, high uint64, exponent int) {
	const implicitBit = 1 << 52
	mantissa, biased := math.Float64bits(f)%implicitBit, int(math.Float64bits(f)>>52)
	if biased > 0 {
		mantissa += implicitBit
	}
	low, middle, high = 4*mantissa-2, 4*mantissa, 4*mantissa+2
	if mantissa == implicitBit {
		low++ // below a power of two, floats lie twice as close
	}
	shift := bits.LeadingZeros64(high)
	return low << shift, middle << shift, high << shift, max(biased, 1) - 1075 - 2 - shift
}

// powerOfTen is 10^decimal, rounded to mantissa × 2^binary.
type powerOfTen struct {
	mantissa        uint64
	binary, decimal int
}

// scale returns the upper half of x × mantissa, rounded.
func (p powerOfTen) scale(x uint64) uint64 {
	high, low := bits.Mul64(x, p.mantissa)
	return high + low>>63
}

// powerToScale returns the least tabled power that leaves a number with the
// given exponent at most 60 bits of fraction, so that it can be multiplied by ten.
func powerToScale(exponent int) powerOfTen {
	powers := powersOfTen()
	i := (1030 - exponent) / 27 // an estimate from below: entries are 26.6 bits apart
	for exponent+powers[i].binary+64 < -60 {
		i++
	}
	return powers[i]
}

// powersOfTen returns every eighth power from 10^-348 to 10^340. Another choice
// of powers would round differently, and change some digits.
var powersOfTen = sync.OnceValue(func() (powers []powerOfTen) {
	for decimal := -348; decimal <= 340; decimal += 8 {
		exact := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(decimal, -decimal))), nil))
		if decimal < 0 {
			exact.Inv(exact)
		}
		rounded := new(big.Float).SetPrec(64).SetRat(exact)
		binary := rounded.MantExp(rounded) - 64
		mantissa, _ := rounded.SetMantExp(rounded, 64).Uint64()
		powers = append(powers, powerOfTen{mantissa, binary, decimal})
	}
	return powers
})
