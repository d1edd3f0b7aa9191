package arena

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func (r *region) advise() {
	advice := unix.MADV_NOHUGEPAGE
	if r.huge {
		advice = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(unsafe.Slice((*byte)(r.base), regionSize), advice) // fails on a kernel without huge pages
}

func release(page unsafe.Pointer) error {
	return unix.Madvise(unsafe.Slice((*byte)(page), pageSize), unix.MADV_DONTNEED)
}
