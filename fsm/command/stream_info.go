package command

import (
	"iter"
	"math"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/stream"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

func streamInfoRows() []Spec {
	key := []KeyRange{keyAt(2, KeyRead)}
	return []Spec{
		{Name: "xinfo", Arity: -2, Summary: "Describes streams."},
		{Name: "xinfo|stream", Arity: -3, Flags: ReadOnly, KeyAt: key, Run: xinfoStream,
			Usage: "<key> [FULL [COUNT <count>]]", Summary: "Describes a stream, briefly or with its entries and groups.",
			Differs: []string{"`radix-tree-nodes` is always `radix-tree-keys` plus one, as there is no radix tree. Neither counts a node that trimming has emptied, which Redis may keep."}},
		{Name: "xinfo|groups", Arity: 3, Flags: ReadOnly, KeyAt: key, Run: xinfoGroups,
			Usage: "<key>", Summary: "Lists a stream's groups and how far behind they are."},
		{Name: "xinfo|consumers", Arity: 4, Flags: ReadOnly, KeyAt: key, Run: xinfoConsumers,
			Usage: "<key> <group>", Summary: "Lists a group's consumers."},
		helpRow("xinfo"),
	}
}

// labelled writes a map's key, and returns the writer for its value.
func (c *Call) labelled(name string) *resp.Writer {
	c.Reply.BulkString(name)
	return c.Reply
}

func (c *Call) replyLabelledID(name string, id stream.ID) {
	c.labelled(name)
	c.replyStreamID(id)
}

func xinfoStream(c *Call) error {
	s, err := existingStream(c.Read(c.Args[2], keyspace.Stream))
	if err != nil {
		return err
	}
	switch options := c.Args[3:]; {
	case len(options) == 0:
		c.describeStreamBriefly(s)
	case len(options) == 1 && is(options[0], "full"):
		c.describeStreamFully(s, -1)
	case len(options) == 3 && is(options[0], "full") && is(options[1], "count"):
		limit, err := parseInt(options[2])
		if err != nil {
			return err
		}
		c.describeStreamFully(s, limit)
	default:
		return c.errSubcommandSyntax("XINFO")
	}
	return nil
}

// startStreamInfo starts a map with what both forms share, and room for more keys.
func (c *Call) startStreamInfo(s *stream.Stream, more int) {
	oldest, _ := s.Oldest()
	c.Reply.Map(7 + more)
	c.labelled("length").Int(s.Len())
	c.labelled("radix-tree-keys").Count(s.Nodes())
	c.labelled("radix-tree-nodes").Count(s.Nodes() + 1)
	c.replyLabelledID("last-generated-id", s.Last)
	c.replyLabelledID("max-deleted-entry-id", s.MaxDeleted)
	c.labelled("entries-added").Int(s.Added)
	c.replyLabelledID("recorded-first-entry-id", oldest.ID)
}

func (c *Call) describeStreamBriefly(s *stream.Stream) {
	c.startStreamInfo(s, 3)
	c.labelled("groups").Count(s.GroupCount())
	c.labelled("first-entry")
	c.replyEntryIf(s.Oldest())
	c.labelled("last-entry")
	c.replyEntryIf(s.Newest())
}

func (c *Call) replyEntryIf(e stream.Entry, exists bool) {
	if exists {
		c.replyEntry(e)
	} else {
		c.Reply.Null()
	}
}

// describeStreamFully cuts each list at limit: zero is none, and less the default.
func (c *Call) describeStreamFully(s *stream.Stream, limit int64) {
	if limit < 0 {
		limit = 10
	} else if limit == 0 {
		limit = math.MaxInt64
	}
	low, high := stream.ID{}, stream.MaxID()
	c.startStreamInfo(s, 2)
	c.labelled("entries")
	c.replyEntries(s, low, high, false, limit)
	c.labelled("groups").Array(s.GroupCount())
	for g := range s.Groups {
		c.Reply.Map(7)
		c.labelled("name").BulkString(g.Name)
		c.describeProgress(s, g)
		c.describePending(g.Pending(low, high), g.PendingCount(), limit, true)
		c.labelled("consumers").Array(g.ConsumerCount())
		for consumer := range g.Consumers {
			c.Reply.Map(5)
			c.labelled("name").BulkString(consumer.Name)
			c.labelled("seen-time").Int(consumer.SeenMs)
			c.labelled("active-time").Int(consumer.ActiveMs)
			c.describePending(g.PendingFor(consumer.Name, low, high), consumer.Pending, limit, false)
		}
	}
}

// describeProgress writes three keys of a group's map.
func (c *Call) describeProgress(s *stream.Stream, g *stream.Group) {
	c.replyLabelledID("last-delivered-id", g.Last)
	c.labelled("entries-read")
	c.replyKnown(g.EntriesRead, g.EntriesRead != stream.Unknown)
	c.labelled("lag")
	c.replyKnown(s.Lag(g))
}

// describePending writes two keys of a group's or a consumer's map.
func (c *Call) describePending(pending iter.Seq[stream.Pending], count int, limit int64, withConsumer bool) {
	c.labelled("pel-count").Count(count)
	c.labelled("pending").Array(int(min(int64(count), limit)))
	for p := range pending {
		if withConsumer {
			c.Reply.Array(4)
			c.replyStreamID(p.ID)
			c.Reply.BulkString(p.Consumer)
		} else {
			c.Reply.Array(3)
			c.replyStreamID(p.ID)
		}
		c.Reply.Int(p.DeliveredMs)
		c.Reply.Int(p.Deliveries)
		if limit--; limit == 0 {
			return
		}
	}
}

func xinfoGroups(c *Call) error {
	s, err := existingStream(c.Read(c.Args[2], keyspace.Stream))
	if err != nil {
		return err
	}
	c.Reply.Array(s.GroupCount())
	for g := range s.Groups {
		c.Reply.Map(6)
		c.labelled("name").BulkString(g.Name)
		c.labelled("consumers").Count(g.ConsumerCount())
		c.labelled("pending").Count(g.PendingCount())
		c.describeProgress(s, g)
	}
	return nil
}

func xinfoConsumers(c *Call) error {
	s, err := existingStream(c.Read(c.Args[2], keyspace.Stream))
	if err != nil {
		return err
	}
	g := s.Group(c.Args[3])
	if g == nil {
		return errNoGroup(c.Args[2], c.Args[3])
	}
	c.Reply.Array(g.ConsumerCount())
	for consumer := range g.Consumers {
		inactive := int64(-1)
		if consumer.ActiveMs != -1 {
			inactive = c.millisSince(consumer.ActiveMs)
		}
		c.Reply.Map(4)
		c.labelled("name").BulkString(consumer.Name)
		c.labelled("pending").Count(consumer.Pending)
		c.labelled("idle").Int(c.millisSince(consumer.SeenMs))
		c.labelled("inactive").Int(inactive)
	}
	return nil
}
