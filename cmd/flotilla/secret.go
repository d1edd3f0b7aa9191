package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/flotilla-cache/flotilla/internal/secret"
)

type secretCommand struct {
	Files []string `arg:"" name:"file" help:"Files for --password-file or --cluster-secret-file."`
	Quiet bool     `env:"-" help:"Only make the files that are missing."`
}

func (c *secretCommand) Run() error {
	for _, path := range c.Files {
		if _, err := os.Lstat(path); errors.Is(err, os.ErrNotExist) {
			if err := createSecret(path); err != nil {
				return fmt.Errorf("cannot make %s: %w", path, err)
			}
		}
		values, err := secret.Source{Flag: "the secret", File: path}.Read()
		if err != nil {
			return err
		}
		if !c.Quiet {
			fmt.Println(values[0])
		}
	}
	return nil
}

// createSecret makes the file appear whole, and never over one that another process
// has just made.
func createSecret(path string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".secret-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = fmt.Fprintln(draft, rand.Text())
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); !errors.Is(err, os.ErrExist) {
		return cmp.Or(err, syncDirectoryOf(path))
	}
	return nil
}
