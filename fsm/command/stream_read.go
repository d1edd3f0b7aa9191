package command

import (
	"bytes"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/stream"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

func streamReadRows() []Spec {
	return []Spec{
		{Name: "xread", Arity: -4, Flags: ReadOnly | Blocking, FindKeys: streamKeys(KeyRead), Spread: PerStream, Run: xread,
			Summary: "Returns the entries of streams after given IDs, and can wait for some."},
		{Name: "xreadgroup", Arity: -7, Flags: Write | Blocking, FindKeys: streamKeys(KeyReadWrite), Spread: PerStream, Run: xreadgroup,
			Summary: "Delivers new or pending entries to a group's consumer, and can wait for some.",
			Differs: []string{"A change to a consumer group, by this or any other command, counts for WATCH: it is a write like any other."}},
	}
}

// streamKeys finds the first half of what follows STREAMS.
func streamKeys(mode KeyMode) func([][]byte, []KeyPos) []KeyPos {
	return func(args [][]byte, dst []KeyPos) []KeyPos {
		at := 1
		for ; at < len(args) && !is(args[at], "streams"); at++ {
			if is(args[at], "group") {
				at += 2
			}
		}
		if rest := len(args) - at - 1; rest%2 == 0 {
			for i := range rest / 2 {
				dst = append(dst, KeyPos{at + 1 + i, mode})
			}
		}
		return dst
	}
}

// streamRead is the arguments of XREAD or XREADGROUP.
type streamRead struct {
	keys, ids       [][]byte
	group, consumer []byte
	// limit is zero for none.
	limit, timeoutMillis   int64
	blocks, grouped, noAck bool
}

func (c *Call) parseStreamRead(forGroup bool) (r streamRead, err error) {
	for args := c.Args[1:]; len(args) > 0 && err == nil; args = args[1:] {
		switch hasValue := len(args) > 1; {
		case hasValue && is(args[0], "block"):
			r.timeoutMillis, err = c.parseTimeoutMillis(args[1])
			r.blocks, args = true, args[1:]
		case hasValue && is(args[0], "count"):
			r.limit, err = parseInt(args[1])
			r.limit, args = max(r.limit, 0), args[1:]
		case hasValue && is(args[0], "streams"):
			return r, r.setStreams(args[1:], forGroup)
		case len(args) > 2 && is(args[0], "group"):
			r.grouped, r.group, r.consumer, args = true, args[1], args[2], args[2:]
			err = onlyForGroup("GROUP", forGroup)
		case is(args[0], "noack"):
			r.noAck, err = true, onlyForGroup("NOACK", forGroup)
		default:
			err = errSyntax
		}
	}
	if err == nil {
		err = errSyntax
	}
	return r, err
}

func onlyForGroup(option string, forGroup bool) error {
	if forGroup {
		return nil
	}
	return errorf("ERR The %s option is only supported by XREADGROUP. You called XREAD instead.", option)
}

func (r *streamRead) setStreams(args [][]byte, forGroup bool) error {
	switch unbalanced := len(args)%2 != 0; {
	case unbalanced && forGroup:
		return Error("ERR Unbalanced 'xreadgroup' list of streams: for each stream key an ID or '>' must be specified.")
	case unbalanced:
		return Error("ERR Unbalanced 'xread' list of streams: for each stream key an ID or '$' must be specified.")
	case forGroup && !r.grouped:
		return Error("ERR Missing GROUP option for XREADGROUP")
	}
	r.keys, r.ids = args[:len(args)/2], args[len(args)/2:]
	return nil
}

// startStreamReply writes what precedes the entries of one stream.
func (c *Call) startStreamReply(key []byte) {
	if !c.Reply.RESP3() {
		c.Reply.Array(2)
	}
	c.Reply.Bulk(key)
}

// finishStreamRead makes one reply of the served streams written since start.
func (c *Call) finishStreamRead(start resp.Mark, served int) {
	switch {
	case served == 0:
		c.Reply.NullArray()
	case c.Reply.RESP3():
		c.Reply.Wrap(start, (*resp.Writer).Map, served)
	default:
		c.Reply.Wrap(start, (*resp.Writer).Array, served)
	}
}

func xread(c *Call) error {
	r, err := c.parseStreamRead(false)
	if err != nil {
		return err
	}
	start, served := c.Reply.Mark(), 0
	for i, key := range r.keys {
		s, err := asStream(c.Read(key, keyspace.Stream))
		if err != nil {
			return err
		}
		after, err := parseReadPosition(r.ids[i], s)
		if err != nil {
			return err
		}
		if s != nil && s.HasAfter(after) {
			low, _ := after.Next()
			c.startStreamReply(key)
			c.replyEntries(s, low, stream.MaxID(), false, r.limit)
			served++
		}
	}
	c.finishStreamRead(start, served)
	if served == 0 && r.blocks {
		c.Block(r.timeoutMillis, keyspace.Stream, c.pinReadPositions(&r))
	}
	return nil
}

// parseReadPosition returns the ID after which XREAD reads s, which may be nil.
func parseReadPosition(arg []byte, s *stream.Stream) (stream.ID, error) {
	switch {
	case is(arg, ">"):
		return stream.ID{}, Error("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")
	case !is(arg, "$") && !is(arg, "+"):
		return parseStreamID(arg, 0)
	case s == nil:
		return stream.ID{}, nil
	case is(arg, "+") && s.Len() > 0:
		newest, _ := s.Newest()
		before, _ := newest.ID.Previous()
		return before, nil
	default:
		return s.Last, nil
	}
}

// pinReadPositions returns the arguments with each "$" as the ID that it means
// now, so that a retry sees what was added meanwhile. It is nil if there is none.
func (c *Call) pinReadPositions(r *streamRead) (args [][]byte) {
	for i, arg := range r.ids {
		if !is(arg, "$") {
			continue
		}
		for _, arg := range c.Args[len(args):] {
			args = append(args, bytes.Clone(arg))
		}
		s, _ := asStream(c.Peek(r.keys[i]).Value, nil)
		last, _ := parseReadPosition(arg, s)
		args[len(args)-len(r.ids)+i] = last.Append(nil)
	}
	return args
}

func xreadgroup(c *Call) error {
	r, err := c.parseStreamRead(true)
	if err != nil {
		return err
	}
	for i, key := range r.keys {
		if err := c.checkGroupRead(key, r.group, r.ids[i]); err != nil {
			return err
		}
	}
	start, served := c.Reply.Mark(), 0
	for i, key := range r.keys {
		s, _ := asStream(c.Edit(key, keyspace.Stream))
		g := s.EditGroup(s.Group(r.group))
		consumer := c.seeConsumer(key, g, r.consumer)
		after, _ := parseGroupPosition(r.ids[i])
		if wantsNew := after == stream.MaxID(); !wantsNew {
			c.startStreamReply(key)
			c.redeliver(s, g, consumer, after, r.limit)
			served++
		} else if s.HasAfter(g.Last) {
			c.startStreamReply(key)
			c.deliver(s, g, consumer, &r)
			served++
		}
		c.Update(key, streamValue(s))
	}
	c.finishStreamRead(start, served)
	if served == 0 && r.blocks {
		c.Block(r.timeoutMillis, keyspace.Stream, nil)
		c.wait.Group = string(r.group)
	}
	return nil
}

func (c *Call) checkGroupRead(key, group, position []byte) error {
	s, err := asStream(c.Read(key, keyspace.Stream))
	if err != nil {
		return err
	}
	if s == nil || s.Group(group) == nil {
		return errNoKeyOrGroup(key, group) + " in XREADGROUP with GROUP option"
	}
	_, err = parseGroupPosition(position)
	return err
}

// parseGroupPosition returns the highest ID for ">", which asks for new entries.
func parseGroupPosition(arg []byte) (stream.ID, error) {
	switch string(arg) {
	case ">":
		return stream.MaxID(), nil
	case "$", "+":
		return stream.ID{}, errorf("ERR The %[1]s ID is meaningless in the context of XREADGROUP: you want to read the history of "+
			"this consumer by specifying a proper ID, or use the > ID to get new messages. The %[1]s ID would just return an empty result set.", arg)
	}
	return parseStreamID(arg, 0)
}

// seeConsumer notes a consumer's visit, creating it if need be, and returns its name.
func (c *Call) seeConsumer(key []byte, g stream.Editor, name []byte) string {
	consumer, added := g.See(name, c.Now())
	if added {
		c.Notify(keyspace.ClassStream, "xgroup-createconsumer", key)
	}
	return consumer.Name
}

// deliver gives a consumer the entries that its group has not seen.
func (c *Call) deliver(s *stream.Stream, g stream.Editor, consumer string, r *streamRead) {
	start, n := c.Reply.Mark(), 0
	low, _ := g.Last.Next()
	for e := range s.Range(low, stream.MaxID(), false) {
		g.Advance(e.ID)
		if !r.noAck {
			g.SetPending(stream.Pending{ID: e.ID, Consumer: consumer, DeliveredMs: c.Now(), Deliveries: 1})
		}
		c.replyEntry(e)
		if n++; int64(n) == r.limit {
			break
		}
	}
	if !r.noAck {
		g.MarkActive(consumer, c.Now())
	}
	c.Reply.Wrap(start, (*resp.Writer).Array, n)
}

// redeliver gives a consumer its pending entries again.
func (c *Call) redeliver(s *stream.Stream, g stream.Editor, consumer string, after stream.ID, limit int64) {
	start, n := c.Reply.Mark(), 0
	low, _ := after.Next()
	for p := range g.PendingFor(consumer, low, stream.MaxID()) {
		if e, ok := s.Get(p.ID); ok {
			p.DeliveredMs, p.Deliveries = c.Now(), p.Deliveries+1
			g.SetPending(p)
			c.replyEntry(e)
		} else {
			c.Reply.Array(2)
			c.replyStreamID(p.ID)
			c.Reply.NullArray()
		}
		if n++; int64(n) == limit {
			break
		}
	}
	c.Reply.Wrap(start, (*resp.Writer).Array, n)
}
