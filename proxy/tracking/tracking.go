// Package tracking keeps, for client-side caching, which of a node's connections
// must hear when a key changes.
//
// A key is noted before it is read, so no later write can be missed. While the
// node has a tracker it hears of every change in the cluster, and where it may
// have missed one, each tracker is told to drop everything.
package tracking

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/notify"
)

const (
	// MaxKeyBytes bounds the keys that a node remembers, beside their number.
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

	// matched holds the changed keys that have one of the prefixes, and gathered
	// those that its own connection has changed since Gather.
	matched, gathered []string
	gathering         bool
	// recorded holds the keys that have changed since Record, unless overrun.
	recorded map[string]struct{}
	overrun  bool
}

// readers are the trackers of one key. Most keys have one.
type readers struct {
	first *Tracker
	more  map[*Tracker]struct{}
}

func (r readers) has(k *Tracker) bool {
	_, found := r.more[k]
	return found || r.first == k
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
	maxKeys     func() int64

	mu                      sync.Mutex
	trackers                map[*Tracker]struct{}
	broadcasting, recording map[*Tracker]struct{}
	touched                 map[*Tracker]struct{}
	keys                    map[string]readers
	// pairs counts each key once for each of its readers.
	keyBytes, pairs int
}

// NewTable returns a table that listens on b while it has trackers. It remembers
// maxKeys keys at most, unless that is zero, and invalidates others to make room.
func NewTable(b *bus.Bus, maxKeys func() int64) *Table {
	t := newTable(maxKeys)
	t.session = b.NewSession(listener{t})
	return t
}

func newTable(maxKeys func() int64) *Table {
	set := func() map[*Tracker]struct{} { return map[*Tracker]struct{}{} }
	return &Table{maxKeys: maxKeys, trackers: set(), broadcasting: set(), recording: set(), touched: set(), keys: map[string]readers{}}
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
		t.forgetKeys()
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
	t.trim()
}

// Trim applies a lower limit on the number of keys at once.
func (t *Table) Trim() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trim()
}

func (t *Table) trim() {
	limit := cmp.Or(t.maxKeys(), math.MaxInt64)
	for key := range t.keys {
		if int64(len(t.keys)) <= limit && t.keyBytes <= MaxKeyBytes {
			break
		}
		t.change(key, 0)
	}
	t.flush()
}

// Gather holds back the broadcasts of the tracker's own writes until done is called.
func (k *Tracker) Gather() (done func()) {
	t := k.table
	t.mu.Lock()
	defer t.mu.Unlock()
	k.gathering = true
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.broadcast(k, k.gathered)
		k.gathering, k.gathered = false, nil
		t.flush()
	}
}

// broadcast sends one message for each prefix that any of the keys has.
func (t *Table) broadcast(k *Tracker, keys []string) {
	slices.Sort(keys)
	for keys = slices.Compact(keys); len(keys) > 0; {
		prefix, end := k.Prefixes[k.prefixOf(keys[0])], 1
		for end < len(keys) && strings.HasPrefix(keys[end], prefix) {
			end++
		}
		t.tell(k, keys[:end])
		keys = keys[end:]
	}
}

// prefixOf returns the index of the key's prefix, or -1.
func (k *Tracker) prefixOf(key string) int {
	return slices.IndexFunc(k.Prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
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

// Counts returns the numbers of trackers, of keys, of pairs of a key and its
// reader, and of prefixes.
func (t *Table) Counts() (trackers, keys, pairs, prefixes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for k := range t.broadcasting {
		prefixes += len(k.Prefixes)
	}
	return len(t.trackers), len(t.keys), t.pairs, prefixes
}

// InvalidateAll tells every tracker to drop its cache.
func (t *Table) InvalidateAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forgetKeys()
	for k := range t.trackers {
		k.overrun = k.recorded != nil
		t.tell(k, nil)
	}
	t.flush()
}

func (t *Table) forgetKeys() { t.keys, t.keyBytes, t.pairs = map[string]readers{}, 0, 0 }

func (t *Table) add(key string, k *Tracker) {
	r := t.keys[key]
	switch t.pairs++; {
	case r.first == nil:
		t.keys[key], t.keyBytes = readers{first: k}, t.keyBytes+len(key)
	case r.has(k):
		t.pairs--
	case r.more == nil:
		t.keys[key] = readers{r.first, map[*Tracker]struct{}{k: {}}}
	default:
		// A key that never changes must not collect the trackers of years.
		if r.more[k] = struct{}{}; len(r.more) > 2*len(t.trackers) {
			for old := range r.more {
				if old.sink == nil {
					delete(r.more, old)
					t.pairs--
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
	t.pairs -= 1 + len(r.more)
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
			switch {
			case k.ignores(client) || k.prefixOf(key) < 0:
			case k.gathering && client == k.client:
				k.gathered = append(k.gathered, key)
			default:
				k.matched = append(k.matched, key)
			}
		}
	}
	for k := range t.broadcasting {
		t.broadcast(k, k.matched)
		k.matched = nil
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
