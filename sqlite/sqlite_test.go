package sqlite

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/storetest"
)

var roomy = mcptasks.Quota{Total: 1 << 30, PerOwner: 1 << 30}

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "tasks.db") }

func mustOpen(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func newRecord() mcptasks.Record {
	now := now()
	return mcptasks.Record{
		ID: uuid.NewString(), Owner: "user:ann", Tool: "export", Phase: mcptasks.PhaseHeld, Epoch: 1,
		Status: mcp.TaskStatusWorking, CreatedAt: now, UpdatedAt: now, DueAt: now.Add(time.Hour), Retention: time.Hour,
	}
}

func mustCreate(t testing.TB, s *Store) mcptasks.Record {
	t.Helper()
	rec, err := s.Create(t.Context(), newRecord(), nil, roomy)
	require.NoError(t, err)
	return rec
}

func number(t testing.TB, s *Store, query string) (n int) {
	t.Helper()
	assert.NoError(t, s.readers.one(t.Context(), []any{&n}, query))
	return n
}

func assertIntact(t testing.TB, s *Store) {
	t.Helper()
	var verdict string
	require.NoError(t, s.readers.one(t.Context(), []any{&verdict}, "PRAGMA integrity_check"))
	assert.Equal(t, "ok", verdict)
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) (a, b mcptasks.Store) {
		path := tempPath(t)
		return mustOpen(t, path), mustOpen(t, path)
	})
}
