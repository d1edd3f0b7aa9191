package vm

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Spaces are the bytes that C takes for white space.
const Spaces = " \t\n\v\f\r"

// ParseNumber reads a whole string as C's strtod does, with spaces around it.
// gopher-lua follows Go's syntax instead, in which "010" is 8.
func ParseNumber(text string) (float64, bool) {
	text, _, _ = strings.Cut(text, "\x00")
	text = strings.Trim(text, Spaces)
	if text == "" || strings.Contains(text, "_") {
		return 0, false
	}
	unsigned := text
	if text[0] == '-' || text[0] == '+' {
		unsigned = text[1:]
	}
	switch {
	case strings.EqualFold(unsigned, "nan"):
		return math.NaN(), true
	case len(unsigned) > 2 && unsigned[1]|0x20 == 'x' && !strings.ContainsAny(unsigned, "pP"):
		text += "p0"
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

// AppendNumber formats n as C's %.{digits}g does.
func AppendNumber(dst []byte, n float64, digits int) []byte {
	switch {
	case math.IsNaN(n) || math.IsInf(n, 0):
		return append(dst, NonFinite(n)...)
	case digits >= 14 && n != 0 && math.Abs(n) < 1e14 && n == math.Trunc(n):
		return strconv.AppendInt(dst, int64(n), 10)
	}
	return strconv.AppendFloat(dst, n, 'g', digits, 64)
}

// NonFinite spells an infinity or a NaN as C does.
func NonFinite(n float64) string {
	text := "-inf"
	if math.IsNaN(n) {
		text = "-nan"
	}
	if math.Signbit(n) {
		return text
	}
	return text[1:]
}

// Truncate converts n as C does on amd64, where all that is out of range
// becomes the smallest integer. Go's conversion differs between processors.
func Truncate(n float64) int64 {
	if n >= -1<<63 && n < 1<<63 {
		return int64(n)
	}
	return math.MinInt64
}

// ToNumber converts a number, or a string that spells one.
func ToNumber(value lua.LValue) (float64, bool) {
	switch value := value.(type) {
	case lua.LNumber:
		return float64(value), true
	case lua.LString:
		return ParseNumber(string(value))
	}
	return 0, false
}

// ToString converts a string or a number.
func ToString(value lua.LValue) (string, bool) {
	switch value := value.(type) {
	case lua.LString:
		return string(value), true
	case lua.LNumber:
		var digits [32]byte
		return string(AppendNumber(digits[:0], float64(value), 14)), true
	}
	return "", false
}

// Display is tostring without the metamethod.
func Display(value lua.LValue) string {
	if text, ok := ToString(value); ok {
		return text
	}
	return value.String()
}

// Null is the type of cjson.null, the only userdata that a program can meet.
type Null struct{}

func (Null) String() string { return "userdata: (nil)" }

// Type implements lua.LValue.
func (Null) Type() lua.LValueType { return lua.LTUserData }
