package command

import (
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/list"
)

// listEnd is the head or the tail of a list.
type listEnd uint8

const (
	leftEnd listEnd = iota
	rightEnd
)

func parseListEnd(arg []byte) (listEnd, error) {
	switch {
	case is(arg, "left"):
		return leftEnd, nil
	case is(arg, "right"):
		return rightEnd, nil
	}
	return 0, errSyntax
}

func (e listEnd) pushEvent() string { return [...]string{"lpush", "rpush"}[e] }
func (e listEnd) popEvent() string  { return [...]string{"lpop", "rpop"}[e] }

// span returns the indexes of up to count elements at this end.
func (e listEnd) span(l *list.List, count int) (from, to int) {
	return endSpan(l.Len(), count, e == rightEnd)
}

func (e listEnd) insert(l *list.List, element []byte) {
	index, _ := e.span(l, 0)
	l.Insert(index, element)
}

func (e listEnd) push(c *Call) error         { return e.pushElements(c, true) }
func (e listEnd) pushIfExists(c *Call) error { return e.pushElements(c, false) }

func (e listEnd) pushElements(c *Call, create bool) error {
	l, err := c.editList(c.Args[1])
	if err != nil || (l.Len() == 0 && !create) {
		c.Reply.Int(0)
		return err
	}
	for _, element := range c.Args[2:] {
		e.insert(&l, element)
	}
	c.Reply.Count(l.Len())
	c.saveList(c.Args[1], &l, e.pushEvent())
	return nil
}

// take pops up to count elements into the reply, without a header.
func (e listEnd) take(c *Call, key []byte, l *list.List, count int) {
	from, to := e.span(l, count)
	if from == to {
		return
	}
	for element := range l.Range(from, to, e == rightEnd) {
		c.Reply.Bulk(element)
	}
	l.Delete(from, to)
	c.saveList(key, l, e.popEvent())
}

func (e listEnd) pop(c *Call) error {
	if len(c.Args) > 3 {
		return c.Spec.ArityError()
	}
	count, counted, err := parsePopCount(c.Args)
	if err != nil {
		return err
	}
	l, err := c.editList(c.Args[1])
	switch {
	case err != nil:
		return err
	case l.Len() == 0 && counted:
		c.Reply.NullArray()
	case l.Len() == 0:
		c.Reply.Null()
	case counted:
		c.Reply.Array(min(count, l.Len()))
	}
	e.take(c, c.Args[1], &l, count)
	return nil
}

func (e listEnd) blockingPop(c *Call) error {
	last := len(c.Args) - 1
	key, v, err := c.firstToPop(c.Args[1:last], keyspace.List, c.Args[last])
	if !v.Exists() {
		return err
	}
	l := list.Edit(v, c.Scratch())
	c.Reply.Array(2)
	c.Reply.Bulk(key)
	e.take(c, key, &l, 1)
	return nil
}

// lmpop serves LMPOP and BLMPOP.
func lmpop(c *Call) error {
	p, err := c.parseMultiPop("left", "right")
	if err != nil {
		return err
	}
	key, v, err := c.firstToPop(p.keys, keyspace.List, p.timeout)
	if !v.Exists() {
		return err
	}
	l := list.Edit(v, c.Scratch())
	c.Reply.Array(2)
	c.Reply.Bulk(key)
	c.Reply.Array(min(p.count, l.Len()))
	listEnd(p.end).take(c, key, &l, p.count)
	return nil
}

// lmove serves LMOVE and BLMOVE.
func lmove(c *Call) error {
	from, err := parseListEnd(c.Args[3])
	if err != nil {
		return err
	}
	to, err := parseListEnd(c.Args[4])
	if err != nil {
		return err
	}
	return c.moveElement(from, to)
}

// rpoplpush serves RPOPLPUSH and BRPOPLPUSH.
func rpoplpush(c *Call) error { return c.moveElement(rightEnd, leftEnd) }

// moveElement announces the push before the pop, as Redis does. A list that is
// moved onto itself never vanishes, and so keeps its deadline.
func (c *Call) moveElement(from, to listEnd) error {
	sourceKey, targetKey := c.Args[1], c.Args[2]
	timeout, err := c.parseWait(c.Args[len(c.Args)-1])
	if err != nil {
		return err
	}
	v, err := c.Edit(sourceKey, keyspace.List)
	if err != nil {
		return err
	}
	if !v.Exists() {
		c.waitIfBlocking(timeout, keyspace.List)
		c.Reply.Null()
		return nil
	}
	source := list.Open(v)
	index, _ := from.span(&source, 1)
	element := append(make([]byte, 0, 256), source.At(index)...)
	target, err := c.editList(targetKey)
	if err != nil {
		return err
	}
	c.Reply.Bulk(element)
	if string(sourceKey) == string(targetKey) {
		target.Delete(index, index+1)
		to.insert(&target, element)
		c.saveList(targetKey, &target, to.pushEvent())
		c.Notify(keyspace.ClassList, from.popEvent(), sourceKey)
		return nil
	}
	to.insert(&target, element)
	c.saveList(targetKey, &target, to.pushEvent())
	source = list.Edit(v, c.Scratch())
	source.Delete(index, index+1)
	c.saveList(sourceKey, &source, from.popEvent())
	return nil
}
