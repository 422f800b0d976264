package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/mcptasks/mcptasks/driver"
)

// outputs adds to the output of tasks and reads it.
type outputs struct{ db *database }

var chunkTable = newTable(1,
	col("id", "text", func(c driver.NewChunk) string { return c.ID }),
	col("epoch", "bigint", func(c driver.NewChunk) int64 { return c.Epoch }),
	col("start", "bigint", func(c driver.NewChunk) int64 { return c.Offset }),
	col("size", "bigint", func(c driver.NewChunk) int64 { return c.Size }),
	col("data", "bytea", func(c driver.NewChunk) []byte { return notNull(c.Data) }),
	col("keep_from", "bigint", func(c driver.NewChunk) int64 { return c.KeepFrom }),
)

// The lock keeps a task from being deleted without its new chunk, and its epoch from passing the chunk's before that is in.
const appendChunks = `
	WITH chunks AS (
		SELECT r.*, owner_key FROM {batch}, LATERAL (
			SELECT owner_key FROM mcptasks.tasks
			WHERE id = r.id AND namespace = $1 AND epoch <= r.epoch + 1 AND ` + unexpired + ` FOR SHARE) t
	), added AS (
		INSERT INTO mcptasks.output (id, namespace, start, size, data) SELECT id, $1, start, size, data FROM chunks
		ON CONFLICT DO NOTHING RETURNING id
	), fresh AS (
		SELECT id, keep_from, owner_key, octet_length(data) AS bytes FROM chunks WHERE id = ANY (ARRAY(SELECT id FROM added))
	), trimmed AS (
		DELETE FROM mcptasks.output o USING fresh, LATERAL (
			SELECT ctid FROM mcptasks.output WHERE id = fresh.id AND namespace = $1 AND start < keep_from AND start + size <= keep_from OFFSET 0) stale
		WHERE o.ctid = stale.ctid RETURNING owner_key, -octet_length(data) AS bytes
	)
	INSERT INTO mcptasks.changes (owner_key, bytes)
	SELECT owner_key, sum(bytes) FROM (SELECT owner_key, bytes FROM fresh UNION ALL SELECT * FROM trimmed) c GROUP BY 1`

// AppendOutput implements [driver.Store].
func (o *outputs) AppendOutput(ctx context.Context, namespace string, chunks []driver.NewChunk) error {
	// Tasks are locked in the order in which Erase locks them.
	chunks = slices.SortedFunc(slices.Values(chunks), func(a, b driver.NewChunk) int { return strings.Compare(a.ID, b.ID) })
	for len(chunks) > 0 {
		n := 0
		for bytes := 0; n < len(chunks) && bytes < maxBatchBytes; n++ {
			bytes += len(chunks[n].Data)
		}
		t := o.db.begin()
		chunkTable.add(t, appendChunks, chunks[:n], namespace)
		if err := t.commit(ctx); err != nil {
			return failure("adding output", err)
		}
		chunks = chunks[n:]
	}
	return nil
}

// This walks from chunk to chunk, beginning with the last that starts at or before the offset $3.
// Its first row is no chunk, and only shows that the task is there.
const readOutput = `
	WITH RECURSIVE chunks AS NOT MATERIALIZED (
		SELECT start, size, data FROM mcptasks.output WHERE id = $2 AND namespace = $1
	), page (start, size, data, bytes) AS (
		SELECT coalesce((SELECT start FROM chunks WHERE start <= $3 ORDER BY 1 DESC LIMIT 1), 0) - 1, 0::bigint, NULL::bytea, 0::bigint
		FROM mcptasks.tasks WHERE id = $2 AND namespace = $1 AND ` + unexpired + `
		UNION ALL
		SELECT c.*, bytes + c.size FROM page, LATERAL (
			SELECT * FROM chunks WHERE start > page.start AND start + size > $3 ORDER BY start LIMIT 1) c
		WHERE bytes < $4
	)
	SELECT start, size, data,
		coalesce((SELECT start FROM chunks ORDER BY 1 LIMIT 1), 0), coalesce((SELECT start + size FROM chunks ORDER BY start DESC LIMIT 1), 0)
	FROM page`

// Output implements [driver.Store].
func (o *outputs) Output(ctx context.Context, namespace, id string, offset int64, maxBytes int) (page driver.OutputPage, err error) {
	var c driver.Chunk
	t := o.db.begin()
	t.add(readOutput, namespace, id, offset, maxBytes).each([]any{&c.Offset, &c.Size, &c.Data, &page.Start, &page.End}, func() {
		page.Chunks = append(page.Chunks, c)
	})
	switch err := t.send(ctx); {
	case err != nil:
		return driver.OutputPage{}, failure("reading output", err)
	case len(page.Chunks) == 0:
		return page, driver.ErrNotFound
	}
	page.Chunks = append([]driver.Chunk(nil), page.Chunks[1:]...)
	return page, nil
}
