//go:build !linux

package nonblock

import "syscall"

func read(fd uintptr, buf []byte) (int, error)   { return syscall.Read(int(fd), buf) }
func write(fd uintptr, data []byte) (int, error) { return syscall.Write(int(fd), data) }
