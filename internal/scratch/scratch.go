// Package scratch makes files that nothing can leave behind.
package scratch

import (
	"errors"
	"fmt"
	"os"
)

// File returns a file without a name on the disk of dir, or of the system's
// temporary directory if dir is empty. Its space is freed when it is closed or the
// process ends.
func File(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "flotilla-scratch-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a temporary file: %w", err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
