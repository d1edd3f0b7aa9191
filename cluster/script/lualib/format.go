package lualib

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

// directive is one of C's %[flags][width][.precision]verb.
type directive struct {
	flags string
	width int
	// precision is -1 if none is given.
	precision int
	verb      byte
}

func format(c vm.Call) int {
	template, out, count := c.String(1), c.NewBuffer(), c.Count()
	for arg := 2; ; {
		literal, rest, found := strings.Cut(template, "%")
		out.Add(literal)
		if !found {
			return c.Return(out.Value())
		}
		if template, found = strings.CutPrefix(rest, "%"); found {
			out.Add("%")
			continue
		}
		if arg > count {
			c.ArgError(arg, "no value")
		}
		var d directive
		if d, template = parseDirective(c, rest); d.verb == 'q' {
			quote(&out, c.String(arg))
		} else {
			out.Add(d.render(c, arg))
		}
		arg++
	}
}

func parseDirective(c vm.Call, text string) (d directive, rest string) {
	rest = strings.TrimLeft(text, "-+ #0")
	if d.flags = text[:len(text)-len(rest)]; len(d.flags) > 5 {
		c.Errorf("invalid format (repeated flags)")
	}
	number := func() (n int) {
		for digits := 0; rest != "" && isDigit(rest[0]); digits++ {
			if digits == 2 {
				c.Errorf("invalid format (width or precision too long)")
			}
			n, rest = n*10+int(rest[0]-'0'), rest[1:]
		}
		return n
	}
	d.width, d.precision = number(), -1
	if strings.HasPrefix(rest, ".") {
		rest = rest[1:]
		d.precision = number()
	}
	if rest == "" {
		c.Errorf("invalid option '%%' to 'format'")
	}
	d.verb = rest[0]
	return d, rest[1:]
}

func (d directive) render(c vm.Call, arg int) string {
	switch d.verb {
	case 'c':
		return untilZero(d.pad(string([]byte{byte(c.Int(arg))})))
	case 'd', 'i':
		d.verb = 'd'
		return fmt.Sprintf(d.goFormat(), vm.Truncate(c.Number(arg)))
	case 'u', 'o', 'x', 'X':
		return d.unsigned(toUnsigned(c.Number(arg)))
	case 'e', 'E', 'f', 'g', 'G':
		return d.float(c.Number(arg))
	case 's':
		// Lua passes all but long strings through C, where a zero byte ends them.
		text := c.String(arg)
		if d.precision < 0 && len(text) >= 100 {
			return text
		}
		if text = untilZero(text); d.precision >= 0 {
			text = text[:min(len(text), d.precision)]
		}
		return d.pad(text)
	}
	c.Errorf("invalid option '%%%s' to 'format'", []byte{d.verb})
	return ""
}

func untilZero(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}

// toUnsigned converts as C does on amd64.
func toUnsigned(n float64) uint64 {
	if n >= 1<<63 {
		return uint64(vm.Truncate(n-1<<63)) ^ 1<<63
	}
	return uint64(vm.Truncate(n))
}

func (d directive) unsigned(n uint64) string {
	d.flags = strings.NewReplacer("+", "", " ", "").Replace(d.flags)
	if n == 0 {
		d.flags = strings.ReplaceAll(d.flags, "#", "")
	}
	if d.verb == 'u' {
		d.verb = 'd'
	}
	// Go leaves 0x out of a width that it fills with zeros.
	if d.verb|0x20 == 'x' && d.has("#") && d.has("0") && !d.has("-") && d.precision < 0 {
		d.width = max(d.width-2, 0)
	}
	return fmt.Sprintf(d.goFormat(), n)
}

func (d directive) float(n float64) string {
	if !math.IsNaN(n) && !math.IsInf(n, 0) {
		if d.precision < 0 {
			d.precision = 6
		}
		return fmt.Sprintf(d.goFormat(), n)
	}
	text := vm.NonFinite(n)
	if d.has("+") && text[0] != '-' {
		text = "+" + text
	}
	if d.verb < 'a' {
		text = strings.ToUpper(text)
	}
	return d.pad(text)
}

func (d directive) has(flag string) bool { return strings.Contains(d.flags, flag) }

func (d directive) goFormat() string {
	text := "%" + d.flags
	if d.width > 0 {
		text += strconv.Itoa(d.width)
	}
	if d.precision >= 0 {
		text += "." + strconv.Itoa(d.precision)
	}
	return text + string(rune(d.verb))
}

// pad fills the width in bytes, where Go would count characters.
func (d directive) pad(text string) string {
	padding := strings.Repeat(" ", max(d.width-len(text), 0))
	if d.has("-") {
		return text + padding
	}
	return padding + text
}

func quote(out *vm.Buffer, text string) {
	out.Add(`"`)
	for i := range len(text) {
		switch b := text[i]; b {
		case '"', '\\', '\n':
			out.AddBytes('\\', b)
		case '\r':
			out.Add(`\r`)
		case 0:
			out.Add(`\000`)
		default:
			out.AddBytes(b)
		}
	}
	out.Add(`"`)
}
