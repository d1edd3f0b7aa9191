//go:build !linux

package arena

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func (*region) advise() {}

// release maps the page afresh, which frees it at once on macOS, where madvise does not.
func release(page unsafe.Pointer) error {
	_, err := unix.MmapPtr(-1, 0, page, pageSize, protection, mapping|unix.MAP_FIXED)
	return err
}
