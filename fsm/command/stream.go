package command

import (
	"bytes"
	"math"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/stream"
)

func streamRows() []Spec {
	fixedNodes := []string{"`~` works on nodes of 100 entries or 4,096 bytes, Redis's defaults: every replica must cut them alike, so they cannot be configured."}
	return slices.Concat([]Spec{
		{Name: "xadd", Arity: -5, Flags: Write | DenyOOM | Fast | Signals, KeyAt: oneKey(KeyWrite), Run: xadd,
			Summary: "Appends an entry to a stream, and may trim it.", Differs: fixedNodes},
		{Name: "xtrim", Arity: -4, Flags: Write, KeyAt: oneKey(KeyWrite), Run: xtrim,
			Summary: "Removes a stream's oldest entries.", Differs: fixedNodes},
		{Name: "xdel", Arity: -3, Flags: Write | Fast, KeyAt: oneKey(KeyWrite), Run: xdel,
			Summary: "Removes entries by ID."},
		{Name: "xlen", Arity: 2, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyInspect), Run: xlen,
			Summary: "Returns the number of entries."},
		{Name: "xrange", Arity: -4, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: xrange,
			Summary: "Returns the entries between two IDs, oldest first."},
		{Name: "xrevrange", Arity: -4, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: xrevrange,
			Summary: "Returns the entries between two IDs, newest first."},
		{Name: "xsetid", Arity: -3, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: xsetid,
			Summary: "Sets a stream's last ID and its counters."},
	}, streamReadRows(), streamGroupRows(), streamPendingRows(), streamInfoRows())
}

// wantedID is the ID argument of XADD: "*", "ms-*" or a whole ID.
type wantedID struct {
	stream.ID
	anyMs, anySeq bool
}

func parseWantedID(arg []byte) (want wantedID, err error) {
	if is(arg, "*") {
		return wantedID{anyMs: true, anySeq: true}, nil
	}
	if ms, seq, _ := bytes.Cut(arg, []byte("-")); is(seq, "*") {
		arg, want.anySeq = ms, true
	}
	want.ID, err = parseStreamID(arg, 0)
	return want, err
}

// after returns the wanted ID for a stream that has reached last.
func (want wantedID) after(last stream.ID, now int64) (stream.ID, error) {
	next, ok := last.Next()
	switch {
	case !ok:
		return next, Error("ERR The stream has exhausted the last possible ID, unable to add more items")
	case want.anyMs && uint64(now) > last.Ms:
		return stream.ID{Ms: uint64(now)}, nil
	case want.anyMs || (want.anySeq && want.Ms == next.Ms):
		return next, nil
	case last.Less(want.ID):
		return want.ID, nil
	default:
		return next, Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	}
}

func xadd(c *Call) error {
	var options trimOptions
	var want wantedID
	rest, err := options.parse(c.Args[2:], true)
	if err == nil && len(rest) > 0 {
		want, err = parseWantedID(rest[0])
	}
	if err == nil {
		err = options.finish(true)
	}
	switch {
	case err != nil:
		return err
	case len(rest) < 3 || len(rest)%2 == 0:
		return c.Spec.ArityError()
	case !want.anySeq && want.IsZero():
		return Error("ERR The ID specified in XADD must be greater than 0-0")
	}
	key := c.Args[1]
	s, err := asStream(c.Edit(key, keyspace.Stream))
	switch {
	case err != nil:
		return err
	case s == nil && options.noCreate:
		c.Reply.Null()
		return nil
	case s == nil:
		s = stream.New()
	}
	id, err := want.after(s.Last, c.Now())
	if err != nil {
		return err
	}
	s.Add(id, rest[1:])
	trimmed := options.trims && s.Trim(options.Trim) > 0
	c.putStream(key, s, "xadd")
	if trimmed {
		c.Notify(keyspace.ClassStream, "xtrim", key)
	}
	c.replyStreamID(id)
	return nil
}

