package sqlite

import (
	"context"
	"database/sql"
	"errors"

	"github.com/mcptasks/mcptasks/driver"
)

// journalLength is an expression on a row of tasks.
const journalLength = "(SELECT coalesce(max(position) + 1, 0) FROM journal WHERE task = key)"

// AppendJournal implements [driver.Store].
func (s *Store) AppendJournal(ctx context.Context, namespace, id string, epoch int64, entry []byte) error {
	return s.writer.do(ctx, "append to journal", func(tx *transaction) error {
		r := row{Record: driver.Record{Namespace: namespace}}
		var key []byte
		var length int
		err := tx.scan([]any{&r.key, &r.owner, &key, &length}, "SELECT key, owner, secret, "+journalLength+" FROM "+withSecrets+
			" WHERE id = ? AND namespace = ? AND phase = 'held' AND epoch = ?", id, namespace, epoch)
		if errors.Is(err, sql.ErrNoRows) {
			return refusal{driver.ErrNotHeld}
		}
		if err != nil {
			return err
		}
		if r.secret, err = parseSecret(key); err != nil {
			return err
		}
		return insertPieces(tx, "journal", &r, length, [][]byte{r.secret.encrypt(entry)})
	})
}

// Journal implements [driver.Store].
func (s *Store) Journal(ctx context.Context, namespace, id string, skip, maxBytes int) (entries [][]byte, more bool, err error) {
	var (
		expiresAt sql.NullInt64
		key, data []byte
		length    int
	)
	err = s.readers.while(ctx, []any{&expiresAt, &key, &length, &data}, func() bool {
		if data != nil {
			entries, maxBytes = append(entries, data), maxBytes-(len(data)-encryptionOverhead)
		}
		return maxBytes > 0
	}, "SELECT expires_at, secret, "+journalLength+", data FROM "+withSecrets+`
		LEFT JOIN journal ON task = key AND position >= ? WHERE id = ? AND namespace = ? ORDER BY position`, skip, id, namespace)
	if err != nil {
		return nil, false, wrap("read journal", err)
	}
	if key == nil || expired(expiresAt) {
		return nil, false, driver.ErrNotFound
	}
	secret, err := parseSecret(key)
	for i := 0; i < len(entries) && err == nil; i++ {
		entries[i], err = secret.decrypt(entries[i])
	}
	if err != nil {
		return nil, false, wrap("read journal", err)
	}
	return entries, skip+len(entries) < length, nil
}
