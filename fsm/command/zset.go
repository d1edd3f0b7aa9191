package command

import (
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/zset"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

func (c *Call) readZSet(key []byte) (zset.ZSet, error) {
	v, err := c.Read(key, keyspace.ZSet)
	return zset.Open(v), err
}

// editZSet opens a sorted set in the call's scratch buffer, so one at a time.
func (c *Call) editZSet(key []byte) (zset.ZSet, error) {
	v, err := c.Edit(key, keyspace.ZSet)
	return c.openZSet(v), err
}

func (c *Call) openZSet(v keyspace.Value) zset.ZSet { return zset.Edit(v, c.Scratch(), c.Seed()) }

// saveZSet stores a changed set, or deletes an emptied one, and sends event.
func (c *Call) saveZSet(key []byte, z *zset.ZSet, event string) {
	c.saveCollection(key, z.Value(), z.Len(), keyspace.ClassZSet, event)
}

// storeZSet makes z the value of a STORE's target, and replies with its length.
func (c *Call) storeZSet(key []byte, z *zset.ZSet, event string) {
	c.storeResult(key, z.Len(), z.Value(), keyspace.ClassZSet, event)
}

// scoreStyle is the shape of a list of members in a reply.
type scoreStyle uint8

const (
	noScores scoreStyle = iota
	flatScores
	pairedScores
)

// scoreStyle returns the usual shape: RESP3 pairs each member with its score.
func (c *Call) scoreStyle(withScores bool) scoreStyle {
	switch {
	case !withScores:
		return noScores
	case c.Reply.RESP3():
		return pairedScores
	}
	return flatScores
}

func (s scoreStyle) start(w *resp.Writer, members int) {
	if s == flatScores {
		members *= 2
	}
	w.Array(members)
}

func (s scoreStyle) write(w *resp.Writer, member []byte, score float64) {
	if s == pairedScores {
		w.Array(2)
	}
	w.Bulk(member)
	if s != noScores {
		w.Double(score)
	}
}

func zrem(c *Call) error {
	z, err := c.editZSet(c.Args[1])
	if err != nil {
		return err
	}
	before := z.Len()
	for _, member := range c.Args[2:] {
		z.Remove(member)
	}
	c.Reply.Count(before - z.Len())
	if z.Len() < before {
		c.saveZSet(c.Args[1], &z, "zrem")
	}
	return nil
}

func zcard(c *Call) error {
	z, err := c.readZSet(c.Args[1])
	c.Reply.Count(z.Len())
	return err
}

func zmscore(c *Call) error {
	c.Reply.Array(len(c.Args) - 2)
	return zscore(c)
}

func zscore(c *Call) error {
	z, err := c.readZSet(c.Args[1])
	for _, member := range c.Args[2:] {
		if score, ok := z.Score(member); ok {
			c.Reply.Double(score)
		} else {
			c.Reply.Null()
		}
	}
	return err
}

func zrandmember(c *Call) error {
	if len(c.Args) == 2 {
		return randomScoredMember(c)
	}
	want, err := parseRandomCount(c.Args[2:], "withscores")
	if err != nil {
		return err
	}
	z, err := c.readZSet(c.Args[1])
	if err != nil {
		return err
	}
	return c.replyRandom(want, z.Len(), func(rank int) {
		member, score := z.At(rank)
		if c.Reply.Bulk(member); want.paired {
			c.Reply.Double(score)
		}
	})
}

func randomScoredMember(c *Call) error {
	z, err := c.readZSet(c.Args[1])
	if z.Len() == 0 {
		c.Reply.Null()
		return err
	}
	member, _ := z.At(c.Rand().IntN(z.Len()))
	c.Reply.Bulk(member)
	return nil
}

func zscan(c *Call) error {
	v, cursor, options, err := c.startScan(keyspace.ZSet)
	if err != nil {
		return err
	}
	z, start, written := zset.Open(v), c.Reply.Mark(), 0
	cursor = z.Scan(cursor, options.count, func(member []byte, score float64) {
		if !options.matches(member) {
			return
		}
		c.Reply.Bulk(member)
		if written++; !options.noValues {
			var text [32]byte
			c.Reply.Bulk(resp.AppendDouble(text[:0], score))
			written++
		}
	})
	c.finishScan(start, cursor, written)
	return nil
}

// scoreOrder is the end of a sorted set that a command starts from.
type scoreOrder uint8

const (
	ascending scoreOrder = iota
	descending
)

func (o scoreOrder) rank(c *Call) error {
	withScore := len(c.Args) > 3
	if len(c.Args) > 4 {
		return c.Spec.ArityError()
	}
	if withScore && !is(c.Args[3], "withscore") {
		return errSyntax
	}
	z, err := c.readZSet(c.Args[1])
	score, exists := z.Score(c.Args[2])
	if !exists {
		if withScore {
			c.Reply.NullArray()
		} else {
			c.Reply.Null()
		}
		return err
	}
	rank := z.Rank(c.Args[2], score)
	if o == descending {
		rank = z.Len() - 1 - rank
	}
	if !withScore {
		c.Reply.Count(rank)
		return nil
	}
	c.Reply.Array(2)
	c.Reply.Count(rank)
	c.Reply.Double(score)
	return nil
}

// take pops up to count members into the reply, without a header.
func (o scoreOrder) take(c *Call, key []byte, z *zset.ZSet, count int, style scoreStyle) {
	from, to := endSpan(z.Len(), count, o == descending)
	if from == to {
		return
	}
	for member, score := range z.Range(from, to, o == descending) {
		style.write(c.Reply, member, score)
	}
	z.Delete(from, to)
	c.saveZSet(key, z, [...]string{"zpopmin", "zpopmax"}[o])
}

func (o scoreOrder) pop(c *Call) error {
	if len(c.Args) > 3 {
		return errSyntax
	}
	count, counted, err := parsePopCount(c.Args)
	if err != nil {
		return err
	}
	z, err := c.editZSet(c.Args[1])
	if err != nil {
		return err
	}
	style := flatScores
	if counted {
		style = c.scoreStyle(true)
	}
	style.start(c.Reply, min(count, z.Len()))
	o.take(c, c.Args[1], &z, count, style)
	return nil
}

func (o scoreOrder) blockingPop(c *Call) error {
	last := len(c.Args) - 1
	key, v, err := c.firstToPop(c.Args[1:last], keyspace.ZSet, c.Args[last])
	if !v.Exists() {
		return err
	}
	z := c.openZSet(v)
	c.Reply.Array(3)
	c.Reply.Bulk(key)
	o.take(c, key, &z, 1, flatScores)
	return nil
}

// zmpop serves ZMPOP and BZMPOP.
func zmpop(c *Call) error {
	p, err := c.parseMultiPop("min", "max")
	if err != nil {
		return err
	}
	key, v, err := c.firstToPop(p.keys, keyspace.ZSet, p.timeout)
	if !v.Exists() {
		return err
	}
	z := c.openZSet(v)
	c.Reply.Array(2)
	c.Reply.Bulk(key)
	c.Reply.Array(min(p.count, z.Len()))
	scoreOrder(p.end).take(c, key, &z, p.count, pairedScores)
	return nil
}
