package command

import (
	"math"
	"strconv"

	"github.com/flotilla-cache/flotilla/fsm/blob"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

func stringRows() []Spec {
	const counting = Write | DenyOOM | Fast
	return []Spec{
		{Name: "get", Arity: 2, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: get,
			Summary: "Returns a string."},
		{Name: "mget", Arity: -2, Flags: ReadOnly | Fast, KeyAt: []KeyRange{keysFrom(1, -1, KeyRead)}, Run: mget,
			Spread: Split, Merge: MergeByPosition,
			Summary: "Returns several strings."},
		{Name: "getdel", Arity: 2, Flags: Write | Fast, KeyAt: oneKey(KeyReadWrite), Run: getdel,
			Summary: "Returns a string and deletes its key."},
		{Name: "strlen", Arity: 2, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyInspect), Run: strlen,
			Summary: "Returns the length of a string."},
		{Name: "getrange", Arity: 4, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: getrange,
			Summary: "Returns part of a string."},
		{Name: "substr", Arity: 4, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: getrange,
			Summary: "Is an old name for GETRANGE."},
		{Name: "append", Arity: 3, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: appendString,
			Summary: "Adds bytes to the end of a string."},
		{Name: "setrange", Arity: 4, Flags: Write | DenyOOM, KeyAt: oneKey(KeyWrite), Run: setrange,
			Summary: "Overwrites part of a string, padding it with zeros if it is too short."},
		{Name: "incr", Arity: 2, Flags: counting, KeyAt: oneKey(KeyReadWrite), Run: incr,
			Summary: "Adds one to an integer."},
		{Name: "decr", Arity: 2, Flags: counting, KeyAt: oneKey(KeyReadWrite), Run: decr,
			Summary: "Takes one from an integer."},
		{Name: "incrby", Arity: 3, Flags: counting, KeyAt: oneKey(KeyReadWrite), Run: incrby,
			Summary: "Adds to an integer."},
		{Name: "decrby", Arity: 3, Flags: counting, KeyAt: oneKey(KeyReadWrite), Run: decrby,
			Summary: "Takes from an integer."},
		{Name: "incrbyfloat", Arity: 3, Flags: counting, KeyAt: oneKey(KeyReadWrite), Run: incrbyfloat,
			Summary: "Adds to a floating-point number.",
			Differs: []string{"On every processor it rounds as Redis does on x86-64, so that replicas agree."}},
		{Name: "lcs", Arity: -3, Flags: ReadOnly, KeyAt: []KeyRange{keysFrom(1, 2, KeyRead)}, Run: lcs,
			Summary: "Finds the longest common subsequence of two strings."},
	}
}

const errStringTooLong Error = "ERR string exceeds maximum allowed size (proto-max-bulk-len)"

// stringValue returns text as a value to store.
func stringValue(text []byte) keyspace.Value { return blob.ValueOf(text) }

// stringBytes returns all of a string, which must not be changed.
func stringBytes(v keyspace.Value) []byte { return blob.Open(v).Bytes() }

// readString returns the first key's string, which is empty if the key is missing.
func (c *Call) readString() (blob.Blob, error) {
	v, err := c.Read(c.Args[1], keyspace.String)
	return blob.Open(v), err
}

// editString is readString for a handler that may change the string.
func (c *Call) editString() (blob.Blob, error) {
	v, err := c.Edit(c.Args[1], keyspace.String)
	return blob.Open(v), err
}

// saveString stores the first key's new value and sends event.
func (c *Call) saveString(v keyspace.Value, event string) {
	c.Put(c.Args[1], v)
	c.Notify(keyspace.ClassString, event, c.Args[1])
}

// replyString writes v, or null unless it is a string.
func (c *Call) replyString(v *keyspace.Value) {
	switch {
	case v.Type != keyspace.String:
		c.Reply.Null()
	case v.Object == nil:
		c.Reply.Bulk(v.Packed)
	default:
		text := blob.Open(*v)
		c.replySubstring(text, 0, text.Len())
	}
}

func (c *Call) replySubstring(text blob.Blob, start, end int) {
	c.Reply.BulkHeader(end - start)
	c.Reply.Buf = wire.Grow(c.Reply.Buf, end-start+len("\r\n"))
	for _, piece := range text.Pieces(start, end) {
		c.Reply.Raw(piece)
	}
	c.Reply.BulkEnd()
}

