package migrate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/flotilla-cache/flotilla/internal/rdb"
	"github.com/flotilla-cache/flotilla/internal/scratch"
)

const bufferBytes = 256 << 10

// contents is what an RDB file holds, with its keys only counted.
type contents struct {
	keys      int64
	libraries []string
	sequences map[string]int64
	streamDB  int
}

// survey reads a whole file, and so checks it. It stops at the file's end.
func survey(from io.Reader, foreign *foreign) (contents, error) {
	c := contents{sequences: map[string]int64{}}
	file, err := rdb.NewFileReader(from)
	for err == nil {
		var r *rdb.Record
		if r, err = file.Next(); errors.Is(err, io.EOF) {
			c.streamDB = file.StreamDB()
			return c, nil
		} else if err == nil {
			c.add(r, foreign)
		}
	}
	return c, err
}

func (c *contents) add(r *rdb.Record, foreign *foreign) {
	switch kind, isForeign := kindOf(r); {
	case isForeign:
		foreign.add(kind, r.Name)
	case r.Kind == rdb.LibraryRecord:
		c.libraries = append(c.libraries, string(r.Text))
	case r.Kind == rdb.SequenceRecord:
		c.sequences[string(r.Name)] = r.Last
	default:
		c.keys++
	}
}

// snapshot is an RDB file that has been checked.
type snapshot struct {
	contents
	data  *io.SectionReader
	close func()
}

func (j *job) checkFile(ctx context.Context, file *os.File) (*snapshot, error) {
	var read atomic.Int64
	j.Progress.show(func() string { return "Checking: " + humanize.IBytes(uint64(read.Load())) })
	in := bufio.NewReaderSize(stoppable{ctx, file, &read}, bufferBytes)
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var s *snapshot
	if info.Mode().IsRegular() {
		s = &snapshot{data: io.NewSectionReader(file, 0, info.Size()), close: func() {}}
		s.contents, err = survey(in, &j.foreign)
	} else {
		s, err = j.checkStream(in)
	}
	if err != nil {
		return nil, err
	}
	if _, err := in.Peek(1); err == nil {
		s.close()
		return nil, errors.New("more follows the end of the RDB data, as in an append-only file: load it into Redis, and import from there")
	}
	return s, nil
}

// checkStream keeps a copy of the file that from starts with, and reads no more.
func (j *job) checkStream(from *bufio.Reader) (*snapshot, error) {
	kept, err := scratch.File(j.TempDir)
	if err != nil {
		return nil, fmt.Errorf("%w: set --temp-dir", err)
	}
	s := &snapshot{close: func() { _ = kept.Close() }}
	out := bufio.NewWriterSize(kept, bufferBytes)
	s.contents, err = survey(io.TeeReader(from, out), &j.foreign)
	if flushed := out.Flush(); flushed != nil {
		err = fmt.Errorf("cannot keep a copy of the data (--temp-dir): %w", flushed)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	size, err := kept.Seek(0, io.SeekCurrent)
	s.data = io.NewSectionReader(kept, 0, size)
	return s, err
}

// load writes snapshots, unless they hold what may be neither carried nor skipped.
func (j *job) load(ctx context.Context, snapshots ...*snapshot) error {
	if err := j.foreign.err(); err != nil {
		return err
	}
	var total int64
	var libraries []string
	for _, s := range snapshots {
		total, libraries = total+s.keys, append(libraries, s.libraries...)
	}
	if err := j.loadLibraries(ctx, libraries); err != nil {
		return err
	}
	j.Progress.show(func() string {
		done := j.keys.Load() + j.expired.Load()
		return fmt.Sprintf("Writing: %s of %s (%d%%)", humanize.Comma(done), Count(total, "key"), 100*done/max(total, 1))
	})
	return j.write(ctx, func(w *writer) error {
		for _, s := range snapshots {
			if err := j.loadSequences(w, s.sequences); err != nil {
				return err
			}
			if err := s.feed(w); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *snapshot) feed(w *writer) error {
	file, err := rdb.NewFileReader(bufio.NewReaderSize(s.data, bufferBytes))
	for err == nil {
		var r *rdb.Record
		if r, err = file.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the file changed while it was read: %w", err)
		}
		if _, isForeign := kindOf(r); !isForeign && r.Kind == rdb.KeyRecord {
			err = w.put(r)
		}
	}
	return err
}

// loadLibraries loads each source once, as every node of a Redis Cluster has them all.
func (j *job) loadLibraries(ctx context.Context, sources []string) error {
	slices.Sort(sources)
	for _, source := range slices.Compact(sources) {
		if err := j.sendSurely(ctx, 0, []request{{"FUNCTION", "LOAD", "REPLACE", source}}); err != nil {
			first, _, _ := strings.Cut(source, "\n")
			return fmt.Errorf("the library %.60q: %w", first, err)
		}
		j.summary.Libraries++
	}
	return nil
}

// loadSequences leaves them suspended: ids may have been issued since the backup.
func (j *job) loadSequences(w *writer, sequences map[string]int64) error {
	if len(sequences) == 0 {
		return nil
	}
	if err := j.sendSurely(w.ctx, 0, []request{{"ID.SUSPEND"}}); err != nil {
		return err
	}
	for name, last := range sequences {
		if err := w.add(lane{}, len(name), request{"ID.RAISE", name, last}); err != nil {
			return err
		}
		j.summary.Sequences++
	}
	return nil
}
