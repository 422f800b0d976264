package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

const (
	// private is the mode of a new file. SQLite gives its side files the same.
	private fs.FileMode = 0o600

	readOptions = "mode=rw&_query_only=1&_busy_timeout=10000"
	// The writer has no busy timeout; see whileLocked. On macOS only fullfsync
	// reaches the disk. The size limit shrinks the log after a large result.
	// Erase relies on every write having zeroed what it freed.
	writeOptions = "mode=rw&_txlock=immediate&_synchronous=FULL&_pragma=fullfsync(1)&_pragma=wal_autocheckpoint(0)" +
		"&_pragma=cache_size(-16384)&_pragma=temp_store(MEMORY)&_pragma=journal_size_limit(16777216)" +
		"&_pragma=secure_delete(1)"
)

var errAccess = errors.New("this user must be able to read and write the file, its directory, and any -wal and -shm files")

var errNotShared = errors.New("another process is using the file, and this system lacks the locks " +
	"with which two could share it without losing tasks: stop the other first")

// creating keeps this process from opening a file that it is still creating,
// since closing any descriptor of a file drops all the process's locks on it.
var creating sync.Mutex

// ensureFile creates a file if there is none, and returns its real path.
func ensureFile(path string) (string, error) {
	if path == "" || path == ":memory:" {
		return "", errors.New("a file path is needed; without a file, use mcptasks.NewMemoryStore")
	}
	creating.Lock()
	defer creating.Unlock()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, private)
	if err == nil {
		err = f.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", errors.New("not a regular file")
	}
	if info.Size() == 1 { // SQLite would take it for empty
		return "", errForeign
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func connect(path, options string) (*sql.DB, error) {
	// A Windows path needs the leading slash too.
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}
	return sql.Open("sqlite", uri.String())
}

// checkWritable refuses a file that SQLite would silently open for reading only.
// It reads nothing, since that would leave side files as read-only as the file.
func checkWritable(ctx context.Context, path string) error {
	db, err := connect(path, "mode=rw")
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(driver any) error {
		readOnly, err := driver.(interface{ IsReadOnly(string) (bool, error) }).IsReadOnly("main")
		if readOnly {
			return errAccess
		}
		return err
	})
}

// inspect returns a file's format, and changes nothing.
func inspect(ctx context.Context, path string) (format, error) {
	// On closing, a connection that could write folds a log that it found into
	// the file, and one that could not leaves behind a log that it made. Only an
	// immutable one reads past a journal without rolling it back.
	options := readOptions
	if _, err := os.Stat(path + "-wal"); err == nil {
		options = strings.Replace(options, "mode=rw", "mode=ro", 1)
	} else if _, err := os.Stat(path + "-journal"); err == nil {
		options = "immutable=1"
	}
	db, err := connect(path, options)
	if err != nil {
		return format{}, err
	}
	defer db.Close()
	return readFormat(ctx, db)
}

// ensureLog switches a file to a write-ahead log, which cannot be done once it is pinned.
func ensureLog(ctx context.Context, path string, found format) error {
	if info, err := os.Stat(path + "-wal"); err == nil && info.Size() > 0 && found.version > 0 {
		return nil // Closing the connection would fold this log into the file, unguarded.
	}
	db, err := connect(path, writeOptions)
	if err != nil {
		return err
	}
	defer db.Close()
	return whileLocked(ctx, func() error { return useLog(ctx, db) })
}

func useLog(ctx context.Context, db rowQuerier) error {
	var mode string
	err := db.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode)
	if err == nil && mode != "wal" {
		return errors.New("the file system does not support a write-ahead log")
	}
	return err
}

// writeConn returns a connection to a file that it has guarded and made ready for use.
func writeConn(ctx context.Context, db *sql.DB, g *guard, found format) (conn *sql.Conn, err error) {
	err = whileLocked(ctx, func() error {
		if err := g.pinDatabase(); err != nil {
			return err
		}
		if conn, err = db.Conn(ctx); err != nil {
			return err
		}
		err = useLog(ctx, conn)
		if err == nil {
			err = g.pinIndex()
		}
		if err == nil && found.outdated() {
			err = g.inTurn(func() error { return migrate(ctx, conn) })
		}
		if err == nil {
			err = tryLock(ctx, conn)
		}
		if err != nil {
			conn.Close()
		}
		return err
	})
	return conn, err
}

// closeFile closes the write connection, which must be the Store's last.
func closeFile(db *sql.DB, conn *sql.Conn, g *guard) error {
	// SQLite folds the log on closing, but the pins are off by then, so do it first.
	// A log that cannot be folded now loses nothing.
	_ = g.inTurn(func() error {
		_, err := conn.ExecContext(context.Background(), "PRAGMA wal_checkpoint(TRUNCATE)")
		return err
	})
	return g.close(func() error { return errors.Join(conn.Close(), db.Close()) })
}

// tryLock finds out now, and not at the first task, whether the side files can
// be written. If another process is in the way, they can.
func tryLock(ctx context.Context, conn *sql.Conn) error {
	_, err := conn.ExecContext(ctx, "BEGIN IMMEDIATE; ROLLBACK")
	if hasCode(err, codeBusy) {
		return nil
	}
	return err
}
