package sqlite

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/storetest"
)

var roomy = driver.Quota{Total: 1 << 30, PerOwner: 1 << 30}

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "tasks.db") }

func mustOpen(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func newRecord() driver.Record {
	now := now()
	return driver.Record{
		ID: uuid.NewString(), Owner: "user:ann", Tool: "export", Phase: driver.PhaseHeld, Stage: driver.StageRunning, Epoch: 1,
		Status: mcp.TaskStatusWorking, CreatedAt: now, UpdatedAt: now, DueAt: now.Add(time.Hour), Retention: time.Hour,
	}
}

func mustCreate(t testing.TB, s *Store) driver.Record {
	t.Helper()
	rec, err := s.Create(t.Context(), newRecord(), nil, roomy)
	require.NoError(t, err)
	return rec
}

func mustGet(t testing.TB, s *Store, id string) driver.Record {
	t.Helper()
	rec, err := s.Get(t.Context(), "", id)
	require.NoError(t, err)
	return rec
}

func mustUpdate(t testing.TB, s *Store, id string, edit func(*driver.Edit)) driver.Record {
	t.Helper()
	rec, err := s.Update(t.Context(), "", id, func(e *driver.Edit) error { edit(e); return nil })
	assert.NoError(t, err)
	return rec
}

// ending is an edit that ends a record, and keeps it for some time.
func ending(outcome []byte, keep time.Duration) func(*driver.Edit) {
	return func(e *driver.Edit) {
		r := &e.Record
		r.Phase, r.Stage, r.Status, r.Epoch = driver.PhaseEnded, driver.StageSucceeded, mcp.TaskStatusCompleted, r.Epoch+1
		r.Outcome, r.UpdatedAt, r.DueAt, r.ExpiresAt = outcome, e.Now, time.Time{}, e.Now.Add(keep)
	}
}

func chunk(rec driver.Record, offset int, data []byte) driver.NewChunk {
	return driver.NewChunk{ID: rec.ID, Epoch: rec.Epoch, Chunk: driver.Chunk{Offset: int64(offset), Size: int64(len(data)), Data: data}}
}

func mustAppend(t testing.TB, s *Store, chunks ...driver.NewChunk) {
	t.Helper()
	assert.NoError(t, s.AppendOutput(t.Context(), "", chunks))
}

// setOnWriter changes a setting of the write connection.
func setOnWriter(t testing.TB, s *Store, pragma string) {
	t.Helper()
	require.NoError(t, s.writer.between(t.Context(), "set", func() error { _, err := s.writer.conn.exec(t.Context(), pragma); return err }))
}

// loggedPages returns the length of the log.
func loggedPages(t testing.TB, s *Store) (pages int) {
	t.Helper()
	require.NoError(t, s.writer.between(t.Context(), "measure", func() (err error) { _, pages, err = s.writer.log.try("NOOP"); return err }))
	return pages
}

func number(t testing.TB, s *Store, query string) (n int) {
	t.Helper()
	assert.NoError(t, s.readers.one(context.Background(), []any{&n}, query))
	return n
}

// recounts has, for each table that follows from the tasks, what it should hold and what it does.
var recounts = map[string][2]string{
	"counts": {"SELECT namespace, tool, stage, count(*) FROM tasks GROUP BY 1, 2, 3", "SELECT * FROM counts"},
	"owners": {fmt.Sprintf(`
		SELECT namespace, owner, sum(phase <> 'ended'), sum(%d + length(content)
			+ (SELECT coalesce(sum(length(data)), 0) FROM journal WHERE task = key)
			+ (SELECT coalesce(sum(length(data)), 0) FROM outcomes WHERE task = key)
			+ (SELECT coalesce(sum(length(data)), 0) FROM output WHERE task = key)) FROM tasks GROUP BY 1, 2
		UNION ALL SELECT namespace, '*', count(*), 0 FROM tasks WHERE phase <> 'ended' GROUP BY 1`, rowOverhead), "SELECT * FROM owners"},
	"places": {`
		SELECT namespace, tool, owner, sum(place = 'wanted'), sum(place = 'taken') FROM tasks WHERE place <> '' GROUP BY 1, 2, 3
		UNION ALL SELECT namespace, tool, '*', sum(place = 'wanted'), sum(place = 'taken') FROM tasks WHERE place <> '' GROUP BY 1, 2`,
		"SELECT namespace, tool, owner, wanted, taken FROM places"},
	"secrets": {"SELECT slot, count(*) FROM tasks WHERE slot NOT NULL GROUP BY 1", "SELECT slot, 1 FROM secrets WHERE NOT free OR secret <> zeroblob(32)"},
	"pieces":  {"SELECT key FROM tasks", "SELECT key FROM tasks UNION SELECT task FROM journal UNION SELECT task FROM outcomes UNION SELECT task FROM output"},
}

func assertIntact(t testing.TB, s *Store) {
	t.Helper()
	var verdict string
	require.NoError(t, s.readers.one(context.Background(), []any{&verdict}, "PRAGMA integrity_check"))
	assert.Equal(t, "ok", verdict)
	for table, query := range recounts {
		assert.Zero(t, number(t, s, "WITH due AS ("+query[0]+"), kept AS ("+query[1]+`) SELECT
			(SELECT count(*) FROM (SELECT * FROM due EXCEPT SELECT * FROM kept)) + (SELECT count(*) FROM (SELECT * FROM kept EXCEPT SELECT * FROM due))`),
			"%s must agree with the tasks", table)
	}
}

func TestContract(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) (a, b driver.Store) {
		path := tempPath(t)
		first, second := mustOpen(t, path), mustOpen(t, path)
		t.Cleanup(func() { assertIntact(t, first) })
		return first, second
	})
}
