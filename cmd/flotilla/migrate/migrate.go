// Package migrate moves data into and out of a cluster, as an ordinary client.
//
// An import reads a snapshot twice: once to check it and to find what cannot be
// carried, and once to write it. A snapshot that arrives as a stream is kept in a
// temporary file in between, so a bad one changes nothing.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// writeTimeout bounds a batch's round trip. It is far above the cluster's own
// request timeout, and leaves room for a huge value.
const writeTimeout = 5 * time.Minute

// Options describe an import.
type Options struct {
	Target remote.Endpoint
	// Replace admits a target that has keys.
	Replace bool
	// SkipUnsupported leaves out what cannot be carried, instead of failing.
	SkipUnsupported bool
	// TempDir takes the temporary files. Empty means the system's.
	TempDir string
	// LargeBytes is the size above which a collection is written in pieces.
	LargeBytes int
	Progress   *Progress
}

// Summary is what an import or a backup has carried.
type Summary struct {
	Keys, Libraries, Sequences int64
	// Expired keys were due already, and were left out.
	Expired int64
	// Followed counts the source's writes that were applied after the snapshot.
	Followed int64
	// Notes each say what was skipped, or what else the user should know.
	Notes []string
}

// job is one import.
type job struct {
	Options
	target  *remote.Client
	foreign foreign
	// holding says that deadlines are postponed until the cut-over.
	holding bool
	held    heldDeadlines

	keys, expired, followed atomic.Int64
	// written says that the target may have changed.
	written atomic.Bool
	summary Summary
}

// File imports an RDB file, which may be a pipe.
func File(ctx context.Context, options Options, file *os.File) (Summary, error) {
	return run(ctx, options, func(j *job) error {
		s, err := j.checkFile(ctx, file)
		if err != nil {
			return fmt.Errorf("cannot import %s: %w", file.Name(), err)
		}
		defer s.close()
		return j.load(ctx, s)
	})
}

func run(ctx context.Context, options Options, work func(*job) error) (Summary, error) {
	options.Target.Timeout = writeTimeout
	j := &job{Options: options, target: remote.New(options.Target), foreign: foreign{skip: options.SkipUnsupported}}
	defer j.target.Close()
	evicted, err := j.evictions(ctx)
	if err == nil && !j.Replace {
		err = j.requireEmpty(ctx)
	}
	if err == nil {
		err = work(j)
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	if err == nil {
		err = j.requireNoEvictions(context.WithoutCancel(ctx), evicted)
	}
	if err != nil && j.written.Load() {
		err = fmt.Errorf("%w\nthe cluster holds a part of the data: empty it with FLUSHALL before you import again", err)
	} else if err != nil {
		err = fmt.Errorf("%w\nnothing was written", err)
	}
	j.summary.Keys, j.summary.Expired, j.summary.Followed = j.keys.Load(), j.expired.Load(), j.followed.Load()
	for _, skipped := range j.foreign.list() {
		j.summary.Notes = append(j.summary.Notes, "Skipped "+skipped+".")
	}
	return j.summary, err
}

// filledDatabases returns the number of keys in each database that has any.
func (j *job) filledDatabases(ctx context.Context) (map[int]int64, error) {
	filled := map[int]int64{}
	for db := range keyspace.Databases {
		replies, err := exchange(ctx, j.target, db, []request{{"DBSIZE"}})
		if err != nil {
			return nil, err
		}
		if keys, err := replies[0].Int64(); err != nil {
			return nil, err
		} else if keys > 0 {
			filled[db] = keys
		}
	}
	return filled, nil
}

func (j *job) requireEmpty(ctx context.Context) error {
	filled, err := j.filledDatabases(ctx)
	var keys int64
	for _, n := range filled {
		keys += n
	}
	if keys > 0 {
		return fmt.Errorf("the cluster already has %s: add --replace to overwrite those that the source has too", Count(keys, "key"))
	}
	return err
}

func (j *job) evictions(ctx context.Context) (int64, error) {
	info, err := j.target.Do(ctx, "INFO", "stats").Fields()
	evicted, _ := strconv.ParseInt(info["evicted_keys"], 10, 64)
	return evicted, err
}

// requireNoEvictions catches data that did not fit, of which no reply tells.
func (j *job) requireNoEvictions(ctx context.Context, before int64) error {
	after, err := j.evictions(ctx)
	if after > before {
		return fmt.Errorf("the data does not fit: the cluster evicted %s during the import, so raise its maxmemory", Count(after-before, "key"))
	}
	return err
}

// Count gives a number of things, as in "1,024 keys".
func Count(n int64, thing string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), thing, "")
}

// stoppable is a reader that fails once its context has ended, and counts its bytes.
type stoppable struct {
	ctx   context.Context
	from  io.Reader
	bytes *atomic.Int64
}

func (s stoppable) Read(buf []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := s.from.Read(buf)
	s.bytes.Add(int64(n))
	return n, err
}
