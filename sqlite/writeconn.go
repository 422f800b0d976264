package sqlite

import (
	"context"
	"database/sql"
	"errors"

	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

// A writeConn is the one connection by which a Store changes its file.
type writeConn struct {
	*statements
	guard *guard.Guard
	db    *sql.DB
	conn  *sql.Conn
}

// openWriteConn guards a file that had some version when it was inspected, and makes it ready for use.
func openWriteConn(ctx context.Context, path string, version int) (*writeConn, error) {
	db, err := connect(path, writeOptions)
	if err != nil {
		return nil, err
	}
	c := &writeConn{db: db, guard: guard.New(path)}
	err = whileLocked(ctx, lockTimeout, func() error { return c.connect(ctx) })
	if err == nil {
		err = ensureFormat(ctx, c, version)
	}
	if err == nil {
		err = tryLock(ctx, c.conn)
	}
	if err != nil {
		return nil, errors.Join(err, c.guard.Close(c.disconnect))
	}
	return c, nil
}

func (c *writeConn) connect(ctx context.Context) (err error) {
	if err := c.guard.PinDatabase(); err != nil {
		return err
	}
	if c.conn == nil {
		if c.conn, err = c.db.Conn(ctx); err != nil {
			return err
		}
		c.statements = &statements{db: c.conn}
	}
	if err := useLog(ctx, c.statements); err != nil {
		return err
	}
	return c.guard.PinIndex()
}

func (c *writeConn) disconnect() (err error) {
	if c.conn != nil {
		c.statements.close()
		err = c.conn.Close()
	}
	return errors.Join(err, c.db.Close())
}

// close must follow that of the Store's other connections.
func (c *writeConn) close() error {
	// SQLite folds the log on closing, but the pins are off by then, so do it first.
	// A log that cannot be folded now loses nothing.
	_ = c.guard.InTurn(func() error {
		_, err := c.exec(context.Background(), "PRAGMA wal_checkpoint(TRUNCATE)")
		return err
	})
	return c.guard.Close(c.disconnect)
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
