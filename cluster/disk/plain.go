//go:build !faults

package disk

func dirAt(path string) Dir { return osDir(path) }

// BeforeCommit is where the fault tests break a file that a library writes.
func BeforeCommit(string, bool) error { return nil }
