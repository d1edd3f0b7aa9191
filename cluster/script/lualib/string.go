package lualib

import (
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

func stringModule() *lua.LTable {
	return Module(map[string]vm.Func{
		"byte":    stringBytes,
		"char":    stringFromBytes,
		"dump":    dump,
		"find":    find,
		"format":  format,
		"gfind":   matchAll,
		"gmatch":  matchAll,
		"gsub":    substitute,
		"len":     func(c vm.Call) int { return c.ReturnNumber(float64(len(c.String(1)))) },
		"lower":   transform(func(text []byte) { flipCase(text, 'A') }),
		"match":   matchFirst,
		"rep":     repeat,
		"reverse": transform(slices.Reverse[[]byte]),
		"sub":     substring,
		"upper":   transform(func(text []byte) { flipCase(text, 'a') }),
	})
}

// absolute resolves a position that may count from the end.
func absolute(position, size int) int {
	if position < 0 {
		return max(position+size+1, 0)
	}
	return position
}

// span turns Lua's inclusive positions into the bounds of a slice.
func span(first, last, size int) (from, to int) {
	to = min(absolute(last, size), size)
	return min(max(absolute(first, size), 1)-1, to), to
}

func substring(c vm.Call) int {
	text := c.String(1)
	from, to := span(c.Int(2), c.OptInt(3, -1), len(text))
	return c.Return(c.Substring(text, from, to))
}

func stringBytes(c vm.Call) int {
	text := c.String(1)
	first := absolute(c.OptInt(2, 1), len(text))
	from, to := span(first, c.OptInt(3, first), len(text))
	if to-from+c.Count() > vm.MaxResults {
		c.Errorf("stack overflow (string slice too long)")
	}
	for i := from; i < to; i++ {
		c.Push(lua.LNumber(text[i]))
	}
	return to - from
}

func stringFromBytes(c vm.Call) int {
	text := make([]byte, c.Count())
	for i := range text {
		code := c.Int(i + 1)
		if code < 0 || code > math.MaxUint8 {
			c.ArgError(i+1, "invalid value")
		}
		text[i] = byte(code)
	}
	return c.ReturnString(string(text))
}

// dump gives only the signature of compiled Lua, as nothing can load bytecode.
func dump(c vm.Call) int {
	if c.Callback(1).IsG {
		c.Errorf("unable to dump given function")
	}
	return c.ReturnString("\x1bLuaQ")
}

func transform(inPlace func(text []byte)) vm.Func {
	return func(c vm.Call) int {
		out := c.NewBuffer()
		out.Add(c.String(1))
		inPlace(out.Bytes)
		return c.Return(out.Value())
	}
}

// flipCase changes the case of the 26 letters from a. Other bytes stay.
func flipCase(text []byte, a byte) {
	for i, b := range text {
		if b-a < 26 {
			text[i] = b ^ 0x20
		}
	}
}

func repeat(c vm.Call) int {
	text, count := c.String(1), c.Int(2)
	if count <= 0 || text == "" {
		return c.ReturnString("")
	}
	c.Reserve(len(text) * min(count, math.MaxInt/len(text)))
	return c.ReturnString(strings.Repeat(text, count))
}

// searchArgs reads the arguments that find and match share.
func searchArgs(c vm.Call) (subject, pattern string, from int) {
	subject, pattern = c.String(1), c.String(2)
	return subject, pattern, min(max(absolute(c.OptInt(3, 1), len(subject)), 1)-1, len(subject))
}

func find(c vm.Call) int {
	subject, pattern, from := searchArgs(c)
	if lua.LVAsBool(c.Arg(4)) || !strings.ContainsAny(pattern, "^$*+?.([%-") {
		offset := strings.Index(subject[from:], pattern)
		if offset < 0 {
			return c.Return(lua.LNil)
		}
		return c.Return(lua.LNumber(from+offset+1), lua.LNumber(from+offset+len(pattern)))
	}
	m := newMatcher(c, subject, pattern)
	if !m.search(from) {
		return c.Return(lua.LNil)
	}
	return c.Return(lua.LNumber(m.start+1), lua.LNumber(m.end)) + m.pushCaptures(m.captureCount)
}

func matchFirst(c vm.Call) int {
	subject, pattern, from := searchArgs(c)
	m := newMatcher(c, subject, pattern)
	if !m.search(from) {
		return c.Return(lua.LNil)
	}
	return m.pushCaptures(max(m.captureCount, 1))
}

func matchAll(c vm.Call) int {
	subject, pattern, from := c.String(1), c.String(2), 0
	return c.Return(vm.Function(func(c vm.Call) int {
		// Here ^ is an ordinary character.
		m := matcher{c: c, subject: subject, pattern: pattern}
		if !m.search(from) {
			return 0
		}
		from = max(m.end, m.start+1)
		return m.pushCaptures(max(m.captureCount, 1))
	}, c.Arg(1), c.Arg(2)))
}

func substitute(c vm.Call) int {
	subject, pattern := c.String(1), c.String(2)
	limit := c.OptInt(4, len(subject)+1)
	if kind := c.Arg(3).Type(); kind != lua.LTFunction && kind != lua.LTTable && !lua.LVCanConvToString(c.Arg(3)) {
		c.ArgError(3, "string/function/table expected")
	}
	m, out := newMatcher(c, subject, pattern), c.NewBuffer()
	count, copied := 0, 0
	for from := 0; count < limit && m.search(from); from = max(m.end, m.start+1) {
		out.Add(subject[copied:m.start])
		m.replace(&out, c.Arg(3))
		count, copied = count+1, m.end
		if m.anchored {
			break
		}
	}
	out.Add(subject[copied:])
	return c.Return(out.Value(), lua.LNumber(count))
}

func (m *matcher) replace(out *vm.Buffer, replacement lua.LValue) {
	var value lua.LValue
	switch replacement.Type() {
	case lua.LTTable:
		value = m.c.Index(replacement, m.captured(0))
	case lua.LTFunction:
		captures := make([]lua.LValue, max(m.captureCount, 1))
		for i := range captures {
			captures[i] = m.captured(i)
		}
		value = m.c.Invoke(replacement, captures...)
	default:
		m.expand(out, vm.Display(replacement))
		return
	}
	if lua.LVIsFalse(value) {
		out.Add(m.subject[m.start:m.end])
		return
	}
	text, ok := vm.ToString(value)
	if !ok {
		m.c.Errorf("invalid replacement value (a %s)", value.Type())
	}
	out.Add(text)
}

// expand writes a template in which %1 stands for a capture and %0 for the match.
func (m *matcher) expand(out *vm.Buffer, template string) {
	for {
		m.c.Tick()
		literal, rest, escaped := strings.Cut(template, "%")
		out.Add(literal)
		switch {
		case !escaped:
			return
		case rest == "":
			out.AddBytes(0)
			return
		case rest[0] == '0':
			out.Add(m.subject[m.start:m.end])
		case isDigit(rest[0]):
			out.Add(vm.Display(m.captured(int(rest[0] - '1'))))
		default:
			out.AddBytes(rest[0])
		}
		template = rest[1:]
	}
}
