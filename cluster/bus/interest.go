package bus

import (
	"math"
	"slices"
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// An interest frame is a run of records: space, name, and the sender's number
// of subscribers from now on.
func appendInterest(frame []byte, t *topic) []byte {
	return wire.AppendCount(wire.AppendBytes(append(frame, byte(t.space)), t.name), t.announced)
}

// announce sends an interest frame to every node, and returns what to wait on
// once the caller has released the write lock.
func (b *Bus) announce(frame []byte) *sync.WaitGroup {
	acknowledged := new(sync.WaitGroup)
	if len(frame) > 0 {
		for _, r := range b.remotes {
			acknowledged.Add(1)
			r.call(kindInterest, frame, acknowledged.Done)
		}
	}
	return acknowledged
}

func (b *Bus) receiveInterest(request peer.Request) {
	reader := wire.NewReader(request.Payload)
	b.mu.Lock()
	from := b.remotes[b.indexOf(request.From)]
	for reader.Len() > 0 {
		space, name, count := Space(reader.Byte()), reader.Bytes(), reader.Uvarint()
		if reader.Err() != nil || space >= spaceCount || count > math.MaxInt32 {
			b.links.Reset(request.From)
			break
		}
		b.setInterest(b.topic(space, name), from, int(count))
	}
	b.mu.Unlock()
	request.Reply(nil)
}

func (b *Bus) setInterest(t *topic, r *remote, count int) {
	t.elsewhere = slices.DeleteFunc(t.elsewhere, func(other interest) bool { return other.remote == r })
	if count > 0 {
		t.elsewhere = append(t.elsewhere, interest{r, count})
	}
	b.prune(t)
}

func (b *Bus) linkOpened(node peer.NodeID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := &remote{links: b.links, node: node, index: len(b.remotes)}
	b.remotes = append(b.remotes, r)
	var frame []byte
	for _, topics := range b.topics {
		for _, t := range topics {
			if t.announced > 0 {
				frame = appendInterest(frame, t)
			}
		}
	}
	r.send(kindInterest, frame)
}

func (b *Bus) linkDown(node peer.NodeID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := b.indexOf(node)
	gone := b.remotes[at]
	b.remotes = slices.Delete(b.remotes, at, at+1)
	for i, r := range b.remotes {
		r.index = i
	}
	for _, topics := range b.topics {
		for _, t := range topics {
			b.setInterest(t, gone, 0)
		}
	}
}

func (b *Bus) indexOf(node peer.NodeID) int {
	return slices.IndexFunc(b.remotes, func(r *remote) bool { return r.node == node })
}
