package command

import (
	"fmt"
	"math"
	"strconv"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/glob"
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
	millis, ok := resp.ParseInt(arg)
	if !ok {
		return 0, Error("ERR timeout is not an integer or out of range")
	}
	return c.checkTimeout(millis)
}

const errTimeoutRange Error = "ERR timeout is out of range"

func (c *Call) checkTimeout(millis int64) (int64, error) {
	switch {
	case millis < 0:
		return 0, Error("ERR timeout is negative")
	case millis > math.MaxInt64-c.Now():
		return 0, errTimeoutRange
	}
	return millis, nil
}

// deleteKey deletes a key that the handler has looked up, such as a collection
// that it has emptied, and sends "del" if the key was there.
func (c *Call) deleteKey(key []byte) bool {
	deleted := c.Delete(key)
	if deleted {
		c.Notify(keyspace.ClassGeneric, "del", key)
	}
	return deleted
}

// ParseCursor reads the cursor of a SCAN command.
func ParseCursor(arg []byte) (uint64, error) {
	if n, ok := resp.ParseInt(arg); ok && n >= 0 {
		return uint64(n), nil
	}
	if len(arg) > 1 && arg[0] == '+' {
		arg = arg[1:]
	}
	cursor, err := strconv.ParseUint(string(arg), 10, 64)
	if err != nil {
		return 0, errInvalidCursor
	}
	return cursor, nil
}

// scanOptions are the options of SCAN, HSCAN, SSCAN and ZSCAN.
type scanOptions struct {
	count    int
	pattern  []byte
	filtered bool
	typeName []byte
	typed    bool
	noValues bool
}

// parseScanOptions reads what follows the cursor. over is the type scanned, or
// None for the keyspace. Redis reads the cursor, then looks the key up, and
// reads the options only if it exists.
func parseScanOptions(args [][]byte, over keyspace.Type) (scanOptions, error) {
	options := scanOptions{count: 10}
	for ; len(args) > 0; args = args[1:] {
		switch hasValue := len(args) > 1; {
		case hasValue && is(args[0], "count"):
			n, err := parseInt(args[1])
			if err != nil {
				return options, err
			}
			if n < 1 {
				return options, errSyntax
			}
			options.count, args = int(n), args[1:]
		case hasValue && is(args[0], "match"):
			if err := glob.Check(args[1]); err != nil {
				return options, err
			}
			options.pattern, options.filtered, args = args[1], string(args[1]) != "*", args[1:]
		case hasValue && is(args[0], "type") && over == keyspace.None:
			options.typeName, options.typed, args = args[1], true, args[1:]
		case is(args[0], "novalues"):
			if over != keyspace.Hash {
				return options, Error("ERR NOVALUES option can only be used in HSCAN")
			}
			options.noValues = true
		case is(args[0], "noscores") && over == keyspace.ZSet:
			options.noValues = true
		default:
			return options, errSyntax
		}
	}
	return options, nil
}

func (o *scanOptions) matches(name []byte) bool { return !o.filtered || glob.Match(o.pattern, name) }

// finishScan makes a scan's reply of the n elements written since start.
func (c *Call) finishScan(start resp.Mark, cursor uint64, n int) {
	var buffer [64]byte
	head := strconv.AppendUint(buffer[:0], cursor, 10)
	end := len(c.Reply.Buf)
	c.Reply.Array(2)
	c.Reply.Bulk(head)
	c.Reply.Array(n)
	head = append(buffer[:0], c.Reply.Buf[end:]...)
	copy(c.Reply.Buf[int(start)+len(head):], c.Reply.Buf[start:end])
	copy(c.Reply.Buf[start:], head)
}
