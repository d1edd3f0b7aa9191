package nonblock

import (
	"syscall"
	"unsafe"
)

// These calls cannot block, so they do not tell the scheduler. Telling it wakes its
// monitor thread, which then polls, and may hand the processor to another thread.

func read(fd uintptr, buf []byte) (int, error)   { return call(syscall.SYS_READ, fd, buf) }
func write(fd uintptr, data []byte) (int, error) { return call(syscall.SYS_WRITE, fd, data) }

func call(number, fd uintptr, buf []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(number, fd, uintptr(unsafe.Pointer(unsafe.SliceData(buf))), uintptr(len(buf)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
