package command

import (
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/blob"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// maxLCSCells is Redis's limit on the product of the lengths. Memory here is a
// bit a cell, but the time is the same.
const maxLCSCells = blob.MaxLen / 4

type lcsOptions struct {
	lengthOnly, indexes, withLengths bool
	minLength                        int64
}

func parseLCSOptions(args [][]byte) (o lcsOptions, err error) {
	for ; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case is(args[0], "len"):
			o.lengthOnly = true
		case is(args[0], "idx"):
			o.indexes = true
		case is(args[0], "withmatchlen"):
			o.withLengths = true
		case is(args[0], "minmatchlen") && len(args) > 1:
			args = args[1:]
			o.minLength, err = parseInt(args[0])
		default:
			err = errSyntax
		}
	}
	if err == nil && o.lengthOnly && o.indexes {
		err = Error("ERR If you want both the length and indexes, please just use IDX.")
	}
	return o, err
}

func lcs(c *Call) error {
	first, firstErr := c.Read(c.Args[1], keyspace.String)
	second, secondErr := c.Read(c.Args[2], keyspace.String)
	if firstErr != nil || secondErr != nil {
		return Error("ERR The specified keys must contain string values")
	}
	o, err := parseLCSOptions(c.Args[3:])
	if err != nil {
		return err
	}
	if (blob.Open(first).Len()+1)*(blob.Open(second).Len()+1) > maxLCSCells {
		return Error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
	}
	a := stringBytes(first)
	runs, length := commonRuns(a, stringBytes(second))
	switch {
	case o.lengthOnly:
		c.Reply.Count(length)
	case o.indexes:
		c.Reply.Map(2)
		c.Reply.BulkString("matches")
		c.replyRuns(slices.DeleteFunc(runs, func(r commonRun) bool { return int64(r.length) < o.minLength }), o.withLengths)
		c.Reply.BulkString("len")
		c.Reply.Count(length)
	default:
		c.Reply.BulkHeader(length)
		for _, r := range slices.Backward(runs) {
			c.Reply.Raw(a[r.starts[0]:][:r.length])
		}
		c.Reply.BulkEnd()
	}
	return nil
}

func (c *Call) replyRuns(runs []commonRun, withLengths bool) {
	c.Reply.Array(len(runs))
	for _, r := range runs {
		if withLengths {
			c.Reply.Array(3)
		} else {
			c.Reply.Array(2)
		}
		for _, start := range r.starts {
			c.Reply.Array(2)
			c.Reply.Count(start)
			c.Reply.Count(start + r.length - 1)
		}
		if withLengths {
			c.Reply.Count(r.length)
		}
	}
}

// commonRun is a part of a subsequence that is unbroken in both strings.
type commonRun struct {
	starts [2]int
	length int
}

// commonRuns returns a longest common subsequence, last run first. Of several,
// it picks the one that Redis does, by dropping from b whenever that loses nothing.
func commonRuns(a, b []byte) (runs []commonRun, length int) {
	if len(a) == 0 {
		return nil, 0
	}
	// Bit i*len(b)+j says that for a[:i+1] and b[:j+1] it is better to drop from a.
	dropA := make([]uint64, len(a)*len(b)/64+1)
	// The shorter string has under 12,000 bytes, by maxLCSCells.
	row := make([]uint16, len(b))
	for i, x := range a {
		var diagonal, left uint16
		for j, above := range row {
			if x == b[j] {
				left = diagonal + 1
			} else if above > left {
				cell := uint(i*len(b) + j)
				dropA[cell/64] |= 1 << (cell % 64)
				left = above
			}
			diagonal, row[j] = above, left
		}
	}
	for i, j := len(a)-1, len(b)-1; i >= 0 && j >= 0; {
		switch cell := i*len(b) + j; {
		case a[i] == b[j]:
			n := 0
			for ; i >= 0 && j >= 0 && a[i] == b[j]; i, j = i-1, j-1 {
				n++
			}
			runs, length = append(runs, commonRun{[2]int{i + 1, j + 1}, n}), length+n
		case dropA[cell/64]>>(cell%64)&1 != 0:
			i--
		default:
			j--
		}
	}
	return runs, length
}
