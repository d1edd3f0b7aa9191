package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

var (
	buildForTests  = sync.OnceValues(func() (string, error) { return buildBesideTest("") })
	buildForFaults = sync.OnceValues(func() (string, error) { return buildBesideTest("faults") })
)

// buildBesideTest puts the binary beside the test's own, which `go test` removes.
func buildBesideTest(tag string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	return build(filepath.Join(filepath.Dir(self), "bin"+tag), tag)
}

// Binary returns the path of a flotilla binary that is built once for all the
// tests of a package.
func Binary(t T) string {
	t.Helper()
	path, err := buildForTests()
	must(t, err)
	return path
}

// FaultyBinary is Binary, built to follow a fault.Plan.
func FaultyBinary(t T) string {
	t.Helper()
	path, err := buildForFaults()
	must(t, err)
	return path
}

// Build compiles flotilla into dir, with the race detector if the calling
// program has it, and returns the binary's path.
func Build(dir string) (string, error) { return build(dir, "") }

func build(dir, tag string) (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	path := filepath.Join(dir, "flotilla")
	compile := exec.Command("go", "build", "-tags="+tag, "-buildvcs=false", fmt.Sprint("-race=", RaceDetector()), "-o", path, "./cmd/flotilla")
	compile.Dir = root
	if output, err := compile.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building flotilla in %s: %w\n%s", root, err, output)
	}
	return path, dependOnSources(root)
}

// dependOnSources lists the module's folders. `go test` knows nothing of what a
// child process compiled, and would serve a cached pass after the product has
// changed, but it does track the folders that the test itself has read.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}

// RaceDetector reports whether this program, and so the flotilla that it
// builds, runs under the race detector.
func RaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
