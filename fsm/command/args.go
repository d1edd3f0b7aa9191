package command

import (
	"bytes"
	"fmt"
	"math"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

// Error is an error reply, starting with its code.
type Error string

func (e Error) Error() string { return string(e) }

func errorf(format string, args ...any) error { return Error(fmt.Sprintf(format, args...)) }

// Error replies that several types of value share.
const (
	errSyntax        Error = "ERR syntax error"
	errNotInteger    Error = "ERR value is not an integer or out of range"
	errNotFloat      Error = "ERR value is not a valid float"
	errNotPositive   Error = "ERR value is out of range, must be positive"
	errNoSuchKey     Error = "ERR no such key"
	errOverflow      Error = "ERR increment or decrement would overflow"
	errNaNOrInfinity Error = "ERR increment would produce NaN or Infinity"
	errInvalidCursor Error = "ERR invalid cursor"
)

// is reports whether arg is word, which is in lower case, in any case.
func is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if c-'A' < 26 {
			c += 'a' - 'A'
		}
		if c != word[i] {
			return false
		}
	}
	return true
}

func parseInt(arg []byte) (int64, error) { return parseIntOr(arg, errNotInteger) }

// parseIntOr is parseInt with an error of the caller's.
func parseIntOr(arg []byte, invalid error) (int64, error) {
	n, ok := resp.ParseInt(arg)
	if !ok {
		return 0, invalid
	}
	return n, nil
}

// parseIntIn reads an integer from low to high. Any failure gives invalid, or
// Redis's general texts if that is nil.
func parseIntIn(arg []byte, low, high int64, invalid error) (int64, error) {
	n, ok := resp.ParseInt(arg)
	switch {
	case ok && low <= n && n <= high:
		return n, nil
	case invalid != nil:
		return 0, invalid
	case !ok:
		return 0, errNotInteger
	default:
		return 0, errorf("ERR value is out of range, value must between %d and %d", low, high)
	}
}

// parseCount reads an integer that is not negative.
func parseCount(arg []byte) (int64, error) { return parseIntIn(arg, 0, math.MaxInt64, errNotPositive) }

// addInts returns a+b, or errOverflow.
func addInts(a, b int64) (int64, error) {
	sum := a + b
	if (sum > a) != (b > 0) {
		return 0, errOverflow
	}
	return sum, nil
}

// parseTimeoutSeconds reads a blocking command's timeout, in milliseconds.
func (c *Call) parseTimeoutSeconds(arg []byte) (int64, error) {
	seconds, ok := parseLongDouble(arg)
	if !ok {
		return 0, Error("ERR timeout is not a float or out of range")
	}
	millis, ok := seconds.ceilMillis()
	if !ok {
		return 0, errTimeoutRange
	}
	return c.checkTimeout(millis)
}

// parseTimeoutMillis reads the argument of BLOCK.
func (c *Call) parseTimeoutMillis(arg []byte) (int64, error) {
	millis, err := ParseMillis(arg)
	if err != nil {
		return 0, err
	}
	return c.checkTimeout(millis)
}

// ParseMillis reads a timeout in milliseconds.
func ParseMillis(arg []byte) (int64, error) {
	millis, err := parseIntOr(arg, Error("ERR timeout is not an integer or out of range"))
	if millis < 0 {
		return 0, errTimeoutNegative
	}
	return millis, err
}

const (
	errTimeoutNegative Error = "ERR timeout is negative"
	errTimeoutRange    Error = "ERR timeout is out of range"
)

func (c *Call) checkTimeout(millis int64) (int64, error) {
	switch {
	case millis < 0:
		return 0, errTimeoutNegative
	case millis > math.MaxInt64-c.Now():
		return 0, errTimeoutRange
	}
	return millis, nil
}

// quoted cuts text as C's printf does: at a zero byte, or after limit bytes.
func quoted(text []byte, limit int) []byte {
	text, _, _ = bytes.Cut(text[:min(len(text), limit)], []byte{0})
	return text
}

// cString cuts a client's text at a zero byte, as Redis does in errors.
func cString(text []byte) []byte { return quoted(text, len(text)) }
