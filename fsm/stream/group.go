package stream

import (
	"iter"

	"github.com/tidwall/btree"
)

// Unknown is a count of entries that deletions have made impossible to tell.
const Unknown = -1

// Memory per item, in half-full trees.
const (
	groupOverhead    = 400
	consumerOverhead = 2 * 56
	pendingOverhead  = 2 * (48 + 32)
)

// Group is a consumer group. Only one from EditGroup or AddGroup may be
// changed, and only until the stream's next Clone.
type Group struct {
	Name string
	// Last is the ID after which new deliveries start.
	Last ID
	// EntriesRead counts the entries ever added up to Last, or is Unknown.
	EntriesRead int64

	consumers btree.Map[string, Consumer]
	pending   *btree.BTreeG[Pending]
	// owned lists the same entries as pending, by consumer.
	owned      *btree.BTreeG[ownership]
	size       int
	generation uint64
}

// Consumer is a member of a group.
type Consumer struct {
	Name string
	// SeenMs is when it last asked for entries, and ActiveMs when it last got
	// one to acknowledge, or -1.
	SeenMs, ActiveMs int64
	// Pending counts the entries that it has yet to acknowledge.
	Pending int
}

// Pending is an entry that was delivered and not yet acknowledged. The entry
// itself may have been removed since.
type Pending struct {
	ID                      ID
	Consumer                string
	DeliveredMs, Deliveries int64
}

type ownership struct {
	consumer string
	id       ID
}

func (a ownership) less(b ownership) bool {
	if a.consumer == b.consumer {
		return a.id.Less(b.id)
	}
	return a.consumer < b.consumer
}

// Group returns a group to read, or nil.
func (s *Stream) Group(name []byte) *Group {
	g, _ := s.groups.Get(string(name))
	return g
}

// GroupCount returns the number of groups.
func (s *Stream) GroupCount() int { return s.groups.Len() }

// Groups yields the groups to read, in order of name.
func (s *Stream) Groups(yield func(*Group) bool) {
	s.groups.Scan(func(_ string, g *Group) bool { return yield(g) })
}

// AddGroup adds a group under a name that is free.
func (s *Stream) AddGroup(name string, last ID, entriesRead int64) Editor {
	e := Editor{stream: s, Group: &Group{
		Name: name, Last: last, EntriesRead: entriesRead, generation: s.generation,
		pending: newTree(func(a, b Pending) bool { return a.ID.Less(b.ID) }),
		owned:   newTree(ownership.less),
	}}
	s.groups.Set(name, e.Group)
	e.grow(groupOverhead + len(name))
	return e
}

// RemoveGroup removes one of the stream's groups.
func (s *Stream) RemoveGroup(g *Group) {
	s.groups.Delete(g.Name)
	s.size -= g.size
}

// Editor changes a group.
type Editor struct {
	*Group
	stream *Stream
}

// EditGroup makes one of the stream's groups ready to be changed. Afterwards g
// may be out of date: use the Editor in its place.
func (s *Stream) EditGroup(g *Group) Editor {
	if g.generation != s.generation {
		// btree's Copy writes to its receiver, which a clone may be using, so
		// it gets a copy of the tree's header.
		own, pending, owned := *g, *g.pending, *g.owned
		own.consumers, own.pending, own.owned = *own.consumers.Copy(), pending.Copy(), owned.Copy()
		own.generation, g = s.generation, &own
		s.groups.Set(g.Name, g)
	}
	return Editor{g, s}
}

func (e Editor) grow(bytes int) {
	e.size += bytes
	e.stream.size += bytes
}

// Consumer returns the consumer with a name.
func (g *Group) Consumer(name []byte) (Consumer, bool) { return g.consumers.Get(string(name)) }

// ConsumerCount returns the number of consumers.
func (g *Group) ConsumerCount() int { return g.consumers.Len() }

// Consumers yields the consumers in order of name.
func (g *Group) Consumers(yield func(Consumer) bool) {
	g.consumers.Scan(func(_ string, c Consumer) bool { return yield(c) })
}

// See notes that a consumer asked for entries, and adds it if it is new.
func (e Editor) See(name []byte, nowMs int64) (c Consumer, added bool) {
	c, known := e.Consumer(name)
	if !known {
		c = Consumer{Name: string(name), ActiveMs: -1}
		e.grow(consumerOverhead + len(name))
	}
	c.SeenMs = nowMs
	e.consumers.Set(c.Name, c)
	return c, !known
}

// MarkActive notes that a consumer of the group was given an entry.
func (e Editor) MarkActive(consumer string, nowMs int64) {
	c, _ := e.consumers.Get(consumer)
	c.ActiveMs = nowMs
	e.consumers.Set(consumer, c)
}

