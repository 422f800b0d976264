package sqlite

import (
	"context"
	"time"
)

// A transaction takes in no more writes, except urgent ones, once it has lasted batchTime or
// written batchBytes.
const batchTime, batchBytes = 20 * time.Millisecond, 4 << 20

// A transaction is the write connection while it holds the write lock, and is used on one
// goroutine only. Its statements are never interrupted, since that would roll it all back.
type transaction struct {
	conn  *writeConn
	began time.Time
	// These two are saved just before the commit.
	totals  totals
	changes []change
	// written is about how many bytes it has put in the log.
	written int
	// noFreeSlot saves looking again for a slot for a secret, where there was none.
	noFreeSlot bool
}

// transact commits what work does, unless that fails. It waits up to some time for other
// processes to finish their writes.
func transact(ctx context.Context, conn *writeConn, patience time.Duration, work func(*transaction) error) (err error) {
	tx := &transaction{conn: conn, totals: newTotals()}
	if err := whileLocked(ctx, patience, func() error { return conn.guard.begin(tx) }); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = tx.run("ROLLBACK") // after some errors SQLite has done so itself
		}
		err = conn.guard.end(err)
	}()
	tx.began = time.Now()
	if err := work(tx); err != nil {
		return err
	}
	if err := tx.totals.save(tx); err != nil {
		return err
	}
	if err := saveChanges(tx); err != nil {
		return err
	}
	return tx.run("COMMIT")
}

// full reports whether the transaction has kept other writes waiting for long enough.
func (tx *transaction) full() bool {
	return tx.written >= batchBytes || time.Since(tx.began) >= batchTime
}

func (tx *transaction) run(query string, args ...any) error {
	_, err := tx.insert(query, args...)
	return err
}

// insert returns the new row's key.
func (tx *transaction) insert(query string, args ...any) (int64, error) {
	for _, arg := range args {
		if data, ok := arg.([]byte); ok {
			tx.written += len(data)
		}
	}
	result, err := tx.conn.exec(context.Background(), query, args...)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// scan reads the first row into dest, or returns [sql.ErrNoRows].
func (tx *transaction) scan(dest []any, query string, args ...any) error {
	return tx.conn.one(context.Background(), dest, query, args...)
}

// while reads each row into dest, until scanned returns false.
func (tx *transaction) while(dest []any, scanned func() bool, query string, args ...any) error {
	return tx.conn.while(context.Background(), dest, scanned, query, args...)
}
