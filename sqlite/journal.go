package sqlite

import (
	"context"
	"database/sql"
	"errors"

	"github.com/mcptasks/mcptasks/driver"
)

// journalLength is an expression on a row of tasks.
const journalLength = "(SELECT coalesce(max(position) + 1, 0) FROM journal WHERE task = key)"

// journals adds to the journals of tasks and reads them.
type journals struct{ *database }

// AppendJournal implements [driver.Store].
func (j *journals) AppendJournal(ctx context.Context, namespace, id string, epoch int64, entry []byte) error {
	return j.writer.do(ctx, "append to journal", func(tx *transaction) error {
		r := row{Record: driver.Record{Namespace: namespace}}
		var length int
		err := tx.scan([]any{&r.key, &r.owner, &r.secret, &length}, "SELECT key, owner, secret, "+journalLength+" FROM "+withSecrets+
			" WHERE id = ? AND namespace = ? AND phase = 'held' AND epoch = ?", id, namespace, epoch)
		if errors.Is(err, sql.ErrNoRows) {
			return refusal{driver.ErrNotHeld}
		}
		if err != nil {
			return err
		}
		return insertPieces(tx, "journal", &r, length, [][]byte{entry})
	})
}

// Journal implements [driver.Store].
func (j *journals) Journal(ctx context.Context, namespace, id string, skip, maxBytes int) (entries [][]byte, more bool, err error) {
	var length int
	err = readPieces(ctx, j.readers, "read journal", []any{&length}, func(entry []byte) bool {
		entries, maxBytes = append(entries, entry), maxBytes-len(entry)
		return maxBytes > 0
	}, "SELECT "+readColumns+", "+journalLength+" FROM "+withSecrets+`
		LEFT JOIN journal ON task = key AND position >= ? WHERE id = ? AND namespace = ? ORDER BY position`, skip, id, namespace)
	if err != nil {
		return nil, false, err
	}
	return entries, skip+len(entries) < length, nil
}
