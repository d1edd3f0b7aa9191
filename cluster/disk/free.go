package disk

import "syscall"

// FreeBytes returns how much more a user may write to the disk that holds path.
func FreeBytes(path string) (int64, error) {
	var fs syscall.Statfs_t
	err := syscall.Statfs(path, &fs)
	return int64(fs.Bavail * uint64(fs.Bsize)), err
}
