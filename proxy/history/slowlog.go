// Package history remembers a node's slow commands, for SLOWLOG and LATENCY, and
// merges the memories of several nodes into what one server would have.
package history

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/flotilla-cache/flotilla/internal/clock"
)

// An entry keeps as much of a command as Redis does.
const (
	maxArguments     = 32
	maxArgumentBytes = 128
)

// SlowCommand is an entry of the slow log.
type SlowCommand struct {
	// ID is set by MergeSlow.
	ID            uint64
	UnixMicros    int64
	TookMicros    int64
	Args          [][]byte
	Address, Name string
}

// SlowLog is safe for concurrent use, and its zero value is empty.
type SlowLog struct {
	mu      sync.Mutex
	entries []SlowCommand // oldest first
	added   uint64
}

// Add stamps and logs a command, of whose arguments it keeps a short copy, and
// drops the oldest entries beyond limit.
func (l *SlowLog) Add(c SlowCommand, limit int) {
	c.Args = abridge(c.Args)
	l.mu.Lock()
	defer l.mu.Unlock()
	c.UnixMicros = clock.Now().UnixMicro()
	l.added++
	l.entries = append(l.entries, c)
	l.entries = l.entries[max(len(l.entries)-limit, 0):]
}

func abridge(args [][]byte) [][]byte {
	kept := make([][]byte, min(len(args), maxArguments))
	for i := range kept {
		switch arg := args[i]; {
		case i == maxArguments-1 && len(args) > maxArguments:
			kept[i] = fmt.Appendf(nil, "... (%d more arguments)", len(args)-i)
		case len(arg) > maxArgumentBytes:
			kept[i] = fmt.Appendf(nil, "%s... (%d more bytes)", arg[:maxArgumentBytes], len(arg)-maxArgumentBytes)
		default:
			kept[i] = bytes.Clone(arg)
		}
	}
	return kept
}

// Reset drops every entry.
func (l *SlowLog) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}

// SlowPage is the start of a slow log.
type SlowPage struct {
	// Entries has the newest first.
	Entries []SlowCommand
	// Len counts all entries that the log has, and Added all that it ever had.
	Len   int
	Added uint64
}

// Newest returns a page of at most count entries.
func (l *SlowLog) Newest(count int) SlowPage {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := slices.Clone(l.entries[max(len(l.entries)-count, 0):])
	slices.Reverse(entries)
	return SlowPage{entries, len(l.entries), l.added}
}

// MergeSlow returns the page of count entries that one log of at most limit
// would have. An entry's id is the number of those that any node added before it.
func MergeSlow(pages []SlowPage, count, limit int) (merged SlowPage) {
	for _, page := range pages {
		merged.Entries = append(merged.Entries, page.Entries...)
		merged.Len += page.Len
		merged.Added += page.Added
	}
	slices.SortStableFunc(merged.Entries, func(a, b SlowCommand) int { return cmp.Compare(b.UnixMicros, a.UnixMicros) })
	merged.Entries, merged.Len = merged.Entries[:min(len(merged.Entries), count, limit)], min(merged.Len, limit)
	for i := range merged.Entries {
		merged.Entries[i].ID = merged.Added - 1 - uint64(i)
	}
	return merged
}
