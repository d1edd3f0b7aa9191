package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/flotilla-cache/flotilla/internal/rdb"
	"github.com/flotilla-cache/flotilla/internal/scratch"
)

const (
	flushBytes = 256 << 10
	// spareBytes of the disk are left for the logs, which must not run out of room.
	spareBytes = 256 << 20
)

// spool collects a shard's records in a file. Its methods may run at the same time.
type spool struct {
	ctx  context.Context
	file *os.File

	mu sync.Mutex
	// size counts the bytes that have a place in the file, which pending follow.
	size    int64
	pending []byte
	db      int
	since   rdb.Version
}

func newSpool(ctx context.Context, dir string) (*spool, error) {
	file, err := scratch.File(dir)
	return &spool{ctx: ctx, file: file, db: -1}, err
}

// add is an fsm.RecordSink. It writes outside the lock, so that a huge record does
// not hold up the small ones, for which the shard's writes may be waiting.
func (s *spool) add(db int, record []byte, since rdb.Version) error {
	s.mu.Lock()
	if s.since = max(s.since, since); db != s.db {
		s.db, s.pending = db, rdb.AppendSelect(s.pending, db)
	}
	if len(s.pending)+len(record) < flushBytes {
		s.pending = append(s.pending, record...)
		s.mu.Unlock()
		return nil
	}
	at, pending := s.size, s.pending
	s.size, s.pending = at+int64(len(pending)+len(record)), make([]byte, 0, flushBytes)
	s.mu.Unlock()
	if err := s.write(pending, at); err != nil {
		return err
	}
	return s.write(record, at+int64(len(pending)))
}

// flush follows the last add.
func (s *spool) flush() error {
	at := s.size
	s.size += int64(len(s.pending))
	return s.write(s.pending, at)
}

func (s *spool) write(data []byte, at int64) error {
	var disk unix.Statfs_t
	if err := errors.Join(s.ctx.Err(), unix.Fstatfs(int(s.file.Fd()), &disk)); err != nil {
		return err
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < spareBytes+uint64(len(data)) {
		return fmt.Errorf("its leader's disk has only %s free, and needs room for a copy of the shard and %s more",
			humanize.IBytes(free), humanize.IBytes(spareBytes))
	}
	_, err := s.file.WriteAt(data, at)
	return err
}
