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
	"time"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

// A Store is a [driver.Store] in a SQLite file. Pass it to mcptasks.WithStore.
//
// A write whose context ends while it is being synced returns the context's
// error, and may have been made all the same.
type Store struct {
	*database
	// Each part has one job and one file, and schema.sql has their tables.
	finder
	inserter
	editor
	deleter
	leases
	journals
	outputs
	places
	watcher
	counters
	processes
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
	db, err := openDatabase(ctx, path)
	if hasCode(err, codeReadOnly) || hasCode(err, codeCannotOpen) {
		err = fmt.Errorf("%w: %w", guard.ErrAccess, err)
	}
	if !guard.ProcessesShare && isBusy(err) {
		err = fmt.Errorf("%w: %w", errNotShared, err)
	}
	if err != nil {
		return nil, fmt.Errorf("sqlite: open %q: %w", path, err)
	}
	return &Store{
		database: db, finder: finder{db}, inserter: inserter{db}, editor: editor{db}, deleter: deleter{db},
		leases: leases{db}, journals: journals{db}, outputs: outputs{db}, places: places{db},
		watcher: watcher{db}, counters: counters{db}, processes: processes{db},
	}, nil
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
