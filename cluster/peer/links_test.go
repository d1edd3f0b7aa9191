package peer

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	kindEcho Kind = iota + 1
	kindTest
	kindUnknown
)

func newPair(t testing.TB, secret string, timeout time.Duration) (a, b *Links) {
	t.Helper()
	var pair [2]*Links
	for i := range pair {
		pair[i] = NewLinks(listen(t, Config{Self: NodeID(i + 1), Cluster: testCluster, Secret: secret}), timeout)
		pair[i].Handle(kindEcho, func(r Request) { r.Reply(r.Payload) })
		t.Cleanup(pair[i].Close)
	}
	return pair[0], pair[1]
}

func connect(t testing.TB, a, b *Links) {
	t.Helper()
	a.network.Learn(b.network.self)
	for _, l := range []*Links{b, a} {
		l.Start()
		l.SetMembers([]NodeID{1, 2})
	}
	eventually(t, "the link is up", func() bool { return a.Connected(2) && b.Connected(1) })
}

func connectByRelay(t *testing.T, a, b *Links) *relay {
	t.Helper()
	relay := newRelay(t, b.network.Advertised())
	b.network.self.Address = relay.address
	connect(t, a, b)
	return relay
}

func TestFramesOfAnySizeArriveWholeAndInOrder(t *testing.T) {
	for _, secret := range []string{"", "s3cret"} {
		a, b := newPair(t, secret, time.Minute)
		const senders, each = 4, 300
		noise := make([]byte, hugePayload+100)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		var next [senders]uint16
		var pending sync.WaitGroup
		b.Handle(kindTest, func(r Request) {
			sender, number := r.Payload[0], binary.LittleEndian.Uint16(r.Payload[1:])
			if number != next[sender] {
				t.Errorf("sender %d: got %d, want %d", sender, number, next[sender])
			}
			next[sender]++
			go r.Reply(r.Payload[3:])
		})
		connect(t, a, b)
		pending.Add(senders * each)
		for sender := range senders {
			go func() {
				random := rand.New(rand.NewPCG(1, uint64(sender)))
				var buffer []byte // reused, since payloads are copied
				for number := range each {
					size := random.IntN(1 << random.IntN(20))
					if number == 100 && sender == 0 {
						size = len(noise)
					}
					buffer = append(binary.LittleEndian.AppendUint16(append(buffer[:0], byte(sender)), uint16(number)), noise[:size]...)
					a.Go(2, kindTest, buffer, func(reply []byte, err error) {
						if err != nil || !bytes.Equal(reply, noise[:size]) {
							t.Errorf("%d bytes came back as %d, %v", size, len(reply), err)
						}
						pending.Done()
					})
				}
			}()
		}
		pending.Wait()
	}
}

func TestCallOutcomes(t *testing.T) {
	a, b := newPair(t, "", time.Minute)
	b.Handle(kindTest, func(Request) {})
	connect(t, a, b)
	for _, c := range []struct {
		node NodeID
		kind Kind
		want error
	}{{1, kindEcho, nil}, {2, kindEcho, nil}, {1, kindUnknown, ErrNotSent}, {2, kindUnknown, ErrNotSent}, {3, kindEcho, ErrNotSent}} {
		if reply, err := a.Call(t.Context(), c.node, c.kind, []byte("x")); !errors.Is(err, c.want) || err == nil && string(reply) != "x" {
			t.Errorf("%+v: %q, %v", c, reply, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := a.Call(ctx, 2, kindTest, nil)
	s := a.session(2)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(err, context.Canceled) || len(s.calls) != 0 {
		t.Errorf("a cancelled call gave %v, and %d are pending", err, len(s.calls))
	}
}

func TestSilentPeerGoesDownAndReturns(t *testing.T) {
	a, b := newPair(t, "", 200*time.Millisecond)
	relay := connectByRelay(t, a, b)
	relay.gate.Lock()
	if _, err := a.Call(t.Context(), 2, kindEcho, nil); !errors.Is(err, ErrNoReply) || a.Connected(2) {
		t.Errorf("got %v, connected %v", err, a.Connected(2))
	}
	if err := a.Send(2, kindEcho, nil); !errors.Is(err, ErrNotSent) || len(a.ConnectedNodes()) != 0 {
		t.Errorf("got %v", err)
	}
	relay.gate.Unlock()
	eventually(t, "calls work again", func() bool {
		_, err := a.Call(t.Context(), 2, kindEcho, nil)
		return err == nil
	})
}

func TestOwnStallIsNotBlamedOnThePeer(t *testing.T) {
	const timeout = 300 * time.Millisecond
	a, b := newPair(t, "", timeout)
	b.Handle(kindTest, func(r Request) {
		time.Sleep(2 * timeout)
		r.Reply(nil)
	})
	connect(t, a, b)
	if _, err := a.Call(t.Context(), 2, kindTest, nil); err != nil {
		t.Fatal(err)
	}
}

func TestSlowPeerFillsABoundedQueue(t *testing.T) {
	a, b := newPair(t, "", time.Minute)
	release := make(chan struct{})
	var received atomic.Int64
	b.Handle(kindTest, func(Request) {
		<-release
		received.Add(1)
	})
	connect(t, a, b)
	payload, sent := make([]byte, 1<<20), int64(0)
	var err error
	for ; sent < 2*ordinaryAllowance>>20; sent++ {
		if err = a.Send(2, kindTest, payload); err != nil {
			break
		}
	}
	close(release)
	if !errors.Is(err, ErrBacklog) {
		t.Fatalf("after %d MiB: %v", sent, err)
	}
	eventually(t, "all that was accepted arrives", func() bool { return received.Load() == sent })
	if _, err := a.Call(t.Context(), 2, kindEcho, nil); err != nil {
		t.Fatal(err)
	}
}

func TestHooksAreOrderedWithFrames(t *testing.T) {
	a, b := newPair(t, "", time.Minute)
	var events record
	note := func(event string) func(NodeID) {
		return func(node NodeID) { fmt.Fprintf(&events, "%s:%v ", event, b.Connected(node)) }
	}
	a.Watch(Hooks{Open: func(node NodeID) { _ = a.Send(node, kindTest, nil) }})
	b.Watch(Hooks{note("open"), note("up"), note("down")})
	b.Handle(kindTest, func(r Request) { note("state")(r.From) })
	connect(t, a, b)
	eventually(t, "the link is up", func() bool { return strings.Contains(events.String(), "up") })
	a.Reset(2)
	const start = "open:false state:false up:true "
	eventually(t, "the link is up again", func() bool { return strings.Count(events.String(), "up") == 2 })
	if got := events.String(); got != start+"down:false "+start {
		t.Error(got)
	}
}

func TestClaimedLengthAllocatesLittle(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, size := range []int{MaxPayload, MaxPayload + 1} {
		if _, _, err := readFrame(bufio.NewReader(bytes.NewReader(header{frame: frameMessage}.append(nil, size)))); err == nil {
			t.Errorf("read %d bytes that were not there", size)
		}
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 8<<20 {
		t.Errorf("allocated %d bytes", allocated)
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	for _, secret := range []string{"", "s3cret"} {
		b.Run("secret="+secret, func(b *testing.B) {
			from, to := newPair(b, secret, time.Minute)
			connect(b, from, to)
			payload, replied := make([]byte, 1024), make(chan error, 1)
			done := func(_ []byte, err error) { replied <- err }
			b.ReportAllocs()
			for b.Loop() {
				from.Go(2, kindEcho, payload, done)
				if err := <-replied; err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
