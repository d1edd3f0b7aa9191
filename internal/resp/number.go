package resp

import (
	"bytes"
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

// AppendDouble formats f as Redis does: the shortest digits that read back as
// f, with an exponent only where plain notation would need many zeros.
func AppendDouble(dst []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, "nan"...)
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case math.IsInf(f, -1):
		return append(dst, "-inf"...)
	case f != 0 && f == math.Trunc(f) && math.Abs(f) <= 1<<62:
		return strconv.AppendInt(dst, int64(f), 10)
	}
	var scratch [32]byte
	mantissa, exponentText, _ := bytes.Cut(strconv.AppendFloat(scratch[:0], f, 'e', -1, 64), []byte{'e'})
	exponent, _ := strconv.Atoi(string(exponentText))
	_, fraction, _ := bytes.Cut(mantissa, []byte{'.'})
	digits, magnitude := 1+len(fraction), max(exponent, -exponent)
	lastPlace := exponent - len(fraction)
	if (lastPlace >= 0 && magnitude < digits+7) || (lastPlace < 0 && (lastPlace > -7 || magnitude < 4)) {
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	dst = append(append(dst, mantissa...), 'e', exponentText[0])
	return strconv.AppendInt(dst, int64(magnitude), 10)
}
