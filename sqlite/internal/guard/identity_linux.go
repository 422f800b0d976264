package guard

import "golang.org/x/sys/unix"

// identify avoids asking for the file's times. Linux answers that by stamping the
// next write more finely, which gives every commit more to sync.
func identify(path string) (identity, error) {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO, &stat) != nil {
		return identifyByStat(path) // An old kernel or a sandbox may lack statx.
	}
	return identity{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}, nil
}
