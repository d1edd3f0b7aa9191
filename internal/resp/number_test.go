package resp

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestParseIntAcceptsOnlyCanonicalText(t *testing.T) {
	for _, want := range []int64{0, 7, -7, 1000, math.MaxInt64, math.MinInt64} {
		if got, ok := ParseInt(strconv.AppendInt(nil, want, 10)); !ok || got != want {
			t.Errorf("%d read as %d, %v", want, got, ok)
		}
	}
	for _, text := range []string{"", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "1e3",
		"9223372036854775808", "-9223372036854775809", "18446744073709551617"} {
		if _, ok := ParseInt([]byte(text)); ok {
			t.Errorf("%q was accepted", text)
		}
	}
}

// The texts are Redis 7.4's replies to ZINCRBY.
func TestAppendDoubleMatchesRedis(t *testing.T) {
	for f, want := range map[float64]string{
		math.Copysign(0, -1): "-0",
		math.Inf(1):          "inf",
		math.Inf(-1):         "-inf",
		-1.5:                 "-1.5",
		0.000001:             "0.000001",
		1e-7:                 "1e-7",
		0.00001234:           "1.234e-5",
		5e-324:               "5e-324",
		12345678.12345678:    "1.234567812345678e+7",
		1 << 62:              "4611686018427387904",
		1 << 63:              "9223372036854776000",
		1e21:                 "1e+21",
		1.5e300:              "1.5e+300",
		// Not the shortest:
		1e23:              "99999999999999990000000",
		941.87885:         "941.8788500000001",
		493.819153:        "493.81915299999997",
		4.509596020808742: "4.5095960208087416",
	} {
		if got := string(AppendDouble(nil, f)); got != want {
			t.Errorf("%g printed as %s, want %s", f, got, want)
		}
	}
}

func TestAppendDoubleReadsBack(t *testing.T) {
	check := func(f float64) {
		text := string(AppendDouble(nil, f))
		if got, err := strconv.ParseFloat(text, 64); err != nil || (got != f && !math.IsNaN(f)) || len(text) > 25 {
			t.Fatalf("%g printed as %s", f, text)
		}
	}
	for exponent := -1074; exponent <= 1024; exponent++ {
		power := math.Ldexp(1, exponent)
		check(power)
		check(-math.Nextafter(power, 0))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		check(math.Float64frombits(random.Uint64()))
		check(random.Float64() * math.Pow10(random.IntN(40)-15))
	}
}
