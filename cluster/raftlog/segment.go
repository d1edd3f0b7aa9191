package raftlog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/disk"
)

const (
	segmentSuffix = ".log"
	spareSuffix   = ".spare" // a file that is not, or not yet, part of the log

	firstSegmentBytes = 32 << 10
	segmentGrowth     = 4
	reserveShare      = 8 // of a segment is what Room keeps back
	// zeroStepBytes is written between syncs, so that the log's own never queue behind much.
	zeroStepBytes = 512 << 10

	idleAfter = time.Second
	spareLife = 30 * time.Second
)

type segment struct {
	file     disk.File
	sequence uint64
	mark     uint64
	size     int64 // written in advance
	used     int64 // changed under both writeMu and mu

	lastWrite int64 // where the last write began, as Open found it
}

func (s *segment) name() string      { return fmt.Sprintf("%016x%s", s.sequence, segmentSuffix) }
func (s *segment) spareName() string { return s.name() + spareSuffix }

// writeZeros gives the file real blocks. Space that is merely reserved would
// still cost a metadata write at each sync.
func writeZeros(file disk.File, from, to int64) error {
	zeros := make([]byte, min(to-from, zeroStepBytes))
	for ; from < to; from += zeroStepBytes {
		if _, err := file.WriteAt(zeros[:min(to-from, zeroStepBytes)], from); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) createSegment(sequence uint64, size int64) (*segment, error) {
	blank := &segment{sequence: sequence, size: size}
	var err error
	if blank.file, err = l.dir.Create(blank.spareName()); err != nil {
		return nil, err
	}
	if err := writeZeros(blank.file, 0, size); err != nil {
		return nil, errors.Join(err, l.discard(blank))
	}
	return l.enlist(blank, sequence)
}

// enlist makes a spare file the empty segment of the given sequence. The name
// comes last, so a segment always has a whole header.
func (l *Log) enlist(spare *segment, sequence uint64) (*segment, error) {
	s := &segment{file: spare.file, sequence: sequence, mark: rand.Uint64() | 1, size: spare.size, used: int64(headerBytes)}
	_, err := s.file.WriteAt(encodeHeader(sequence, s.mark), 0)
	if err == nil {
		err = s.file.Sync()
	}
	if err == nil {
		err = l.rename(spare.spareName(), s.name())
	}
	if err != nil {
		return nil, errors.Join(err, l.discard(spare))
	}
	return s, nil
}

func (l *Log) rename(from, to string) error {
	if err := l.dir.Rename(from, to); err != nil {
		return err
	}
	return l.dir.Sync()
}

func (l *Log) discard(spare *segment) error {
	return errors.Join(spare.file.Close(), l.dir.Remove(spare.spareName()))
}

func (l *Log) wakeJanitor() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// janitor does the file work that writes should not wait for.
type janitor struct {
	log      *Log
	spares   []spare // oldest first
	appended int64   // as of the last tick
}

type spare struct {
	*segment
	since time.Time
}

func (j *janitor) run(ctx context.Context) {
	defer close(j.log.stopped)
	defer j.dropSpares(0)
	ticker := time.NewTicker(idleAfter)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.log.wake:
			j.prepareNext()
			j.recycle()
		case <-ticker.C:
			j.prepareNext()
			j.dropSpares(spareLife)
			j.restIfIdle()
		}
	}
}

// recycle takes retired segments out of the log, durably and oldest first, so
// that a crash leaves no gap.
func (j *janitor) recycle() {
	l := j.log
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.retired) > 0 && l.err == nil {
		s := l.retired[0]
		l.mu.Unlock()
		err := l.rename(s.name(), s.spareName())
		j.prepareNext()
		if err == nil && s.size >= l.options.SegmentBytes && s.used <= 2*s.size {
			j.spares = append(j.spares, spare{s, time.Now()})
		} else {
			err = errors.Join(err, l.discard(s))
		}
		l.mu.Lock()
		l.retired = l.retired[1:]
		if err != nil {
			l.err = fmt.Errorf("retire %s: %w", l.dir.Path(s.name()), err)
		}
	}
}

// prepareNext runs a whole segment ahead, which is the warning that a full disk gives.
func (j *janitor) prepareNext() {
	l := j.log
	l.mu.Lock()
	needed, current := l.next == nil && l.err == nil, *l.current()
	l.mu.Unlock()
	if !needed {
		return
	}
	// A failure loses nothing, and the next tick tries again.
	var next *segment
	var err error
	if last := len(j.spares) - 1; last >= 0 {
		next, err = l.enlist(j.spares[last].segment, current.sequence+1)
		j.spares = j.spares[:last]
	} else {
		size := min(segmentGrowth*max(current.size, current.used), l.options.SegmentBytes)
		next, err = l.createSegment(current.sequence+1, size)
	}
	l.mu.Lock()
	l.next, l.shortage = next, err
	l.mu.Unlock()
}

func (j *janitor) dropSpares(olderThan time.Duration) {
	for len(j.spares) > 0 && time.Since(j.spares[0].since) >= olderThan {
		_ = j.log.discard(j.spares[0].segment) // Open removes what is left
		j.spares = j.spares[1:]
	}
}

// restIfIdle gives memory back and seals the log if nothing came since the last tick.
func (j *janitor) restIfIdle() {
	l := j.log
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	idle := l.appended == j.appended && l.unsynced == 0
	j.appended = l.appended
	if idle {
		l.shrinkCache(min(l.options.CacheBytes, idleCacheBytes))
		l.cache = append(l.cache[:0:0], l.cache...)
		l.buffer = nil
	}
	l.mu.Unlock()
	if idle {
		_ = l.seal() // a failure poisons the log, so the next change reports it
	}
}

// idleCacheBytes keeps a small last entry, which an idle leader reads over and over.
const idleCacheBytes = 16 << 10
