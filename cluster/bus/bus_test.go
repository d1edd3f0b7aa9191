package bus

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/test/harness"
)

const kindStall peer.Kind = 31

type node struct {
	*Bus
	network *peer.Network
	// resume lets the reader of a link go on after stall.
	resume chan struct{}
	downs  atomic.Int32
}

func newNode(t *testing.T) *node {
	t.Helper()
	network, err := peer.Listen(peer.Config{Self: peer.NewNodeID(), Cluster: 1, Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	links := peer.NewLinks(network, harness.Patience)
	n := &node{Bus: New(links), network: network, resume: make(chan struct{})}
	links.Handle(kindStall, func(peer.Request) {
		select {
		case <-n.resume:
		case <-t.Context().Done():
		}
	})
	links.Watch(peer.Hooks{Down: func(peer.NodeID) { n.downs.Add(1) }})
	links.Start()
	t.Cleanup(func() { links.Close(); network.Close() })
	return n
}

func connect(t *testing.T, nodes ...*node) {
	t.Helper()
	for _, n := range nodes {
		var members []peer.NodeID
		for _, other := range nodes {
			n.network.Learn(peer.Contact{Node: other.network.Self(), Address: other.network.Advertised()})
			members = append(members, other.network.Self())
		}
		n.links.SetMembers(members)
	}
	for _, n := range nodes {
		await(t, "links", len(nodes)-1, func() int { return len(n.links.ConnectedNodes()) })
	}
}

func newCluster(t *testing.T) (a, b, c *node) {
	t.Helper()
	a, b, c = newNode(t), newNode(t), newNode(t)
	connect(t, a, b, c)
	return a, b, c
}

// stall stops other from reading what n sends from now on.
func (n *node) stall(t *testing.T, other *node) {
	t.Helper()
	if err := n.links.Send(other.network.Self(), kindStall, nil); err != nil {
		t.Fatal(err)
	}
}

func (n *node) publish(space Space, channel, payload string) int {
	return n.Publish([]Message{{Space: space, Channel: []byte(channel), Payload: []byte(payload)}}, nil)[0]
}

func (n *node) subscribe(space Space, names ...string) *recorder {
	r := new(recorder)
	r.Session = n.NewSession(r)
	r.Subscribe(space, words(names...), nil)
	return r
}

func (n *node) awaited(other *node) int {
	n.mu.RLock()
	defer n.mu.RUnlock()
	r := n.remotes[n.indexOf(other.network.Self())]
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.awaited
}

// recorder shows a message only once it has been flushed.
type recorder struct {
	*Session
	mu      sync.Mutex
	lines   []string
	flushed int
	flushes int
}

func (r *recorder) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

func (r *recorder) Deliver(m Message)              { r.note("%s|%s|%.8s", m.Pattern, m.Channel, m.Payload) }
func (r *recorder) Overflow()                      { r.note("overflow") }
func (r *recorder) confirm(name []byte, count int) { r.note("%s=%d", name, count) }

func (r *recorder) Flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flushed = len(r.lines)
	r.flushes++
}

func (r *recorder) seen() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lines[:r.flushed])
}

func (r *recorder) expect(t *testing.T, want ...string) {
	t.Helper()
	await(t, "messages", true, func() bool { return len(r.seen()) >= len(want) })
	equal(t, "messages", want, r.seen())
}

func words(texts ...string) (result [][]byte) {
	for _, text := range texts {
		result = append(result, []byte(text))
	}
	return result
}

