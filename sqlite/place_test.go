package sqlite

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFileWithASecondHardLinkIsRefused(t *testing.T) {
	path, link := tempPath(t), tempPath(t)
	s := mustOpen(t, path)
	require.NoError(t, os.Link(path, link))
	mustCreate(t, s)
	require.NoError(t, s.Close())

	for _, name := range []string{path, link} {
		before := contents(t, filepath.Dir(name))
		_, err := Open(t.Context(), name)
		require.ErrorContains(t, err, "2 hard links")
		assert.Equal(t, before, contents(t, filepath.Dir(name)))
	}
	require.NoError(t, os.Remove(link))
	assert.Equal(t, 1, number(t, mustOpen(t, path), "SELECT count(*) FROM tasks"))
}
