package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

const (
	codeBusy         = sqlite3.SQLITE_BUSY
	codeCannotOpen   = sqlite3.SQLITE_CANTOPEN
	codeConstraint   = sqlite3.SQLITE_CONSTRAINT
	codeFull         = sqlite3.SQLITE_FULL
	codeIO           = sqlite3.SQLITE_IOERR // also a quota that is used up
	codeNotADatabase = sqlite3.SQLITE_NOTADB
	codeReadOnly     = sqlite3.SQLITE_READONLY

	lockRetry   = time.Millisecond
	lockTimeout = 10 * time.Second
)

// hasCode reports whether err is SQLite's, with a given primary result code.
func hasCode(err error, code int) bool {
	var e *sqlite.Error
	return errors.As(err, &e) && e.Code()&0xff == code
}

func isBusy(err error) bool { return hasCode(err, codeBusy) || errors.Is(err, guard.ErrBusy) }

// whileLocked calls try until no other process is in its way. SQLite's own busy
// timeout does not cover the switch to a write-ahead log, and backs off so far
// that it seldom finds the gap between a busy process's transactions.
func whileLocked(ctx context.Context, patience time.Duration, try func() error) error {
	for start := time.Now(); ; {
		err := try()
		if !isBusy(err) {
			return err
		}
		if time.Since(start) > patience {
			return fmt.Errorf("another process has held the file for %v: %w", patience, err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(lockRetry):
		}
	}
}

// statements runs SQL on a pool or a connection, and compiles each text once.
type statements struct {
	db interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	compiled sync.Map // string → *sql.Stmt
}

func (s *statements) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	stmt, ok := s.compiled.Load(query)
	if !ok {
		fresh, err := s.db.PrepareContext(ctx, query)
		if err != nil {
			return nil, err
		}
		if stmt, ok = s.compiled.LoadOrStore(query, fresh); ok {
			fresh.Close()
		}
	}
	return stmt.(*sql.Stmt), nil
}

func (s *statements) close() {
	for _, stmt := range s.compiled.Range {
		stmt.(*sql.Stmt).Close()
	}
}

func (s *statements) exec(ctx context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := s.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.ExecContext(ctx, args...)
}

// one scans the first row into dest, or returns [sql.ErrNoRows].
func (s *statements) one(ctx context.Context, dest []any, query string, args ...any) error {
	stmt, err := s.prepare(ctx, query)
	if err != nil {
		return err
	}
	return stmt.QueryRowContext(ctx, args...).Scan(dest...)
}

// while scans each row into dest, until scanned returns false.
func (s *statements) while(ctx context.Context, dest []any, scanned func() bool, query string, args ...any) error {
	stmt, err := s.prepare(ctx, query)
	if err != nil {
		return err
	}
	rows, err := stmt.QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if !scanned() {
			break
		}
	}
	return rows.Err()
}

// collect scans each row into dest, which points into item, and returns a copy of item for each.
func collect[T any](ctx context.Context, db *statements, item *T, dest []any, query string, args ...any) ([]T, error) {
	var items []T
	if err := db.while(ctx, dest, func() bool { items = append(items, *item); return true }, query, args...); err != nil {
		return nil, err
	}
	return items, nil
}

// jsonList is how a statement is given many values, for json_each to take apart.
func jsonList[T ~string | driver.Lease](values []T) string {
	list, _ := json.Marshal(values) // these types cannot fail
	return string(list)
}
