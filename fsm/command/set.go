package command

import (
	"math"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	sets "github.com/flotilla-cache/flotilla/fsm/set"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

func setRows() []Spec {
	sources := []KeyRange{keysFrom(1, -1, KeyRead)}
	targetAndSources := []KeyRange{keyAt(1, KeyOverwrite), keysFrom(2, -1, KeyRead)}
	return []Spec{
		{Name: "sadd", Arity: -3, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: sadd,
			Summary: "Adds members to a set."},
		{Name: "srem", Arity: -3, Flags: Write | Fast, KeyAt: oneKey(KeyWrite), Run: srem,
			Summary: "Removes members from a set."},
		{Name: "smove", Arity: 4, Flags: Write | Fast, KeyAt: []KeyRange{keyAt(1, KeyReadWrite), keyAt(2, KeyWrite)}, Spread: MoveMember, Run: smove,
			Summary: "Moves a member from one set to another."},
		{Name: "spop", Arity: -2, Flags: Write | Fast, KeyAt: oneKey(KeyReadWrite), Run: spop,
			Summary: "Removes random members from a set and returns them."},
		{Name: "scard", Arity: 2, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyInspect), Run: scard,
			Summary: "Counts the members of a set."},
		{Name: "sismember", Arity: 3, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyInspect), Run: sismember,
			Summary: "Tells whether a set has a member."},
		{Name: "smismember", Arity: -3, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: smismember,
			Summary: "Tells which of several members a set has."},
		{Name: "smembers", Arity: 2, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: smembers,
			Summary: "Returns all members of a set."},
		{Name: "srandmember", Arity: -2, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: srandmember,
			Summary: "Returns random members of a set.", Differs: []string{differsRandomPick}},
		{Name: "sscan", Arity: -3, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: sscan,
			Summary: "Returns a page of the members of a set."},
		{Name: "sinter", Arity: -2, Flags: ReadOnly, KeyAt: sources, Run: sinter,
			Summary: "Returns the members that are in all of the sets."},
		{Name: "sintercard", Arity: -3, Flags: ReadOnly | MovableKeys, KeyAt: []KeyRange{countedKeys(1, KeyRead)}, Run: sintercard,
			Summary: "Counts the members that are in all of the sets."},
		{Name: "sunion", Arity: -2, Flags: ReadOnly, KeyAt: sources, Run: setOperation((*sets.Set).AddUnion).reply,
			Summary: "Returns the members that are in any of the sets."},
		{Name: "sdiff", Arity: -2, Flags: ReadOnly, KeyAt: sources, Run: setOperation((*sets.Set).AddDifference).reply,
			Summary: "Returns the members that are in the first set only."},
		{Name: "sinterstore", Arity: -3, Flags: Write | DenyOOM, KeyAt: targetAndSources, Run: setOperation((*sets.Set).AddIntersection).store,
			Summary: "Stores the members that are in all of the sets."},
		{Name: "sunionstore", Arity: -3, Flags: Write | DenyOOM, KeyAt: targetAndSources, Run: setOperation((*sets.Set).AddUnion).store,
			Summary: "Stores the members that are in any of the sets."},
		{Name: "sdiffstore", Arity: -3, Flags: Write | DenyOOM, KeyAt: targetAndSources, Run: setOperation((*sets.Set).AddDifference).store,
			Summary: "Stores the members that are in the first set only."},
	}
}

func setCodec() keyspace.Codec {
	return keyspace.Codec{NewDecoder: sets.NewDecoder, Encoding: sets.Encoding, Weight: sets.Weight}
}

func (c *Call) readSet(key []byte) (sets.Set, error) {
	v, err := c.Read(key, keyspace.Set)
	return sets.Open(v), err
}

func (c *Call) editSet(key []byte) (sets.Set, error) {
	v, err := c.Edit(key, keyspace.Set)
	return sets.Edit(v, c.Scratch(), c.Seed()), err
}

func (c *Call) saveSet(key []byte, s *sets.Set, event string) {
	c.saveCollection(key, s.Value(), s.Len(), keyspace.ClassSet, event)
}

// addMembers adds members to the set at key, and counts the new ones.
func (c *Call) addMembers(key []byte, members [][]byte) (added int, err error) {
	s, err := c.editSet(key)
	if err != nil {
		return 0, err
	}
	for _, member := range members {
		if s.Add(member) {
			added++
		}
	}
	if added > 0 {
		c.saveSet(key, &s, "sadd")
	}
	return added, nil
}

// removeMembers removes members from the set at key, and counts those it had.
func (c *Call) removeMembers(key []byte, members [][]byte) (removed int, err error) {
	s, err := c.editSet(key)
	if err != nil {
		return 0, err
	}
	for _, member := range members {
		if s.Remove(member) {
			removed++
		}
	}
	if removed > 0 {
		c.saveSet(key, &s, "srem")
	}
	return removed, nil
}

func sadd(c *Call) error {
	added, err := c.addMembers(c.Args[1], c.Args[2:])
	c.Reply.Count(added)
	return err
}

func srem(c *Call) error {
	removed, err := c.removeMembers(c.Args[1], c.Args[2:])
	c.Reply.Count(removed)
	return err
}

func smove(c *Call) error {
	from, to, member := c.Args[1], c.Args[2], c.Args[3:]
	source, target := c.Peek(from), c.Peek(to)
	if source.Exists() && (source.Type != keyspace.Set || (target.Exists() && target.Type != keyspace.Set)) {
		return keyspace.ErrWrongType
	}
	s := sets.Open(source.Value)
	found := s.Has(member[0])
	c.Reply.Flag(found)
	if !found || string(from) == string(to) {
		return nil
	}
	_, err := c.removeMembers(from, member)
	if err == nil {
		_, err = c.addMembers(to, member)
	}
	return err
}

