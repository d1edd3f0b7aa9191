package bus

import (
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// runBytes bounds the messages that are handled under one hold of the lock and
// share a frame, unless a single one is larger.
const runBytes = 512 << 10

// batch is scratch space for one run of messages.
type batch struct {
	frames  []frame // by remote.index
	matched []*topic
	local   []match
	counts  []int
	touched []*Session
}

// frame is what one node is sent: a run of records of space, channel and payload.
type frame struct {
	data []byte
	last *Message // a message goes to a node once, however many of its topics match
}

type match struct {
	message *Message
	topic   *topic
}

// Publish sends messages in order, and appends to counts the number of
// receivers that each has in the cluster. It waits while a node that wants them
// is behind, until it catches up or its link goes down. It keeps no argument.
func (b *Bus) Publish(messages []Message, counts []int) []int {
	for len(messages) > 0 {
		var run []Message
		run, messages = splitRun(messages)
		s := b.batches.Get().(*batch)
		b.mu.RLock()
		b.plan(s, run)
		for freed := b.congestion(s); freed != nil; freed = b.congestion(s) {
			b.mu.RUnlock()
			<-freed
			b.mu.RLock()
			b.plan(s, run)
		}
		b.dispatch(s)
		b.mu.RUnlock()
		counts = append(counts, s.counts...)
		b.finish(s)
	}
	return counts
}

// Notify is Publish for callers that must not wait for another node. A node
// that falls 64 MiB behind has its link reset, and misses messages.
func (b *Bus) Notify(messages []Message) {
	for len(messages) > 0 {
		var run []Message
		run, messages = splitRun(messages)
		s := b.batches.Get().(*batch)
		b.mu.RLock()
		b.plan(s, run)
		for i, r := range b.remotes {
			if len(s.frames[i].data) > 0 && r.overrun() {
				b.links.Reset(r.node)
			}
		}
		b.dispatch(s)
		b.mu.RUnlock()
		b.finish(s)
	}
}

// Receivers returns the count that Publish would give now.
func (b *Bus) Receivers(m Message) (count int) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, t := range b.match(nil, &m) {
		count += t.subscribers()
	}
	return count
}

func splitRun(messages []Message) (run, rest []Message) {
	const recordOverhead = 16
	size := 0
	for i := range messages {
		size += recordOverhead + len(messages[i].Channel) + len(messages[i].Payload)
		if size > runBytes && i > 0 {
			return messages[:i], messages[i:]
		}
	}
	return messages, nil
}

// plan works out who gets what, and sends nothing. It is good for as long as
// the caller holds the read lock.
func (b *Bus) plan(s *batch, run []Message) {
	s.reset()
	s.frames = slices.Grow(s.frames[:0], len(b.remotes))[:len(b.remotes)]
	for i := range run {
		m, count := &run[i], 0
		s.matched = b.match(s.matched[:0], m)
		for _, t := range s.matched {
			count += t.subscribers()
			if len(t.local) > 0 {
				s.local = append(s.local, match{m, t})
			}
			for _, other := range t.elsewhere {
				s.frames[other.remote.index].add(m)
			}
		}
		s.counts = append(s.counts, count)
	}
}

func (f *frame) add(m *Message) {
	if f.last != m {
		f.last = m
		f.data = wire.AppendBytes(wire.AppendBytes(append(f.data, byte(m.Space)), m.Channel), m.Payload)
	}
}

// congestion returns what to wait on if the plan involves a node that is behind.
func (b *Bus) congestion(s *batch) <-chan struct{} {
	for i, r := range b.remotes {
		if len(s.frames[i].data) > 0 {
			if freed := r.congestion(); freed != nil {
				return freed
			}
		}
	}
	return nil
}

func (b *Bus) dispatch(s *batch) {
	for i, r := range b.remotes {
		if data := s.frames[i].data; len(data) > 0 {
			r.sendMessages(data)
		}
	}
	for _, found := range s.local {
		s.deliver(*found.message, found.topic)
	}
}

func (b *Bus) receiveMessages(request peer.Request) {
	s := b.batches.Get().(*batch)
	reader := wire.NewReader(request.Payload)
	b.mu.RLock()
	for reader.Len() > 0 {
		m := Message{Space: Space(reader.Byte()), Channel: reader.Bytes(), Payload: reader.Bytes()}
		if reader.Err() != nil || m.Space >= spaceCount {
			b.links.Reset(request.From)
			break
		}
		s.matched = b.match(s.matched[:0], &m)
		for _, t := range s.matched {
			s.deliver(m, t)
		}
	}
	b.mu.RUnlock()
	b.finish(s)
	request.Reply(nil)
}

// deliver gives m to the local subscribers of t. Of the batches that reach a
// session at one time, the first takes on its flush.
func (s *batch) deliver(m Message, t *topic) {
	if t.space == Patterns {
		m.Space, m.Pattern = Patterns, t.name
	}
	for _, sub := range t.local {
		session := sub.session
		if session.holding {
			session.hold(m)
			continue
		}
		session.subscriber.Deliver(m)
		if !session.flushDue.Load() && !session.flushDue.Swap(true) {
			s.touched = append(s.touched, session)
		}
	}
}

// finish flushes, outside the lock, and gives the batch back.
func (b *Bus) finish(s *batch) {
	for _, session := range s.touched {
		session.flushDue.Store(false)
		session.subscriber.Flush()
	}
	s.reset()
	b.batches.Put(s)
}

// reset empties the batch, and lets go of callers' memory and of huge buffers.
func (s *batch) reset() {
	for i, f := range s.frames {
		if cap(f.data) > 2*runBytes {
			f.data = nil
		}
		s.frames[i] = frame{data: f.data[:0]}
	}
	clear(s.local)
	clear(s.touched)
	s.local, s.touched, s.counts = s.local[:0], s.touched[:0], s.counts[:0]
}
