// Package guard keeps the writes of a Store of package sqlite safe from other code that opens,
// moves or mounts its files.
//
// SQLite's locks belong to the process, which loses all that it has on a file when
// it closes any descriptor of it. Another process then believes itself alone: it
// removes the log on leaving, or writes at the same time. The driver's OFDLocking is
// no cure, as it is for Linux only, leaves out the -shm file, and must be chosen for
// the whole program. So a [Guard] adds locks that belong to descriptors of its own:
//
//   - Pins on the database and the index tell every SQLite that they are in use.
//   - The turn, a lock on the log, lets one Store at a time change anything.
//   - In a transaction it takes over SQLite's write lock, to keep out other programs.
//
// The BSDs lack the locks for that, so there the pins keep other processes out.
//
// Before and after each turn it checks that the next process would find what was
// written.
package guard

import "errors"

// ErrBusy means that another process is in the way, as SQLITE_BUSY does.
var ErrBusy = errors.New("database is locked")

// ErrAccess says what a user who cannot open the database needs.
var ErrAccess = errors.New("this user must be able to read and write the file, its directory, and any -wal and -shm files")

// New returns the guard of a database, which has no locks yet. The path must have no symbolic links.
func New(path string) *Guard { return &Guard{path: path} }
