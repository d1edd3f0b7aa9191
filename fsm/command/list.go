package command

import (
	"math"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/list"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

func listRows() []Spec {
	const push = Write | DenyOOM | Fast | Signals
	const move = Write | DenyOOM | Signals
	moved := []KeyRange{keyAt(1, KeyReadWrite), keyAt(2, KeyWrite)}
	beforeTimeout := []KeyRange{keysFrom(1, -2, KeyReadWrite)}
	return []Spec{
		{Name: "lpush", Arity: -3, Flags: push, KeyAt: oneKey(KeyWrite), Run: leftEnd.push,
			Summary: "Adds elements at the head of a list."},
		{Name: "rpush", Arity: -3, Flags: push, KeyAt: oneKey(KeyWrite), Run: rightEnd.push,
			Summary: "Adds elements at the tail of a list."},
		{Name: "lpushx", Arity: -3, Flags: push, KeyAt: oneKey(KeyWrite), Run: leftEnd.pushIfExists,
			Summary: "Adds elements at the head of a list, if it exists."},
		{Name: "rpushx", Arity: -3, Flags: push, KeyAt: oneKey(KeyWrite), Run: rightEnd.pushIfExists,
			Summary: "Adds elements at the tail of a list, if it exists."},
		{Name: "lpop", Arity: -2, Flags: Write | Fast, KeyAt: oneKey(KeyReadWrite), Run: leftEnd.pop,
			Summary: "Takes elements from the head of a list."},
		{Name: "rpop", Arity: -2, Flags: Write | Fast, KeyAt: oneKey(KeyReadWrite), Run: rightEnd.pop,
			Summary: "Takes elements from the tail of a list."},
		{Name: "blpop", Arity: -3, Flags: Write | Blocking, KeyAt: beforeTimeout, Spread: FirstKey, Run: leftEnd.blockingPop,
			Summary: "Takes the head of the first list that has one, or waits for it."},
		{Name: "brpop", Arity: -3, Flags: Write | Blocking, KeyAt: beforeTimeout, Spread: FirstKey, Run: rightEnd.blockingPop,
			Summary: "Takes the tail of the first list that has one, or waits for it."},
		{Name: "lmpop", Arity: -4, Flags: Write, KeyAt: []KeyRange{countedKeys(1, KeyReadWrite)}, Spread: FirstKey, Run: lmpop,
			Summary: "Takes elements from the first list that has any."},
		{Name: "blmpop", Arity: -5, Flags: Write | Blocking, KeyAt: []KeyRange{countedKeys(2, KeyReadWrite)}, Spread: FirstKey, Run: lmpop,
			Summary: "Takes elements from the first list that has any, or waits for them."},
		{Name: "lmove", Arity: 5, Flags: move, KeyAt: moved, Spread: MoveElement, Run: lmove,
			Summary: "Moves an element from an end of one list to an end of another."},
		{Name: "blmove", Arity: 6, Flags: move | Blocking, KeyAt: moved, Spread: MoveElement, Run: lmove,
			Summary: "Moves an element from an end of one list to an end of another, or waits for it."},
		{Name: "rpoplpush", Arity: 3, Flags: move, KeyAt: moved, Spread: MoveElement, Run: rpoplpush,
			Summary: "Moves the tail of one list to the head of another."},
		{Name: "brpoplpush", Arity: 4, Flags: move | Blocking, KeyAt: moved, Spread: MoveElement, Run: rpoplpush,
			Summary: "Moves the tail of one list to the head of another, or waits for it."},
		{Name: "llen", Arity: 2, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyInspect), Run: llen,
			Summary: "Returns the length of a list."},
		{Name: "lindex", Arity: 3, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: lindex,
			Summary: "Returns the element at an index."},
		{Name: "lrange", Arity: 4, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: lrange,
			Summary: "Returns the elements between two indexes."},
		{Name: "lpos", Arity: -3, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: lpos,
			Summary: "Returns the indexes at which an element occurs."},
		{Name: "lset", Arity: 4, Flags: Write | DenyOOM, KeyAt: oneKey(KeyWrite), Run: lset,
			Summary: "Replaces the element at an index.",
			Differs: []string{"An index beyond 32 bits is out of range. Redis 7.4 drops its upper bits and may replace the wrong element."}},
		{Name: "linsert", Arity: 5, Flags: Write | DenyOOM | Signals, KeyAt: oneKey(KeyWrite), Run: linsert,
			Summary: "Adds an element before or after another."},
		{Name: "lrem", Arity: 4, Flags: Write, KeyAt: oneKey(KeyWrite), Run: lrem,
			Summary: "Removes occurrences of an element."},
		{Name: "ltrim", Arity: 4, Flags: Write, KeyAt: oneKey(KeyWrite), Run: ltrim,
			Summary: "Keeps only the elements between two indexes."},
	}
}

func (c *Call) readList(key []byte) (list.List, error) {
	v, err := c.Read(key, keyspace.List)
	return list.Open(v), err
}

// editList opens a list in the call's scratch buffer, so one at a time.
func (c *Call) editList(key []byte) (list.List, error) {
	v, err := c.Edit(key, keyspace.List)
	return list.Edit(v, c.Scratch()), err
}

// saveList stores a changed list, or deletes an emptied one, and sends event.
func (c *Call) saveList(key []byte, l *list.List, event string) {
	c.saveCollection(key, l.Value(), l.Len(), keyspace.ClassList, event)
}

// indexRange is a first and a last index, either of which counts from the end
// if it is negative.
type indexRange struct{ first, last int64 }

func parseIndexRange(first, last []byte) (r indexRange, err error) {
	if r.first, err = parseInt(first); err == nil {
		r.last, err = parseInt(last)
	}
	return r, err
}

