package bus

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// heldBytes bounds the messages that wait while a Subscribe is under way.
const heldBytes = 32 << 20

// Subscriber receives a Session's messages. Its methods are called from many
// goroutines at once. They must not block, and must not call the bus.
type Subscriber interface {
	// Deliver queues a message, whose slices are good only during the call.
	// The subscriber bounds its own queue.
	Deliver(Message)
	// Flush follows a batch of deliveries. One may come late, after the last
	// unsubscription.
	Flush()
	// Overflow says that messages were lost, because too many arrived during
	// one Subscribe. Treat it as a full queue.
	Overflow()
}

// Confirm is told of each name in a Subscribe or an Unsubscribe, in order, with
// the session's Count after that name. It runs on the caller's goroutine, with
// no lock held.
type Confirm func(name []byte, count int)

// Session is the subscriptions of one Subscriber. Its methods are for one
// goroutine at a time. Call UnsubscribeAll when done with it.
type Session struct {
	bus           *Bus
	subscriber    Subscriber
	subscriptions [spaceCount]map[string]*subscription
	flushDue      atomic.Bool

	holding  bool       // under the bus's lock
	heldMu   sync.Mutex // among holders of the bus's read lock
	held     []Message
	heldSize int
}

type subscription struct {
	session *Session
	topic   *topic
	index   int // in topic.local
}

// NewSession returns a session with no subscriptions.
func (b *Bus) NewSession(subscriber Subscriber) *Session {
	return &Session{bus: b, subscriber: subscriber}
}

// Count returns the number that Redis confirms a change in space with: channels
// and patterns count together, and the other spaces alone.
func (s *Session) Count(space Space) int {
	if space == Channels || space == Patterns {
		return s.Len(Channels) + s.Len(Patterns)
	}
	return s.Len(space)
}

// Len returns the session's number of subscriptions in space.
func (s *Session) Len(space Space) int { return len(s.subscriptions[space]) }

// Names lists the session's subscriptions in space, in order. The caller must
// not change the names.
func (s *Session) Names(space Space) [][]byte {
	names := make([][]byte, 0, s.Len(space))
	for _, name := range slices.Sorted(maps.Keys(s.subscriptions[space])) {
		names = append(names, s.subscriptions[space][name].topic.name)
	}
	return names
}

// Any reports whether some subscription matches. Unlike the other methods, any
// goroutine may call it.
func (s *Session) Any(matches func(space Space, name []byte) bool) bool {
	s.bus.mu.RLock()
	defer s.bus.mu.RUnlock()
	for space, subscriptions := range s.subscriptions {
		for _, sub := range subscriptions {
			if matches(Space(space), sub.topic.name) {
				return true
			}
		}
	}
	return false
}

// Subscribe adds names, and calls confirm, which may be nil, once every
// connected node knows. That takes one round trip, or the link timeout if a node
// has frozen. Messages that arrive meanwhile are delivered after the last confirm.
func (s *Session) Subscribe(space Space, names [][]byte, confirm Confirm) {
	var frame []byte
	counts := make([]int, len(names))
	s.bus.mu.Lock()
	if s.subscriptions[space] == nil {
		s.subscriptions[space] = map[string]*subscription{}
	}
	s.holding = true
	for i, name := range names {
		if s.subscriptions[space][string(name)] == nil {
			t := s.bus.topic(space, name)
			sub := &subscription{s, t, len(t.local)}
			s.subscriptions[space][string(name)] = sub
			t.local = append(t.local, sub)
			t.announced++
			frame = appendInterest(frame, t)
		}
		counts[i] = s.Count(space)
	}
	acknowledged := s.bus.announce(frame)
	s.bus.mu.Unlock()

	acknowledged.Wait()
	confirm.each(names, counts)
	s.releaseHeld()
}

// Unsubscribe removes names, and calls confirm, which may be nil, once every
// connected node knows and the last message for them has been delivered.
func (s *Session) Unsubscribe(space Space, names [][]byte, confirm Confirm) {
	var frame []byte
	var leaving []*subscription
	counts := make([]int, len(names))
	s.bus.mu.Lock()
	for i, name := range names {
		if sub := s.subscriptions[space][string(name)]; sub != nil {
			delete(s.subscriptions[space], string(name))
			leaving = append(leaving, sub)
			sub.topic.announced--
			frame = appendInterest(frame, sub.topic)
		}
		counts[i] = s.Count(space)
	}
	acknowledged := s.bus.announce(frame)
	s.bus.mu.Unlock()

	acknowledged.Wait()
	s.bus.remove(leaving)
	confirm.each(names, counts)
}

// UnsubscribeAll leaves the session with no subscription in any space.
func (s *Session) UnsubscribeAll() {
	for space := range spaceCount {
		if s.Len(space) > 0 {
			s.Unsubscribe(space, s.Names(space), nil)
		}
	}
}

func (confirm Confirm) each(names [][]byte, counts []int) {
	if confirm != nil {
		for i, name := range names {
			confirm(name, counts[i])
		}
	}
}

func (b *Bus) remove(leaving []*subscription) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, sub := range leaving {
		t, last := sub.topic, len(sub.topic.local)-1
		moved := t.local[last]
		moved.index = sub.index
		t.local[sub.index] = moved
		t.local = slices.Delete(t.local, last, last+1)
		b.prune(t)
	}
}

func (s *Session) hold(m Message) {
	const messageOverhead = 96
	s.heldMu.Lock()
	defer s.heldMu.Unlock()
	s.heldSize += messageOverhead + len(m.Channel) + len(m.Payload)
	if s.heldSize <= heldBytes {
		m.Channel, m.Payload = bytes.Clone(m.Channel), bytes.Clone(m.Payload)
		s.held = append(s.held, m)
	}
}

func (s *Session) releaseHeld() {
	s.bus.mu.Lock()
	held := s.held
	for _, m := range held {
		s.subscriber.Deliver(m)
	}
	if s.heldSize > heldBytes {
		s.subscriber.Overflow()
	}
	s.holding, s.held, s.heldSize = false, nil, 0
	s.bus.mu.Unlock()
	if len(held) > 0 {
		s.subscriber.Flush()
	}
}