func xtrim(c *Call) error {
	var options trimOptions
	rest, err := options.parse(c.Args[2:], false)
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		return errSyntax
	}
	if err := options.finish(false); err != nil {
		return err
	}
	s, err := asStream(c.Edit(c.Args[1], keyspace.Stream))
	var removed int64
	if s != nil {
		removed = s.Trim(options.Trim)
	}
	if removed > 0 {
		c.putStream(c.Args[1], s, "xtrim")
	}
	c.Reply.Int(removed)
	return err
}

func xdel(c *Call) error {
	s, err := asStream(c.Edit(c.Args[1], keyspace.Stream))
	if s == nil {
		c.Reply.Int(0)
		return err
	}
	ids, err := parseStreamIDs(make([]stream.ID, 0, 16), c.Args[2:])
	if err != nil {
		return err
	}
	removed := 0
	for _, id := range ids {
		if s.Delete(id) {
			removed++
		}
	}
	if removed > 0 {
		c.putStream(c.Args[1], s, "xdel")
	}
	c.Reply.Count(removed)
	return nil
}

func xlen(c *Call) error {
	s, err := asStream(c.Read(c.Args[1], keyspace.Stream))
	if s == nil {
		c.Reply.Int(0)
		return err
	}
	c.Reply.Int(s.Len())
	return nil
}

func xrange(c *Call) error { return c.streamRange(c.Args[2], c.Args[3], false) }

func xrevrange(c *Call) error { return c.streamRange(c.Args[3], c.Args[2], true) }

func (c *Call) streamRange(start, end []byte, reverse bool) error {
	low, high, err := parseIDInterval(start, end)
	limit := int64(math.MaxInt64)
	for options := c.Args[4:]; len(options) > 0 && err == nil; options = options[2:] {
		if len(options) < 2 || !is(options[0], "count") {
			return errSyntax
		}
		limit, err = parseInt(options[1])
	}
	if err != nil {
		return err
	}
	s, err := asStream(c.Read(c.Args[1], keyspace.Stream))
	switch {
	case s == nil:
		c.Reply.Array(0)
	case limit <= 0:
		c.Reply.NullArray()
	default:
		c.replyEntries(s, low, high, reverse, limit)
	}
	return err
}

func xsetid(c *Call) error {
	last, err := parseStreamID(c.Args[2], 0)
	if err != nil {
		return err
	}
	added, maxDeleted, err := parseSetIDOptions(c.Args[3:], last)
	if err != nil {
		return err
	}
	s, err := existingStream(c.Edit(c.Args[1], keyspace.Stream))
	if err != nil {
		return err
	}
	switch newest, _ := s.Newest(); {
	case last.Less(s.MaxDeleted):
		return Error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case last.Less(newest.ID):
		return Error("ERR The ID specified in XSETID is smaller than the target stream top item")
	case added >= 0 && added < s.Len():
		return Error("ERR The entries_added specified in XSETID is smaller than the target stream length")
	}
	s.Last = last
	if added >= 0 {
		s.Added = added
	}
	if !maxDeleted.IsZero() {
		s.MaxDeleted = maxDeleted
	}
	c.putStream(c.Args[1], s, "xsetid")
	c.Reply.OK()
	return nil
}

// parseSetIDOptions returns -1 and the zero ID for what is to stay as it is.
func parseSetIDOptions(args [][]byte, last stream.ID) (added int64, maxDeleted stream.ID, err error) {
	for added = -1; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) > 1 && is(args[0], "entriesadded"):
			if added, err = parseInt(args[1]); added < 0 {
				err = Error("ERR entries_added must be positive")
			}
		case len(args) > 1 && is(args[0], "maxdeletedid"):
			if maxDeleted, err = parseStreamID(args[1], 0); err == nil && last.Less(maxDeleted) {
				err = Error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
		default:
			return 0, maxDeleted, errSyntax
		}
	}
	return added, maxDeleted, err
}
