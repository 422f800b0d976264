//go:build linux || darwin

package sqlite

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

func TestOtherProgramWaitsForAWriteWhoseFilesWereRead(t *testing.T) {
	path := tempPath(t)
	server, other := startServer(t, path), execute(t, path, "PRAGMA busy_timeout = 0")
	server.must("read-in-mid-write " + server.complete(1)[0])
	_, err := other.Exec("BEGIN IMMEDIATE; ROLLBACK")
	require.ErrorContains(t, err, "locked")

	server.must("go on")
	_, err = other.Exec("BEGIN IMMEDIATE; ROLLBACK")
	assert.NoError(t, err)
}

// A process that believes itself the first empties the -shm file, under the feet
// of a write. Bytes past the end of the index show whether that happened.
func TestOtherProgramKeepsTheIndexOfAServerWhoseFilesWereRead(t *testing.T) {
	const size = 1 << 20
	path := tempPath(t)
	startServer(t, path).must("read *")
	require.NoError(t, os.Truncate(path+"-shm", size))
	backUp(t, path)
	info, err := os.Stat(path + "-shm")
	require.NoError(t, err)
	assert.EqualValues(t, size, info.Size())
}

func TestTransactionThatAnotherProgramOvertookIsNotUsed(t *testing.T) {
	path := tempPath(t)
	conn := mustOpen(t, path).writer.conn
	err := conn.guard.Begin(func(statement string) error {
		if statement != "ROLLBACK" {
			execute(t, path, "UPDATE probes SET count = count + 1")
		}
		_, err := conn.exec(t.Context(), statement)
		return err
	})
	assert.ErrorIs(t, err, guard.ErrBusy)
}
