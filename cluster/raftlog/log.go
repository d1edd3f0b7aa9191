// Package raftlog keeps one replica's Raft log in checksummed segment files.
//
// StoreLogs only buffers. An entry is durable once a later Sync has returned,
// which costs one write and one data sync however many callers share it. Files
// are only appended to (removing a suffix is itself a record), and a write
// starts only after the one before it was synced. So a power loss can tear the
// last write alone: Open drops that, and reports anything else as damage.
//
// After a failed write or sync nobody knows what the disk holds, so every later
// change fails too.
package raftlog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-cache/flotilla/cluster/disk"
	"github.com/flotilla-cache/flotilla/internal/histogram"
)

// MaxEntryBytes is the most data that one entry may hold.
const MaxEntryBytes = 1 << 30

// ErrClosed reports a change to a closed log.
var ErrClosed = errors.New("the log is closed")

// Options tune a Log. A zero field takes its default.
type Options struct {
	SegmentBytes int64 // the size that segments grow to; 8 MiB
	CacheBytes   int64 // bounds the synced entries kept in memory; 2.5 MiB, for two full entries
	// Syncs, if set, counts how long each write and its sync took.
	Syncs *histogram.Histogram
}

// Log is a monotonic raft.LogStore, safe for concurrent use. It keeps the data
// that it is given and hands the same bytes out, so nobody may change them. It
// does not store an entry's Extensions or AppendedAt.
type Log struct {
	dir     disk.Dir
	options Options

	writeMu sync.Mutex // held across a write and its sync; taken before mu
	buffer  []byte
	sealed  bool

	mu         sync.Mutex
	err        error
	first      uint64     // the index of the first entry, if there is one
	locations  []location // of the synced entries, from first on
	unsynced   int        // how many entries follow those; all are in the cache
	cache      []raft.Log // the last entries
	cacheBytes int64
	appended   int64
	segments   []*segment // oldest first; the last takes the writes
	next       *segment   // ready to follow the last
	shortage   error      // why there is no next
	retired    []*segment // compacted away, but still under their names

	wake    chan struct{}
	stop    func()
	stopped chan struct{}
}

type location struct {
	segment *segment
	offset  int64
	size    int64
}

// IsMonotonic tells Raft that the log allows no gaps.
func (l *Log) IsMonotonic() bool { return true }

// end returns the index after the last entry.
func (l *Log) end() uint64 { return l.first + uint64(len(l.locations)+l.unsynced) }

func (l *Log) bounds() (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.end() == l.first {
		return 0, 0
	}
	return l.first, l.end() - 1
}

// FirstIndex returns the first index, or 0 if the log is empty.
func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.bounds()
	return first, nil
}

// LastIndex returns the last index, synced or not, or 0 if the log is empty.
func (l *Log) LastIndex() (uint64, error) {
	_, last := l.bounds()
	return last, nil
}

// BytesAfter returns the stored size of the synced entries after index.
func (l *Log) BytesAfter(index uint64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	from, ok := l.locate(max(index+1, l.first))
	if !ok {
		return 0
	}
	total := -from.offset
	for _, s := range l.segments {
		if s.sequence >= from.segment.sequence {
			total += s.used
		}
	}
	return total
}

func (l *Log) locate(index uint64) (location, bool) {
	if index < l.first || index-l.first >= uint64(len(l.locations)) {
		return location{}, false
	}
	return l.locations[index-l.first], true
}

// GetLog reads an entry, synced or not.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	l.mu.Lock()
	if back := l.end() - index; index >= l.first && index < l.end() && back <= uint64(len(l.cache)) {
		*entry = l.cache[len(l.cache)-int(back)]
		l.mu.Unlock()
		return nil
	}
	at, ok := l.locate(index)
	l.mu.Unlock()
	if !ok {
		return raft.ErrLogNotFound
	}
	err := l.read(at, entry)
	l.mu.Lock()
	defer l.mu.Unlock()
	if now, _ := l.locate(index); now != at {
		return raft.ErrLogNotFound // removed meanwhile, and its file perhaps reused
	}
	return err
}

