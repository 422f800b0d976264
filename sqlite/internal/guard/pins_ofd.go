//go:build linux || darwin

package guard

import (
	"runtime"
	"syscall"
)

// ProcessesShare reports whether several processes may have a database open.
//
// These systems can lock a range for an open file description (OFD). Such a lock
// survives the closing of other descriptors, and it conflicts with SQLite's locks
// in every process, including this one.
const ProcessesShare = true

// SQLite locks these bytes of the index for the writer, and for all who use the index.
const writeLockByte, inUseByte = 120, 128

func lockOFD(f *heldFile, kind int16, start, length int64) error {
	command := 37 // This is F_OFD_SETLK, which x/sys/unix does not name for macOS.
	if runtime.GOOS == "darwin" || runtime.GOOS == "ios" {
		command = 90
	}
	return lockRange(f.File, command, kind, start, length)
}

func (g *Guard) lockDatabase() error {
	return lockOFD(g.database, syscall.F_RDLCK, sharedFirst, sharedSize)
}

func (g *Guard) lockIndex() error { return lockOFD(g.index, syscall.F_RDLCK, inUseByte, 1) }

func (g *Guard) unpin() {
	if g.index != nil {
		_ = lockOFD(g.index, syscall.F_UNLCK, inUseByte, 1)
	}
	if g.database != nil {
		_ = lockOFD(g.database, syscall.F_UNLCK, sharedFirst, sharedSize)
	}
}

// takeOverWriteLock swaps the process's write lock, which the caller's connection
// has just taken, for one that cannot be lost. SQLite does not look at its lock
// again, and keeps this process's other connections out by itself.
func (g *Guard) takeOverWriteLock() error {
	if err := lockRange(g.index.File, syscall.F_SETLK, syscall.F_UNLCK, writeLockByte, 1); err != nil {
		return err
	}
	return lockOFD(g.index, syscall.F_WRLCK, writeLockByte, 1)
}

func (g *Guard) releaseWriteLock() { _ = lockOFD(g.index, syscall.F_UNLCK, writeLockByte, 1) }
