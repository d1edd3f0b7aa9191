package fsm_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// handOver plays the leaders of a source, which owns every slot, and of an empty target.
type handOver struct {
	t              *testing.T
	log            *randomLog
	source, target *fsm.Machine
	departure      *fsm.Departure
	next           fsm.Parcel
	sent           int
	// between runs after each parcel.
	between func()
}

func newHandOver(t *testing.T, seed uint64) *handOver {
	h := &handOver{t: t, log: newRandomLog(seed), between: func() {}}
	h.source, h.target = fsm.New(h.log.table, hashSeed, slots.Split(1)), fsm.New(h.log.table, hashSeed, nil)
	t.Cleanup(func() {
		h.source.Close()
		h.target.Close()
	})
	return h
}

func (h *handOver) apply(m *fsm.Machine, fill func(*fsm.Entry)) {
	h.t.Helper()
	var entry fsm.Entry
	entry.Begin(fsm.Header{Term: logTerm, Now: h.log.now})
	fill(&entry)
	for record := range entry.Records {
		if _, err := m.Apply(logTerm, record, keyspace.AllEvents); err != nil {
			h.t.Fatal(err)
		}
	}
}

// do returns a command's reply, or "moved".
func (h *handOver) do(m *fsm.Machine, words ...string) string {
	h.t.Helper()
	var args [][]byte
	for _, word := range words {
		args = append(args, []byte(word))
	}
	run := fsm.Run{Version: resp.V2, Share: m.Share(), Commands: []fsm.Command{fsm.NewCommand(h.log.table.Named(words[0]), args, nil)}}
	const session = logSession + 1
	h.apply(m, func(e *fsm.Entry) {
		e.OpenSession(session)
		e.Batch(fsm.BatchID{Session: session, Sequence: 1}, nil, run.AppendTo(nil))
	})
	record, _ := m.Session(session)
	var result fsm.Result
	in := wire.NewReader(record.Outcome)
	if result.Decode(&in); result.Stop == fsm.Moved {
		return "moved"
	}
	return strings.Join(strings.Fields(string(result.Reply(0))), " ")
}

func (h *handOver) expect(m *fsm.Machine, want string, words ...string) {
	h.t.Helper()
	if got := h.do(m, words...); got != want {
		h.t.Fatalf("%.80q gave %.80q, want %q", words, got, want)
	}
}

func (h *handOver) begin(leaving []slots.Range) {
	h.departure = h.source.Depart(slots.SetOf(leaving...))
	h.next = fsm.Parcel{Attempt: fsm.Attempt{Move: 1, Term: logTerm, Number: h.next.Number + 1}, Slots: leaving}
}

func (h *handOver) deliver(p fsm.Parcel) bool {
	h.apply(h.target, func(e *fsm.Entry) { e.Receive(&p) })
	if events, _ := h.target.Events(); len(events) > 0 {
		h.t.Fatalf("the target announces %+v", events[0])
	}
	return h.target.Received(&p)
}

// ship sends one shipment, each parcel twice, and reports whether the attempt stands.
func (h *handOver) ship() bool {
	shipment, sound := h.departure.Take()
	return sound && shipment.Stream(func(changes, frames []byte) error {
		h.next.Changes, h.next.Frames, h.sent = changes, frames, h.sent+len(changes)+len(frames)
		if h.deliver(h.next); !h.deliver(h.next) {
			return wire.ErrMalformed
		}
		h.next.Index, h.next.Slots = h.next.Index+1, nil
		h.between()
		return nil
	}) == nil
}

func (h *handOver) finish(leaving []slots.Range) {
	for h.between = func() {}; !h.departure.Done(); {
		if !h.ship() {
			h.begin(leaving)
		}
	}
	h.apply(h.source, func(e *fsm.Entry) { e.Release(1, leaving) })
	h.apply(h.target, func(e *fsm.Entry) { e.Own(2, leaving) })
	h.apply(h.source, func(e *fsm.Entry) { e.Own(2, h.source.Owned().Ranges()) })
}

func (h *handOver) reloadTarget() {
	old := h.target
	h.target = throughSnapshot(h.t, old, h.log)
	old.Close()
}

func TestSlotsArriveAsTheyLeftUnderRandomCommands(t *testing.T) {
	for seed := range uint64(6) {
		h, leaving := newHandOver(t, seed), slots.Split(2)[seed%2:][:1]
		if seed >= 4 {
			leaving = slots.Split(1)
		}
		h.log.feed(t, 50, h.source)
		for i := range 3000 {
			h.do(h.source, "set", strconv.Itoa(i), strings.Repeat("x", 400))
		}
		h.between = func() { h.log.feed(t, 5, h.source) }
		h.begin(leaving)
		for i := range 60 {
			if !h.ship() {
				h.begin(leaving)
			}
			if i%20 == 2 {
				h.reloadTarget()
			}
		}
		h.expect(h.target, ":0", "dbsize")
		want := h.source.Store().Digest()
		h.finish(leaving)
		if got := h.source.Store().Digest() + h.target.Store().Digest(); got != want || h.target.Store().Digest() == 0 {
			t.Errorf("seed %d: the digest %x became %x", seed, want, got)
		}
	}
}

