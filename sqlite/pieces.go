package sqlite

import (
	"cmp"
	"context"
	"slices"

	"github.com/mcptasks/mcptasks/driver"
)

// A task's journal, outcome and output are rows of the tables named here, called its pieces.
// Being apart from the task's own row, they are not written again when that changes. Being
// several, they can be deleted a few at a time.
var pieceTables = []string{"outcomes", "journal", "output"}

const (
	// outcomePiece is the most bytes of an outcome that one row has.
	outcomePiece = 1 << 20
	// pieceCost is how many bytes take as long to delete as a row does.
	pieceCost = 1 << 10

	// These are the columns that insertPieces writes, and those that readPieces needs.
	pieceColumns, readColumns = "task, position, data", "expires_at, secret, data"
)

// readPieces runs a query that has a row for each of some pieces of one task, or else one row without
// data. Its columns are readColumns and then those of dest. Each piece is decrypted and given to take,
// until that returns false.
func readPieces(ctx context.Context, db *statements, operation string, dest []any, take func([]byte) bool, query string, args ...any) error {
	var r row
	var data []byte
	var damaged error
	err := db.while(ctx, append([]any{(*timeColumn)(&r.ExpiresAt), &r.secret, &data}, dest...), func() bool {
		if data == nil {
			return false
		}
		data, damaged = r.secret.decrypt(data)
		return damaged == nil && take(data)
	}, query, args...)
	if err == nil && (r.secret.key == nil || r.expired()) {
		return driver.ErrNotFound
	}
	return wrap(operation, cmp.Or(err, damaged))
}

// insertPieces encrypts pieces and adds them to journal or outcomes, from a position on.
func insertPieces(tx *transaction, table string, r *row, position int, pieces [][]byte) error {
	pieces = r.secret.encryptEach(pieces)
	for _, data := range pieces {
		tx.totals.addBytes(r, len(data))
	}
	_, err := tx.insertRows(table, pieceColumns, appendPieces(nil, r.key, position, pieces))
	return err
}

// appendPieces appends the values of pieceColumns for each piece.
func appendPieces(values []any, task int64, position int, pieces [][]byte) []any {
	for i, data := range pieces {
		values = append(values, task, int64(position+i), data)
	}
	return values
}

func splitOutcome(outcome []byte) [][]byte {
	return slices.Collect(slices.Chunk(outcome, outcomePiece))
}

// deletePieces deletes a task's first pieces in a table, until it has spent a budget of bytes.
// It reports whether that was all of them.
func deletePieces(tx *transaction, table string, r *row, budget *int) (all bool, err error) {
	var position, last int64
	var length, bytes int
	all = true
	// Measuring a value does not read it, but deleting it reads and zeroes all its pages.
	err = tx.while([]any{&position, &length}, func() bool {
		if all = *budget > 0; all {
			last, bytes, *budget = position, bytes+length, *budget-length-pieceCost
		}
		return all
	}, "SELECT position, length(data) FROM "+table+" WHERE task = ? ORDER BY position", r.key)
	if err != nil || bytes == 0 { // even an empty piece is longer than that once it is encrypted
		return all, err
	}
	tx.written += bytes
	tx.totals.addBytes(r, -bytes)
	return all, tx.run("DELETE FROM "+table+" WHERE task = ? AND position <= ?", r.key, last)
}
