package lualib

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

const (
	maxCaptures = 32
	// maxPatternDepth bounds recursion, which grows with a pattern's repetitions.
	maxPatternDepth = 5000
	noMatch         = -1
)

// A capture's end, while it has none and for the empty capture ().
const (
	openCapture     = -1
	positionCapture = -2
)

// matcher matches Lua patterns by backtracking. That can take exponential time,
// so it ticks at every step.
type matcher struct {
	c                vm.Call
	subject, pattern string
	anchored         bool
	// start and end bound the last match.
	start, end   int
	captures     [maxCaptures]struct{ start, end int }
	captureCount int
	depth        int
}

func newMatcher(c vm.Call, subject, pattern string) matcher {
	pattern, anchored := strings.CutPrefix(pattern, "^")
	return matcher{c: c, subject: subject, pattern: pattern, anchored: anchored}
}

// search finds the first match that starts at from or later.
func (m *matcher) search(from int) bool {
	for m.start = from; m.start <= len(m.subject); m.start++ {
		m.captureCount = 0
		if m.end = m.match(m.start, 0); m.end != noMatch || m.anchored {
			return m.end != noMatch
		}
	}
	return false
}

// match matches the pattern from p against the subject from s, and returns
// where the match ends.
func (m *matcher) match(s, p int) int {
	if m.depth++; m.depth > maxPatternDepth {
		m.c.Errorf("pattern too complex")
	}
	for s != noMatch && p < len(m.pattern) {
		m.c.Tick()
		s, p = m.step(s, p)
	}
	m.depth--
	return s
}

// step consumes one item of the pattern, or all that is left if it must backtrack.
func (m *matcher) step(s, p int) (nextS, nextP int) {
	rest, done := m.pattern[p:], len(m.pattern)
	switch {
	case rest[0] == '(':
		return m.open(s, p), done
	case rest[0] == ')':
		return m.close(s, p), done
	case rest == "$":
		return when(s == len(m.subject), s), done
	case strings.HasPrefix(rest, "%b"):
		return m.balanced(s, rest[2:]), p + 4
	case strings.HasPrefix(rest, "%f"):
		return m.frontier(s, p+2)
	case len(rest) > 1 && rest[0] == '%' && isDigit(rest[1]):
		return m.backReference(s, int(rest[1])-'1'), p + 2
	}
	class := m.classAt(p)
	p += len(class)
	if p == done || strings.IndexByte("?*+-", m.pattern[p]) < 0 {
		return when(m.accepts(class, s), s+1), p
	}
	return m.repetition(s, class, m.pattern[p], p+1), done
}

func when(matched bool, end int) int {
	if matched {
		return end
	}
	return noMatch
}

