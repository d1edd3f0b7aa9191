// Package textfile reads small files that people write, with any editor.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file's text, decoded as its byte order mark says if it has one.
func Read(path string, maxBytes int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if int64(len(text)) > maxBytes {
		return "", fmt.Errorf("%s is larger than %d KiB", path, maxBytes>>10)
	}
	return string(text), err
}
