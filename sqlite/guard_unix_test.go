//go:build unix

package sqlite

import (
	"context"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBackupAfterOtherCodeOpenedTheFile(t *testing.T) {
	for _, c := range []struct {
		name     string
		commands []string
		backUp   func(*testing.T, string) string
	}{
		{"database read", []string{"read"}, backUp},
		{"database read, with sqlite3", []string{"read"}, backUpWithShell},
		{"directory read", []string{"read *"}, backUp},
		{"directory read, with sqlite3", []string{"read *"}, backUpWithShell},
		{"directory read, then a connection", []string{"read *", "query SELECT count(*) FROM tasks"}, backUp},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := tempPath(t)
			server := startServer(t, path)
			before := server.complete(1)
			for _, command := range c.commands {
				server.must(command)
			}
			backup := c.backUp(t, path)
			after := server.complete(20)
			server.kill()
			assertCompleted(t, path, after)
			assertCompleted(t, backup, before)
		})
	}
}

func TestTwoServersWhoseDirectoryIsReadAllTheTime(t *testing.T) {
	needSharing(t)
	const tasks = 200 // They fill the log more than once.
	path := tempPath(t)
	servers := []*server{startServer(t, path), startServer(t, path)}
	ids := make([][]string, len(servers))
	var wg sync.WaitGroup
	defer wg.Wait()
	for i, server := range servers {
		server.must("keep-reading *")
		wg.Go(func() { ids[i] = server.complete(tasks) })
	}
	for range 5 {
		backUp(t, path)
	}
	wg.Wait()
	for _, server := range servers {
		server.kill()
	}
	assertCompleted(t, path, slices.Concat(ids...))
}

func TestSecondServerWaitsForOneWhoseFilesWereRead(t *testing.T) {
	needSharing(t)
	for _, command := range []string{"read-in-mid-write", "read-in-mid-chore"} {
		t.Run(command, func(t *testing.T) {
			path := tempPath(t)
			first, second := startServer(t, path), mustOpen(t, path)
			first.must(command + " " + first.complete(1)[0])

			err := second.writer.between(t.Context(), "checkpoint", func() error { return second.writer.log.checkpoint("TRUNCATE", checkpointWait) })
			require.ErrorIs(t, err, errLogInUse)
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			_, err = second.Create(ctx, newRecord(), nil, roomy)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			first.must("go on")
			mustCreate(t, second)
		})
	}
}

func TestServerThatLeavesKeepsTheLogOfOneThatStays(t *testing.T) {
	needSharing(t)
	path := tempPath(t)
	stays, leaves := startServer(t, path), startServer(t, path)
	stays.must("read *")
	leaves.must("close")
	ids := stays.complete(3)
	stays.kill()
	assertCompleted(t, path, ids)
}

func TestSymbolicLinkSharesTheLog(t *testing.T) {
	needSharing(t)
	path, link := tempPath(t), tempPath(t)
	direct := startServer(t, path)
	require.NoError(t, os.Symlink(path, link))
	linked := startServer(t, link)
	linked.must("read")
	ids := slices.Concat(direct.complete(2), linked.complete(2))
	direct.must("close")
	backUp(t, link)
	ids = append(ids, linked.complete(2)...)
	linked.kill()
	assertCompleted(t, path, ids)
	assert.NoFileExists(t, link+"-wal")
}

func TestCloseLeavesOtherConnectionsTheirLocks(t *testing.T) {
	path := tempPath(t)
	server := startServer(t, path)
	server.must("connect")
	server.must("close")
	backUp(t, path)
	assert.FileExists(t, path+"-wal", "the connection still uses it")
}
