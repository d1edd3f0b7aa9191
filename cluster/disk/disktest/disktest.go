// Package disktest is a disk in memory that can fail, hang, rot and lose power.
package disktest

import (
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/disk"
)

// tearBytes is far smaller than a real sector, so that small writes tear too.
const tearBytes = 32

// Op is a kind of change to the disk.
type Op string

// The changes. Rename stands for every change of names.
const (
	Write   Op = "write"
	Sync    Op = "sync"
	Rename  Op = "rename"
	SyncDir Op = "sync directory"
)

// Disk is safe for concurrent use.
type Disk struct {
	mu      sync.Mutex
	names   map[string]*file
	durable map[string]*file
	hook    func(op Op, path string) error
}

// New returns an empty disk.
func New() *Disk { return &Disk{names: map[string]*file{}, durable: map[string]*file{}} }

// Before sets a function that runs before each change, and may block or fail it.
func (d *Disk) Before(hook func(op Op, path string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

func (d *Disk) change(op Op, path string, apply func() error) error {
	d.mu.Lock()
	hook := d.hook
	d.mu.Unlock()
	if hook != nil {
		if err := hook(op, path); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return apply()
}

// AfterPowerLoss returns what a power loss now might leave: of the unsynced
// pieces of each file none, some or all, and the names as synced or as they are.
func (d *Disk) AfterPowerLoss(random *rand.Rand) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	names := d.durable
	if random.IntN(2) == 0 {
		names = d.names
	}
	left := New()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		f, share := names[name], random.IntN(3)
		data := slices.Clone(f.synced)
		for _, w := range f.unsynced {
			for from := 0; from < len(w.data); from += tearBytes {
				if random.IntN(2) < share {
					data = overwrite(data, write{w.offset + from, w.data[from:min(from+tearBytes, len(w.data))]})
				}
			}
		}
		left.names[name] = &file{disk: left, path: name, data: data, synced: slices.Clone(data)}
	}
	left.durable = maps.Clone(left.names)
	return left
}

// Sizes returns the size of every file, by path.
func (d *Disk) Sizes() map[string]int {
	d.mu.Lock()
	defer d.mu.Unlock()
	sizes := map[string]int{}
	for name, f := range d.names {
		sizes[name] = len(f.data)
	}
	return sizes
}

// FlipBit damages one byte of a file. A second call mends it.
func (d *Disk) FlipBit(path string, offset int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f := d.names[path]
	f.data[offset] ^= 1 << ((offset + 1) % 8)
	f.synced[offset] = f.data[offset]
}

// Dir returns a directory; all exist.
func (d *Disk) Dir(path string) disk.Dir { return dir{d, path} }

type dir struct {
	disk *Disk
	path string
}

func (d dir) Path(name string) string { return path.Join(d.path, name) }

func (d dir) List() (names []string, err error) {
	for name := range d.disk.Sizes() {
		if path.Dir(name) == d.path {
			names = append(names, path.Base(name))
		}
	}
	return names, nil
}

func (d dir) Create(name string) (disk.File, error) {
	f := &file{disk: d.disk, path: d.Path(name)}
	return f, d.disk.change(Rename, f.path, func() error {
		d.disk.names[f.path] = f
		return nil
	})
}

func (d dir) Open(name string) (disk.File, error) {
	d.disk.mu.Lock()
	defer d.disk.mu.Unlock()
	if f := d.disk.names[d.Path(name)]; f != nil {
		return f, nil
	}
	return nil, fs.ErrNotExist
}

func (d dir) Remove(name string) error { return d.Rename(name, "") }

func (d dir) Rename(from, to string) error {
	return d.disk.change(Rename, d.Path(from), func() error {
		f := d.disk.names[d.Path(from)]
		if f == nil {
			return fs.ErrNotExist
		}
		delete(d.disk.names, d.Path(from))
		if to != "" {
			d.disk.names[d.Path(to)] = f
		}
		return nil
	})
}

func (d dir) Sync() error {
	return d.disk.change(SyncDir, d.path, func() error {
		maps.DeleteFunc(d.disk.durable, func(name string, _ *file) bool { return path.Dir(name) == d.path })
		for name, f := range d.disk.names {
			if path.Dir(name) == d.path {
				d.disk.durable[name] = f
			}
		}
		return nil
	})
}

type file struct {
	disk         *Disk
	path         string // as created
	data, synced []byte
	unsynced     []write
}

type write struct {
	offset int
	data   []byte
}

func overwrite(data []byte, w write) []byte {
	data = append(data, make([]byte, max(w.offset+len(w.data)-len(data), 0))...)
	copy(data[w.offset:], w.data)
	return data
}

func (f *file) Close() error { return nil }

func (f *file) Size() (int64, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return int64(len(f.data)), nil
}

func (f *file) ReadAt(data []byte, offset int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	n := copy(data, f.data[min(int(offset), len(f.data)):])
	if n < len(data) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) WriteAt(data []byte, offset int64) (int, error) {
	return len(data), f.disk.change(Write, f.path, func() error {
		w := write{int(offset), slices.Clone(data)}
		f.data, f.unsynced = overwrite(f.data, w), append(f.unsynced, w)
		return nil
	})
}

// Sync fails as on Linux: the writes stay readable, and no later Sync saves them.
func (f *file) Sync() error {
	err := f.disk.change(Sync, f.path, func() error {
		for _, w := range f.unsynced {
			f.synced = overwrite(f.synced, w)
		}
		f.unsynced = nil
		return nil
	})
	if err != nil {
		f.disk.mu.Lock()
		defer f.disk.mu.Unlock()
		f.unsynced = nil
	}
	return err
}
