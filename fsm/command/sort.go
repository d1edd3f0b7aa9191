package command

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/hash"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/list"
	sets "github.com/flotilla-cache/flotilla/fsm/set"
	"github.com/flotilla-cache/flotilla/fsm/zset"
)

// maxSortBytes bounds what GET patterns may gather, since a short command can
// ask for one large value any number of times.
const maxSortBytes = 1 << 30

func sortRows() []Spec {
	const acl = ACLList | ACLSet | ACLSortedSet | ACLDangerous
	differs := []string{
		"ALPHA compares bytes, as Redis does in the C locale, so that all replicas agree. It goes on past a zero byte, where Redis stops and leaves the order open.",
		"Only the weights can fail a numeric sort. Redis 7.4 also fails one when the last number that it read, for any command, was out of range.",
		"A set with a BY that has no `*` comes in byte order, as it does in a Redis script.",
		"GET patterns may gather at most 1 GiB, so that one command cannot exhaust every replica's memory.",
	}
	return []Spec{
		{Name: "sort", Arity: -2, Flags: Write | DenyOOM | HiddenKeys | Signals, ACL: acl, KeyAt: oneKey(KeyRead),
			FindKeys: findSortKeys, Run: sortElements, Differs: differs,
			Summary: "Returns or stores the elements of a list, set or sorted set in order."},
		{Name: "sort_ro", Arity: -2, Flags: ReadOnly | HiddenKeys, ACL: acl, KeyAt: oneKey(KeyRead),
			FindKeys: findSortedKey, Run: sortElements, Differs: differs,
			Summary: "Returns the elements of a list, set or sorted set in order."},
	}
}

func findSortedKey(_ [][]byte, dst []KeyPos) []KeyPos { return append(dst, KeyPos{1, KeyRead}) }

func findSortKeys(args [][]byte, dst []KeyPos) []KeyPos {
	dst = findSortedKey(args, dst)
	target := 0
	for i := 2; i+1 < len(args); i++ {
		switch {
		case is(args[i], "limit"):
			i += 2
		case is(args[i], "by") || is(args[i], "get"):
			i++
		case is(args[i], "store"):
			i++
			target = i
		}
	}
	if target > 0 {
		dst = append(dst, KeyPos{target, KeyOverwrite})
	}
	return dst
}

// sortPattern is the argument of BY or GET. It names, for each element, the
// element itself, the string at prefix+element+suffix, or a field of the hash there.
type sortPattern struct {
	itself, hasStar       bool
	prefix, suffix, field []byte
}

func parseSortPattern(arg []byte) (p sortPattern) {
	p.itself = string(arg) == "#"
	p.prefix, p.suffix, p.hasStar = bytes.Cut(arg, []byte("*"))
	if suffix, field, _ := bytes.Cut(p.suffix, []byte("->")); len(field) > 0 {
		p.suffix, p.field = suffix, field
	}
	return p
}

// sortQuery is a parsed SORT.
type sortQuery struct {
	by                          sortPattern
	gets                        []sortPattern
	limit                       pageLimit
	descending, alpha, unsorted bool
	// target is the index of the key to store in, or 0.
	target int
	// key is the buffer in which patterns build their keys.
	key []byte
}

func (q *sortQuery) parse(args [][]byte, mayStore bool) (err error) {
	q.limit.count = -1
	for i := 2; i < len(args) && err == nil; i++ {
		switch name, values := args[i], len(args)-i-1; {
		case is(name, "asc") || is(name, "desc"):
			q.descending = is(name, "desc")
		case is(name, "alpha"):
			q.alpha = true
		case values >= 2 && is(name, "limit"):
			q.limit, err = parsePageLimit(args[i+1], args[i+2])
			q.limit.offset = max(q.limit.offset, 0)
			i += 2
		case values >= 1 && mayStore && is(name, "store"):
			i++
			q.target = i
		case values >= 1 && is(name, "by"):
			i++
			q.by = parseSortPattern(args[i])
			q.unsorted = q.unsorted || !q.by.hasStar
		case values >= 1 && is(name, "get"):
			i++
			q.gets = append(q.gets, parseSortPattern(args[i]))
		default:
			err = errSyntax
		}
	}
	return err
}

// lookUp returns what p names for element. A key of the wrong type counts as missing.
func (q *sortQuery) lookUp(c *Call, p *sortPattern, element []byte) (value []byte, found bool) {
	if !p.hasStar {
		return element, p.itself
	}
	q.key = append(append(append(q.key[:0], p.prefix...), element...), p.suffix...)
	switch e := c.ReadAny(q.key); {
	case p.field == nil && e.Type == keyspace.String:
		return stringBytes(e.Value), true
	case p.field != nil && e.Type == keyspace.Hash:
		h := hash.Open(e.Value)
		return h.Get(p.field)
	}
	return nil, false
}