func get(c *Call) error {
	v, err := c.Read(c.Args[1], keyspace.String)
	c.replyString(&v)
	return err
}

func mget(c *Call) error {
	c.Reply.Array(len(c.Args) - 1)
	for _, key := range c.Args[1:] {
		e := c.ReadAny(key)
		c.replyString(&e.Value)
	}
	return nil
}

func getdel(c *Call) error {
	err := get(c)
	if err == nil {
		c.deleteKey(c.Args[1])
	}
	return err
}

func strlen(c *Call) error {
	text, err := c.readString()
	c.Reply.Count(text.Len())
	return err
}

// stringRange has two inclusive ends, which count from the end if negative.
type stringRange indexRange

func parseStringRange(first, last []byte) (stringRange, error) {
	r, err := parseIndexRange(first, last)
	return stringRange(r), err
}

// within returns the offsets from start up to end that r covers. Unlike a
// list's range, one that ends before the string still covers its first unit.
func (r stringRange) within(length int) (start, end int) {
	offset := func(index int64) int64 {
		if index < 0 {
			return max(index+int64(length), 0)
		}
		return index
	}
	end = int(min(offset(r.last), int64(length-1))) + 1
	return int(min(offset(r.first), int64(end))), end
}

// backwards reports whether both ends count from the end, in the wrong order.
func (r stringRange) backwards() bool { return r.last < r.first && r.first < 0 }

func getrange(c *Call) error {
	r, err := parseStringRange(c.Args[2], c.Args[3])
	if err != nil {
		return err
	}
	text, err := c.readString()
	start, end := r.within(text.Len())
	if r.backwards() {
		start = end
	}
	c.replySubstring(text, start, end)
	return err
}

func appendString(c *Call) error {
	text, err := c.editString()
	if err != nil {
		return err
	}
	return c.writeString(text, c.Args[2], int64(text.Len()), "append")
}

func setrange(c *Call) error {
	offset, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	if offset < 0 {
		return Error("ERR offset is out of range")
	}
	text, err := c.editString()
	if err != nil || len(c.Args[3]) == 0 {
		c.Reply.Count(text.Len())
		return err
	}
	return c.writeString(text, c.Args[3], offset, "setrange")
}

// writeString puts data at an offset, saves the string and replies its length.
func (c *Call) writeString(text blob.Blob, data []byte, offset int64, event string) error {
	if offset > int64(blob.MaxLen-len(data)) {
		return errStringTooLong
	}
	text.Extend(int(offset)+len(data), c.Scratch())
	text.Write(data, int(offset))
	c.saveString(text.Value(), event)
	c.Reply.Count(text.Len())
	return nil
}

func incr(c *Call) error { return c.addToInteger(1) }

func decr(c *Call) error { return c.addToInteger(-1) }

func incrby(c *Call) error {
	increment, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	return c.addToInteger(increment)
}

func decrby(c *Call) error {
	decrement, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	if decrement == math.MinInt64 {
		return Error("ERR decrement would overflow")
	}
	return c.addToInteger(-decrement)
}

// addToInteger reads only packed bytes: no number is long enough to be an Object.
func (c *Call) addToInteger(increment int64) error {
	v, err := c.Edit(c.Args[1], keyspace.String)
	var n int64
	if v.Exists() {
		n, err = parseInt(v.Packed)
	}
	if err != nil {
		return err
	}
	if n, err = addInts(n, increment); err != nil {
		return err
	}
	c.saveString(stringValue(strconv.AppendInt(c.Scratch(), n, 10)), "incrby")
	c.Reply.Int(n)
	return nil
}

func incrbyfloat(c *Call) error {
	v, err := c.Edit(c.Args[1], keyspace.String)
	if err != nil {
		return err
	}
	old, oldOK := parseLongDouble(v.Packed)
	increment, incrementOK := parseLongDouble(c.Args[2])
	if (v.Exists() && !oldOK) || !incrementOK {
		return errNotFloat
	}
	sum, err := addLongDoubles(old, increment)
	if err != nil {
		return err
	}
	c.saveString(stringValue(sum), "incrbyfloat")
	c.Reply.Bulk(sum)
	return nil
}
