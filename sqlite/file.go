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

	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

const (
	// private is the mode of a new file. SQLite gives its side files the same.
	private fs.FileMode = 0o600

	// No connection has temporary files, which Erase could not reach.
	readOptions = "mode=rw&_query_only=1&_busy_timeout=10000&_pragma=temp_store(MEMORY)"
	// The writer has no busy timeout; see whileLocked. On macOS only fullfsync
	// reaches the disk. The size limit shrinks the log after a large result.
	// The upgrade relies on secure_delete, which zeroes whatever is freed.
	writeOptions = "mode=rw&_synchronous=FULL&_pragma=fullfsync(1)&_pragma=wal_autocheckpoint(0)" +
		"&_pragma=cache_size(" + writerCache + ")&_pragma=temp_store(MEMORY)&_pragma=journal_size_limit(16777216)" +
		"&_pragma=secure_delete(1)"
	// writerCache is 4 MiB, as SQLite spells it.
	writerCache = "-4096"
)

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
			return guard.ErrAccess
		}
		return err
	})
}

// inspect returns the version of a file's format, and changes nothing.
func inspect(ctx context.Context, path string) (int, error) {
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
		return 0, err
	}
	defer db.Close()
	return readFormat(ctx, &statements{db: db})
}

// ensureLog switches a file to a write-ahead log, which cannot be done once it is pinned.
func ensureLog(ctx context.Context, path string, version int) error {
	if info, err := os.Stat(path + "-wal"); err == nil && info.Size() > 0 && version > 0 {
		return nil // Closing the connection would fold this log into the file, unguarded.
	}
	db, err := connect(path, writeOptions)
	if err != nil {
		return err
	}
	defer db.Close()
	return whileLocked(ctx, lockTimeout, func() error { return useLog(ctx, &statements{db: db}) })
}

func useLog(ctx context.Context, db *statements) error {
	var mode string
	err := db.one(ctx, []any{&mode}, "PRAGMA journal_mode = WAL")
	if err == nil && mode != "wal" {
		return errors.New("the file system does not support a write-ahead log")
	}
	return err
}
