package resp

import (
	"math"
	"strconv"
)

// ParseInt reads an integer as strictly as Redis does: no plus sign, spaces,
// leading zeros or "-0". So it accepts exactly what strconv.AppendInt writes.
func ParseInt(text []byte) (int64, bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > 19 || (text[0] == '0' && (negative || len(text) > 1)) {
		return 0, false
	}
	var n uint64
	for _, c := range text {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	if negative {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n < 1<<63
}

// AppendDouble formats f as Redis 7 does: digits that read back as f, nearly
// always the fewest, with an exponent where plain notation would be long. It
// appends at most 25 bytes.
func AppendDouble(dst []byte, f float64) []byte {
	if math.IsNaN(f) {
		return append(dst, "nan"...)
	}
	if math.Signbit(f) {
		dst, f = append(dst, '-'), -f
	}
	switch {
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case f <= 1<<62 && f == math.Trunc(f):
		return strconv.AppendInt(dst, int64(f), 10)
	}
	var scratch [20]byte
	significand, lastPlace := grisu2(f)
	digits := strconv.AppendUint(scratch[:0], significand, 10)
	point := len(digits) + lastPlace
	exponent := point - 1
	switch {
	case lastPlace >= 8 || (lastPlace <= -7 && max(exponent, -exponent) >= 4):
		return appendScientific(dst, digits, exponent)
	case lastPlace >= 0:
		return append(append(dst, digits...), "0000000"[:lastPlace]...)
	case point > 0:
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	default:
		return append(append(dst, "0.00000"[:2-point]...), digits...)
	}
}

func appendScientific(dst, digits []byte, exponent int) []byte {
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	if dst = append(dst, 'e'); exponent >= 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(exponent), 10)
}
