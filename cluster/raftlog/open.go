package raftlog

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-cache/flotilla/cluster/disk"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Open verifies and opens the log in dir, which it owns, or starts an empty
// one. All that it finds is durable when it returns. Damage is a *DamageError,
// and leaves the segments as they were.
func Open(dir disk.Dir, options Options) (*Log, error) {
	options.SegmentBytes = cmp.Or(options.SegmentBytes, 8<<20)
	options.CacheBytes = cmp.Or(options.CacheBytes, 5<<19)
	l := &Log{dir: dir, options: options, sealed: true, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	if err := l.load(); err != nil {
		l.closeFiles()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.wakeJanitor()
	go (&janitor{log: l}).run(ctx)
	return l, nil
}

func (l *Log) load() error {
	sequences, err := l.listSegments()
	if err != nil {
		return err
	}
	if len(sequences) == 0 {
		s, err := l.createSegment(1, min(firstSegmentBytes, l.options.SegmentBytes))
		l.segments = append(l.segments, s)
		return err
	}
	var torn []*segment
	for i, sequence := range sequences {
		s := &segment{sequence: sequences[0] + uint64(i)}
		if sequence != s.sequence {
			return fmt.Errorf("a segment is missing: %w", &DamageError{Path: l.dir.Path(s.name())})
		}
		if s.file, err = l.dir.Open(s.name()); err != nil {
			return err
		}
		l.segments = append(l.segments, s)
		rest, err := l.replay(s)
		if err != nil {
			return err
		}
		if remains, err := l.inspectTail(s, rest); err != nil {
			return err
		} else if remains {
			torn = append(torn, s)
		}
	}
	return l.repair(torn)
}

// listSegments returns the segments' sequences in order, and removes spare files.
func (l *Log) listSegments() ([]uint64, error) {
	names, err := l.dir.List()
	if err != nil {
		return nil, err
	}
	var sequences []uint64
	for _, name := range names {
		if strings.HasSuffix(name, spareSuffix) {
			if err := l.dir.Remove(name); err != nil {
				return nil, err
			}
		} else if digits, ok := strings.CutSuffix(name, segmentSuffix); ok {
			if sequence, err := strconv.ParseUint(digits, 16, 64); err == nil {
				sequences = append(sequences, sequence)
			}
		}
	}
	slices.Sort(sequences)
	return sequences, nil
}

// replay takes in the newest segment's run of valid records, and returns the bytes after it.
func (l *Log) replay(s *segment) (rest []byte, err error) {
	path := l.dir.Path(s.name())
	if s.size, err = s.file.Size(); err != nil {
		return nil, err
	}
	data := make([]byte, s.size)
	if _, err := s.file.ReadAt(data, 0); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if s.mark, err = decodeHeader(path, data, s.sequence); err != nil {
		return nil, err
	}
	for s.used = int64(headerBytes); ; {
		record, batch, ok := decodeRecord(data[s.used:], s.mark)
		if !ok {
			return data[s.used:], nil
		}
		l.sealed, s.lastWrite = record.Type == typeSeal, min(max(batch, 0), s.used)
		switch record.Type {
		case typeSeal:
		case typeTruncate:
			l.truncate(record.Index)
		case typeBegin:
			if n := len(l.segments); n > 1 && l.segments[n-2].used != int64(record.Index) {
				return nil, &DamageError{l.dir.Path(l.segments[n-2].name()), l.segments[n-2].used}
			}
		default:
			if len(l.locations) == 0 {
				l.first = record.Index
			}
			if record.Index != l.end() || record.Index == 0 || record.Index > everything {
				return nil, &DamageError{path, s.used}
			}
			l.locations = append(l.locations, location{s, s.used, recordBytes(&record)})
		}
		s.used += recordBytes(&record)
	}
}

// inspectTail searches what follows the valid records for remains of a torn
// write. A record of a later write proves that the gap had been synced: damage.
func (l *Log) inspectTail(s *segment, rest []byte) (remains bool, err error) {
	mark := wire.AppendUint64(nil, s.mark)
	for {
		at := bytes.Index(rest, mark)
		if at < 0 {
			return remains, nil
		}
		if _, batch, ok := decodeRecord(rest[at:], s.mark); ok && batch > s.used {
			return false, &DamageError{l.dir.Path(s.name()), s.used}
		}
		remains, rest = true, rest[at+1:]
	}
}

// repair erases the remains of torn writes, which new records could otherwise
// line up with, and syncs what a killed process may have left in the page cache.
func (l *Log) repair(torn []*segment) error {
	for _, s := range torn {
		if err := writeZeros(s.file, s.used, s.size); err != nil {
			return err
		}
	}
	if last := len(l.segments) - 1; last > 0 && l.current().used == int64(headerBytes) {
		l.next, l.segments = l.current(), l.segments[:last]
	}
	if err := l.current().repeatLastWrite(); err != nil {
		return err
	}
	return l.dir.Sync()
}

// repeatLastWrite makes the last write durable. A sync alone would not: after a
// failed one, Linux keeps serving the pages from its cache but never writes them.
func (s *segment) repeatLastWrite() error {
	data := make([]byte, s.used-s.lastWrite)
	if _, err := s.file.ReadAt(data, s.lastWrite); err != nil {
		return err
	}
	if _, err := s.file.WriteAt(data, s.lastWrite); err != nil {
		return err
	}
	return s.file.Sync()
}
