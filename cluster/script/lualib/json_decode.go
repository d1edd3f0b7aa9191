package lualib

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

// jsonToken is a token, named as cjson's errors name it. A malformed one is
// named by its fault.
type jsonToken string

const (
	objectBegin  jsonToken = "T_OBJ_BEGIN"
	objectEnd    jsonToken = "T_OBJ_END"
	arrayBegin   jsonToken = "T_ARR_BEGIN"
	arrayEnd     jsonToken = "T_ARR_END"
	stringToken  jsonToken = "T_STRING"
	numberToken  jsonToken = "T_NUMBER"
	booleanToken jsonToken = "T_BOOLEAN"
	nullToken    jsonToken = "T_NULL"
	colon        jsonToken = "T_COLON"
	comma        jsonToken = "T_COMMA"
	inputEnd     jsonToken = "T_END"
)

// jsonDecoder reads JSON as leniently as cjson does, which encoding/json does
// not: strings are bytes, and numbers are whatever C can parse.
type jsonDecoder struct {
	*jsonConfig
	c      vm.Call
	input  string
	offset int
	// The current token, where it starts or went wrong, and a scalar's value.
	token  jsonToken
	start  int
	scalar lua.LValue
	// unescaped is reused from string to string.
	unescaped vm.Buffer
}

func (j *jsonConfig) decode(c vm.Call) int {
	if c.Count() != 1 {
		c.ArgError(1, "expected 1 argument")
	}
	input := c.String(1)
	if len(input) >= 2 && (input[0] == 0 || input[1] == 0) {
		c.Errorf("JSON parser does not support UTF-16 or UTF-32")
	}
	d := jsonDecoder{jsonConfig: j, c: c, input: untilZero(input), unescaped: c.NewBuffer()}
	d.advance()
	value := d.value(1)
	d.advance()
	d.expect(inputEnd, "the end")
	return c.Return(value)
}

func (d *jsonDecoder) expect(token jsonToken, description string) {
	if d.token != token {
		d.c.Errorf("Expected %s but found %s at character %d", description, d.token, d.start+1)
	}
}

// value reads the value that starts with the current token.
func (d *jsonDecoder) value(depth int) lua.LValue {
	d.c.Reserve(vm.SlotBytes)
	if d.scalar != nil {
		return d.scalar
	}
	if d.token != objectBegin {
		d.expect(arrayBegin, "value")
	}
	if depth > min(d.decodeDepth, maxCodecDepth) {
		d.c.Errorf("Found too many nested data structures (%d) at character %d", depth, d.offset)
	}
	if d.token == objectBegin {
		return d.object(depth)
	}
	return d.array(depth)
}

func (d *jsonDecoder) array(depth int) lua.LValue {
	d.c.Reserve(vm.TableBytes)
	table := vm.NewTable(sizeHint, 0)
	d.advance()
	for i, more := 1, d.token != arrayEnd; more; i++ {
		table.RawSetInt(i, d.value(depth+1))
		more = d.continues(arrayEnd, "comma or array end")
	}
	return table
}

func (d *jsonDecoder) object(depth int) lua.LValue {
	d.c.Reserve(vm.TableBytes + vm.HashBytes)
	table := vm.NewTable(0, sizeHint)
	d.advance()
	for more := d.token != objectEnd; more; more = d.continues(objectEnd, "comma or object end") {
		d.c.Reserve(vm.FieldBytes)
		d.expect(stringToken, "object key string")
		key := d.scalar
		d.advance()
		d.expect(colon, "colon")
		d.advance()
		table.RawSetH(key, d.value(depth+1))
	}
	return table
}

// continues reads what follows an element: the closer, or a comma and one token.
func (d *jsonDecoder) continues(closer jsonToken, description string) bool {
	if d.advance(); d.token == closer {
		return false
	}
	d.expect(comma, description)
	d.advance()
	return true
}

