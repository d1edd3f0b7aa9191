// Package redisconf reads the syntax of redis.conf. What a directive means is
// up to the caller.
package redisconf

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/textfile"
)

const (
	maxFileBytes = 16 << 20
	maxFiles     = 1000
)

// Directive is one line that sets something.
type Directive struct {
	Name string // in lower case
	Args []string
	// Place is the file and line, for messages. Args may be secret.
	Place string
}

// Errorf returns an error that says where the directive is.
func (d Directive) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %.40s: %w", d.Place, d.Name, fmt.Errorf(format, args...))
}

// Read returns a file's directives in order, with those of each included file
// in place of its include.
func Read(path string) ([]Directive, error) {
	var r reader
	err := r.read(path)
	return r.directives, err
}

type reader struct {
	directives []Directive
	open       []string // the files that include the current one
	files      int
}

func (r *reader) read(path string) error {
	if slices.Contains(r.open, path) {
		return fmt.Errorf("%s includes itself", path)
	}
	if r.files++; r.files > maxFiles {
		return fmt.Errorf("more than %d files are included", maxFiles)
	}
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return err
	}
	r.open = append(r.open, path)
	defer func() { r.open = r.open[:len(r.open)-1] }()
	for i, line := range strings.Split(text, "\n") {
		if err := r.readLine(strings.TrimSpace(line), fmt.Sprint(path, ":", i+1)); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readLine(line, place string) error {
	if line == "" || line[0] == '#' {
		return nil
	}
	words, balanced := resp.SplitWords([]byte(line), nil)
	if !balanced {
		return fmt.Errorf("%s: unbalanced quotes", place)
	}
	d := Directive{Name: strings.ToLower(string(words[0])), Place: place}
	for _, word := range words[1:] {
		d.Args = append(d.Args, string(word))
	}
	if d.Name == "include" {
		return r.include(d)
	}
	r.directives = append(r.directives, d)
	return nil
}

// include finds a relative path from the working directory, as Redis does.
func (r *reader) include(d Directive) (err error) {
	if len(d.Args) != 1 {
		return d.Errorf("takes one path")
	}
	paths := d.Args
	if strings.ContainsAny(paths[0], "*?[") {
		if paths, err = filepath.Glob(paths[0]); err != nil {
			return d.Errorf("%w", err)
		}
	}
	for _, path := range paths {
		if err := r.read(path); err != nil {
			return d.Errorf("%w", err)
		}
	}
	return nil
}