func equal[V any](t *testing.T, what string, want, got V) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func await[V comparable](t *testing.T, what string, want V, get func() V) {
	t.Helper()
	harness.Eventually(t, what, func() error {
		if got := get(); got != want {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		return nil
	})
}

// numbered returns n messages that start with their number, and the lines that a
// recorder makes of them.
func numbered(channel string, n, size int) (messages []Message, lines []string) {
	for i := range n {
		payload := append(fmt.Appendf(nil, "%08d", i), make([]byte, size)...)
		messages = append(messages, Message{Channel: []byte(channel), Payload: payload})
		lines = append(lines, fmt.Sprintf("|%s|%08d", channel, i))
	}
	return messages, lines
}

func TestSpacesAreSeparateAndCountedClusterWide(t *testing.T) {
	a, b, c := newCluster(t)
	equal(t, "wanted at first", false, a.Wanted(Channels))
	pattern := c.subscribe(Patterns, "n[a-e]*")
	equal(t, "wanted by a pattern", true, a.Wanted(Channels))
	here, there, beside := a.subscribe(Channels, "news"), b.subscribe(Channels, "news", ""), c.subscribe(Channels, "news")
	shard, internal := b.subscribe(ShardChannels, "news"), c.subscribe(Internal, "news", "secret")

	equal(t, "receivers", []int{4, 1, 1, 1, 0, 1}, []int{
		a.publish(Channels, "news", "1"), a.publish(ShardChannels, "news", "2"), a.publish(Internal, "news", "3"),
		a.publish(Channels, "nap", "4"), a.publish(Channels, "secret", "5"), a.publish(Channels, "", ""),
	})
	here.expect(t, "|news|1")
	there.expect(t, "|news|1", "||")
	pattern.expect(t, "n[a-e]*|news|1", "n[a-e]*|nap|4")
	beside.expect(t, "|news|1")
	shard.expect(t, "|news|2")
	internal.expect(t, "|news|3")

	for _, n := range []*node{a, b, c} {
		equal(t, "channels", []string{"", "news"}, n.Names(Channels, nil))
		equal(t, "matching channels", []string{"news"}, n.Names(Channels, []byte("n*")))
		equal(t, "shard channels", []string{"news"}, n.Names(ShardChannels, []byte("*")))
		equal(t, "subscribers", 3, n.Subscribers(Channels, []byte("news")))
		equal(t, "patterns", 1, n.NameCount(Patterns))
	}
	for _, r := range []*recorder{pattern, here, there, beside, shard, internal} {
		r.UnsubscribeAll()
	}
	for _, n := range []*node{a, b, c} {
		for space := range spaceCount {
			equal(t, "wanted at last", false, n.Wanted(space))
			equal(t, "names at last", 0, n.NameCount(space))
		}
	}
}

func TestConfirmationsCountAsRedisDoes(t *testing.T) {
	r := newNode(t).subscribe(Patterns, "p*")
	r.Subscribe(Channels, words("a", "a", "b"), r.confirm)
	r.Subscribe(ShardChannels, words("a"), r.confirm)
	r.Unsubscribe(Channels, words("b", "b", "x"), r.confirm)
	r.Unsubscribe(Patterns, r.Names(Patterns), r.confirm)
	r.Flush()
	r.expect(t, "a=2", "a=2", "b=3", "a=1", "b=2", "b=2", "x=2", "p*=1")
}

func TestEveryCountedMessageFallsBetweenTheConfirmations(t *testing.T) {
	a, b, _ := newCluster(t)
	r := b.subscribe(Channels)
	var publisher sync.WaitGroup
	var stop atomic.Bool
	var counted []string
	publisher.Go(func() {
		for i := 0; !stop.Load(); i++ {
			if a.publish(Channels, "c", strconv.Itoa(i)) == 1 {
				counted = append(counted, "|c|"+strconv.Itoa(i))
			}
			time.Sleep(time.Microsecond)
		}
	})
	for range 100 {
		r.Subscribe(Channels, words("c"), r.confirm)
		equal(t, "subscribers after Subscribe", 1, a.Subscribers(Channels, []byte("c")))
		r.Unsubscribe(Channels, words("c"), r.confirm)
		equal(t, "subscribers after Unsubscribe", 0, a.Subscribers(Channels, []byte("c")))
	}
	stop.Store(true)
	publisher.Wait()
	r.Flush()

	var delivered []string
	subscribed := false
	for _, line := range r.seen() {
		if line[0] == 'c' {
			subscribed = line == "c=1"
			continue
		}
		equal(t, "subscribed at "+line, true, subscribed)
		delivered = append(delivered, line)
	}
	equal(t, "delivered", counted, delivered)
}

func TestSubscribeHoldsMessagesUntilEveryNodeKnows(t *testing.T) {
	for _, size := range []int{0, heldBytes} {
		a, b, c := newCluster(t)
		r := a.subscribe(Channels)
		a.stall(t, c)
		var subscribing sync.WaitGroup
		subscribing.Go(func() { r.Subscribe(Channels, words("c"), r.confirm) })
		await(t, "the prompt node to know", true, func() bool { return b.Wanted(Channels) })
		a.publish(Channels, "c", "early")
		want := []string{"c=1", "|c|early"}
		if size > 0 {
			a.publish(Channels, "c", string(make([]byte, size)))
			want = append(want, "overflow")
		}
		r.Flush()
		equal(t, "seen too soon", 0, len(r.seen()))
		close(c.resume)
		subscribing.Wait()
		r.expect(t, want...)
	}
}

func TestSubscribeOutlastsALinkThatGoesDown(t *testing.T) {
	a, b, c := newCluster(t)
	a.stall(t, c)
	var subscribing sync.WaitGroup
	subscribing.Go(func() { a.subscribe(Channels, "c") })
	await(t, "the prompt node to know", true, func() bool { return b.Wanted(Channels) })
	a.links.Reset(c.network.Self())
	subscribing.Wait()
}

func TestInterestComesAndGoesWithTheLink(t *testing.T) {
	a, b := newNode(t), newNode(t)
	r := b.subscribe(Channels, "c")
	b.subscribe(Channels, "c")
	connect(t, a, b)
	equal(t, "receivers once connected", 2, a.publish(Channels, "c", "1"))
	r.expect(t, "|c|1")

	a.links.Reset(b.network.Self())
	await(t, "the reset", 1, a.downs.Load)
	connect(t, a, b)
	equal(t, "receivers after a reset", 2, a.publish(Channels, "c", "2"))
	r.expect(t, "|c|1", "|c|2")

	b.links.Close()
	await(t, "the counts to go", false, func() bool { return a.Wanted(Channels) })
}

func TestABatchIsOneFrameAndOneFlush(t *testing.T) {
	a, b, _ := newCluster(t)
	messages, lines := numbered("c", 1000, 0)
	for _, n := range []*node{a, b} {
		r := n.subscribe(Channels, "c")
		a.Publish(messages, nil)
		r.expect(t, lines...)
		equal(t, "flushes", 1, r.flushes)
		r.UnsubscribeAll()
	}
}

func TestAFastPublisherWaitsOnlyForNodesThatWantItsMessages(t *testing.T) {
	a, b, c := newCluster(t)
	slow, quick := b.subscribe(Channels, "slow"), c.subscribe(Channels, "quick")
	a.stall(t, b)
	messages, slowLines := numbered("slow", 200, 64<<10)
	var publisher sync.WaitGroup
	publisher.Go(func() { a.Publish(messages, nil) })
	await(t, "the window to fill", true, func() bool { return a.awaited(b) >= windowBytes })

	others, quickLines := numbered("quick", 200, 64<<10)
	a.Publish(others, nil)
	quick.expect(t, quickLines...)
	if awaited := a.awaited(b); awaited > windowBytes+runBytes {
		t.Fatalf("%d bytes wait for the stalled node", awaited)
	}
	close(b.resume)
	publisher.Wait()
	slow.expect(t, slowLines...)
	equal(t, "links lost", 0, a.downs.Load())
}

func TestNotifyResetsALinkRatherThanWait(t *testing.T) {
	a, b, _ := newCluster(t)
	r := b.subscribe(Internal, "c")
	a.Notify([]Message{{Space: Internal, Channel: []byte("c"), Payload: []byte("hello")}})
	r.expect(t, "|c|hello")

	a.stall(t, b)
	large := Message{Space: Internal, Channel: []byte("c"), Payload: bytes.Repeat([]byte("x"), 1<<20)}
	a.Notify(slices.Repeat([]Message{large}, backlogBytes>>20+1))
	await(t, "the reset", true, func() bool { return a.downs.Load() > 0 })
}

func TestAMalformedFrameResetsTheLink(t *testing.T) {
	for _, kind := range []peer.Kind{kindInterest, kindMessages} {
		for _, frame := range [][]byte{{byte(spaceCount), 0, 0}, {0, 9, 'x'}} {
			a, b := newNode(t), newNode(t)
			connect(t, a, b)
			if err := a.links.Send(b.network.Self(), kind, frame); err != nil {
				t.Fatal(err)
			}
			await(t, "the reset", 1, b.downs.Load)
			equal(t, "wanted", false, b.Wanted(Channels))
		}
	}
}

type discard struct{}

func (discard) Deliver(Message) {}
func (discard) Flush()          {}
func (discard) Overflow()       {}

func TestPublishAllocatesNothingPerMessage(t *testing.T) {
	a, b, _ := newCluster(t)
	a.NewSession(discard{}).Subscribe(Channels, words("c"), nil)
	b.NewSession(discard{}).Subscribe(Patterns, words("*"), nil)
	messages, _ := numbered("c", 1000, 0)
	counts := make([]int, 0, len(messages))
	if allocations := testing.AllocsPerRun(50, func() { a.Publish(messages, counts) }); allocations > 50 {
		t.Fatalf("%v allocations for %d messages", allocations, len(messages))
	}
}