func (m *matcher) repetition(s int, class string, quantifier byte, p int) int {
	if quantifier == '-' {
		for ; ; s++ {
			if end := m.match(s, p); end != noMatch || !m.accepts(class, s) {
				return end
			}
		}
	}
	longest, shortest := s, s
	for (quantifier != '?' || longest == s) && m.accepts(class, longest) {
		m.c.Tick()
		longest++
	}
	if quantifier == '+' {
		shortest++
	}
	for ; longest >= shortest; longest-- {
		if end := m.match(longest, p); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (m *matcher) open(s, p int) int {
	if m.captureCount == maxCaptures {
		m.c.Errorf("too many captures")
	}
	capture := &m.captures[m.captureCount]
	capture.start, capture.end = s, openCapture
	if strings.HasPrefix(m.pattern[p:], "()") {
		capture.end = positionCapture
		p++
	}
	m.captureCount++
	end := m.match(s, p+1)
	if end == noMatch {
		m.captureCount--
	}
	return end
}

func (m *matcher) close(s, p int) int {
	i := m.captureCount - 1
	for i >= 0 && m.captures[i].end != openCapture {
		i--
	}
	if i < 0 {
		m.c.Errorf("invalid pattern capture")
	}
	m.captures[i].end = s
	end := m.match(s, p+1)
	if end == noMatch {
		m.captures[i].end = openCapture
	}
	return end
}

func (m *matcher) balanced(s int, pair string) int {
	if len(pair) < 2 {
		m.c.Errorf("unbalanced pattern")
	}
	if s == len(m.subject) || m.subject[s] != pair[0] {
		return noMatch
	}
	for depth, i := 1, s+1; i < len(m.subject); i++ {
		switch m.subject[i] {
		case pair[1]:
			if depth--; depth == 0 {
				return i + 1
			}
		case pair[0]:
			depth++
		}
	}
	return noMatch
}

func (m *matcher) frontier(s, p int) (nextS, nextP int) {
	if !strings.HasPrefix(m.pattern[p:], "[") {
		m.c.Errorf("missing '[' after '%%f' in pattern")
	}
	set := m.classAt(p)
	var before, after byte
	if s > 0 {
		before = m.subject[s-1]
	}
	if s < len(m.subject) {
		after = m.subject[s]
	}
	return when(!inSet(set, before) && inSet(set, after), s), p + len(set)
}

func (m *matcher) backReference(s, i int) int {
	if i < 0 || i >= m.captureCount || m.captures[i].end == openCapture {
		m.c.Errorf("invalid capture index")
	}
	capture := m.captures[i]
	if capture.end == positionCapture {
		return noMatch
	}
	text := m.subject[capture.start:capture.end]
	return when(strings.HasPrefix(m.subject[s:], text), s+len(text))
}

// classAt returns the character class that starts at p: a byte, %x or [set].
func (m *matcher) classAt(p int) string {
	rest := m.pattern[p:]
	switch rest[0] {
	case '%':
		if len(rest) == 1 {
			m.c.Errorf("malformed pattern (ends with '%%')")
		}
		return rest[:2]
	case '[':
		first := 1
		if strings.HasPrefix(rest, "[^") {
			first = 2
		}
		for i := first; i < len(rest); i++ {
			if rest[i] == '%' {
				i++
			} else if rest[i] == ']' && i > first {
				return rest[:i+1]
			}
		}
		m.c.Errorf("malformed pattern (missing ']')")
	}
	return rest[:1]
}

func (m *matcher) accepts(class string, s int) bool {
	if s >= len(m.subject) {
		return false
	}
	switch class[0] {
	case '.':
		return true
	case '%':
		return inClass(class[1], m.subject[s])
	case '[':
		return inSet(class, m.subject[s])
	}
	return class[0] == m.subject[s]
}

func inSet(set string, b byte) bool {
	members, negated := strings.CutPrefix(set[1:len(set)-1], "^")
	for members != "" {
		size, found := 1, members[0] == b
		if members[0] == '%' && len(members) > 1 {
			size, found = 2, inClass(members[1], b)
		} else if len(members) > 2 && members[1] == '-' {
			size, found = 3, members[0] <= b && b <= members[2]
		}
		if found {
			return !negated
		}
		members = members[size:]
	}
	return negated
}

func isDigit(b byte) bool    { return b-'0' < 10 }
func isLetter(b byte) bool   { return b|0x20-'a' < 26 }
func isHexDigit(b byte) bool { return isDigit(b) || b|0x20-'a' < 6 }

// inClass tests %class. A capital letter names the complement.
func inClass(class, b byte) bool {
	if !isLetter(class) {
		return class == b
	}
	var found bool
	switch class | 0x20 {
	case 'a':
		found = isLetter(b)
	case 'c':
		found = b < ' ' || b == 0x7f
	case 'd':
		found = isDigit(b)
	case 'l':
		found = b-'a' < 26
	case 'p':
		found = b > ' ' && b < 0x7f && !isLetter(b) && !isDigit(b)
	case 's':
		found = b == ' ' || b-'\t' < 5
	case 'u':
		found = b-'A' < 26
	case 'w':
		found = isLetter(b) || isDigit(b)
	case 'x':
		found = isHexDigit(b)
	case 'z':
		found = b == 0
	default:
		return class == b
	}
	return found == (class >= 'a')
}

// captured returns a capture. The whole match stands in for a missing first one.
func (m *matcher) captured(i int) lua.LValue {
	if i >= m.captureCount {
		if i > 0 {
			m.c.Errorf("invalid capture index")
		}
		return m.c.Substring(m.subject, m.start, m.end)
	}
	capture := m.captures[i]
	switch capture.end {
	case openCapture:
		m.c.Errorf("unfinished capture")
	case positionCapture:
		return lua.LNumber(capture.start + 1)
	}
	return m.c.Substring(m.subject, capture.start, capture.end)
}

func (m *matcher) pushCaptures(count int) int {
	for i := range count {
		m.c.Push(m.captured(i))
	}
	return count
}
