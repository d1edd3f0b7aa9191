package lualib

import (
	"math"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

func (g *generator) mathModule() *lua.LTable {
	const radiansPerDegree = math.Pi / 180
	functions := map[string]vm.Func{
		"frexp": func(c vm.Call) int {
			fraction, exponent := math.Frexp(c.Number(1))
			return c.Return(lua.LNumber(fraction), lua.LNumber(exponent))
		},
		"ldexp":      func(c vm.Call) int { return c.ReturnNumber(math.Ldexp(c.Number(1), c.Int(2))) },
		"max":        extreme(func(a, b float64) bool { return a > b }),
		"min":        extreme(func(a, b float64) bool { return a < b }),
		"modf":       splitFraction,
		"random":     g.random,
		"randomseed": func(c vm.Call) int { g.seed(uint32(c.Int(1))); return 0 },
	}
	for name, apply := range map[string]func(float64) float64{
		"abs": math.Abs, "ceil": math.Ceil, "floor": math.Floor, "sqrt": math.Sqrt,
		"exp": math.Exp, "log": math.Log, "log10": log10,
		"sin": math.Sin, "cos": math.Cos, "tan": math.Tan,
		"asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
		"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh,
		"deg": func(x float64) float64 { return x / radiansPerDegree },
		"rad": func(x float64) float64 { return x * radiansPerDegree },
	} {
		functions[name] = func(c vm.Call) int { return c.ReturnNumber(apply(c.Number(1))) }
	}
	for name, apply := range map[string]func(a, b float64) float64{
		"atan2": math.Atan2, "fmod": math.Mod, "mod": math.Mod, "pow": math.Pow,
	} {
		functions[name] = func(c vm.Call) int { return c.ReturnNumber(apply(c.Number(1), c.Number(2))) }
	}
	module := Module(functions)
	module.RawSetString("pi", lua.LNumber(math.Pi))
	module.RawSetString("huge", lua.LNumber(math.Inf(1)))
	return module
}

// log10 is exact for powers of ten, as C's is. Go's gives 2.9999999999999996
// for 1000, and scripts count digits with it.
func log10(x float64) float64 {
	log := math.Log10(x)
	if whole := math.Round(log); math.Abs(whole) <= 308 && math.Pow10(int(whole)) == x {
		return whole
	}
	return log
}

func extreme(beats func(a, b float64) bool) vm.Func {
	return func(c vm.Call) int {
		best := c.Number(1)
		for i := 2; i <= c.Count(); i++ {
			if n := c.Number(i); beats(n, best) {
				best = n
			}
		}
		return c.ReturnNumber(best)
	}
}

func splitFraction(c vm.Call) int {
	whole, fraction := math.Modf(c.Number(1))
	if math.IsInf(whole, 0) {
		fraction = math.Copysign(0, whole)
	}
	return c.Return(lua.LNumber(whole), lua.LNumber(fraction))
}

// generator is POSIX's lrand48, so that a seed gives the sequence that it gives
// in Redis. Unseeded, it seeds itself at random.
type generator struct {
	state  uint64
	seeded bool
}

func (g *generator) seed(seed uint32) { *g = generator{state: uint64(seed)<<16 | 0x330e, seeded: true} }

func (g *generator) random(c vm.Call) int {
	if !g.seeded {
		*g = generator{state: rand.Uint64(), seeded: true}
	}
	g.state = (g.state*0x5deece66d + 0xb) & (1<<48 - 1)
	fraction := float64(g.state>>17%math.MaxInt32) / math.MaxInt32
	low := 1
	switch c.Count() {
	case 0:
		return c.ReturnNumber(fraction)
	case 1:
	case 2:
		low = c.Int(1)
	default:
		c.Errorf("wrong number of arguments")
	}
	high := c.Int(c.Count())
	if low > high {
		c.ArgError(c.Count(), "interval is empty")
	}
	return c.ReturnNumber(math.Floor(fraction*float64(high-low+1)) + float64(low))
}
