// Package process tells what the system has given to this process.
package process

import (
	"syscall"
	"time"
)

// CPU returns the time that the process has run for, and the system for it.
func CPU() (user, system time.Duration) {
	used := usage()
	return time.Duration(used.Utime.Nano()), time.Duration(used.Stime.Nano())
}

func usage() (used syscall.Rusage) {
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // fails only for bad arguments
	return used
}
