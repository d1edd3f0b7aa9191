// Package tracking keeps, for client-side caching, which of a node's connections
// must hear when a key changes.
//
// A key is noted before it is read, so no later write can be missed. While the
// node has a tracker it hears of every change in the cluster, and where it may
// have missed one, each tracker is told to drop everything.
package tracking

import (
	"slices"
	"strings"
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/notify"
)

// A node remembers this much at most. Beyond it, arbitrary keys are invalidated.
const (
	MaxKeys     = 1_000_000
	MaxKeyBytes = 256 << 20
	// MaxPrefixes bounds those of one tracker.
	MaxPrefixes = 1024
	// maxRecorded bounds the changes that are kept while one script runs.
	maxRecorded = 1 << 16
)

// Sink is where a tracker's invalidations go. Its methods must not block.
type Sink interface {
	// Invalidate queues one message. nil stands for every key.
	Invalidate(keys []string)
	// Flush follows a batch of messages.
	Flush()
}

// Options say what a tracker hears of.
type Options struct {
	// Prefixes, if there are any, stand in for the keys that it reads.
	Prefixes []string
	// NoLoop leaves out its own connection's writes.
	NoLoop bool
}

// Tracker is one connection's tracking. Its fields are under the table's lock.
type Tracker struct {
	Options
	table  *Table
	client uint64
	sink   Sink // nil once stopped, as keys may still point here

	matched []string
	// recorded holds the keys that have changed since Record, unless overrun.
	recorded map[string]struct{}
	overrun  bool
}

// readers are the trackers of one key. Most keys have one.
type readers struct {
	first *Tracker
	more  map[*Tracker]struct{}
}

func (r readers) all(yield func(*Tracker) bool) {
	if yield(r.first) {
		for t := range r.more {
			if !yield(t) {
				return
			}
		}
	}
}

// Table is a node's trackers. It is safe for concurrent use.
type Table struct {
	subscribing sync.Mutex // guards session, and is never taken under mu
	session     *bus.Session

	mu                      sync.Mutex
	trackers                map[*Tracker]struct{}
	broadcasting, recording map[*Tracker]struct{}
	touched                 map[*Tracker]struct{}
	keys                    map[string]readers
	keyBytes                int
}

// NewTable returns a table that listens on b while it has trackers.
func NewTable(b *bus.Bus) *Table {
	t := newTable()
	t.session = b.NewSession(listener{t})
	return t
}

func newTable() *Table {
	set := func() map[*Tracker]struct{} { return map[*Tracker]struct{}{} }
	return &Table{trackers: set(), broadcasting: set(), recording: set(), touched: set(), keys: map[string]readers{}}
}

// Start returns a tracker once every node will report its changes here.
func (t *Table) Start(client uint64, sink Sink) *Tracker {
	t.subscribing.Lock()
	defer t.subscribing.Unlock()
	if t.session.Len(bus.Internal) == 0 {
		t.session.Subscribe(bus.Internal, [][]byte{[]byte(notify.ChangesChannel)}, nil)
	}
	return t.start(client, sink)
}

func (t *Table) start(client uint64, sink Sink) *Tracker {
	t.mu.Lock()
	defer t.mu.Unlock()
	tracker := &Tracker{table: t, client: client, sink: sink}
	t.trackers[tracker] = struct{}{}
	return tracker
}

// Set replaces the tracker's options. It must keep any prefixes that it has.
func (k *Tracker) Set(options Options) {
	k.table.mu.Lock()
	defer k.table.mu.Unlock()
	if k.Options = options; len(options.Prefixes) > 0 {
		k.table.broadcasting[k] = struct{}{}
	}
}

// Stop ends the tracker. Its sink is not called again.
func (k *Tracker) Stop() {
	t := k.table
	t.subscribing.Lock()
	defer t.subscribing.Unlock()
	if k.stop() {
		t.session.UnsubscribeAll()
	}
}

func (k *Tracker) stop() (last bool) {
	t := k.table
	t.mu.Lock()
	defer t.mu.Unlock()
	k.sink = nil
	delete(t.trackers, k)
	delete(t.broadcasting, k)
	delete(t.touched, k)
	if last = len(t.trackers) == 0; last {
		t.keys, t.keyBytes = map[string]readers{}, 0
	}
	return last
}