func TestAHugeKeyInUseIsSentOnce(t *testing.T) {
	h, element := newHandOver(t, 0), strings.Repeat("x", 1000)
	const size = 3000 * 1000
	for i := range size / len(element) {
		h.do(h.source, "sadd", "{a}set", fmt.Sprint(element, i))
		h.do(h.source, "hset", "{a}hash", fmt.Sprint(i), element)
	}
	parcels := 0
	h.between = func() {
		parcels++
		h.log.now += 10
		h.do(h.source, "spop", "{a}set")
		h.do(h.source, "hpexpire", "{a}hash", "15", "fields", "1", fmt.Sprint(parcels))
		h.apply(h.source, func(e *fsm.Entry) { e.Expire(0, []byte("{a}hash")) })
		if parcels%4 == 0 {
			h.reloadTarget()
		}
	}
	h.begin(slots.Split(1))
	for range 10 {
		h.ship()
	}
	want := h.source.Store().Digest()
	h.finish(slots.Split(1))
	if got := h.target.Store().Digest(); got != want || h.sent > 2*size*11/10 {
		t.Errorf("the digest %x became %x, with %d bytes sent for %d", want, got, h.sent, 2*size)
	}
}

func TestKeysInTransitAreSeenAtOneShardAtMost(t *testing.T) {
	h, all := newHandOver(t, 0), slots.Split(1)
	h.do(h.source, "set", "key", "1", "px", "100")
	h.begin(all)
	h.ship()
	h.apply(h.source, func(e *fsm.Entry) { e.Release(1, all) })
	for _, m := range []*fsm.Machine{h.source, h.target} {
		h.expect(m, "moved", "get", "key")
		h.expect(m, "moved", "scan", "0")
		h.expect(m, "*0", "keys", "*")
		h.expect(m, ":0", "dbsize")
		h.expect(m, "$-1", "randomkey")
		m.Store().Sweep(h.log.now+1000, 1<<20, func(int, []byte) { t.Error("a hidden key is due") })
		m.Store().Maintain(1 << 20)
	}
	// The move is called off.
	h.apply(h.source, func(e *fsm.Entry) { e.Own(2, all) })
	h.apply(h.target, func(e *fsm.Entry) { e.Own(2, nil) })
	h.expect(h.source, ":100", "pttl", "key")
	if h.target.Store().Maintain(1 << 20); h.target.Store().Stats().Keys[0] != 0 {
		t.Error("the target keeps the key")
	}
	if h.begin(all); h.ship() {
		t.Error("a move that has ended began again")
	}
}

func TestOnlyTheLatestAttemptCounts(t *testing.T) {
	h, all := newHandOver(t, 0), slots.Split(1)
	h.do(h.source, "mset", "deleted", "1", "kept", "1")
	h.begin(all)
	late := h.next
	h.ship()
	h.do(h.source, "del", "deleted")
	if h.do(h.target, "flushall"); h.ship() {
		t.Error("a flush at the target left the attempt standing")
	}
	h.begin(all)
	if h.ship(); h.deliver(late) {
		t.Error("an earlier attempt began again")
	}
	h.do(h.source, "set", "deleted", "2")
	h.ship()
	h.do(h.source, "del", "deleted")
	h.begin(all)
	h.finish(all)
	h.expect(h.target, "*1 $4 kept", "keys", "*")
}

func TestASweepIsRefusedUnderAnotherSlotMap(t *testing.T) {
	h := newHandOver(t, 0)
	h.begin(slots.Split(2)[:1])
	h.finish(slots.Split(2)[:1])
	run := fsm.Run{Version: resp.V2, Commands: []fsm.Command{fsm.NewCommand(h.log.table.Named("dbsize"), bytes.Fields([]byte("dbsize")), nil)}}
	var stops []fsm.Stop
	for _, run.Share = range []slots.Share{slots.Whole, h.target.Share(), slots.SetOf(slots.Split(2)[1]).Share()} {
		var result fsm.Result
		h.source.Read(new(fsm.Runner), &run, fsm.Reading{Limit: 1}, &result)
		stops = append(stops, result.Stop)
	}
	if !slices.Equal(stops, []fsm.Stop{fsm.Moved, fsm.Moved, fsm.Done}) {
		t.Errorf("got %v", stops)
	}
}