func spop(c *Call) (err error) {
	count, counted := int64(1), len(c.Args) > 2
	if len(c.Args) > 3 {
		return errSyntax
	}
	if counted {
		if count, err = parseCount(c.Args[2]); err != nil {
			return err
		}
	}
	key := c.Args[1]
	s, err := c.editSet(key)
	switch {
	case err != nil:
		return err
	case !counted && s.Len() == 0:
		c.Reply.Null()
		return nil
	case !counted:
	case count == 0 || s.Len() == 0:
		c.Reply.Set(0)
		return nil
	case count >= int64(s.Len()):
		c.replyMembers(&s, nil)
		c.saveSet(key, &sets.Set{}, "spop")
		return nil
	default:
		c.Reply.Set(int(count))
	}
	var digits [sets.MaxDigits]byte
	for range count {
		member := s.At(c.Rand().IntN(s.Len()), digits[:0])
		c.Reply.Bulk(member)
		s.Remove(member)
	}
	c.saveSet(key, &s, "spop")
	return nil
}

func scard(c *Call) error {
	s, err := c.readSet(c.Args[1])
	c.Reply.Count(s.Len())
	return err
}

func sismember(c *Call) error {
	s, err := c.readSet(c.Args[1])
	c.Reply.Flag(s.Has(c.Args[2]))
	return err
}

func smismember(c *Call) error {
	s, err := c.readSet(c.Args[1])
	c.Reply.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		c.Reply.Flag(s.Has(member))
	}
	return err
}

// replyMembers writes all of s. buffer is free memory, or nil.
func (c *Call) replyMembers(s *sets.Set, buffer []byte) {
	c.Reply.Set(s.Len())
	for member := range s.AllUsing(buffer) {
		c.Reply.Bulk(member)
	}
}

func smembers(c *Call) error {
	s, err := c.readSet(c.Args[1])
	c.replyMembers(&s, c.Scratch())
	return err
}

func srandmember(c *Call) error {
	if len(c.Args) == 2 {
		return randomMember(c)
	}
	if len(c.Args) > 3 {
		return errSyntax
	}
	want, err := parseRandomCount(c.Args[2:], "")
	if err != nil {
		return err
	}
	s, err := c.readSet(c.Args[1])
	if err != nil {
		return err
	}
	return c.replyRandom(want, s.Len(), func(rank int) { c.Reply.Bulk(s.At(rank, c.Scratch())) })
}

func randomMember(c *Call) error {
	s, err := c.readSet(c.Args[1])
	if s.Len() == 0 {
		c.Reply.Null()
		return err
	}
	c.Reply.Bulk(s.At(c.Rand().IntN(s.Len()), c.Scratch()))
	return nil
}

func sscan(c *Call) error {
	v, cursor, options, err := c.startScan(keyspace.Set)
	if err != nil {
		return err
	}
	s, start, n := sets.Open(v), c.Reply.Mark(), 0
	cursor = s.Scan(cursor, options.count, func(member []byte) {
		if options.matches(member) {
			c.Reply.Bulk(member)
			n++
		}
	})
	c.finishScan(start, cursor, n)
	return nil
}

func (c *Call) readSets(keys [][]byte) (all []sets.Set, err error) {
	all = make([]sets.Set, len(keys))
	for i, key := range keys {
		if all[i], err = c.readSet(key); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func sinter(c *Call) error {
	sources, err := c.readSets(c.Args[1:])
	if err != nil {
		return err
	}
	start, n := c.Reply.Mark(), 0
	for member := range sets.Intersection(sources) {
		c.Reply.Bulk(member)
		n++
	}
	c.Reply.Wrap(start, (*resp.Writer).Set, n)
	return nil
}

// parseCardLimit reads the options of SINTERCARD and ZINTERCARD. Zero is no limit.
func parseCardLimit(args [][]byte) (limit int64, err error) {
	for ; len(args) > 0 && err == nil; args = args[2:] {
		if len(args) < 2 || !is(args[0], "limit") {
			return 0, errSyntax
		}
		limit, err = parseIntIn(args[1], 0, math.MaxInt64, Error("ERR LIMIT can't be negative"))
	}
	return limit, err
}

func sintercard(c *Call) error {
	count, err := parseIntIn(c.Args[1], 1, math.MaxInt64, Error("ERR numkeys should be greater than 0"))
	if err != nil {
		return err
	}
	if count > int64(len(c.Args)-2) {
		return Error("ERR Number of keys can't be greater than number of args")
	}
	limit, err := parseCardLimit(c.Args[2+count:])
	if err != nil {
		return err
	}
	sources, err := c.readSets(c.Args[2 : 2+count])
	if err != nil {
		return err
	}
	var n int64
	for range sets.Intersection(sources) {
		if n++; n == limit {
			break
		}
	}
	c.Reply.Int(n)
	return nil
}

// setOperation adds to result a combination of sources.
type setOperation func(result *sets.Set, sources []sets.Set)

func (op setOperation) apply(c *Call, keys [][]byte) (*sets.Set, error) {
	sources, err := c.readSets(keys)
	if err != nil {
		return nil, err
	}
	result := sets.Edit(keyspace.Value{}, c.Scratch(), c.Seed())
	op(&result, sources)
	return &result, nil
}

func (op setOperation) reply(c *Call) error {
	result, err := op.apply(c, c.Args[1:])
	if err == nil {
		c.replyMembers(result, nil)
	}
	return err
}

func (op setOperation) store(c *Call) error {
	result, err := op.apply(c, c.Args[2:])
	if err != nil {
		return err
	}
	c.storeResult(c.Args[1], result.Len(), result.Value(), keyspace.ClassSet, c.Spec.Name)
	return nil
}
