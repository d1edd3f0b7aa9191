package acl

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

const (
	// MaxLogEntries is how many denials a node remembers.
	MaxLogEntries = 128
	// maxLoggedBytes bounds each text of an entry, which a stranger may choose.
	maxLoggedBytes = 1 << 10

	// A denial that is like one of the latest few, and soon after it, adds to its count.
	groupingDepth  = 10
	groupingMillis = 60_000
)

// Context says where a denied command stood.
type Context string

// The contexts.
const (
	TopLevel Context = "toplevel"
	InMulti  Context = "multi"
	InScript Context = "lua"
)

// Entry is a denial, with its repeats.
type Entry struct {
	Denial
	Context Context
	// Client describes the latest client, as CLIENT INFO does.
	Client string
	Count  int64
	ID     int64
	// Created and Updated are in Unix milliseconds.
	Created, Updated int64
}

// Log is a node's recent denials. The zero value is ready, and it is safe for
// concurrent use.
type Log struct {
	mu      sync.Mutex
	entries []Entry // newest first
	nextID  int64
}

// Add records a denial, if it is of a kind that is logged.
func (l *Log) Add(denial Denial, context Context, client string, now time.Time) {
	if !denial.Logged() {
		return
	}
	denial = denial.Clipped()
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := Entry{Denial: denial, Context: context, ID: l.nextID, Created: now.UnixMilli()}
	at := slices.IndexFunc(l.entries[:min(len(l.entries), groupingDepth)], func(e Entry) bool {
		return e.Denial == denial && e.Context == context && entry.Created-e.Updated <= groupingMillis
	})
	if at >= 0 {
		entry = l.entries[at]
		l.entries = slices.Delete(l.entries, at, at+1)
	} else {
		l.nextID++
	}
	entry.Client, entry.Updated = clip(client), now.UnixMilli()
	entry.Count++
	l.entries = slices.Insert(l.entries[:min(len(l.entries), MaxLogEntries-1)], 0, entry)
}

// Clipped returns the denial with texts no longer than the log keeps.
func (d *Denial) Clipped() Denial { return Denial{d.Reason, clip(d.User), clip(d.Object)} }

// clip copies, so that the log does not keep a long text alive.
func clip(text string) string { return string([]byte(text[:min(len(text), maxLoggedBytes)])) }

// Entries returns the entries, newest first.
func (l *Log) Entries() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

// Reset forgets the entries.
func (l *Log) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}

// ReplyLog writes the reply to ACL LOG: the newest entries, of one node's log or
// of several joined. It reorders entries.
func ReplyLog(w *resp.Writer, entries []Entry, limit int, now time.Time) {
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(b.Updated, a.Updated) })
	entries = entries[:min(len(entries), limit)]
	text := func(name, value string) { w.BulkString(name); w.BulkString(value) }
	number := func(name string, value int64) { w.BulkString(name); w.Int(value) }
	w.Array(len(entries))
	for _, e := range entries {
		w.Map(10)
		number("count", e.Count)
		text("reason", e.Reason.String())
		text("context", string(e.Context))
		text("object", e.Object)
		text("username", e.User)
		w.BulkString("age-seconds")
		w.Double(float64(max(now.UnixMilli()-e.Updated, 0)) / 1000)
		text("client-info", e.Client)
		number("entry-id", e.ID)
		number("timestamp-created", e.Created)
		number("timestamp-last-updated", e.Updated)
	}
}
