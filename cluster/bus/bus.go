// Package bus carries pub/sub messages across the cluster. It knows nothing of
// client connections.
//
// Delivery is at most once and in order per publisher, and has no gaps between
// two nodes while their link stays up: a node that cannot send something resets
// the link instead of skipping it.
//
// Every node holds the whole cluster's interest: for each name, how many
// subscribers each node has. So a publisher counts receivers without asking,
// and sends only to nodes that want the message. Three rules keep that true:
//
//  1. A node sends all its counts when a link opens, and each change after that,
//     under the write lock, so they arrive in order. A link that goes down takes
//     its node's counts with it.
//  2. A publisher counts and sends under the read lock, so on a link its messages
//     precede the acknowledgement of any change that it did not see.
//  3. A subscriber listens from before its count rises until its fall has been
//     acknowledged. With rule 2, every message that counted it reaches it.
package bus

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/internal/glob"
)

const (
	kindInterest peer.Kind = 16 + iota
	kindMessages
)

// Space is a namespace of subscriptions.
type Space uint8

const (
	// Channels are the names of SUBSCRIBE and PUBLISH.
	Channels Space = iota
	// Patterns are globs over Channels. Nothing is published to them directly.
	Patterns
	// ShardChannels are the names of SSUBSCRIBE and SPUBLISH.
	ShardChannels
	// Internal names are for the server's own messages. No client command
	// reaches them.
	Internal
	// Monitors is for the lines of MONITOR. As a space of its own, it is Wanted only
	// while somebody monitors.
	Monitors

	spaceCount
)

// Message is what is published and delivered.
type Message struct {
	// Space is Patterns in a delivery that a pattern matched.
	Space   Space
	Pattern []byte
	Channel []byte
	Payload []byte
}

// Bus is one node's end of the cluster's pub/sub. It is safe for concurrent use,
// and has no goroutine: it stops when its links do.
type Bus struct {
	links   *peer.Links
	batches sync.Pool
	inUse   [spaceCount]atomic.Bool // whether topics[space] has any

	mu      sync.RWMutex
	topics  [spaceCount]map[string]*topic
	remotes []*remote
}

// topic is a name to which somebody in the cluster subscribes.
type topic struct {
	space     Space
	name      []byte
	local     []*subscription
	announced int // the local count that other nodes are told
	elsewhere []interest
}

// interest is another node's number of subscribers to a topic.
type interest struct {
	remote *remote
	count  int
}

// New returns a bus on links, which must not have started yet.
func New(links *peer.Links) *Bus {
	b := NewLocal()
	b.links = links
	links.Handle(kindInterest, b.receiveInterest)
	links.Handle(kindMessages, b.receiveMessages)
	links.Watch(peer.Hooks{Open: b.linkOpened, Down: b.linkDown})
	return b
}

// NewLocal returns a bus that reaches no other node.
func NewLocal() *Bus {
	b := new(Bus)
	b.batches.New = func() any { return new(batch) }
	for space := range b.topics {
		b.topics[space] = map[string]*topic{}
	}
	return b
}

// Wanted reports, without a lock, whether anybody in the cluster might receive
// a message published in space.
func (b *Bus) Wanted(space Space) bool {
	return b.inUse[space].Load() || space == Channels && b.inUse[Patterns].Load()
}

// Names lists, in order, the cluster's names in space that have a subscriber
// and match the glob pattern. A nil pattern matches all.
func (b *Bus) Names(space Space, pattern []byte) []string {
	var names []string
	b.mu.RLock()
	for name, t := range b.topics[space] {
		if pattern == nil || glob.Match(pattern, t.name) {
			names = append(names, name)
		}
	}
	b.mu.RUnlock()
	slices.Sort(names)
	return names
}

// NameCount returns how many of the cluster's names in space have a subscriber.
func (b *Bus) NameCount(space Space) int {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return len(b.topics[space])
}

// Subscribers returns the cluster's number of subscribers to exactly this name.
func (b *Bus) Subscribers(space Space, name []byte) int {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if t := b.topics[space][string(name)]; t != nil {
		return t.subscribers()
	}
	return 0
}

func (t *topic) subscribers() int {
	n := len(t.local)
	for _, other := range t.elsewhere {
		n += other.count
	}
	return n
}

// topic finds or makes a topic. The caller holds the write lock.
func (b *Bus) topic(space Space, name []byte) *topic {
	t := b.topics[space][string(name)]
	if t == nil {
		t = &topic{space: space, name: append([]byte{}, name...)}
		b.topics[space][string(name)] = t
		b.inUse[space].Store(true)
	}
	return t
}

// prune forgets a topic that nobody wants. The caller holds the write lock.
func (b *Bus) prune(t *topic) {
	if len(t.local) == 0 && len(t.elsewhere) == 0 {
		delete(b.topics[t.space], string(t.name))
		b.inUse[t.space].Store(len(b.topics[t.space]) > 0)
	}
}

// match appends the topics that m reaches. The caller holds a lock.
func (b *Bus) match(found []*topic, m *Message) []*topic {
	if t := b.topics[m.Space][string(m.Channel)]; t != nil {
		found = append(found, t)
	}
	if m.Space == Channels && len(b.topics[Patterns]) > 0 {
		for _, t := range b.topics[Patterns] {
			if glob.Match(t.name, m.Channel) {
				found = append(found, t)
			}
		}
	}
	return found
}
