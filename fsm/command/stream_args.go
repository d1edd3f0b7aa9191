package command

import (
	"bytes"
	"math"
	"strconv"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/stream"
	"github.com/flotilla-cache/flotilla/internal/rdb"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const errStreamID Error = "ERR Invalid stream ID specified as stream command argument"

// parseIDPart reads a number as C's strtoull does, with leading blanks and a plus sign.
func parseIDPart(text []byte) (uint64, bool) {
	if n, ok := resp.ParseInt(text); ok {
		return uint64(n), n >= 0
	}
	text = bytes.TrimPrefix(bytes.TrimLeft(text, " \t\n\v\f\r"), []byte("+"))
	n, err := strconv.ParseUint(string(text), 10, 64)
	return n, err == nil
}

// parseStreamID reads "ms-seq", or "ms" alone with the sequence given.
func parseStreamID(arg []byte, defaultSeq uint64) (stream.ID, error) {
	const maxLength = 127
	msText, seqText, hasSeq := bytes.Cut(arg, []byte("-"))
	id, ok := stream.ID{Seq: defaultSeq}, len(arg) <= maxLength
	if ok {
		id.Ms, ok = parseIDPart(msText)
	}
	if ok && hasSeq {
		id.Seq, ok = parseIDPart(seqText)
	}
	if !ok {
		return id, errStreamID
	}
	return id, nil
}

// parseOpenID is parseStreamID that also takes "-" and "+" for the extremes.
func parseOpenID(arg []byte, defaultSeq uint64) (stream.ID, error) {
	switch string(arg) {
	case "-":
		return stream.ID{}, nil
	case "+":
		return stream.MaxID(), nil
	}
	return parseStreamID(arg, defaultSeq)
}

// parseIDBound reads an end of an interval. A leading "(" excludes it: step then
// gives the neighbour, or fails with beyond.
func parseIDBound(arg []byte, defaultSeq uint64, step func(stream.ID) (stream.ID, bool), beyond Error) (stream.ID, error) {
	if len(arg) < 2 || arg[0] != '(' {
		return parseOpenID(arg, defaultSeq)
	}
	id, err := parseStreamID(arg[1:], defaultSeq)
	if err != nil {
		return id, err
	}
	id, ok := step(id)
	if !ok {
		return id, beyond
	}
	return id, nil
}

func parseStartID(arg []byte) (stream.ID, error) {
	return parseIDBound(arg, 0, stream.ID.Next, "ERR invalid start ID for the interval")
}

func parseIDInterval(start, end []byte) (low, high stream.ID, err error) {
	if low, err = parseStartID(start); err == nil {
		high, err = parseIDBound(end, math.MaxUint64, stream.ID.Previous, "ERR invalid end ID for the interval")
	}
	return low, high, err
}

// parseStreamIDs appends the IDs in args to dst, up to the first that is invalid.
func parseStreamIDs(dst []stream.ID, args [][]byte) ([]stream.ID, error) {
	for _, arg := range args {
		id, err := parseStreamID(arg, 0)
		if err != nil {
			return dst, err
		}
		dst = append(dst, id)
	}
	return dst, nil
}

// trimOptions are the options of XADD and XTRIM.
type trimOptions struct {
	stream.Trim
	trims, limited, noCreate bool
}

// parse reads options up to the first argument that is none, and returns the rest.
func (o *trimOptions) parse(args [][]byte, adding bool) (rest [][]byte, err error) {
	o.MaxLen = math.MaxInt64
	for len(args) > 0 && err == nil {
		switch hasValue := len(args) > 1; {
		case hasValue && (is(args[0], "maxlen") || is(args[0], "minid")):
			args, err = o.parseThreshold(args)
		case hasValue && is(args[0], "limit"):
			o.Limit, err = parseTrimCount(args[1], "LIMIT")
			o.limited, args = true, args[2:]
		case adding && is(args[0], "nomkstream"):
			o.noCreate, args = true, args[1:]
		default:
			return args, nil
		}
	}
	return args, err
}

func (o *trimOptions) parseThreshold(args [][]byte) (rest [][]byte, err error) {
	if o.trims {
		return nil, Error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")
	}
	o.trims, rest = true, args[1:]
	if len(rest) > 1 && (is(rest[0], "~") || is(rest[0], "=")) {
		o.Approximate, rest = is(rest[0], "~"), rest[1:]
	}
	if is(args[0], "maxlen") {
		o.MaxLen, err = parseTrimCount(rest[0], "MAXLEN")
	} else {
		o.MinID, err = parseStreamID(rest[0], 0)
	}
	return rest[1:], err
}

func parseTrimCount(arg []byte, option string) (int64, error) {
	n, err := parseInt(arg)
	if n < 0 {
		err = errorf("ERR The %s argument must be >= 0.", option)
	}
	return n, err
}

// finish checks the options against each other.
func (o *trimOptions) finish(adding bool) error {
	switch {
	case !o.trims && o.Limit != 0:
		return Error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case !o.trims && !adding:
		return Error("ERR syntax error, XTRIM must be called with a trimming strategy")
	case o.limited && !o.Approximate:
		return Error("ERR syntax error, LIMIT cannot be used without the special ~ option")
	case o.Approximate && !o.limited:
		o.Limit = 100 * rdb.NodeEntries
	}
	return nil
}

// asStream takes the result of a lookup. It returns nil for a missing key.
func asStream(v keyspace.Value, err error) (*stream.Stream, error) {
	s, _ := v.Object.(*stream.Stream)
	return s, err
}

// existingStream is asStream for commands that need the key.
func existingStream(v keyspace.Value, err error) (*stream.Stream, error) {
	if err == nil && !v.Exists() {
		err = errNoSuchKey
	}
	return asStream(v, err)
}

func streamValue(s *stream.Stream) keyspace.Value {
	return keyspace.Value{Type: keyspace.Stream, Object: s}
}

// putStream stores a stream and sends its notification.
func (c *Call) putStream(key []byte, s *stream.Stream, event string) {
	c.Put(key, streamValue(s))
	c.Notify(keyspace.ClassStream, event, key)
}

func (c *Call) replyStreamID(id stream.ID) {
	var text [41]byte
	c.Reply.Bulk(id.Append(text[:0]))
}

func (c *Call) replyEntry(e stream.Entry) {
	c.Reply.Array(2)
	c.replyStreamID(e.ID)
	c.Reply.Array(e.Len())
	for text := range e.Texts {
		c.Reply.Bulk(text)
	}
}

// replyEntries writes an array of up to limit entries, or of all if that is zero.
func (c *Call) replyEntries(s *stream.Stream, low, high stream.ID, reverse bool, limit int64) {
	start, n := c.Reply.Mark(), 0
	for e := range s.Range(low, high, reverse) {
		c.replyEntry(e)
		if n++; int64(n) == limit {
			break
		}
	}
	c.Reply.Wrap(start, (*resp.Writer).Array, n)
}

// replyKnown writes n, or a null if it is not known.
func (c *Call) replyKnown(n int64, known bool) {
	if known {
		c.Reply.Int(n)
	} else {
		c.Reply.Null()
	}
}

func (c *Call) errSubcommandSyntax(container string) error {
	return errorf("ERR unknown subcommand or wrong number of arguments for '%s'. Try %s HELP.", c.Args[1], container)
}
