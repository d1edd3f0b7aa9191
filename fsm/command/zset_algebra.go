package command

import (
	"iter"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	sets "github.com/flotilla-cache/flotilla/fsm/set"
	"github.com/flotilla-cache/flotilla/fsm/zset"
)

// scoredSet presents a plain set as a sorted set whose scores are all 1.
type scoredSet struct{ sets.Set }

func (s *scoredSet) Score(member []byte) (float64, bool) { return 1, s.Has(member) }

func (s *scoredSet) All() iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		s.Set.All()(func(member []byte) bool { return yield(member, 1) })
	}
}

// readSources reads a count and as many keys, and returns the arguments after them.
func (c *Call) readSources(args [][]byte) (sources []zset.Weighted, rest [][]byte, err error) {
	n, err := parseInt(args[0])
	switch {
	case err != nil:
		return nil, nil, err
	case n < 1:
		return nil, nil, errorf("ERR at least 1 input key is needed for '%s' command", c.Spec.Name)
	case n >= int64(len(args)):
		return nil, nil, errSyntax
	}
	sources = make([]zset.Weighted, n)
	for i := range sources {
		sources[i].Weight = 1
		switch e := c.ReadAny(args[1+i]); e.Type {
		case keyspace.Set:
			sources[i].Source = &scoredSet{sets.Open(e.Value)}
		case keyspace.ZSet, keyspace.None:
			sources[i].Source = new(zset.Open(e.Value))
		default:
			return nil, nil, keyspace.ErrWrongType
		}
	}
	return sources, args[1+n:], nil
}

// zsetOperation is a way to combine sorted sets.
type zsetOperation uint8

const (
	zsetUnion zsetOperation = iota
	zsetIntersection
	zsetDifference
)

type algebraOptions struct {
	aggregate  zset.Aggregate
	withScores bool
}

// parseOptions also gives sources their weights.
func (op zsetOperation) parseOptions(args [][]byte, sources []zset.Weighted, stores bool) (o algebraOptions, err error) {
	for ; len(args) > 0 && err == nil; args = args[1:] {
		switch arg := args[0]; {
		case op != zsetDifference && len(args) > len(sources) && is(arg, "weights"):
			for i := range sources {
				if sources[i].Weight, err = parseFloat(args[1+i]); err != nil {
					return o, Error("ERR weight value is not a float")
				}
			}
			args = args[len(sources):]
		case op != zsetDifference && len(args) > 1 && is(arg, "aggregate"):
			args = args[1:]
			o.aggregate, err = parseAggregate(args[0])
		case !stores && is(arg, "withscores"):
			o.withScores = true
		default:
			err = errSyntax
		}
	}
	return o, err
}

func parseAggregate(arg []byte) (zset.Aggregate, error) {
	switch {
	case is(arg, "sum"):
		return zset.Sum, nil
	case is(arg, "min"):
		return zset.Min, nil
	case is(arg, "max"):
		return zset.Max, nil
	}
	return 0, errSyntax
}

// compute returns the sorted result, given the arguments from the count of keys on.
func (op zsetOperation) compute(c *Call, args [][]byte, stores bool) (members []zset.Scored, o algebraOptions, err error) {
	sources, args, err := c.readSources(args)
	if err != nil {
		return nil, o, err
	}
	if o, err = op.parseOptions(args, sources, stores); err != nil {
		return nil, o, err
	}
	switch op {
	case zsetUnion:
		members = zset.Union(sources, o.aggregate)
	case zsetIntersection:
		members = slices.Collect(zset.Intersection(sources, o.aggregate))
	case zsetDifference:
		members = zset.Difference(sources)
	}
	zset.Sort(members)
	return members, o, nil
}

func (op zsetOperation) reply(c *Call) error {
	members, options, err := op.compute(c, c.Args[1:], false)
	style := c.scoreStyle(options.withScores)
	style.start(c.Reply, len(members))
	for _, m := range members {
		style.write(c.Reply, m.Member, m.Score)
	}
	return err
}

func (op zsetOperation) store(c *Call) error {
	members, _, err := op.compute(c, c.Args[2:], true)
	if err != nil {
		return err
	}
	result := c.openZSet(keyspace.Value{})
	for _, m := range members {
		result.Insert(m.Member, m.Score)
	}
	c.storeZSet(c.Args[1], &result, c.Spec.Name)
	return nil
}

func zintercard(c *Call) error {
	sources, args, err := c.readSources(c.Args[1:])
	if err != nil {
		return err
	}
	limit, err := parseCardLimit(args)
	if err != nil {
		return err
	}
	var count int64
	for range zset.Intersection(sources, zset.Sum) {
		if count++; count == limit {
			break
		}
	}
	c.Reply.Int(count)
	return nil
}
