package command

import (
	"math"

	"github.com/flotilla-cache/flotilla/fsm/zset"
)

// zaddOptions are the options of ZADD, some of which GEOADD has too.
type zaddOptions struct{ nx, xx, gt, lt, ch, incr bool }

// parse reads options, and returns the arguments after them.
func (o *zaddOptions) parse(args [][]byte, all bool) [][]byte {
	for ; len(args) > 0; args = args[1:] {
		switch arg := args[0]; {
		case is(arg, "nx"):
			o.nx = true
		case is(arg, "xx"):
			o.xx = true
		case is(arg, "ch"):
			o.ch = true
		case all && is(arg, "gt"):
			o.gt = true
		case all && is(arg, "lt"):
			o.lt = true
		case all && is(arg, "incr"):
			o.incr = true
		default:
			return args
		}
	}
	return nil
}

// zaddOutcome is what became of one member.
type zaddOutcome uint8

const (
	zaddRefused zaddOutcome = iota
	zaddSame
	zaddMoved
	zaddAdded
	zaddNotANumber
)

// apply gives member a score as the options allow, and returns that score.
func (o *zaddOptions) apply(z *zset.ZSet, member []byte, score float64) (float64, zaddOutcome) {
	old, exists := z.Score(member)
	if exists && o.incr {
		score += old
	}
	switch {
	case (exists && o.nx) || (!exists && o.xx):
		return 0, zaddRefused
	case !exists:
		z.Insert(member, score)
		return score, zaddAdded
	case math.IsNaN(score):
		return 0, zaddNotANumber
	case (o.gt && score <= old) || (o.lt && score >= old):
		return 0, zaddRefused
	case score == old:
		return score, zaddSame
	}
	z.Move(member, old, score)
	return score, zaddMoved
}

func zadd(c *Call) error    { return c.addScores(zaddOptions{}) }
func zincrby(c *Call) error { return c.addScores(zaddOptions{incr: true}) }

func (c *Call) addScores(o zaddOptions) error {
	pairs := o.parse(c.Args[2:], true)
	switch {
	case len(pairs) == 0 || len(pairs)%2 != 0:
		return errSyntax
	case o.nx && o.xx:
		return Error("ERR XX and NX options at the same time are not compatible")
	case (o.gt && o.lt) || (o.nx && (o.gt || o.lt)):
		return Error("ERR GT, LT, and/or NX options at the same time are not compatible")
	case o.incr && len(pairs) > 2:
		return Error("ERR INCR option supports a single increment-element pair")
	}
	scores := make([]float64, 0, 32)
	for i := 0; i < len(pairs); i += 2 {
		score, err := parseFloat(pairs[i])
		if err != nil {
			return err
		}
		scores = append(scores, score)
	}
	if o.incr {
		return c.incrementScore(o, pairs[1], scores[0])
	}
	return c.putScores(o, scores, pairs)
}

// putScores has a score for each of the equal groups in args, which end with their member.
func (c *Call) putScores(o zaddOptions, scores []float64, args [][]byte) error {
	z, err := c.editZSet(c.Args[1])
	if err != nil {
		return err
	}
	added, moved, stride := 0, 0, len(args)/len(scores)
	for i, score := range scores {
		switch _, outcome := o.apply(&z, args[(i+1)*stride-1], score); outcome {
		case zaddAdded:
			added++
		case zaddMoved:
			moved++
		}
	}
	if added+moved > 0 {
		c.saveZSet(c.Args[1], &z, "zadd")
	}
	if o.ch {
		added += moved
	}
	c.Reply.Count(added)
	return nil
}

func (c *Call) incrementScore(o zaddOptions, member []byte, increment float64) error {
	z, err := c.editZSet(c.Args[1])
	if err != nil {
		return err
	}
	score, outcome := o.apply(&z, member, increment)
	switch outcome {
	case zaddNotANumber:
		return Error("ERR resulting score is not a number (NaN)")
	case zaddRefused:
		c.Reply.Null()
		return nil
	case zaddAdded, zaddMoved:
		c.saveZSet(c.Args[1], &z, "zincr")
	}
	c.Reply.Double(score)
	return nil
}