// sortItem is an element and what it is sorted by.
type sortItem struct {
	element []byte
	// text breaks a tie of numbers, and position a tie of texts.
	number   float64
	text     []byte
	position int
}

// gather returns the elements of v in their own order. If they are to stay in
// it, it returns only the page that was asked for.
func (q *sortQuery) gather(v keyspace.Value) (items []sortItem, err error) {
	span := func(n int) (from, to int, reverse bool) {
		if to = n; q.unsorted {
			from, to = q.limit.narrow(0, n, q.descending)
		}
		items = make([]sortItem, 0, to-from)
		return from, to, q.unsorted && q.descending
	}
	switch v.Type {
	case keyspace.None:
	case keyspace.List:
		l := list.Open(v)
		for element := range l.Range(span(l.Len())) {
			items = append(items, sortItem{element: element})
		}
	case keyspace.ZSet:
		z := zset.Open(v)
		for member := range z.Range(span(z.Len())) {
			items = append(items, sortItem{element: member})
		}
	case keyspace.Set:
		if q.unsorted {
			q.unsorted, q.alpha, q.by = false, true, sortPattern{}
		}
		s := sets.Open(v)
		items = make([]sortItem, 0, s.Len())
		for member := range s.All() {
			items = append(items, sortItem{element: member})
		}
	default:
		err = keyspace.ErrWrongType
	}
	return items, err
}

// weigh finds what item is sorted by. A missing weight is 0, or with ALPHA is
// below every text.
func (q *sortQuery) weigh(c *Call, item *sortItem) error {
	weight, found := item.element, true
	if q.by.hasStar {
		weight, found = q.lookUp(c, &q.by, item.element)
	}
	if q.alpha {
		if found {
			item.number, item.text = 1, weight
		}
		return nil
	}
	number, inRange, ok := parseCString(weight)
	// Unlike other commands, SORT also refuses a number too small for full precision.
	const leastNormal = 0x1p-1022
	if !ok || !inRange || (number != 0 && math.Abs(number) < leastNormal) {
		return Error("ERR One or more scores can't be converted into double")
	}
	item.number, item.text = number, item.element
	return nil
}

// sort returns the page of items that was asked for.
func (q *sortQuery) sort(c *Call, items []sortItem) ([]sortItem, error) {
	for i := range items {
		items[i].position = i
		if err := q.weigh(c, &items[i]); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(items, func(a, b sortItem) int {
		order := cmp.Compare(a.number, b.number)
		if order == 0 {
			order = bytes.Compare(a.text, b.text)
		}
		if q.descending {
			order = -order
		}
		return cmp.Or(order, a.position-b.position)
	})
	from, to := q.limit.narrow(0, len(items), false)
	return items[from:to], nil
}

// emit passes each item's element to out, or else what the GET patterns name for it.
func (q *sortQuery) emit(c *Call, items []sortItem, out func(value []byte, found bool)) error {
	const bytesPerValue = 8
	gathered := 0
	for _, item := range items {
		if len(q.gets) == 0 {
			out(item.element, true)
		}
		for i := range q.gets {
			value, found := q.lookUp(c, &q.gets[i], item.element)
			if !found {
				value = nil
			}
			if gathered += bytesPerValue + len(value); gathered > maxSortBytes {
				return Error("ERR the result of SORT with GET would exceed 1 GiB")
			}
			out(value, found)
		}
	}
	return nil
}

// sortElements serves SORT and SORT_RO.
func sortElements(c *Call) error {
	var q sortQuery
	if err := q.parse(c.Args, c.Spec.Is(Write)); err != nil {
		return err
	}
	items, err := q.gather(c.ReadAny(c.Args[1]).Value)
	if err == nil && !q.unsorted {
		items, err = q.sort(c, items)
	}
	if err != nil {
		return err
	}
	if q.target > 0 {
		return q.store(c, items)
	}
	c.Reply.Array(len(items) * max(1, len(q.gets)))
	return q.emit(c, items, func(value []byte, found bool) {
		if found {
			c.Reply.Bulk(value)
		} else {
			c.Reply.Null()
		}
	})
}

func (q *sortQuery) store(c *Call, items []sortItem) error {
	result := list.Edit(keyspace.Value{}, c.Scratch())
	if err := q.emit(c, items, func(value []byte, _ bool) { result.Push(value) }); err != nil {
		return err
	}
	c.storeResult(c.Args[q.target], result.Len(), result.Value(), keyspace.ClassList, "sortstore")
	return nil
}