func (d *jsonDecoder) advance() {
	rest := strings.TrimLeft(d.input[d.offset:], " \t\r\n")
	d.start, d.scalar = len(d.input)-len(rest), nil
	if rest == "" {
		d.token = inputEnd
		return
	}
	d.offset = d.start + 1
	if i := strings.IndexByte("{}[]:,", rest[0]); i >= 0 {
		d.token = [...]jsonToken{objectBegin, objectEnd, arrayBegin, arrayEnd, colon, comma}[i]
		return
	}
	switch {
	case rest[0] == '"':
		d.scanString()
	case strings.HasPrefix(rest, "true"):
		d.accept(booleanToken, lua.LTrue, len("true"))
	case strings.HasPrefix(rest, "false"):
		d.accept(booleanToken, lua.LFalse, len("false"))
	case strings.HasPrefix(rest, "null"):
		d.accept(nullToken, vm.Null{}, len("null"))
	default:
		d.scanNumber(rest)
	}
}

func (d *jsonDecoder) accept(token jsonToken, value lua.LValue, size int) {
	d.token, d.scalar, d.offset = token, value, d.start+size
}

var (
	// cNumber matches what C's strtod would read.
	cNumber = regexp.MustCompile(`^(?i)[-+]?(?:inf(?:inity)?|nan|0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p[-+]?\d+)?|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)`)
	// invalidNumber matches the numbers that need decode_invalid_numbers.
	invalidNumber = regexp.MustCompile(`^(?i)(?:\+|-?(?:0[x\d]|inf|nan))`)
)

func (d *jsonDecoder) scanNumber(rest string) {
	numeric := rest[0] == '-' || isDigit(rest[0])
	if (!numeric || d.decodeInvalid == off) && invalidNumber.MatchString(rest) {
		if numeric = numeric || d.decodeInvalid == on; numeric && d.decodeInvalid == off {
			d.token = "invalid number"
			return
		}
	}
	if !numeric {
		d.token = "invalid token"
		return
	}
	// Nearly always the number runs to the next delimiter, and needs no regexp.
	text := rest
	if end := strings.IndexAny(rest, ",]} \t\r\n\v\f"); end >= 0 {
		text = rest[:end]
	}
	n, ok := vm.ParseNumber(text)
	if !ok {
		text = cNumber.FindString(text[:min(len(text), 1024)])
		n, ok = vm.ParseNumber(text)
	}
	if !ok {
		d.token = "invalid number"
		return
	}
	d.accept(numberToken, lua.LNumber(n), len(text))
}

func (d *jsonDecoder) scanString() {
	out := &d.unescaped
	out.Bytes = out.Bytes[:0]
	for {
		rest := d.input[d.offset:]
		plain := strings.IndexAny(rest, `"\`)
		if plain < 0 {
			d.token, d.start = "unexpected end of string", len(d.input)
			return
		}
		out.Add(rest[:plain])
		if d.offset += plain; rest[plain] == '"' {
			d.c.Reserve(len(out.Bytes))
			d.accept(stringToken, out.Value(), d.offset+1-d.start)
			return
		}
		if fault := d.unescape(rest[plain:]); fault != "" {
			d.token, d.start = fault, d.offset
			return
		}
	}
}

func (d *jsonDecoder) unescape(escape string) (fault jsonToken) {
	const unitSize = len(`\u0000`)
	if !strings.HasPrefix(escape, `\u`) {
		if len(escape) < 2 || strings.IndexByte(jsonEscapes, escape[1]) < 0 {
			return "invalid escape code"
		}
		d.unescaped.AddBytes(jsonEscaped[strings.IndexByte(jsonEscapes, escape[1])])
		d.offset += 2
		return ""
	}
	r, size := codeUnit(escape), unitSize
	if utf16.IsSurrogate(r) {
		if r, size = utf16.DecodeRune(r, codeUnit(escape[unitSize:])), 2*unitSize; r == utf8.RuneError {
			r = -1
		}
	}
	if r < 0 {
		return "invalid unicode escape code"
	}
	d.unescaped.Add(string(r))
	d.offset += size
	return ""
}

// codeUnit reads \uXXXX, or returns -1.
func codeUnit(escape string) rune {
	digits, ok := strings.CutPrefix(escape, `\u`)
	if !ok || len(digits) < 4 {
		return -1
	}
	unit, err := strconv.ParseUint(digits[:4], 16, 16)
	if err != nil {
		return -1
	}
	return rune(unit)
}