func (l *Log) read(at location, entry *raft.Log) error {
	data := make([]byte, at.size)
	if _, err := at.segment.file.ReadAt(data, at.offset); err != nil {
		return fmt.Errorf("read %s at offset %d: %w", l.dir.Path(at.segment.name()), at.offset, err)
	}
	var ok bool
	if *entry, _, ok = decodeRecord(data, at.segment.mark); !ok {
		return &DamageError{l.dir.Path(at.segment.name()), at.offset}
	}
	return nil
}

// StoreLog buffers one entry.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs buffers entries, which must follow the last one. An empty log starts anywhere.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil || len(entries) == 0 {
		return l.err
	}
	if l.end() == l.first {
		l.first = entries[0].Index
	}
	for i, entry := range entries {
		if want := l.end() + uint64(i); entry.Index != want {
			return fmt.Errorf("entry %d is out of order: the log expects %d", entry.Index, want)
		}
		if len(entry.Data) > MaxEntryBytes {
			return fmt.Errorf("entry %d holds %d bytes, over the limit of %d", entry.Index, len(entry.Data), MaxEntryBytes)
		}
	}
	for _, entry := range entries {
		l.cache = append(l.cache, raft.Log{Index: entry.Index, Term: entry.Term, Type: entry.Type, Data: entry.Data})
		l.cacheBytes += cachedBytes(entry)
		l.appended++
	}
	l.unsynced += len(entries)
	return nil
}

// Room returns math.MaxInt, unless no further segment can be made, as on a full disk.
// Then it says why, and how many bytes fit before the last of the present segment.
// Callers that ask before they store keep that for small entries, and the log
// recovers once there is space.
func (l *Log) Room() (bytes int, shortage error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shortage == nil {
		return math.MaxInt, nil
	}
	s := l.current()
	return int(max(s.size-s.size/reserveShare-s.used-batchBytes(l.cache[len(l.cache)-l.unsynced:]), 0)), l.shortage
}

func cachedBytes(entry *raft.Log) int64 {
	const bookkeeping = 128
	return int64(bookkeeping + cap(entry.Data))
}

// shrinkCache drops the oldest synced entries until at most limit bytes are left.
func (l *Log) shrinkCache(limit int64) {
	for l.cacheBytes > limit && len(l.cache) > l.unsynced {
		l.cacheBytes -= cachedBytes(&l.cache[0])
		l.cache[0] = raft.Log{}
		l.cache = l.cache[1:]
	}
	if len(l.cache) == 0 {
		l.cache = nil
	}
}

// Sync makes durable every entry stored before the call.
func (l *Log) Sync() error {
	l.mu.Lock()
	target, unsynced, err := l.appended, l.unsynced, l.err
	l.mu.Unlock()
	if unsynced == 0 || err != nil {
		return err
	}
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	return l.flush(target)
}

