//go:build !linux

package harness

import "syscall"

// dieWithParent has no counterpart here, so only the test's cleanup ends a child.
func dieWithParent() *syscall.SysProcAttr { return nil }
