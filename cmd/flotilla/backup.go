package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/mattn/go-isatty"

	"github.com/flotilla-cache/flotilla/cluster/disk"
	"github.com/flotilla-cache/flotilla/cmd/flotilla/migrate"
)

// datedName is the layout of a backup's name in a directory. Names sort by age.
const datedName = "flotilla-20060102-150405.000.rdb"

type backupCommand struct {
	File   string `arg:"" help:"The file to write, a directory to put a dated file in, or - for standard output."`
	Target target `embed:""`
	Keep   int    `placeholder:"N" help:"With a directory: afterwards, remove all but its newest N backups."`
}

func (c *backupCommand) Help() string {
	return "The file has all shards as they were at one moment, and Redis loads it too. " +
		"An earlier file of the same name is replaced only once the new one is whole and checked."
}

func (c *backupCommand) Run(ctx context.Context) error {
	info, _ := os.Stat(c.File) // What is wrong with the path shows when it is opened.
	isDirectory := c.File != "-" && info != nil && info.IsDir()
	switch {
	case c.Keep < 0:
		return errors.New("--keep must be at least 1")
	case !isDirectory && (c.Keep > 0 || strings.HasSuffix(c.File, "/")):
		return fmt.Errorf("%s is not a directory", c.File)
	case c.File == "-" && isatty.IsTerminal(os.Stdout.Fd()):
		return errors.New("standard output is a terminal: redirect it, or name a file")
	case c.File == "-":
		return c.write(ctx, os.Stdout, "standard output", func() error { return nil })
	case isDirectory:
		if err := c.replace(ctx, filepath.Join(c.File, time.Now().UTC().Format(datedName))); err != nil {
			return err
		}
		return c.prune()
	case info != nil && !info.Mode().IsRegular():
		pipe, err := os.OpenFile(c.File, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer pipe.Close()
		return c.write(ctx, pipe, c.File, pipe.Close)
	default:
		return c.replace(ctx, c.File)
	}
}

func (c *backupCommand) replace(ctx context.Context, path string) error {
	if linked, err := filepath.EvalSymlinks(path); err == nil {
		path = linked
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", path, failure.Err)
	} else if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // it only tidies up after another error
	return c.write(ctx, file, path, func() error {
		if err := file.CloseAtomicallyReplace(); err != nil {
			return err
		}
		return syncDirectoryOf(path)
	})
}

func syncDirectoryOf(path string) error {
	directory, err := disk.OpenDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	return directory.Sync()
}

func (c *backupCommand) write(ctx context.Context, out io.Writer, name string, finish func() error) error {
	client, err := c.Target.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	began, progress := time.Now(), migrate.NewProgress(os.Stderr)
	summary, err := migrate.Backup(ctx, client, out, progress)
	progress.Close()
	switch failure, isFile := errors.AsType[*os.PathError](err); {
	case isFile:
		return fmt.Errorf("cannot write %s: %w", name, failure.Err)
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	case err != nil:
		return c.Target.explain(err)
	}
	if err := finish(); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Wrote %s to %s in %s.\n", describeContents(summary), name, elapsed(began))
	return nil
}

// prune removes only files that are named as this command names them.
func (c *backupCommand) prune() error {
	if c.Keep == 0 {
		return nil
	}
	entries, err := os.ReadDir(c.File)
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool {
		_, err := time.Parse(datedName, entry.Name())
		return err != nil
	})
	for _, old := range entries[:max(len(entries)-c.Keep, 0)] {
		err = errors.Join(err, os.Remove(filepath.Join(c.File, old.Name())))
	}
	return err
}
