package sqlite

import (
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const logBytes = logPages * 4096

// fillLog writes a quarter of what the log should hold, and returns the log's size.
func fillLog(t *testing.T, s *Store, path string) int {
	_, err := s.Create(t.Context(), newRecord(), [][]byte{make([]byte, logBytes/4)}, roomy)
	require.NoError(t, err)
	info, err := os.Stat(path + "-wal")
	require.NoError(t, err)
	return int(info.Size())
}

const beginReading = "BEGIN; SELECT count(*) FROM tasks"

func TestLogStaysShortWhileReadsOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		s := mustOpen(t, path)
		var readers sync.WaitGroup
		defer readers.Wait()
		for range 10 {
			reader := execute(t, path, beginReading)
			assert.Less(t, fillLog(t, s, path), logBytes*3/2)
			readers.Go(func() {
				time.Sleep(10 * time.Millisecond)
				assert.NoError(t, reader.Close())
			})
			// The clock moves only while the writer waits, so no reader leaves before then.
			mustCreate(t, s)
		}
	})
}

func TestLongReadSeldomHoldsUpWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		s := mustOpen(t, path)
		reader, start := execute(t, path, beginReading), time.Now()
		for range 7 {
			fillLog(t, s, path)
		}
		assert.InEpsilon(t, checkpointWait, time.Since(start), 0.1)

		require.NoError(t, reader.Close())
		require.Greater(t, fillLog(t, s, path), 2*logBytes)
		assert.LessOrEqual(t, fillLog(t, s, path), 16<<20, "the log must shrink again")
	})
}
