package command

import (
	"iter"
	"math"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/stream"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

func streamPendingRows() []Spec {
	return []Spec{
		{Name: "xack", Arity: -4, Flags: Write | Fast, KeyAt: oneKey(KeyWrite), Run: xack,
			Summary: "Acknowledges entries that a group was given."},
		{Name: "xpending", Arity: -3, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: xpending,
			Summary: "Sums up or lists what a group has not acknowledged."},
		{Name: "xclaim", Arity: -6, Flags: Write | Fast, KeyAt: oneKey(KeyWrite), Run: xclaim,
			Summary: "Hands the named pending entries to another consumer."},
		{Name: "xautoclaim", Arity: -6, Flags: Write | Fast, KeyAt: oneKey(KeyWrite), Run: xautoclaim,
			Summary: "Hands entries that have been pending too long to another consumer."},
	}
}

// pendingGroup takes the lookup of the first argument, and finds the group in the second.
func (c *Call) pendingGroup(v keyspace.Value, err error) (*stream.Stream, *stream.Group, error) {
	s, err := asStream(v, err)
	if err != nil {
		return nil, nil, err
	}
	if s != nil {
		if g := s.Group(c.Args[2]); g != nil {
			return s, g, nil
		}
	}
	return nil, nil, errNoKeyOrGroup(c.Args[1], c.Args[2])
}

func xack(c *Call) error {
	s, err := asStream(c.Edit(c.Args[1], keyspace.Stream))
	var g *stream.Group
	if s != nil {
		g = s.Group(c.Args[2])
	}
	if g == nil {
		c.Reply.Int(0)
		return err
	}
	ids, err := parseStreamIDs(make([]stream.ID, 0, 16), c.Args[3:])
	if err != nil {
		return err
	}
	editor, acknowledged := s.EditGroup(g), 0
	for _, id := range ids {
		if editor.Acknowledge(id) {
			acknowledged++
		}
	}
	if acknowledged > 0 {
		c.Update(c.Args[1], streamValue(s))
	}
	c.Reply.Count(acknowledged)
	return nil
}

func xpending(c *Call) error {
	if len(c.Args) > 3 {
		return listPending(c)
	}
	_, g, err := c.pendingGroup(c.Read(c.Args[1], keyspace.Stream))
	if err != nil {
		return err
	}
	c.Reply.Array(4)
	c.Reply.Count(g.PendingCount())
	if g.PendingCount() == 0 {
		c.Reply.Null()
		c.Reply.Null()
		c.Reply.NullArray()
		return nil
	}
	low, high := g.PendingBounds()
	c.replyStreamID(low)
	c.replyStreamID(high)
	start, n := c.Reply.Mark(), 0
	for consumer := range g.Consumers {
		if consumer.Pending > 0 {
			c.Reply.Array(2)
			c.Reply.BulkString(consumer.Name)
			c.Reply.BulkInt(int64(consumer.Pending))
			n++
		}
	}
	c.Reply.Wrap(start, (*resp.Writer).Array, n)
	return nil
}

func listPending(c *Call) (err error) {
	args, minIdle := c.Args[3:], int64(0)
	if len(args) < 3 || len(args) > 6 {
		return errSyntax
	}
	if is(args[0], "idle") {
		if minIdle, err = parseInt(args[1]); err != nil {
			return err
		}
		if args = args[2:]; len(args) < 3 {
			return errSyntax
		}
	}
	limit, err := parseInt(args[2])
	if err != nil {
		return err
	}
	low, high, err := parseIDInterval(args[0], args[1])
	if err != nil {
		return err
	}
	_, g, err := c.pendingGroup(c.Read(c.Args[1], keyspace.Stream))
	if err != nil {
		return err
	}
	pending := g.Pending(low, high)
	if len(args) > 3 {
		pending = g.PendingFor(string(args[3]), low, high)
	}
	c.replyIdlePending(pending, minIdle, limit)
	return nil
}

func (c *Call) replyIdlePending(pending iter.Seq[stream.Pending], minIdle, limit int64) {
	start, n := c.Reply.Mark(), 0
	for p := range pending {
		if int64(n) >= limit {
			break
		}
		if idle := c.millisSince(p.DeliveredMs); idle >= minIdle {
			c.Reply.Array(4)
			c.replyStreamID(p.ID)
			c.Reply.BulkString(p.Consumer)
			c.Reply.Int(idle)
			c.Reply.Int(p.Deliveries)
			n++
		}
	}
	c.Reply.Wrap(start, (*resp.Writer).Array, n)
}

// millisSince is never negative, though a new leader's clock may be behind.
func (c *Call) millisSince(then int64) int64 { return max(c.Now()-then, 0) }

// claim says how XCLAIM or XAUTOCLAIM hands entries over.
type claim struct {
	consumer             string
	minIdle, deliveredMs int64
	// deliveries is negative if they are to be counted as usual.
	deliveries    int64
	force, justID bool
	last          stream.ID
}

func (c *Call) parseClaim(name string) (claim, error) {
	minIdle, ok := resp.ParseInt(c.Args[4])
	if !ok {
		return claim{}, errorf("ERR Invalid min-idle-time argument for %s", name)
	}
	return claim{minIdle: minIdle, deliveredMs: c.Now(), deliveries: -1}, nil
}

func (o *claim) parseOptions(args [][]byte, now int64) (err error) {
	for ; len(args) > 0 && err == nil; args = args[1:] {
		switch hasValue := len(args) > 1; {
		case is(args[0], "force"):
			o.force = true
		case is(args[0], "justid"):
			o.justID = true
		case hasValue && is(args[0], "idle"):
			o.deliveredMs, err = parseIntOr(args[1], Error("ERR Invalid IDLE option argument for XCLAIM"))
			o.deliveredMs, args = now-o.deliveredMs, args[1:]
		case hasValue && is(args[0], "time"):
			o.deliveredMs, err = parseIntOr(args[1], Error("ERR Invalid TIME option argument for XCLAIM"))
			args = args[1:]
		case hasValue && is(args[0], "retrycount"):
			o.deliveries, err = parseIntOr(args[1], Error("ERR Invalid RETRYCOUNT option argument for XCLAIM"))
			args = args[1:]
		case hasValue && is(args[0], "lastid"):
			o.last, err = parseStreamID(args[1], 0)
			args = args[1:]
		default:
			err = errorf("ERR Unrecognized XCLAIM option '%s'", cString(args[0]))
		}
	}
	if o.deliveredMs < 0 || o.deliveredMs > now {
		o.deliveredMs = now
	}
	return err
}

// handOver gives p, whose entry is e, to the claiming consumer and writes its reply.
func (c *Call) handOver(g stream.Editor, p stream.Pending, e stream.Entry, o *claim) {
	p.Consumer, p.DeliveredMs = o.consumer, o.deliveredMs
	if o.deliveries >= 0 {
		p.Deliveries = o.deliveries
	} else if !o.justID {
		p.Deliveries++
	}
	g.SetPending(p)
	g.MarkActive(o.consumer, c.Now())
	if o.justID {
		c.replyStreamID(p.ID)
	} else {
		c.replyEntry(e)
	}
}

func xclaim(c *Call) error {
	key := c.Args[1]
	s, group, err := c.pendingGroup(c.Edit(key, keyspace.Stream))
	if err != nil {
		return err
	}
	options, err := c.parseClaim("XCLAIM")
	if err != nil {
		return err
	}
	ids, _ := parseStreamIDs(make([]stream.ID, 0, 16), c.Args[5:])
	if err := options.parseOptions(c.Args[5+len(ids):], c.Now()); err != nil {
		return err
	}
	g := s.EditGroup(group)
	if g.Last.Less(options.last) {
		g.Last = options.last
	}
	options.consumer = c.seeConsumer(key, g, c.Args[3])
	start, n := c.Reply.Mark(), 0
	for _, id := range ids {
		e, exists := s.Get(id)
		switch p, isPending := g.FindPending(id); {
		case !exists:
			g.Acknowledge(id)
		case isPending && c.millisSince(p.DeliveredMs) >= options.minIdle:
			c.handOver(g, p, e, &options)
			n++
		case !isPending && options.force:
			c.handOver(g, stream.Pending{ID: id, Deliveries: 1}, e, &options)
			n++
		}
	}
	c.Reply.Wrap(start, (*resp.Writer).Array, n)
	c.Update(key, streamValue(s))
	return nil
}

// attemptsPerClaim bounds the pending entries that XAUTOCLAIM looks at.
const attemptsPerClaim = 10

func (o *claim) parseAutoOptions(args [][]byte) (limit int64, err error) {
	for limit = 100; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case len(args) > 1 && is(args[0], "count"):
			args = args[1:]
			limit, err = parseIntIn(args[0], 1, math.MaxInt64/16, Error("ERR COUNT must be > 0"))
		case is(args[0], "justid"):
			o.justID = true
		default:
			err = errSyntax
		}
	}
	return limit, err
}

