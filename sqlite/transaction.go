package sqlite

import (
	"context"
	"strings"
	"time"
)

// A transaction takes in no more writes, except urgent ones, once it has lasted batchTime or
// written batchBytes.
const batchTime, batchBytes = 20 * time.Millisecond, 4 << 20

const pageBytes = 4096

// A transaction is the write connection while it holds the write lock, and is used on one
// goroutine only. Its statements are never interrupted, since that would roll it all back.
type transaction struct {
	conn  *writeConn
	began time.Time
	// written is about how many bytes it puts in the log.
	written int
	// These three are gathered from its writes, and saved just before it commits.
	newTasks []*newTask
	totals   totals
	changes  changeList
}

// transact commits what work does, unless that fails. It waits up to some time for other
// processes to finish their writes.
func transact(ctx context.Context, conn *writeConn, patience time.Duration, work func(*transaction) error) (err error) {
	tx := &transaction{conn: conn, totals: newTotals()}
	if err := whileLocked(ctx, patience, func() error { return conn.guard.Begin(func(statement string) error { return tx.run(statement) }) }); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = tx.run("ROLLBACK") // after some errors SQLite has done so itself
		}
		err = conn.guard.End(err)
	}()
	tx.began = time.Now()
	if err := work(tx); err != nil {
		return err
	}
	if err := tx.save(); err != nil {
		return err
	}
	return tx.run("COMMIT")
}

// save writes what the transaction has gathered so far.
func (tx *transaction) save() error {
	if err := saveNewTasks(tx); err != nil {
		return err
	}
	if err := tx.totals.save(tx); err != nil {
		return err
	}
	return tx.changes.save(tx)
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
	tx.written += blobBytes(args)
	result, err := tx.conn.exec(context.Background(), query, args...)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// insertRows is given the values of many rows, one row after another, and returns the first one's
// key; the others follow without a gap. A statement has a power of two of rows, so that few are ever
// compiled, and not many bytes, since its values are copied.
func (tx *transaction) insertRows(table, columns string, values []any) (first int64, err error) {
	width := strings.Count(columns, ",") + 1
	row := "(?" + strings.Repeat(", ?", width-1) + ")"
	for done := 0; len(values) > 0; {
		n := 1
		for n < 32 && 2*n*width <= len(values) && blobBytes(values[:2*n*width]) <= batchBytes {
			n *= 2
		}
		// An error ends the whole transaction, so OR FAIL saves SQLite from preparing to undo the statement.
		last, err := tx.insert("INSERT OR FAIL INTO "+table+" ("+columns+") VALUES "+row+strings.Repeat(", "+row, n-1), values[:n*width]...)
		if err != nil {
			return 0, err
		}
		done, values = done+n, values[n*width:]
		first = last - int64(done) + 1
	}
	return first, nil
}

func blobBytes(values []any) (bytes int) {
	for _, value := range values {
		if data, ok := value.([]byte); ok {
			bytes += len(data)
		}
	}
	return bytes
}

// scan reads the first row into dest, or returns [sql.ErrNoRows].
func (tx *transaction) scan(dest []any, query string, args ...any) error {
	return tx.conn.one(context.Background(), dest, query, args...)
}

// while reads each row into dest, until scanned returns false.
func (tx *transaction) while(dest []any, scanned func() bool, query string, args ...any) error {
	return tx.conn.while(context.Background(), dest, scanned, query, args...)
}