// Note has the tracker hear of the next change of keys that it is about to read.
func (k *Tracker) Note(keys []string) {
	t := k.table
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		if _, changed := k.recorded[key]; changed || k.overrun {
			t.tell(k, []string{key})
		} else {
			t.add(key, k)
		}
	}
	for key := range t.keys {
		if len(t.keys) <= MaxKeys && t.keyBytes <= MaxKeyBytes {
			break
		}
		t.change(key, 0)
	}
	t.flush()
}

// Record is for scripts, whose keys are known only afterwards. Until the returned
// function is called, Note invalidates a key that has changed meanwhile.
func (k *Tracker) Record() (stop func()) {
	t := k.table
	t.mu.Lock()
	defer t.mu.Unlock()
	k.recorded, t.recording[k] = map[string]struct{}{}, struct{}{}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		k.recorded, k.overrun = nil, false
		delete(t.recording, k)
	}
}

// Counts returns the numbers of trackers, of keys and of prefixes.
func (t *Table) Counts() (trackers, keys, prefixes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for k := range t.broadcasting {
		prefixes += len(k.Prefixes)
	}
	return len(t.trackers), len(t.keys), prefixes
}

// InvalidateAll tells every tracker to drop its cache.
func (t *Table) InvalidateAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keys, t.keyBytes = map[string]readers{}, 0
	for k := range t.trackers {
		k.overrun = k.recorded != nil
		t.tell(k, nil)
	}
	t.flush()
}

func (t *Table) add(key string, k *Tracker) {
	switch r := t.keys[key]; {
	case r.first == nil:
		t.keys[key], t.keyBytes = readers{first: k}, t.keyBytes+len(key)
	case r.first == k:
	case r.more == nil:
		t.keys[key] = readers{r.first, map[*Tracker]struct{}{k: {}}}
	default:
		// A key that never changes must not collect the trackers of years.
		if r.more[k] = struct{}{}; len(r.more) > 2*len(t.trackers) {
			for old := range r.more {
				if old.sink == nil {
					delete(r.more, old)
				}
			}
		}
	}
}

// change invalidates a key for those that have read it. One that made the change
// with NoLoop goes on tracking it, as its pipeline may have read it again.
func (t *Table) change(key string, client uint64) {
	r, found := t.keys[key]
	if !found {
		return
	}
	delete(t.keys, key)
	t.keyBytes -= len(key)
	for k := range r.all {
		if k.ignores(client) {
			t.add(key, k)
		} else if k.sink != nil {
			t.tell(k, []string{key})
		}
	}
}

func (k *Tracker) ignores(client uint64) bool { return k.NoLoop && k.client == client }

func (t *Table) tell(k *Tracker, keys []string) {
	k.sink.Invalidate(keys)
	t.touched[k] = struct{}{}
}

func (t *Table) flush() {
	for k := range t.touched {
		k.sink.Flush()
	}
	clear(t.touched)
}

func (t *Table) hear(payload []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for client, name := range notify.Changes(payload) {
		key := string(name)
		t.change(key, client)
		for k := range t.recording {
			if k.overrun = k.overrun || len(k.recorded) >= maxRecorded; !k.overrun && !k.ignores(client) {
				k.recorded[key] = struct{}{}
			}
		}
		for k := range t.broadcasting {
			if !k.ignores(client) && slices.ContainsFunc(k.Prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
				k.matched = append(k.matched, key)
			}
		}
	}
	for k := range t.broadcasting {
		if slices.Sort(k.matched); len(k.matched) > 0 {
			t.tell(k, slices.Compact(k.matched))
			k.matched = nil
		}
	}
	t.flush()
}

// listener is the table as a bus.Subscriber.
type listener struct{ *Table }

func (l listener) Deliver(m bus.Message) {
	if len(m.Payload) == 0 {
		l.InvalidateAll()
	} else {
		l.hear(m.Payload)
	}
}

func (listener) Flush()      {}
func (l listener) Overflow() { l.InvalidateAll() }
