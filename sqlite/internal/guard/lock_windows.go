package guard

import (
	"os"

	"golang.org/x/sys/windows"
)

// LockAlone takes a lock that nobody else may have. It does not wait, and lasts until f is closed.
func LockAlone(f *os.File) error { return lockByte(f, windows.LOCKFILE_EXCLUSIVE_LOCK) }

// LockShared is like LockAlone, but others may take the same.
func LockShared(f *os.File) error { return lockByte(f, 0) }

// lockByte takes one far past the end, so that a backup can still read the file.
func lockByte(f *os.File, flags uint32) error {
	return windows.LockFileEx(windows.Handle(f.Fd()), flags|windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
		&windows.Overlapped{Offset: 1 << 30})
}
