package group

import (
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// memoryLog is the entryLog of a replica that writes nothing to disk.
type memoryLog struct {
	mu      sync.Mutex
	entries []heldEntry
	total   int64 // bytes ever stored
}

type heldEntry struct {
	index, term uint64
	kind        raft.LogType
	data        []byte
	before      int64 // the log's total when it came
}

// entryBytes estimates what an entry costs where that is not known exactly.
func entryBytes(entry *raft.Log) int64 {
	const overhead = 128
	return overhead + int64(len(entry.Data))
}

// position returns how many entries come before index. The caller holds mu.
func (l *memoryLog) position(index uint64) int {
	if len(l.entries) == 0 || index < l.entries[0].index {
		return 0
	}
	return int(min(index-l.entries[0].index, uint64(len(l.entries))))
}

func (l *memoryLog) bounds() (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.entries) == 0 {
		return 0, 0
	}
	return l.entries[0].index, l.entries[len(l.entries)-1].index
}

func (l *memoryLog) FirstIndex() (uint64, error) {
	first, _ := l.bounds()
	return first, nil
}

func (l *memoryLog) LastIndex() (uint64, error) {
	_, last := l.bounds()
	return last, nil
}

func (l *memoryLog) GetLog(index uint64, entry *raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := l.position(index)
	if at == len(l.entries) || l.entries[at].index != index {
		return raft.ErrLogNotFound
	}
	held := l.entries[at]
	*entry = raft.Log{Index: index, Term: held.term, Type: held.kind, Data: held.data}
	return nil
}

func (l *memoryLog) StoreLogs(entries []*raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range entries {
		if n := len(l.entries); n > 0 && entry.Index != l.entries[n-1].index+1 {
			return fmt.Errorf("entry %d is out of order: the log ends at %d", entry.Index, l.entries[n-1].index)
		}
		l.entries = append(l.entries, heldEntry{entry.Index, entry.Term, entry.Type, entry.Data, l.total})
		l.total += entryBytes(entry)
	}
	return nil
}

func (l *memoryLog) DeleteRange(from, _ uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := l.position(from); at < len(l.entries) {
		l.total = l.entries[at].before
		l.entries = slices.Delete(l.entries, at, len(l.entries))
	}
	return nil
}

func (l *memoryLog) BytesAfter(index uint64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := l.position(index + 1); at < len(l.entries) {
		return l.total - l.entries[at].before
	}
	return 0
}

// Compact keeps entry through, whose term the next append must name.
func (l *memoryLog) Compact(through uint64, trailBytes int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	keep := min(l.position(through), len(l.entries)-1)
	dropped := 0
	for dropped < keep && l.entries[keep].before-l.entries[dropped].before > trailBytes {
		dropped++
	}
	clear(l.entries[:dropped])
	l.entries = l.entries[dropped:]
	return nil
}

func (l *memoryLog) Room() (int, error) { return unlimitedRoom, nil }
func (l *memoryLog) Sync() error        { return nil }
func (l *memoryLog) Close() error       { return nil }
