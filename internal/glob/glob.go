// Package glob matches Redis's patterns, in time that is linear in the text: at
// worst, a step for each byte of the text and each 64 bytes of the pattern.
package glob

import "fmt"

// MaxPatternBytes bounds the patterns that clients may give.
const MaxPatternBytes = 8 << 10

// ErrTooLong is the reply to a pattern over the limit.
var ErrTooLong = fmt.Errorf("ERR a pattern is limited to %d bytes", MaxPatternBytes)

// Check returns ErrTooLong for a pattern that a command must refuse.
func Check(pattern []byte) error {
	if len(pattern) > MaxPatternBytes {
		return ErrTooLong
	}
	return nil
}

// Match reports whether all of text matches pattern. In a pattern, * is any
// run of bytes, ? is any byte, [a-c] and [^a-c] are classes, and a backslash
// takes the next byte literally. No pattern is invalid. As in Redis, only the
// empty pattern matches the empty text.
func Match(pattern, text []byte) bool {
	if len(text) == 0 {
		return len(pattern) == 0
	}
	// Only the latest star need ever take more: whatever an earlier one could
	// take, this one can.
	var p, t int
	afterStar, starEnd := -1, 0
	// Retries may cost about as much as the automaton would take to build and run.
	patience := 256*len(pattern) + 4*len(text)
	for t < len(text) {
		if p < len(pattern) {
			if pattern[p] == '*' {
				p++
				if p == len(pattern) {
					return true
				}
				afterStar, starEnd = p, t
				continue
			}
			width, ok := matchByte(pattern[p:], text[t])
			if patience -= width; ok {
				p, t = p+width, t+1
				continue
			}
		}
		if afterStar < 0 {
			return false
		}
		if patience < 0 {
			return newAutomaton(pattern).match(text)
		}
		starEnd++
		p, t = afterStar, starEnd
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// matchByte matches c against the element that starts pattern.
func matchByte(pattern []byte, c byte) (width int, ok bool) {
	switch {
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '[':
		return matchClass(pattern, c)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == c
	default:
		return 1, pattern[0] == c
	}
}

// matchClass matches c against a class, which the end of the pattern also closes.
func matchClass(pattern []byte, c byte) (width int, ok bool) {
	rest := pattern[1:]
	negated := len(rest) > 0 && rest[0] == '^'
	if negated {
		rest = rest[1:]
	}
	for len(rest) > 0 && rest[0] != ']' {
		low, high, size := rest[0], rest[0], 1
		if rest[0] == '\\' && len(rest) > 1 {
			low, high, size = rest[1], rest[1], 2
		} else if len(rest) > 2 && rest[1] == '-' {
			low, high, size = min(rest[0], rest[2]), max(rest[0], rest[2]), 3
		}
		ok = ok || (low <= c && c <= high)
		rest = rest[size:]
	}
	return len(pattern) - max(len(rest)-1, 0), ok != negated
}
