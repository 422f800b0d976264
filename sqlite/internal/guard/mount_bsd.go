//go:build unix && !linux

package guard

import (
	"path/filepath"
	"syscall"
)

// isMountPoint compares devices, since on these systems every mount has its own,
// even one of FreeBSD's nullfs.
func isMountPoint(path string) (bool, error) {
	var file, dir syscall.Stat_t
	if err := syscall.Stat(path, &file); err != nil {
		return false, err
	}
	if err := syscall.Stat(filepath.Dir(path), &dir); err != nil {
		return false, err
	}
	return file.Dev != dir.Dev, nil
}
