package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"math"

	"github.com/mcptasks/mcptasks/driver"
)

// outputs adds to the output of tasks and reads it.
type outputs struct{ *database }

// AppendOutput implements [driver.Store]. Other writes get their turn between its chunks.
func (o *outputs) AppendOutput(ctx context.Context, namespace string, chunks []driver.NewChunk) error {
	for len(chunks) > 0 {
		written, err := submit(ctx, o.writer, "append output", func(tx *transaction) (n int, err error) {
			for ; n < len(chunks) && err == nil && (n == 0 || !tx.full()); n++ {
				err = appendChunk(tx, namespace, chunks[n])
			}
			return n, err
		})
		if err != nil {
			return err
		}
		chunks = chunks[written:]
	}
	return nil
}

func appendChunk(tx *transaction, namespace string, c driver.NewChunk) error {
	r := row{Record: driver.Record{Namespace: namespace}}
	err := tx.scan([]any{&r.key, &r.owner, (*timeColumn)(&r.ExpiresAt), &r.secret},
		"SELECT key, owner, expires_at, secret FROM "+withSecrets+`
		WHERE id = ? AND namespace = ? AND epoch <= ? + 1 AND NOT EXISTS (SELECT 1 FROM output WHERE task = key AND position = ?)`,
		c.ID, namespace, c.Epoch, c.Offset)
	if errors.Is(err, sql.ErrNoRows) || err == nil && r.expired() {
		return nil
	}
	if err != nil {
		return err
	}
	// Deleting comes first, so that the new chunk takes the same pages and they are written once.
	if err := trimOutput(tx, &r, c.KeepFrom); err != nil {
		return err
	}
	data := r.secret.encrypt(c.Data)
	tx.totals.addBytes(&r, len(data))
	return tx.run("INSERT INTO output (task, position, size, data) VALUES (?, ?, ?, ?)", r.key, c.Offset, c.Size, data)
}

func trimOutput(tx *transaction, r *row, keepFrom int64) error {
	if keepFrom <= 0 {
		return nil
	}
	const dropped = "FROM output WHERE task = ?1 AND position < ?2 AND position + size <= ?2"
	var bytes int
	if err := tx.scan([]any{&bytes}, "SELECT coalesce(sum(length(data)), 0) "+dropped, r.key, keepFrom); err != nil || bytes == 0 {
		return err
	}
	tx.written += bytes
	tx.totals.addBytes(r, -bytes)
	return tx.run("DELETE "+dropped, r.key, keepFrom)
}

// selectOutput starts at the last chunk that begins at or before the offset, so it reads no earlier one.
const selectOutput = `
	SELECT ` + readColumns + `,
		coalesce((SELECT position FROM output WHERE task = key ORDER BY position LIMIT 1), 0),
		coalesce((SELECT position + size FROM output WHERE task = key ORDER BY position DESC LIMIT 1), 0),
		coalesce(position, 0), coalesce(size, 0)
	FROM ` + withSecrets + ` LEFT JOIN output ON task = key AND position + size > :offset
		AND position >= coalesce((SELECT max(position) FROM output WHERE task = key AND position <= :offset), :offset)
	WHERE id = :id AND namespace = :namespace ORDER BY position`

// Output implements [driver.Store].
func (o *outputs) Output(ctx context.Context, namespace, id string, offset int64, maxBytes int) (driver.OutputPage, error) {
	if maxBytes <= 0 {
		offset = math.MaxInt64 // no chunk ends after it
	}
	var page driver.OutputPage
	var chunk driver.Chunk
	err := readPieces(ctx, o.readers, "read output", []any{&page.Start, &page.End, &chunk.Offset, &chunk.Size}, func(data []byte) bool {
		chunk.Data = data
		page.Chunks, maxBytes = append(page.Chunks, chunk), maxBytes-int(chunk.Size)
		return maxBytes > 0
	}, selectOutput, sql.Named("offset", offset), sql.Named("id", id), sql.Named("namespace", namespace))
	if err != nil {
		return driver.OutputPage{}, err
	}
	return page, nil
}
