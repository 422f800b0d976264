//go:build unix

package sqlite

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

const displaced = "removed, replaced or overwritten"

func replaceByCopy(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path+".copy", data, 0o600))
	require.NoError(t, os.Rename(path+".copy", path))
}

func TestFileDisplacedUnderAServer(t *testing.T) {
	remove := func(suffixes ...string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			for _, suffix := range suffixes {
				require.NoError(t, os.Remove(path+suffix))
			}
		}
	}
	for name, displace := range map[string]func(t *testing.T, path string){
		"log removed":           remove("-wal"),
		"index removed":         remove("-shm"),
		"log and index removed": remove("-wal", "-shm"),
		"log replaced":          func(t *testing.T, path string) { replaceByCopy(t, path+"-wal") },
		"database replaced":     replaceByCopy,
		"log removed before a second server starts": func(t *testing.T, path string) {
			needSharing(t)
			remove("-wal")(t, path)
			_, err := Open(t.Context(), path)
			require.Error(t, err, "its log would lack what the index lists")
		},
	} {
		for _, end := range []string{"write and kill", "write and close", "close"} {
			t.Run(name+"/"+end, func(t *testing.T) {
				path := tempPath(t)
				require.NoError(t, mustOpen(t, path).Close())
				server := startServer(t, path)
				ids := server.complete(3)
				displace(t, path)
				if end != "close" {
					assert.Contains(t, server.ask("complete"), displaced)
					assert.Contains(t, server.ask("complete"), displaced, "it must not resume once the log is back")
				}
				if end != "write and kill" {
					assert.Contains(t, server.ask("close"), displaced)
				}
				server.kill()
				assertCompleted(t, path, ids)
			})
		}
	}
}

func TestLogCutShortUnderAServer(t *testing.T) {
	for _, size := range []int64{0, 8192} {
		path := tempPath(t)
		server := startServer(t, path)
		server.complete(3)
		require.NoError(t, os.Truncate(path+"-wal", size))
		assert.Contains(t, server.ask("complete"), displaced)
	}
}

func TestLogDisplacedInMidWrite(t *testing.T) {
	for name, displace := range map[string]func(string) error{
		"removed": os.Remove,
		"emptied": func(log string) error { return os.Truncate(log, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			path := tempPath(t)
			s, err := Open(t.Context(), path)
			require.NoError(t, err)
			defer s.Close()
			_, err = s.Update(t.Context(), "", mustCreate(t, s).ID, func(*driver.Edit) error { return displace(path + "-wal") })
			assert.ErrorContains(t, err, displaced)
		})
	}
}

func TestDisplacedServerLeavesItsSuccessorAlone(t *testing.T) {
	needSharing(t)
	path := tempPath(t)
	first := startServer(t, path)
	first.complete(3)
	require.NoError(t, errors.Join(os.Remove(path+"-wal"), os.Remove(path+"-shm")))
	second := startServer(t, path)
	ids := second.complete(2)
	second.kill()
	assert.Contains(t, first.ask("close"), displaced)
	assertCompleted(t, path, ids)
}

func TestLogOfARemovedDatabaseIsNotPutBack(t *testing.T) {
	path := tempPath(t)
	server := startServer(t, path)
	server.complete(1)
	require.NoError(t, errors.Join(os.Remove(path), os.Remove(path+"-wal"), os.Remove(path+"-shm")))
	assert.Contains(t, server.ask("close"), displaced)
	assert.Empty(t, contents(t, filepath.Dir(path)))
}

func TestEraseDoesNotFoldADisplacedLog(t *testing.T) {
	path := tempPath(t)
	s, err := Open(t.Context(), path)
	require.NoError(t, err)
	defer s.Close()
	mustCreate(t, s)
	replaceByCopy(t, path+"-wal")
	assert.ErrorContains(t, s.Erase(t.Context(), "", nil), displaced)
}
