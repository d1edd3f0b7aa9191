package harness

import "syscall"

// dieWithParent covers the ends that run no cleanup: a timeout, a panic in
// another goroutine, a kill.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
