package command

import (
	"math"

	"github.com/flotilla-cache/flotilla/fsm/dict"
)

// A negative count asks for a reply that the size of the data does not bound,
// and every reply is built in memory.
const (
	maxRepeatedPicks      = 10_000_000
	maxRepeatedPicksBytes = 512 << 20

	errTooManyPicks   = Error("ERR value is out of range, a negative count may ask for at most 10000000 elements and 512 MB")
	differsRandomPick = "A negative count may ask for at most 10,000,000 elements and 512 MB, because the reply is built in memory."
)

// randomCount is what HRANDFIELD, SRANDMEMBER and ZRANDMEMBER ask for.
type randomCount struct {
	// count is negative if elements may repeat.
	count int64
	// paired says that each element comes with its value or score.
	paired bool
}

// parseRandomCount reads a count and the option, if any, that pairs elements.
func parseRandomCount(args [][]byte, pairOption string) (randomCount, error) {
	count, err := parseIntIn(args[0], -math.MaxInt64, math.MaxInt64, nil)
	paired := len(args) == 2 && is(args[1], pairOption)
	switch {
	case err != nil:
		return randomCount{}, err
	case len(args) > 1 && !paired:
		return randomCount{}, errSyntax
	case paired && max(count, -count) > math.MaxInt64/2:
		return randomCount{}, Error("ERR value is out of range")
	}
	return randomCount{count, paired}, nil
}

// replyRandom writes an array of picks from n elements. write writes the
// element of a rank, and then its value or score if they are paired.
func (c *Call) replyRandom(want randomCount, n int, write func(rank int)) error {
	count := int(min(want.count, int64(n)))
	if n == 0 {
		count = 0
	}
	if count < -maxRepeatedPicks {
		return errTooManyPicks
	}
	start, nested := c.Reply.Mark(), want.paired && c.Reply.RESP3()
	if want.paired && !nested {
		c.Reply.Array(2 * max(count, -count))
	} else {
		c.Reply.Array(max(count, -count))
	}
	reply := func(rank int) {
		if nested {
			c.Reply.Array(2)
		}
		write(rank)
	}
	switch {
	case count < 0:
		for range -count {
			if c.Reply.Mark()-start > maxRepeatedPicksBytes {
				return errTooManyPicks
			}
			reply(c.Rand().IntN(n))
		}
	case count == n:
		for rank := range n {
			reply(rank)
		}
	default:
		for rank := range dict.Sample(c.Rand(), n, count) {
			reply(rank)
		}
	}
	return nil
}
