//go:build unix

package guard

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpareDescriptorsDoNotPileUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tasks.db")
	for _, suffix := range []string{"", "-wal", "-shm"} {
		require.NoError(t, os.WriteFile(path+suffix, nil, 0o600))
	}
	pinned := func() *Guard {
		g := New(path)
		require.NoError(t, errors.Join(g.PinDatabase(), g.PinIndex()))
		return g
	}
	stays := pinned()
	for range 3 {
		require.NoError(t, pinned().Close(func() error { return nil }))
	}
	assert.Len(t, spares.list, 2)
	require.NoError(t, stays.Close(func() error { return os.Remove(path + "-shm") })) // as the last connection does
	assert.Empty(t, spares.list)
}
