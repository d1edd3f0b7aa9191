package command

import (
	"math"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// This file holds what the pops of lists and of sorted sets share.

// endSpan returns the ranks of up to count of n elements: the first or the last.
func endSpan(n, count int, last bool) (from, to int) {
	if last {
		return max(0, n-count), n
	}
	return 0, min(n, count)
}

// parsePopCount reads the count that may follow a pop's key. It is 1 if there is none.
func parsePopCount(args [][]byte) (count int, given bool, err error) {
	if len(args) < 3 {
		return 1, false, nil
	}
	n, err := parseCount(args[2])
	return int(n), true, err
}

// multiPop is the arguments of LMPOP, ZMPOP and their blocking forms.
type multiPop struct {
	timeout []byte
	keys    [][]byte
	// end is 0 for the first of the two names of an end, and 1 for the second.
	end, count int
}

func (c *Call) parseMultiPop(firstEnd, lastEnd string) (multiPop, error) {
	p, args := multiPop{count: 1}, c.Args[1:]
	if c.Spec.Is(Blocking) {
		p.timeout, args = args[0], args[1:]
	}
	n, err := parseIntIn(args[0], 1, math.MaxInt64, Error("ERR numkeys should be greater than 0"))
	if err != nil {
		return p, err
	}
	if args = args[1:]; n >= int64(len(args)) {
		return p, errSyntax
	}
	p.keys, args = args[:n], args[n:]
	if is(args[0], lastEnd) {
		p.end = 1
	} else if !is(args[0], firstEnd) {
		return p, errSyntax
	}
	if args = args[1:]; len(args) >= 2 && is(args[0], "count") {
		if n, err = parseIntIn(args[1], 1, math.MaxInt64, Error("ERR count should be greater than 0")); err != nil {
			return p, err
		}
		p.count, args = int(n), args[2:]
	}
	if len(args) > 0 {
		return p, errSyntax
	}
	return p, nil
}

// parseWait reads the timeout of a blocking command. For any other it ignores arg.
func (c *Call) parseWait(arg []byte) (timeoutMillis int64, err error) {
	if !c.Spec.Is(Blocking) {
		return 0, nil
	}
	return c.parseTimeoutSeconds(arg)
}

func (c *Call) waitIfBlocking(timeoutMillis int64, want keyspace.Type) {
	if c.Spec.Is(Blocking) {
		c.Block(timeoutMillis, want, nil)
	}
}

// firstToPop returns the first of keys that exists, with its value to edit. If
// there is none it replies null, and a blocking command asks to wait.
func (c *Call) firstToPop(keys [][]byte, want keyspace.Type, timeout []byte) ([]byte, keyspace.Value, error) {
	timeoutMillis, err := c.parseWait(timeout)
	if err != nil {
		return nil, keyspace.Value{}, err
	}
	for _, key := range keys {
		if v, err := c.Edit(key, want); err != nil || v.Exists() {
			return key, v, err
		}
	}
	c.waitIfBlocking(timeoutMillis, want)
	c.Reply.NullArray()
	return nil, keyspace.Value{}, nil
}
