package secret

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"time"
)

// pollInterval is how often files are read. Reading, unlike notification, also
// sees a swapped symbolic link and works on every file system.
const pollInterval = 250 * time.Millisecond

type file struct{ flag, path string }

// Follower keeps something in step with some files. The zero value does nothing.
type Follower struct {
	files []file
	use   func(texts []string) error

	// seen is what the last poll found, and settled what was last acted on.
	seen, settled []string
	// changed says that two polls have differed.
	changed bool
}

// Run follows the files until ctx ends. Content counts once two polls agree on
// it, so that a half-written file is not taken for the new one. Content that
// cannot be used is logged, and changes nothing.
func (f Follower) Run(ctx context.Context, log *slog.Logger) {
	// A pipe, as from a shell's <(command), can be read only once.
	if f.files == nil || slices.ContainsFunc(f.files, isStream) {
		return
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		f.poll(log)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func isStream(f file) bool {
	info, err := os.Stat(f.path)
	return err == nil && !info.Mode().IsRegular()
}

func (f *Follower) poll(log *slog.Logger) {
	texts, err := f.read()
	if err != nil {
		texts = append(make([]string, len(f.files)), err.Error()) // unlike any content
	}
	steady := slices.Equal(texts, f.seen)
	f.changed = f.changed || f.seen != nil && !steady
	if f.seen = texts; !steady || slices.Equal(texts, f.settled) {
		return
	}
	// The first content is used too, in case it changed since the node read it.
	if f.settled = texts; err == nil {
		err = f.use(texts)
	}
	if err != nil {
		log.Warn("cannot reload a file, so its earlier content stays in use", "error", err)
	} else if f.changed {
		log.Info("reloaded " + f.files[0].flag)
	}
}

func (f *Follower) read() ([]string, error) {
	texts := make([]string, len(f.files))
	for i, file := range f.files {
		var err error
		if texts[i], err = readFile(file.flag, file.path); err != nil {
			return nil, err
		}
	}
	return texts, nil
}
