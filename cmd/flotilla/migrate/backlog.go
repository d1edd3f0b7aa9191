package migrate

import (
	"fmt"
	"os"
	"sync"
)

// backlog is a queue of bytes in a file, with one writer and one reader. It takes a
// source's writes as fast as they come, since a source drops a replica that lags.
type backlog struct {
	file *os.File

	mu         sync.Mutex
	changed    sync.Cond
	start, end int64
	// err follows the last byte.
	err error
}

func newBacklog(file *os.File) *backlog {
	b := &backlog{file: file}
	b.changed.L = &b.mu
	return b
}

func (b *backlog) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.start == b.end {
		b.start, b.end = 0, 0 // So the file grows only as far as the reader has ever lagged.
	}
	n, err := b.file.WriteAt(data, b.end)
	b.end += int64(n)
	b.changed.Signal()
	if err != nil {
		err = fmt.Errorf("cannot keep the source's writes (--temp-dir): %w", err)
	}
	return n, err
}

func (b *backlog) finish(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = err
	b.changed.Signal()
}

// Read waits for bytes, or for finish.
func (b *backlog) Read(buf []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.start == b.end && b.err == nil {
		b.changed.Wait()
	}
	if b.start == b.end {
		return 0, b.err
	}
	n, err := b.file.ReadAt(buf[:min(int64(len(buf)), b.end-b.start)], b.start)
	b.start += int64(n)
	return n, err
}
