package lualib

import (
	"fmt"
	"math"
	"math/bits"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

func bitModule() *lua.LTable {
	return Module(map[string]vm.Func{
		"tobit":   func(c vm.Call) int { return returnBits(c, bitsArg(c, 1)) },
		"bnot":    func(c vm.Call) int { return returnBits(c, ^bitsArg(c, 1)) },
		"bswap":   func(c vm.Call) int { return returnBits(c, bits.ReverseBytes32(bitsArg(c, 1))) },
		"band":    foldBits(func(a, b uint32) uint32 { return a & b }),
		"bor":     foldBits(func(a, b uint32) uint32 { return a | b }),
		"bxor":    foldBits(func(a, b uint32) uint32 { return a ^ b }),
		"lshift":  shiftBits(func(x uint32, n int) uint32 { return x << n }),
		"rshift":  shiftBits(func(x uint32, n int) uint32 { return x >> n }),
		"arshift": shiftBits(func(x uint32, n int) uint32 { return uint32(int32(x) >> n) }),
		"rol":     shiftBits(bits.RotateLeft32),
		"ror":     shiftBits(func(x uint32, n int) uint32 { return bits.RotateLeft32(x, -n) }),
		"tohex":   toHex,
	})
}

// bitsArg rounds an argument and keeps its low 32 bits: the sum's mantissa ends
// with them.
func bitsArg(c vm.Call, i int) uint32 { return uint32(math.Float64bits(c.Number(i) + (1<<52 + 1<<51))) }

func returnBits(c vm.Call, x uint32) int { return c.ReturnNumber(float64(int32(x))) }

func foldBits(combine func(a, b uint32) uint32) vm.Func {
	return func(c vm.Call) int {
		x := bitsArg(c, 1)
		for i := c.Count(); i > 1; i-- {
			x = combine(x, bitsArg(c, i))
		}
		return returnBits(c, x)
	}
}

func shiftBits(shift func(x uint32, n int) uint32) vm.Func {
	return func(c vm.Call) int { return returnBits(c, shift(bitsArg(c, 1), int(bitsArg(c, 2)%32))) }
}

func toHex(c vm.Call) int {
	text, digits := fmt.Sprintf("%08x", bitsArg(c, 1)), 8
	if c.Count() > 1 {
		digits = int(int32(bitsArg(c, 2)))
	}
	if digits < 0 {
		text, digits = strings.ToUpper(text), -digits
	}
	return c.ReturnString(text[8-min(digits, 8):])
}
