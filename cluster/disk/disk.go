// Package disk is the seam between stored data and the file system, narrow
// enough for tests to put faults and power loss behind it.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Dir is a flat directory. A change of names is durable only after Sync.
type Dir interface {
	// Path returns the name by which messages refer to a file.
	Path(name string) string
	List() ([]string, error)
	// Create opens an empty file, replacing any of that name.
	Create(name string) (File, error)
	Open(name string) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	Sync() error
}

// File is an open file, which outlives its name. Writes are durable only after Sync.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Sync() error
}

// OpenDir returns the directory at path, durably creating it and its parents if need be.
func OpenDir(path string) (Dir, error) {
	_, err := os.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return dirAt(path), err
	}
	parent, err := OpenDir(filepath.Dir(filepath.Clean(path)))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	return dirAt(path), parent.Sync()
}

type osDir string

func (d osDir) Path(name string) string      { return filepath.Join(string(d), name) }
func (d osDir) Rename(from, to string) error { return os.Rename(d.Path(from), d.Path(to)) }
func (d osDir) Remove(name string) error     { return os.Remove(d.Path(name)) }

func (d osDir) Create(name string) (File, error) { return d.open(name, os.O_CREATE|os.O_TRUNC) }
func (d osDir) Open(name string) (File, error)   { return d.open(name, 0) }

func (d osDir) open(name string, flags int) (File, error) {
	file, err := os.OpenFile(d.Path(name), os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (d osDir) List() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (d osDir) Sync() error {
	dir, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
