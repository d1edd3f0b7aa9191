//go:build faults

package disk

import (
	"io/fs"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/flotilla-cache/flotilla/internal/fault"
)

const slowStep = 10 * time.Millisecond

func dirAt(path string) Dir { return faultyDir{osDir(path)} }

// BeforeCommit breaks a write, which may make its file grow, that does not go through a Dir.
func BeforeCommit(path string, grows bool) error {
	if grows && fault.Current().Disk == fault.Full {
		return &fs.PathError{Op: "write", Path: path, Err: syscall.ENOSPC}
	}
	return (&volatileFile{path: path}).Sync()
}

// faultyDir follows the process's fault.Plan.
type faultyDir struct{ osDir }

func (d faultyDir) Create(name string) (File, error) {
	if fault.Current().Disk == fault.Full {
		return nil, &fs.PathError{Op: "open", Path: d.Path(name), Err: syscall.ENOSPC}
	}
	file, err := d.osDir.Create(name)
	return &volatileFile{File: file, path: d.Path(name)}, err
}

func (d faultyDir) Open(name string) (File, error) {
	file, err := d.osDir.Open(name)
	return &volatileFile{File: file, path: d.Path(name)}, err
}

// volatileFile keeps writes in memory until they are synced. Reads do not see
// them before that, and no caller needs to.
type volatileFile struct {
	File
	path string

	mu      sync.Mutex
	pending []pendingWrite
}

type pendingWrite struct {
	data   []byte
	offset int64
}

func (f *volatileFile) WriteAt(data []byte, offset int64) (int, error) {
	if fault.Current().Disk == fault.Full {
		if size, err := f.Size(); err != nil || offset+int64(len(data)) > size {
			return 0, &fs.PathError{Op: "write", Path: f.path, Err: syscall.ENOSPC}
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	half := len(data) / 2 // the second goes first, as a disk may choose
	f.pending = append(f.pending, pendingWrite{slices.Clone(data[half:]), offset + int64(half)}, pendingWrite{slices.Clone(data[:half]), offset})
	return len(data), nil
}

func (f *volatileFile) Sync() error {
	for fault.Current().Disk == fault.Hung {
		time.Sleep(slowStep)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	pending := f.pending
	f.pending = nil
	if fault.Current().Disk == fault.Failing {
		return &fs.PathError{Op: "sync", Path: f.path, Err: syscall.EIO}
	}
	for _, w := range pending {
		if fault.Current().Disk == fault.Slow {
			time.Sleep(rand.N(slowStep))
		}
		if _, err := f.File.WriteAt(w.data, w.offset); err != nil {
			return err
		}
	}
	return nil
}
