// Package sqlite keeps the tasks of package mcptasks in one file, so that they
// survive a restart. It needs no server and no cgo.
//
//	store, err := sqlite.Open(ctx, "tasks.db")
//	...
//	defer store.Close()
//	tasks := mcptasks.New(mcptasks.WithStore(store))
//	...
//	tasks.Shutdown(grace) // before the store is closed
//
// A task that is running when its process stops fails, unless its tool is
// resumable.
//
// Every write is synced to disk before it is reported, and concurrent writes
// share a sync. Processes on one machine may share a file, which must not be on
// a network file system. Each keeps a locked, empty file beside it, by which the
// others know at once if it has died. On the BSDs, whose locks cannot make sharing
// safe, one process at a time has the file.
//
// The file is not protected from those who can read it; for that, use [mcptasks.WithEncryption].
// Each task has a key in the file only so that deleting the task makes stray copies of its data
// unreadable.
//
// Other code in the process may read the file and those beside it. If the file or
// its -wal or -shm file is removed or replaced, the store fails every later write.
package sqlite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

// maxReaders bounds the connections that read, each with a page cache of 2 MB.
const maxReaders = 8

var errClosed = errors.New("the store is closed; close it only after Manager.Shutdown")

// A Store is a [driver.Store] in a SQLite file. Pass it to mcptasks.WithStore.
//
// A write whose context ends while it is being synced returns the context's
// error, and may have been made all the same.
type Store struct {
	readers *statements
	writer  *writer
	holders *holders
	close   func() error
}

// Importing mcptasks here is also what makes one go get of this package enough for a program.
var _ mcptasks.Store = (*Store)(nil)

// Open opens the file at path, whose directory must exist. It creates a missing file, readable by
// this user only, and upgrades one that an older version of this package wrote, after which that
// version cannot use it. It refuses any other file, or one that it cannot write, and leaves it
// untouched. It also refuses a file that is mounted without its directory or has a second hard
// link, since a crash could separate it from its write-ahead log.
//
// The context covers opening only.
func Open(ctx context.Context, path string) (*Store, error) {
	s, err := open(ctx, path)
	if hasCode(err, codeReadOnly) || hasCode(err, codeCannotOpen) {
		err = fmt.Errorf("%w: %w", guard.ErrAccess, err)
	}
	if !guard.ProcessesShare && isBusy(err) {
		err = fmt.Errorf("%w: %w", errNotShared, err)
	}
	if err != nil {
		return nil, fmt.Errorf("sqlite: open %q: %w", path, err)
	}
	return s, nil
}

func open(ctx context.Context, path string) (*Store, error) {
	path, err := ensureFile(path)
	if err != nil {
		return nil, err
	}
	if err := guard.CheckPlace(path); err != nil {
		return nil, err
	}
	if err := checkWritable(ctx, path); err != nil {
		return nil, err
	}
	version, err := inspect(ctx, path)
	if err != nil {
		return nil, err
	}
	if version == 0 { // somebody else may have made the blank file
		if err := os.Chmod(path, private); err != nil {
			return nil, err
		}
	}
	if err := ensureLog(ctx, path, version); err != nil {
		return nil, err
	}

	conn, err := openWriteConn(ctx, path, version)
	if err != nil {
		return nil, err
	}
	reads, err := connect(path, readOptions)
	if err != nil {
		return nil, errors.Join(err, conn.close())
	}
	reads.SetMaxOpenConns(maxReaders)
	reads.SetMaxIdleConns(maxReaders)

	s := &Store{readers: &statements{db: reads}, writer: startWriter(conn)}
	s.holders = joinHolders(ctx, path, s.readers)
	s.close = sync.OnceValue(func() error {
		s.writer.stop()
		s.holders.leave()
		return errors.Join(reads.Close(), conn.close())
	})
	return s, nil
}

// Close waits for the writes being synced, fails the others, and releases the
// file. Shut the manager down first, so that it can hand its tasks over: any
// that it still runs are left until their leases lapse.
func (s *Store) Close() error { return wrap("close", s.close()) }

// Durable implements [driver.Store].
func (*Store) Durable() bool { return true }

// Now implements [driver.Store].
func (*Store) Now(context.Context) (time.Time, error) { return now(), nil }

// Dispatch implements [driver.Store]. There is no job queue.
func (*Store) Dispatch(context.Context, driver.Worker) error { return errors.ErrUnsupported }

// wrap says where an error of the database came from.
func wrap(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlite: %s: %w", operation, err)
}