func xautoclaim(c *Call) error {
	options, err := c.parseClaim("XAUTOCLAIM")
	if err != nil {
		return err
	}
	from, err := parseStartID(c.Args[5])
	if err != nil {
		return err
	}
	limit, err := options.parseAutoOptions(c.Args[6:])
	if err != nil {
		return err
	}
	key := c.Args[1]
	s, group, err := c.pendingGroup(c.Edit(key, keyspace.Stream))
	if err != nil {
		return err
	}
	g := s.EditGroup(group)
	options.consumer = c.seeConsumer(key, g, c.Args[3])

	var cursor stream.ID
	var gone []stream.ID
	start, claimed, attempts := c.Reply.Mark(), 0, limit*attemptsPerClaim
	for p := range g.Pending(from, stream.MaxID()) {
		if attempts--; attempts < 0 || int64(claimed+len(gone)) == limit {
			cursor = p.ID
			break
		}
		if e, exists := s.Get(p.ID); !exists {
			g.Acknowledge(p.ID)
			gone = append(gone, p.ID)
		} else if c.millisSince(p.DeliveredMs) >= options.minIdle {
			c.handOver(g, p, e, &options)
			claimed++
		}
	}
	c.Update(key, streamValue(s))
	c.finishAutoClaim(start, cursor, claimed, gone)
	return nil
}

// finishAutoClaim makes the reply around the claimed entries written since start.
func (c *Call) finishAutoClaim(start resp.Mark, cursor stream.ID, claimed int, gone []stream.ID) {
	entries := append(c.Scratch(), c.Reply.Buf[start:]...)
	c.Reply.Rewind(start)
	c.Reply.Array(3)
	c.replyStreamID(cursor)
	c.Reply.Array(claimed)
	c.Reply.Raw(entries)
	c.Reply.Array(len(gone))
	for _, id := range gone {
		c.replyStreamID(id)
	}
}
