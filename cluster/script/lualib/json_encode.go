package lualib

import (
	"fmt"
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

// jsonConfig holds the settings of one cjson module.
type jsonConfig struct {
	convertSparse           choice
	sparseRatio, sparseSafe int
	encodeDepth             int
	decodeDepth             int
	precision               int
	// keepBuffer is only stored.
	keepBuffer                   choice
	encodeInvalid, decodeInvalid choice
}

// choice is the value of a switch.
type choice string

const (
	off    choice = "off"
	on     choice = "on"
	asNull choice = "null"
)

func defaultJSONConfig() jsonConfig {
	return jsonConfig{
		convertSparse: off, sparseRatio: 2, sparseSafe: 10,
		encodeDepth: 1000, decodeDepth: 1000, precision: 14,
		keepBuffer: on, encodeInvalid: off, decodeInvalid: on,
	}
}

func (j *jsonConfig) module() *lua.LTable {
	module := Module(map[string]vm.Func{
		"encode": j.encode,
		"decode": j.decode,
		"new": func(c vm.Call) int {
			config := defaultJSONConfig()
			return c.Return(config.module())
		},
		"encode_sparse_array": settings(
			switchSetting(&j.convertSparse), intSetting(&j.sparseRatio, 0, math.MaxInt32), intSetting(&j.sparseSafe, 0, math.MaxInt32)),
		"encode_max_depth":        settings(intSetting(&j.encodeDepth, 1, math.MaxInt32)),
		"decode_max_depth":        settings(intSetting(&j.decodeDepth, 1, math.MaxInt32)),
		"encode_number_precision": settings(intSetting(&j.precision, 1, 14)),
		"encode_keep_buffer":      settings(switchSetting(&j.keepBuffer)),
		"encode_invalid_numbers":  settings(switchSetting(&j.encodeInvalid, asNull)),
		"decode_invalid_numbers":  settings(switchSetting(&j.decodeInvalid)),
	})
	module.RawSetString("null", vm.Null{})
	module.RawSetString("_NAME", lua.LString("cjson"))
	module.RawSetString("_VERSION", lua.LString("2.1.0"))
	return module
}

// setting takes a new value from an argument, unless that is nil, and returns
// the current one.
type setting func(c vm.Call, arg int) lua.LValue

func settings(all ...setting) vm.Func {
	return func(c vm.Call) int {
		if c.Count() > len(all) {
			c.ArgError(len(all)+1, "found too many arguments")
		}
		c.SetTop(len(all))
		for i, update := range all {
			c.Push(update(c, i+1))
		}
		return len(all)
	}
}

func intSetting(value *int, low, high int) setting {
	return func(c vm.Call, arg int) lua.LValue {
		n := c.OptInt(arg, *value)
		if n < low || n > high {
			c.ArgError(1, fmt.Sprintf("expected integer between %d and %d", low, high))
		}
		*value = n
		return lua.LNumber(n)
	}
}

func switchSetting(value *choice, others ...choice) setting {
	return func(c vm.Call, arg int) lua.LValue {
		var chosen choice
		switch c.Arg(arg) {
		case lua.LTrue:
			chosen = on
		case lua.LFalse:
			chosen = off
		default:
			chosen = choice(c.OptString(arg, string(*value)))
		}
		if chosen != on && chosen != off && !slices.Contains(others, chosen) {
			c.ArgError(arg, "invalid option '"+string(chosen)+"'")
		}
		if *value = chosen; chosen == on || chosen == off {
			return lua.LBool(chosen == on)
		}
		return lua.LString(chosen)
	}
}

type jsonEncoder struct {
	*jsonConfig
	c   vm.Call
	out vm.Buffer
}

func (j *jsonConfig) encode(c vm.Call) int {
	if c.Count() != 1 {
		c.ArgError(1, "expected 1 argument")
	}
	e := jsonEncoder{j, c, c.NewBuffer()}
	e.value(c.Arg(1), 1)
	return c.Return(e.out.Value())
}

func (e *jsonEncoder) refuse(value lua.LValue, reason string) {
	e.c.Errorf("Cannot serialise %s: %s", value.Type(), reason)
}

func (e *jsonEncoder) value(value lua.LValue, depth int) {
	e.c.Tick()
	switch value := value.(type) {
	case lua.LString:
		e.text(string(value))
	case lua.LNumber:
		e.number(float64(value))
	case lua.LBool:
		e.out.Add(value.String())
	case *lua.LNilType, vm.Null:
		e.out.Add("null")
	case *lua.LTable:
		e.table(value, depth)
	default:
		e.refuse(value, "type not supported")
	}
}

func (e *jsonEncoder) number(n float64) {
	switch finite := !math.IsNaN(n) && !math.IsInf(n, 0); {
	case !finite && e.encodeInvalid == off:
		e.refuse(lua.LNumber(n), "must not be NaN or Inf")
	case !finite && e.encodeInvalid == asNull:
		e.out.Add("null")
	case math.IsNaN(n):
		e.out.Add("nan")
	default:
		var digits [32]byte
		e.out.AddBytes(vm.AppendNumber(digits[:0], n, e.precision)...)
	}
}

// The bytes that JSON escapes with one letter, and those letters.
const (
	jsonEscaped = "\"\\/\b\f\n\r\t"
	jsonEscapes = `"\/bfnrt`
)

func (e *jsonEncoder) text(text string) {
	const hexDigits = "0123456789abcdef"
	e.out.Add(`"`)
	plain := 0
	for i := range len(text) {
		b := text[i]
		if b >= ' ' && b != '"' && b != '\\' && b != '/' && b != 0x7f {
			continue
		}
		e.out.Add(text[plain:i])
		plain = i + 1
		if short := strings.IndexByte(jsonEscaped, b); short >= 0 {
			e.out.AddBytes('\\', jsonEscapes[short])
		} else {
			e.out.AddBytes('\\', 'u', '0', '0', hexDigits[b>>4], hexDigits[b&0xf])
		}
	}
	e.out.Add(text[plain:])
	e.out.Add(`"`)
}

func (e *jsonEncoder) table(table *lua.LTable, depth int) {
	if depth > min(e.encodeDepth, maxCodecDepth) {
		e.c.Errorf("Cannot serialise, excessive nesting (%d)", depth)
	}
	count, largest := shapeOf(table)
	sparse := e.sparseRatio > 0 && largest > count*e.sparseRatio && largest > e.sparseSafe
	if sparse && e.convertSparse == off {
		e.refuse(table, "excessively sparse array")
	}
	if largest <= 0 || sparse {
		e.object(table, depth)
		return
	}
	e.out.Add("[")
	for i := range largest {
		if i > 0 {
			e.out.Add(",")
		}
		e.value(vm.GetInt(table, i+1), depth+1)
	}
	e.out.Add("]")
}

func (e *jsonEncoder) object(table *lua.LTable, depth int) {
	e.out.Add("{")
	separator := ""
	for key, value := range vm.Fields(table) {
		e.out.Add(separator)
		separator = ","
		switch key := key.(type) {
		case lua.LString:
			e.text(string(key))
		case lua.LNumber:
			e.out.Add(`"`)
			e.number(float64(key))
			e.out.Add(`"`)
		default:
			e.refuse(key, "table key must be a number or string")
		}
		e.out.Add(":")
		e.value(value, depth+1)
	}
	e.out.Add("}")
}
