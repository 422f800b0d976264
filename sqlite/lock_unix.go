//go:build unix

package sqlite

import (
	"os"
	"syscall"
)

// A lock of flock belongs to the open file. One of fcntl belongs to the process,
// whose other Stores would not see it, and would drop it by looking.

// lockAlone and lockShared do not wait, and last until f is closed.
func lockAlone(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

func lockShared(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) }

func unlock(f *os.File) { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) }

// lockRange takes or releases a lock of fcntl, whose command says who owns it.
func lockRange(f *os.File, command int, kind int16, start, length int64) error {
	return syscall.FcntlFlock(f.Fd(), command, &syscall.Flock_t{Type: kind, Start: start, Len: length})
}
