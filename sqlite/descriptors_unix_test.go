//go:build unix

package sqlite

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCloseLeavesOtherConnectionsTheirLocks(t *testing.T) {
	path := tempPath(t)
	server := startServer(t, path)
	server.must("connect")
	server.must("close")
	backUp(t, path)
	assert.FileExists(t, path+"-wal", "the connection still uses it")
}

func TestSpareDescriptorsDoNotPileUp(t *testing.T) {
	path := tempPath(t)
	stays := mustOpen(t, path)
	count := func() (n int) {
		for _, s := range spares.list {
			if strings.HasPrefix(s.Name(), stays.writer.conn.guard.path) {
				n++
			}
		}
		return n
	}
	for range 3 {
		require.NoError(t, mustOpen(t, path).Close())
	}
	assert.Equal(t, 2, count())
	require.NoError(t, stays.Close())
	assert.Zero(t, count())
}
