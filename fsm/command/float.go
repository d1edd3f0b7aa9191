package command

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// parseFloat reads a double as Redis reads a score: as C's strtod does, but
// refusing spaces, NaN, and numbers too large or too small for a double.
func parseFloat(arg []byte) (float64, error) {
	f, inRange, ok := strtod(arg)
	if !ok || !inRange {
		return 0, errNotFloat
	}
	return f, nil
}

// strtod reads all of text as C does, hexadecimal and infinities included, but
// not NaN or leading spaces. Out of range, it gives an infinity or zero.
func strtod(text []byte) (f float64, inRange, ok bool) {
	if bytes.IndexByte(text, '_') >= 0 {
		return 0, false, false
	}
	hex := isHexFloat(text)
	if hex && !bytes.ContainsAny(text, "pP") {
		text = append(bytes.Clone(text), "p0"...)
	}
	f, err := strconv.ParseFloat(string(text), 64)
	switch {
	case err != nil:
		return f, false, math.IsInf(f, 0)
	case f == 0:
		return f, !hasNonZeroDigit(text, hex), true
	default:
		return f, true, !math.IsNaN(f)
	}
}

func isHexFloat(text []byte) bool {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		text = text[1:]
	}
	return len(text) > 2 && is(text[:2], "0x")
}

func hasNonZeroDigit(text []byte, hex bool) bool {
	exponentMarks := "eE"
	if hex {
		exponentMarks = "pP"
	}
	if end := bytes.IndexAny(text, exponentMarks); end >= 0 {
		text = text[:end]
	}
	return len(bytes.Trim(text, "+-0.xX")) > 0
}

// longDouble is a number of the x87's 80-bit format, in which Redis on amd64
// does INCRBYFLOAT. It is computed in software, so all machines agree. The zero
// value is 0.
type longDouble struct{ f *big.Float }

const (
	longDoubleBits        = 64
	longDoubleMaxExponent = 16384
	longDoubleMinExponent = -16445
	maxLongDoubleText     = 5*1024 - 1
)

func newLongFloat() *big.Float { return new(big.Float).SetPrec(longDoubleBits) }

// parseLongDouble reads text under the rules of parseFloat.
func parseLongDouble(text []byte) (longDouble, bool) {
	if len(text) > maxLongDoubleText {
		return longDouble{}, false
	}
	f, inRange, ok := strtod(text)
	switch {
	case !ok:
		return longDouble{}, false
	case inRange && (f == 0 || math.IsInf(f, 0)):
		return longDouble{newLongFloat().SetFloat64(f)}, true
	}
	// The exact value of 1e999999 is costly, and known to be out of range.
	marks := "eE"
	if isHexFloat(text) {
		marks = "pP"
	}
	if at := bytes.IndexAny(text, marks); at >= 0 {
		exponent, err := strconv.Atoi(string(text[at+1:]))
		if err != nil || exponent > 40_000 || exponent < -40_000 {
			return longDouble{}, false
		}
	}
	exact, ok := new(big.Rat).SetString(string(text))
	if !ok {
		return longDouble{}, false
	}
	rounded := newLongFloat().SetRat(exact)
	exponent := rounded.MantExp(nil)
	return longDouble{rounded}, longDoubleMinExponent <= exponent && exponent <= longDoubleMaxExponent
}

func (d longDouble) float() *big.Float {
	if d.f == nil {
		return newLongFloat()
	}
	return d.f
}

func (d longDouble) isInf() bool { return d.float().IsInf() }

// addLongDoubles returns a+b as INCRBYFLOAT writes it, or errNaNOrInfinity.
func addLongDoubles(a, b longDouble) ([]byte, error) {
	if a.isInf() || b.isInf() {
		return nil, errNaNOrInfinity
	}
	sum := newLongFloat().Add(a.float(), b.float())
	if sum.MantExp(nil) > longDoubleMaxExponent {
		return nil, errNaNOrInfinity
	}
	text := strings.TrimSuffix(strings.TrimRight(sum.Text('f', 17), "0"), ".")
	if text == "-0" {
		text = "0"
	}
	return []byte(text), nil
}

// ceilMillis turns seconds into whole milliseconds, and fails if there are too many.
func (d longDouble) ceilMillis() (int64, bool) {
	millis, accuracy := newLongFloat().Mul(d.float(), big.NewFloat(1000)).Int64()
	if accuracy != big.Below {
		return millis, true
	}
	return millis + 1, millis != math.MaxInt64
}
