//go:build unix

package guard

import (
	"os"
	"syscall"
)

// A lock of flock belongs to the open file. One of fcntl belongs to the process,
// whose other Stores would not see it, and would drop it by looking.

// LockAlone takes a lock that nobody else may have. It does not wait, and lasts until f is closed.
func LockAlone(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

// LockShared is like LockAlone, but others may take the same.
func LockShared(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) }

func unlock(f *os.File) { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) }

// lockRange takes or releases a lock of fcntl, whose command says who owns it.
func lockRange(f *os.File, command int, kind int16, start, length int64) error {
	return syscall.FcntlFlock(f.Fd(), command, &syscall.Flock_t{Type: kind, Start: start, Len: length})
}
