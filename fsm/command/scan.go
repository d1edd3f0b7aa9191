package command

import (
	"strconv"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/glob"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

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

// startScan does what HSCAN, SSCAN and ZSCAN do before they walk.
func (c *Call) startScan(over keyspace.Type) (v keyspace.Value, cursor uint64, options scanOptions, err error) {
	if cursor, err = ParseCursor(c.Args[2]); err != nil {
		return v, cursor, options, err
	}
	if v, err = c.Read(c.Args[1], over); v.Exists() {
		options, err = parseScanOptions(c.Args[3:], over)
	}
	return v, cursor, options, err
}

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