// flush writes all buffered entries, unless the first target ever stored are
// synced already. The caller holds writeMu.
func (l *Log) flush(target int64) error {
	l.mu.Lock()
	entries, synced, err := l.cache[len(l.cache)-l.unsynced:], l.appended-int64(l.unsynced), l.err
	l.mu.Unlock()
	if len(entries) == 0 || synced >= target || err != nil {
		return err
	}
	began := time.Now()
	at, err := l.write(entries)
	if err != nil {
		return err
	}
	if l.options.Syncs != nil {
		l.options.Syncs.Add(time.Since(began))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range entries {
		at.size = recordBytes(&entries[i])
		l.locations = append(l.locations, at)
		at.offset += at.size
	}
	l.unsynced -= len(entries)
	l.shrinkCache(l.options.CacheBytes)
	return nil
}

// write appends and syncs records, and returns where they start. The caller holds writeMu.
func (l *Log) write(records []raft.Log) (location, error) {
	size := batchBytes(records)
	s, previous, err := l.segmentFor(size)
	if err != nil {
		return location{}, err
	}
	data := slices.Grow(l.buffer[:0], int(size)+recordOverhead)
	if previous != nil {
		data = appendRecord(data, s.mark, s.used, &raft.Log{Type: typeBegin, Index: uint64(previous.used)})
	}
	start := location{segment: s, offset: s.used + int64(len(data))}
	for i := range records {
		data = appendRecord(data, s.mark, s.used, &records[i])
	}
	if int64(cap(data)) <= l.options.CacheBytes {
		l.buffer = data
	}
	if _, err = s.file.WriteAt(data, s.used); err == nil {
		err = s.file.Sync()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.err = fmt.Errorf("append to %s: %w", l.dir.Path(s.name()), err)
		return location{}, l.err
	}
	l.sealed = records[0].Type == typeSeal
	s.used += int64(len(data))
	if l.next == nil && l.shortage == nil {
		l.wakeJanitor()
	}
	return start, nil
}

// segmentFor picks the segment for a write, and returns the previous one too if
// it moved on. With no segment ready the current file grows: slower, but no wait.
func (l *Log) segmentFor(size int64) (s, previous *segment, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s = l.current()
	if l.err != nil || l.next == nil || s.used+size <= s.size {
		return s, nil, l.err
	}
	l.segments, l.next = append(l.segments, l.next), nil
	return l.current(), s, nil
}

func (l *Log) current() *segment { return l.segments[len(l.segments)-1] }

// DeleteRange durably removes a suffix, which may be the whole log. It must not
// overlap StoreLogs. Prefixes are for Compact.
func (l *Log) DeleteRange(from, through uint64) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if _, last := l.bounds(); through < last {
		return fmt.Errorf("entries %d to %d are not a suffix of a log that ends at %d", from, through, last)
	}
	if err := l.flush(everything); err != nil {
		return err
	}
	if _, err := l.write([]raft.Log{{Type: typeTruncate, Index: from}}); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shrinkCache(0)
	l.truncate(from)
	return nil
}

const everything = 1<<63 - 1

func (l *Log) truncate(from uint64) {
	l.locations = l.locations[:min(max(from, l.first)-l.first, uint64(len(l.locations)))]
}

// Compact drops the oldest segments that hold no entry after through, but keeps
// at least trailBytes of log up to that entry, for followers that lag.
func (l *Log) Compact(through uint64, trailBytes int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.locations) == 0 || l.err != nil {
		return l.err
	}
	keep, _ := l.locate(min(max(through+1, l.first), l.first+uint64(len(l.locations))-1))
	count := slices.Index(l.segments, keep.segment)
	for trail := keep.offset; count > 0 && trail < trailBytes && l.segments[count] != l.locations[0].segment; {
		count--
		trail += l.segments[count].used
	}
	if count == 0 {
		return nil
	}
	dropped, _ := slices.BinarySearchFunc(l.locations, l.segments[count].sequence, func(at location, sequence uint64) int {
		return cmp.Compare(at.segment.sequence, sequence)
	})
	l.first += uint64(dropped)
	l.locations = slices.Clone(l.locations[dropped:])
	l.retired = append(l.retired, l.segments[:count]...)
	l.segments = slices.Delete(l.segments, 0, count)
	l.wakeJanitor()
	return nil
}

// seal syncs what is buffered and writes one more record, after which damage to
// the last entries can no longer be taken for a torn write. The caller holds writeMu.
func (l *Log) seal() error {
	if err := l.flush(everything); err != nil || l.sealed {
		return err
	}
	_, err := l.write([]raft.Log{{Type: typeSeal}})
	return err
}

// Close syncs the log and releases its files.
func (l *Log) Close() error {
	l.stop()
	<-l.stopped
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	err := l.seal()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = ErrClosed
	l.closeFiles()
	return err
}

func (l *Log) closeFiles() {
	for _, s := range slices.Concat(l.segments, l.retired, []*segment{l.next}) {
		if s != nil {
			_ = s.file.Close() // all that matters was synced
		}
	}
}
