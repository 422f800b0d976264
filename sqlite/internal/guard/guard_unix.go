//go:build unix

package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// A Guard watches over one database for one Store. It is used by one goroutine at a time.
type Guard struct {
	path string
	// The log is the -wal file, and the index is the -shm file.
	database, log, index *heldFile
	// displaced is why the Store writes no more, or nil.
	displaced error
}

// PinDatabase keeps the log and the index from being removed, so it comes before
// the connection that opens them. It also keeps the file from being switched to a log.
func (g *Guard) PinDatabase() (err error) {
	if g.database == nil {
		if g.database, err = borrow(g.path, os.O_RDONLY); err != nil {
			return err
		}
	}
	return lockError(g.lockDatabase())
}

// PinIndex comes after a connection's first read, which must be free to rebuild an
// index that a crash has left.
func (g *Guard) PinIndex() (err error) {
	if g.log == nil {
		if g.log, err = hold(g.path+"-wal", os.O_RDONLY); err != nil {
			return err
		}
	}
	if g.index == nil {
		if g.index, err = borrow(g.path+"-shm", os.O_RDWR); errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%w: %w", ErrAccess, err)
		} else if err != nil {
			return err
		}
	}
	return lockError(g.lockIndex())
}

// InTurn runs work that changes the file without Begin, such as a checkpoint. Like
// Begin, it returns ErrBusy rather than wait.
func (g *Guard) InTurn(work func() error) error {
	if err := g.takeTurn(); err != nil {
		return err
	}
	return g.endTurn(work())
}

// Begin starts a transaction on the connection behind run. If it succeeds, End must follow the commit or rollback.
func (g *Guard) Begin(run func(statement string) error) error {
	if err := g.takeTurn(); err != nil {
		return err
	}
	before, err := readIndexHeader(g.index.File)
	if err == nil {
		err = run("BEGIN IMMEDIATE")
	}
	if err != nil {
		return g.endTurn(err)
	}
	if err := g.secureWriteLock(before); err != nil {
		_ = run("ROLLBACK") // Nothing has been written.
		return g.End(err)
	}
	return nil
}

// secureWriteLock returns ErrBusy if another program got to write before the lock
// was safe, since the transaction would then start from an old state.
func (g *Guard) secureWriteLock(before indexHeader) error {
	if err := lockError(g.takeOverWriteLock()); err != nil {
		return err
	}
	after, err := readIndexHeader(g.index.File)
	if err == nil && after != before {
		return ErrBusy
	}
	return err
}

// End is given the transaction's error, and returns the one to report.
func (g *Guard) End(err error) error {
	g.releaseWriteLock()
	return g.endTurn(err)
}

func (g *Guard) takeTurn() error {
	if g.displaced != nil {
		return g.displaced
	}
	if err := lockError(LockAlone(g.log.File)); err != nil { // SQLite itself never locks the log.
		return err
	}
	err := g.stopIfDisplaced()
	if err != nil {
		unlock(g.log.File)
	}
	return err
}

func (g *Guard) endTurn(err error) error {
	defer unlock(g.log.File)
	if displaced := g.stopIfDisplaced(); displaced != nil {
		return displaced
	}
	return err
}

// Close lets go of the files around closeConnections.
//
// The last connection to close folds its log into the database, and removes whatever
// file has the log's name. The pins stay on to prevent that if another Store has the
// turn, or if the files are no longer ours.
func (g *Guard) Close(closeConnections func() error) error {
	if g.index == nil || g.takeTurn() == nil {
		g.unpin()
	}
	err := closeConnections()
	g.unpin()
	giveBack(g.path, g.database, g.index)
	if g.log != nil {
		unlock(g.log.File)
		err = errors.Join(err, g.log.Close())
	}
	return errors.Join(g.displaced, err)
}

// lockError tells a lock that is taken from one that the system cannot give.
func lockError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.EACCES), errors.Is(err, syscall.EINTR):
		return ErrBusy
	}
	return fmt.Errorf("the file system refuses a lock without which tasks could be lost: %w", err)
}
