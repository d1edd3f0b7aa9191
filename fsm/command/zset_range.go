package command

import (
	"bytes"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/zset"
)

// rangeKind is what the ends of a range of a sorted set are given in.
type rangeKind uint8

const (
	byRank rangeKind = iota
	byScore
	byLex
)

// memberRange is a range of a sorted set. Its kind says which fields are set.
type memberRange struct {
	kind                rangeKind
	indexes             indexRange
	lowScore, highScore zset.ScoreBound
	lowName, highName   zset.LexBound
}

func (k rangeKind) parse(low, high []byte) (r memberRange, err error) {
	var lowOK, highOK bool
	switch r.kind = k; k {
	case byRank:
		r.indexes, err = parseIndexRange(low, high)
	case byScore:
		r.lowScore, lowOK = parseScoreBound(low)
		if r.highScore, highOK = parseScoreBound(high); !lowOK || !highOK {
			err = Error("ERR min or max is not a float")
		}
	case byLex:
		r.lowName, lowOK = parseLexBound(low)
		if r.highName, highOK = parseLexBound(high); !lowOK || !highOK {
			err = Error("ERR min or max not valid string range item")
		}
	}
	return r, err
}

func parseScoreBound(arg []byte) (b zset.ScoreBound, ok bool) {
	arg, b.Exclusive = bytes.CutPrefix(arg, []byte("("))
	b.Score, _, ok = parseCString(arg)
	return b, ok
}

// parseCString reads a double as Redis does where it is lax: the text ends at a
// zero byte, may start with spaces, and is 0 if it is empty.
func parseCString(text []byte) (f float64, inRange, ok bool) {
	if text, _, _ = bytes.Cut(text, []byte{0}); len(text) == 0 {
		return 0, true, true
	}
	return strtod(bytes.TrimLeft(text, " \t\n\v\f\r"))
}

func parseLexBound(arg []byte) (b zset.LexBound, ok bool) {
	if len(arg) == 0 {
		return b, false
	}
	alone := len(arg) == 1 || arg[1] == 0
	switch arg[0] {
	case '-':
		return zset.LexBound{Infinite: -1}, alone
	case '+':
		return zset.LexBound{Infinite: 1}, alone
	case '(', '[':
		return zset.LexBound{Member: arg[1:], Exclusive: arg[0] == '('}, true
	}
	return b, false
}

// ranks returns the range as ranks, from the lowest up to, but not including,
// to. If reverse is set, the indexes of a range by rank count from the top.
func (r *memberRange) ranks(z *zset.ZSet, reverse bool) (from, to int) {
	switch r.kind {
	case byScore:
		return z.ScoreRanks(r.lowScore, r.highScore)
	case byLex:
		return z.LexRanks(r.lowName, r.highName, reverse)
	}
	if from, to = r.indexes.within(z.Len()); reverse {
		return z.Len() - to, z.Len() - from
	}
	return from, to
}

func (k rangeKind) count(c *Call) error {
	r, err := k.parse(c.Args[2], c.Args[3])
	if err != nil {
		return err
	}
	z, err := c.readZSet(c.Args[1])
	from, to := r.ranks(&z, false)
	c.Reply.Count(to - from)
	return err
}

func (k rangeKind) remove(c *Call) error {
	r, err := k.parse(c.Args[2], c.Args[3])
	if err != nil {
		return err
	}
	z, err := c.editZSet(c.Args[1])
	if err != nil {
		return err
	}
	from, to := r.ranks(&z, false)
	if from < to {
		z.Delete(from, to)
		c.saveZSet(c.Args[1], &z, c.Spec.Name)
	}
	c.Reply.Count(to - from)
	return nil
}

// pageLimit is a LIMIT option. A negative count is no limit.
type pageLimit struct{ offset, count int64 }

func parsePageLimit(offset, count []byte) (p pageLimit, err error) {
	if p.offset, err = parseInt(offset); err == nil {
		p.count, err = parseInt(count)
	}
	return p, err
}

// narrow returns the page of the ranks from from up to to, which is counted
// from the top if reverse is set. A negative offset gives an empty page.
func (p pageLimit) narrow(from, to int, reverse bool) (int, int) {
	if p.offset < 0 || p.offset >= int64(to-from) {
		return from, from
	}
	offset := int(p.offset)
	count := to - from - offset
	if p.count >= 0 {
		count = min(count, int(p.count))
	}
	if reverse {
		return to - offset - count, to - offset
	}
	return from + offset, from + offset + count
}

// rangeForm is what the name of a command of the ZRANGE family fixes.
type rangeForm struct {
	by      rangeKind
	reverse bool
	// choosable allows the options BYSCORE, BYLEX and REV.
	choosable bool
	stores    bool
}

// rangeQuery is a parsed command of the ZRANGE family.
type rangeQuery struct {
	rangeForm
	limit      pageLimit
	withScores bool
}

func (f rangeForm) parseOptions(args [][]byte) (q rangeQuery, err error) {
	q = rangeQuery{rangeForm: f, limit: pageLimit{count: -1}}
	for ; len(args) > 0 && err == nil; args = args[1:] {
		switch arg := args[0]; {
		case !q.stores && is(arg, "withscores"):
			q.withScores = true
		case len(args) > 2 && is(arg, "limit"):
			q.limit, err = parsePageLimit(args[1], args[2])
			args = args[2:]
		case q.choosable && !q.reverse && is(arg, "rev"):
			q.reverse = true
		case q.choosable && q.by == byRank && is(arg, "byscore"):
			q.by = byScore
		case q.choosable && q.by == byRank && is(arg, "bylex"):
			q.by = byLex
		default:
			err = errSyntax
		}
	}
	switch {
	case err != nil:
	case q.by == byRank && q.limit.count != -1:
		err = Error("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case q.by == byLex && q.withScores:
		err = Error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return q, err
}

// selection is the ranks of a set that a query picks.
type selection struct {
	rangeQuery
	set      zset.ZSet
	from, to int
}

// selectMembers reads a key, two bounds and options.
func (f rangeForm) selectMembers(c *Call, args [][]byte) (s selection, err error) {
	if s.rangeQuery, err = f.parseOptions(args[3:]); err != nil {
		return s, err
	}
	low, high := args[1], args[2]
	if s.reverse && s.by != byRank {
		low, high = high, low
	}
	r, err := s.by.parse(low, high)
	if err != nil {
		return s, err
	}
	s.set, err = c.readZSet(args[0])
	if s.from, s.to = r.ranks(&s.set, s.reverse); s.by != byRank {
		s.from, s.to = s.limit.narrow(s.from, s.to, s.reverse)
	}
	return s, err
}

func (f rangeForm) reply(c *Call) error {
	s, err := f.selectMembers(c, c.Args[1:])
	if err != nil {
		return err
	}
	style := c.scoreStyle(s.withScores)
	style.start(c.Reply, s.to-s.from)
	for member, score := range s.set.Range(s.from, s.to, s.reverse) {
		style.write(c.Reply, member, score)
	}
	return nil
}

func zrangestore(c *Call) error {
	s, err := rangeForm{choosable: true, stores: true}.selectMembers(c, c.Args[2:])
	if err != nil {
		return err
	}
	result := c.openZSet(keyspace.Value{})
	for member, score := range s.set.Range(s.from, s.to, false) {
		result.Insert(member, score)
	}
	c.storeZSet(c.Args[1], &result, "zrangestore")
	return nil
}