// RemoveConsumer removes one of the group's consumers, and what is pending for it.
func (e Editor) RemoveConsumer(consumer string) {
	for p := range e.PendingFor(consumer, ID{}, MaxID()) {
		e.Acknowledge(p.ID)
	}
	e.consumers.Delete(consumer)
	e.grow(-consumerOverhead - len(consumer))
}

// PendingCount returns the number of pending entries.
func (g *Group) PendingCount() int { return g.pending.Len() }

// PendingBounds returns the lowest and the highest pending ID.
func (g *Group) PendingBounds() (low, high ID) {
	lowest, _ := g.pending.Min()
	highest, _ := g.pending.Max()
	return lowest.ID, highest.ID
}

// FindPending returns the pending entry with an ID.
func (g *Group) FindPending(id ID) (Pending, bool) { return g.pending.Get(Pending{ID: id}) }

// Pending yields the pending entries from low to high inclusive. It seeks each
// one afresh, so the group may be changed meanwhile.
func (g *Group) Pending(low, high ID) iter.Seq[Pending] {
	return func(yield func(Pending) bool) {
		for from, more := low, true; more; {
			p, ok := seek(g.pending, Pending{ID: from})
			if !ok || high.Less(p.ID) || !yield(p) {
				return
			}
			from, more = p.ID.Next()
		}
	}
}

// PendingFor is Pending for one consumer.
func (g *Group) PendingFor(consumer string, low, high ID) iter.Seq[Pending] {
	return func(yield func(Pending) bool) {
		for from, more := low, true; more; {
			o, ok := seek(g.owned, ownership{consumer, from})
			if !ok || o.consumer != consumer || high.Less(o.id) {
				return
			}
			if p, _ := g.FindPending(o.id); !yield(p) {
				return
			}
			from, more = o.id.Next()
		}
	}
}

func seek[T any](tree *btree.BTreeG[T], from T) (found T, ok bool) {
	tree.Ascend(from, func(item T) bool {
		found, ok = item, true
		return false
	})
	return found, ok
}

// SetPending adds or replaces a pending entry, whose consumer is of the group.
func (e Editor) SetPending(p Pending) {
	old, replaced := e.pending.Set(p)
	if replaced {
		if old.Consumer == p.Consumer {
			return
		}
		e.disown(old)
	}
	e.owned.Set(ownership{p.Consumer, p.ID})
	e.countPending(p.Consumer, 1)
}

// Acknowledge removes a pending entry, and reports whether it was there.
func (e Editor) Acknowledge(id ID) bool {
	p, ok := e.pending.Delete(Pending{ID: id})
	if ok {
		e.disown(p)
	}
	return ok
}

func (e Editor) disown(p Pending) {
	e.owned.Delete(ownership{p.Consumer, p.ID})
	e.countPending(p.Consumer, -1)
}

func (e Editor) countPending(consumer string, change int) {
	c, _ := e.consumers.Get(consumer)
	c.Pending += change
	e.consumers.Set(consumer, c)
	e.grow(change * pendingOverhead)
}

// Advance moves the group past id, the first entry after its Last.
func (e Editor) Advance(id ID) {
	s := e.stream
	// Counting on is right only if nothing between the two was trimmed or deleted.
	if oldest, _ := s.Oldest(); e.EntriesRead != Unknown && !e.Last.Less(oldest.ID) && !s.deletedFrom(e.Last) {
		e.EntriesRead++
	} else if s.Added > 0 {
		e.EntriesRead = s.addedUpTo(id)
	}
	e.Last = id
}

// Lag returns the number of entries that g has yet to be given, if it can be told.
func (s *Stream) Lag(g *Group) (int64, bool) {
	if s.Added == 0 || s.length == 0 {
		return 0, true
	}
	if oldest, _ := s.Oldest(); g.Last.Less(oldest.ID) && s.MaxDeleted.Less(oldest.ID) {
		return s.length, true
	}
	read := g.EntriesRead
	if read == Unknown || s.deletedFrom(g.Last) {
		read = s.addedUpTo(g.Last)
	}
	return s.Added - read, read != Unknown
}

// deletedFrom reports whether Delete may have left a gap at id or later.
func (s *Stream) deletedFrom(id ID) bool {
	return s.length > 0 && !s.MaxDeleted.IsZero() && !s.MaxDeleted.Less(id)
}

// addedUpTo counts the entries ever added up to id. That is known only at the
// stream's end, and at the start of a stream without gaps.
func (s *Stream) addedUpTo(id ID) int64 {
	oldest, _ := s.Oldest()
	switch {
	case s.Added == 0:
		return 0
	case s.length == 0 && !s.Last.Less(id):
		return s.Added
	case !id.IsZero() && id.Less(s.MaxDeleted):
		return Unknown
	case id == s.Last:
		return s.Added
	case !s.MaxDeleted.Less(oldest.ID) || oldest.ID.Less(id):
		return Unknown
	case id == oldest.ID:
		return s.Added - s.length + 1
	default:
		return s.Added - s.length
	}
}
