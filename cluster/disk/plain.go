//go:build !faults

package disk

func dirAt(path string) Dir { return osDir(path) }
