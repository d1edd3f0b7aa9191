//go:build !linux

package socket

import "syscall"

const corkOption = syscall.TCP_NOPUSH
