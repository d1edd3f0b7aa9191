package geo

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTrigonometryAgreesWithPackageMath(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		x := random.Float64() * math.Pow10(-random.IntN(4))
		angle := (x - 0.5) * 8
		if math.Abs(sin(angle)-math.Sin(angle)) > 3e-16 || math.Abs(cos(angle)-math.Cos(angle)) > 3e-16 {
			t.Fatalf("at %v: sin %v, cos %v", angle, sin(angle), cos(angle))
		}
		if back := sin(asin(x)); math.Abs(back-x) > 3e-16*x {
			t.Fatalf("the sine of asin %v is %v", x, back)
		}
	}
}

func TestScoreKeepsAPointToWithinAMeter(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 1))
	for range 10_000 {
		p := Point{random.Float64()*360 - 180, random.Float64()*170 - 85}
		if back := FromScore(p.Score()); Distance(p, back) > 1 || back.Score() != p.Score() {
			t.Fatalf("%v came back as %v", p, back)
		}
	}
	for _, score := range []float64{math.Inf(-1), -1e30, -5, 0.5, 1e19, 1e30, math.Inf(1)} {
		if p := FromScore(score); !p.Valid() {
			t.Errorf("score %v gives %v", score, p)
		}
	}
}

func TestSpansHoldEveryPointOfTheArea(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 1))
	found := 0
	for range 2000 {
		size := math.Pow(10, random.Float64()*6.5)
		area := Area{Center: Point{random.Float64()*360 - 180, random.Float64()*140 - 70}, HalfWidth: size, HalfHeight: size}
		if area.Box = random.IntN(2) == 0; area.Box {
			area.HalfHeight *= random.Float64()
		}
		spans := area.Spans()
		for range 20 {
			p := Point{
				math.Remainder(area.Center.Longitude+random.NormFloat64()*size/1e5, 360),
				area.Center.Latitude + random.NormFloat64()*size/1e5,
			}
			if !p.Valid() {
				continue
			}
			score := p.Score()
			if _, inside := area.Contains(FromScore(score)); !inside {
				continue
			}
			found++
			if !slices.ContainsFunc(spans, func(s Span) bool { return s.Min <= score && score < s.Max }) {
				t.Fatalf("%+v misses %v", area, p)
			}
		}
	}
	if found < 10_000 {
		t.Errorf("only %d points fell inside", found)
	}
}