// within returns the part of the range that n elements have: from its first
// index up to, but not including, to.
func (r indexRange) within(n int) (from, to int) {
	if r.first < 0 {
		r.first += int64(n)
	}
	if r.last < 0 {
		r.last += int64(n)
	}
	from = int(min(max(r.first, 0), int64(n)))
	return from, max(from, int(min(r.last, int64(n-1)))+1)
}

// parseIndex reads the index of one of n elements, and reports whether there is such a one.
func parseIndex(arg []byte, n int) (index int, exists bool, err error) {
	i, err := parseInt(arg)
	if i < 0 {
		i += int64(n)
	}
	return int(i), 0 <= i && i < int64(n), err
}

func llen(c *Call) error {
	l, err := c.readList(c.Args[1])
	c.Reply.Count(l.Len())
	return err
}

func lindex(c *Call) error {
	l, err := c.readList(c.Args[1])
	if err != nil || l.Len() == 0 {
		c.Reply.Null()
		return err
	}
	index, exists, err := parseIndex(c.Args[2], l.Len())
	if exists {
		c.Reply.Bulk(l.At(index))
	} else {
		c.Reply.Null()
	}
	return err
}

func lrange(c *Call) error {
	indexes, err := parseIndexRange(c.Args[2], c.Args[3])
	if err != nil {
		return err
	}
	l, err := c.readList(c.Args[1])
	if err != nil {
		return err
	}
	from, to := indexes.within(l.Len())
	c.Reply.Array(to - from)
	for element := range l.Range(from, to, false) {
		c.Reply.Bulk(element)
	}
	return nil
}

// lposOptions has a count of -1 if none was given. A count or maxLen of 0 is no limit.
type lposOptions struct{ rank, count, maxLen int64 }

func parseLposOptions(args [][]byte) (o lposOptions, err error) {
	o = lposOptions{rank: 1, count: -1}
	for ; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) < 2:
			return o, errSyntax
		case is(args[0], "rank"):
			if o.rank, err = parseIntIn(args[1], -math.MaxInt64, math.MaxInt64, nil); err == nil && o.rank == 0 {
				err = Error("ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... " +
					"or use negative to start from the end of the list")
			}
		case is(args[0], "count"):
			o.count, err = parseIntIn(args[1], 0, math.MaxInt64, Error("ERR COUNT can't be negative"))
		case is(args[0], "maxlen"):
			o.maxLen, err = parseIntIn(args[1], 0, math.MaxInt64, Error("ERR MAXLEN can't be negative"))
		default:
			err = errSyntax
		}
	}
	return o, err
}

func lpos(c *Call) error {
	o, err := parseLposOptions(c.Args[3:])
	if err != nil {
		return err
	}
	l, err := c.readList(c.Args[1])
	if err != nil {
		return err
	}
	if o.maxLen == 0 {
		o.maxLen = int64(l.Len())
	}
	start, skip, found := c.Reply.Mark(), max(o.rank, -o.rank)-1, 0
	for index := range l.Find(c.Args[2], int(o.maxLen), o.rank < 0) {
		if skip--; skip >= 0 {
			continue
		}
		c.Reply.Count(index)
		if found++; o.count != 0 && int64(found) >= o.count {
			break
		}
	}
	if o.count >= 0 {
		c.Reply.Wrap(start, (*resp.Writer).Array, found)
	} else if found == 0 {
		c.Reply.Null()
	}
	return nil
}

func lset(c *Call) error {
	l, err := c.editList(c.Args[1])
	if err != nil {
		return err
	}
	if l.Len() == 0 {
		return errNoSuchKey
	}
	index, exists, err := parseIndex(c.Args[2], l.Len())
	if err != nil {
		return err
	}
	if !exists {
		return Error("ERR index out of range")
	}
	l.Set(index, c.Args[3])
	c.saveList(c.Args[1], &l, "lset")
	c.Reply.OK()
	return nil
}

func linsert(c *Call) error {
	after := is(c.Args[2], "after")
	if !after && !is(c.Args[2], "before") {
		return errSyntax
	}
	l, err := c.editList(c.Args[1])
	if err != nil || l.Len() == 0 {
		c.Reply.Int(0)
		return err
	}
	pivot := -1
	for pivot = range l.Find(c.Args[3], l.Len(), false) {
		break
	}
	if pivot < 0 {
		c.Reply.Int(-1)
		return nil
	}
	if after {
		pivot++
	}
	l.Insert(pivot, c.Args[4])
	c.Reply.Count(l.Len())
	c.saveList(c.Args[1], &l, "linsert")
	return nil
}

func lrem(c *Call) error {
	count, err := parseIntIn(c.Args[2], -math.MaxInt64, math.MaxInt64, nil)
	if err != nil {
		return err
	}
	l, err := c.editList(c.Args[1])
	if err != nil {
		return err
	}
	limit := int(max(count, -count))
	if limit == 0 {
		limit = l.Len()
	}
	removed := l.Remove(c.Args[3], limit, count < 0)
	if removed > 0 {
		c.saveList(c.Args[1], &l, "lrem")
	}
	c.Reply.Count(removed)
	return nil
}

func ltrim(c *Call) error {
	indexes, err := parseIndexRange(c.Args[2], c.Args[3])
	if err != nil {
		return err
	}
	key := c.Args[1]
	l, err := c.editList(key)
	if err != nil {
		return err
	}
	if from, to := indexes.within(l.Len()); to-from < l.Len() {
		l.Delete(to, l.Len())
		l.Delete(0, from)
		c.saveList(key, &l, "ltrim")
	} else if l.Len() > 0 {
		c.Notify(keyspace.ClassList, "ltrim", key)
	}
	c.Reply.OK()
	return nil
}
