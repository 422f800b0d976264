//go:build unix

package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// A guard keeps a Store's writes safe from other code that opens its files.
//
// SQLite's locks belong to the process, which loses all that it has on a file when
// it closes any descriptor of it. Another process then believes itself alone: it
// removes the log on leaving, or writes at the same time. The driver's OFDLocking is
// no cure, as it is for Linux only, leaves out the -shm file, and must be chosen for
// the whole program. So the guard adds locks that belong to descriptors of its own:
//
//   - Pins on the database and the index tell every SQLite that they are in use.
//   - The turn, a lock on the log, lets one Store at a time change anything.
//   - In a transaction it takes over SQLite's write lock, to keep out other programs.
//
// The BSDs lack the locks for that, so there the pins keep other processes out.
//
// Before and after each turn it checks that the next process would find what was
// written. It is used by one goroutine at a time.
type guard struct {
	path string
	// The log is the -wal file, and the index is the -shm file.
	database, log, index *heldFile
	// displaced is why the Store writes no more, or nil.
	displaced error
}

// pinDatabase keeps the log and the index from being removed, so it comes before
// the connection that opens them. It also keeps the file from being switched to a log.
func (g *guard) pinDatabase() (err error) {
	if g.database == nil {
		if g.database, err = borrow(g.path, os.O_RDONLY); err != nil {
			return err
		}
	}
	return lockError(g.lockDatabase())
}

// pinIndex comes after a connection's first read, which must be free to rebuild an
// index that a crash has left.
func (g *guard) pinIndex() (err error) {
	if g.log == nil {
		if g.log, err = hold(g.path+"-wal", os.O_RDONLY); err != nil {
			return err
		}
	}
	if g.index == nil {
		if g.index, err = borrow(g.path+"-shm", os.O_RDWR); errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%w: %w", errAccess, err)
		} else if err != nil {
			return err
		}
	}
	return lockError(g.lockIndex())
}

// inTurn runs work that changes the file without begin, such as a checkpoint. Like
// begin, it returns errBusy rather than wait.
func (g *guard) inTurn(work func() error) error {
	if err := g.takeTurn(); err != nil {
		return err
	}
	return g.endTurn(work())
}

// begin starts a transaction. If it succeeds, end must follow the commit or rollback.
func (g *guard) begin(tx *transaction) error {
	if err := g.takeTurn(); err != nil {
		return err
	}
	before, err := readIndexHeader(g.index.File)
	if err == nil {
		err = tx.run("BEGIN IMMEDIATE")
	}
	if err != nil {
		return g.endTurn(err)
	}
	if err := g.secureWriteLock(before); err != nil {
		_ = tx.run("ROLLBACK") // Nothing has been written.
		return g.end(err)
	}
	return nil
}

// secureWriteLock returns errBusy if another program got to write before the lock
// was safe, since the transaction would then start from an old state.
func (g *guard) secureWriteLock(before indexHeader) error {
	if err := lockError(g.takeOverWriteLock()); err != nil {
		return err
	}
	after, err := readIndexHeader(g.index.File)
	if err == nil && after != before {
		return errBusy
	}
	return err
}

// end is given the transaction's error, and returns the one to report.
func (g *guard) end(err error) error {
	g.releaseWriteLock()
	return g.endTurn(err)
}

func (g *guard) takeTurn() error {
	if g.displaced != nil {
		return g.displaced
	}
	if err := lockError(lockAlone(g.log.File)); err != nil { // SQLite itself never locks the log.
		return err
	}
	err := g.stopIfDisplaced()
	if err != nil {
		unlock(g.log.File)
	}
	return err
}

func (g *guard) endTurn(err error) error {
	defer unlock(g.log.File)
	if displaced := g.stopIfDisplaced(); displaced != nil {
		return displaced
	}
	return err
}

// close lets go of the files around closeConnections.
//
// The last connection to close folds its log into the database, and removes whatever
// file has the log's name. The pins stay on to prevent that if another Store has the
// turn, or if the files are no longer ours.
func (g *guard) close(closeConnections func() error) error {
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
		return errBusy
	}
	return fmt.Errorf("the file system refuses a lock without which tasks could be lost: %w", err)
}
