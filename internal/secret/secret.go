// Package secret reads passwords, cluster secrets and certificates, and follows
// their files as they change. No error or log line of it holds a secret.
package secret

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"
)

// maxFileBytes is far above any secret or bundle of certificates.
const maxFileBytes = 4 << 20

// Source is a secret that is given as a value, or in a file, or not at all.
type Source struct {
	// Flag names the value's flag, such as "--password". The file's is that with "-file".
	Flag        string
	Value, File string
}

// Read returns the secret's values, of which there is one on each line. Blank
// lines, and spaces around a value, do not count.
func (s Source) Read() ([]string, error) {
	switch {
	case s.Value != "" && s.File != "":
		return nil, fmt.Errorf("give %s or %s-file, not both", s.Flag, s.Flag)
	case s.Value != "":
		return values(s.Flag, s.Value)
	case s.File != "":
		text, err := readFile(s.Flag+"-file", s.File)
		if err != nil {
			return nil, err
		}
		return s.parseFile(text)
	}
	return nil, nil
}

func (s Source) parseFile(text string) ([]string, error) {
	what := s.Flag + "-file " + s.File
	// Random bytes would be cut at each line break among them, into short secrets.
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return nil, fmt.Errorf("%s is not UTF-8 text: save it as such, or encode random bytes in hex or base64", what)
	}
	return values(what, strings.TrimPrefix(text, "\ufeff"))
}

func values(what, text string) (list []string, err error) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			list = append(list, line)
		}
	}
	if list == nil {
		return nil, fmt.Errorf("%s is empty", what)
	}
	return list, nil
}

// Follow returns what passes the file's values to use, whenever they change.
func (s Source) Follow(use func(values []string) error) Follower {
	if s.File == "" {
		return Follower{}
	}
	return Follower{files: []file{{s.Flag + "-file", s.File}}, use: func(texts []string) error {
		list, err := s.parseFile(texts[0])
		if err != nil {
			return err
		}
		return use(list)
	}}
}

func readFile(flag, path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(text) > maxFileBytes {
		err = errors.New(path + " is too large to be the right file")
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	return string(text), nil
}
