//go:build unix && !linux && !darwin

package sqlite

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

func TestOtherProcessesAreKeptOut(t *testing.T) {
	path := tempPath(t)
	server := startServer(t, path)
	server.must("read *")

	other := execute(t, path, "PRAGMA busy_timeout = 0")
	_, err := other.Exec("VACUUM INTO ?", tempPath(t))
	require.ErrorContains(t, err, "locked")
	require.NoError(t, other.Close())
	_, err = Open(t.Context(), path)
	require.ErrorIs(t, err, errNotShared)

	server.must("query VACUUM INTO '" + tempPath(t) + "'")
	ids := server.complete(20)
	server.kill()
	assertCompleted(t, path, ids)
}

func TestClaimLastsUntilTheLastStoreCloses(t *testing.T) {
	path := tempPath(t)
	first, second := mustOpen(t, path), mustOpen(t, path)
	f, err := os.Open(path)
	require.NoError(t, err)
	defer f.Close()

	require.NoError(t, first.Close())
	assert.Error(t, guard.LockShared(f))
	require.NoError(t, second.Close())
	assert.NoError(t, guard.LockShared(f))
}
