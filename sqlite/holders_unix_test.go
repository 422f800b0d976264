//go:build unix

package sqlite

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

const holderEnv = "MCPTASKS_TEST_HOLDER"

// TestHolderProcess is the other process of startHolder.
func TestHolderProcess(t *testing.T) {
	path := os.Getenv(holderEnv)
	if path == "" {
		t.Skip("other tests run this one")
	}
	s := mustOpen(t, path)
	claimed := mustCreate(t, s)
	for _, phase := range []driver.Phase{driver.PhaseQueued, driver.PhaseHeld} {
		mustUpdate(t, s, claimed.ID, func(e *driver.Edit) { e.Record.Phase = phase })
	}
	fmt.Println(claimed.ID, mustCreate(t, s).ID, mustCreate(t, s).ID)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startHolder starts a process that holds three tasks for an hour.
func startHolder(t *testing.T, path string) (process *os.Process, kill func(), ids []string) {
	needSharing(t)
	cmd := exec.Command(os.Args[0], "-test.run=^TestHolderProcess$")
	cmd.Env = append(os.Environ(), holderEnv+"="+path)
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(kill)
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	ids = strings.Fields(line)
	require.Len(t, ids, 3, line)
	return cmd.Process, kill, ids
}

// due returns the IDs of the tasks that are due, which it reads two at a time.
func due(t *testing.T, s *Store, q driver.Query) (ids []string) {
	t.Helper()
	for q.Due, q.Limit = driver.DueUnfinished, 2; ; {
		page, err := s.Find(t.Context(), q)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page), q.Limit)
		for _, rec := range page {
			assert.False(t, rec.DueAt.After(time.Now()))
			ids, q.AfterCreatedAt, q.AfterID = append(ids, rec.ID), rec.CreatedAt, rec.ID
		}
		if len(page) < q.Limit {
			return ids
		}
	}
}

func lockFiles(t *testing.T, path string) (files []os.FileInfo) {
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.Contains(entry.Name(), lockInfix) {
			files = append(files, info)
		}
	}
	return files
}

func TestTasksOfADeadProcessAreDueAtOnce(t *testing.T) {
	path, all := filepath.Join(t.TempDir(), "my tasks [*] é.db"), driver.Query{}
	process, kill, ids := startHolder(t, path)
	s := mustOpen(t, path)
	mustCreate(t, mustOpen(t, path))
	mustCreate(t, s)
	assert.Empty(t, due(t, s, all), "every holder is alive")
	require.NoError(t, process.Signal(syscall.SIGSTOP))
	assert.Empty(t, due(t, s, all), "a frozen process is not dead")

	// Writes by others, such as answers, leave a lease with its holder.
	mustUpdate(t, s, ids[0], func(e *driver.Edit) { e.Record.Message = "answered" })
	mustUpdate(t, s, ids[2], func(e *driver.Edit) { e.Record.DueAt = e.Now })

	kill()
	locker := execute(t, path, "BEGIN IMMEDIATE")
	restarted := mustOpen(t, path)
	for _, s := range []*Store{s, restarted} {
		assert.Equal(t, ids, due(t, s, all), "looking must not need the write lock")
	}
	require.NoError(t, locker.Close())
	page, err := s.Find(t.Context(), driver.Query{Due: driver.DueUnfinished, Limit: 9})
	require.NoError(t, err)
	for _, rec := range page {
		assert.Equal(t, rec.CreatedAt, rec.DueAt)
	}
	assert.Empty(t, due(t, s, driver.Query{Namespace: "other"}))
	require.NoError(t, mustOpen(t, path).Close())
	assert.Equal(t, ids, due(t, s, all), "the proof must be kept while the dead hold tasks")

	for _, id := range ids {
		_, err := restarted.Update(t.Context(), "", id, func(e *driver.Edit) error {
			assert.Equal(t, e.Record.CreatedAt, e.Record.DueAt, "an edit must see the death too")
			e.Record.Epoch, e.Record.DueAt = e.Record.Epoch+1, e.Now.Add(time.Hour)
			return nil
		})
		require.NoError(t, err)
	}
	assert.Empty(t, due(t, s, all), "a new lease has a new holder")

	assert.Len(t, lockFiles(t, path), 4)
	require.NoError(t, restarted.Close())
	assert.Len(t, lockFiles(t, path), 2, "the files of the closed and of the dead must go")
	assert.Empty(t, due(t, s, all), "the handlers of a closed store may still be running")
}

func TestMissingLockFileProvesNothing(t *testing.T) {
	path, backup := tempPath(t), tempPath(t)
	startHolder(t, path)
	_, err := execute(t, path, "").Exec("VACUUM INTO ?", backup)
	require.NoError(t, err)
	assert.Empty(t, due(t, mustOpen(t, backup), driver.Query{}))

	require.NoError(t, os.Remove(filepath.Join(filepath.Dir(path), lockFiles(t, path)[0].Name())))
	assert.Empty(t, due(t, mustOpen(t, path), driver.Query{}))
}

func TestLockFileHasTheModeOfTheDatabase(t *testing.T) {
	path := tempPath(t)
	for _, mode := range []os.FileMode{0o600, 0o660} {
		require.NoError(t, mustOpen(t, path).Close())
		require.NoError(t, os.Chmod(path, mode))
		s := mustOpen(t, path)
		require.Len(t, lockFiles(t, path), 1)
		assert.Equal(t, mode, lockFiles(t, path)[0].Mode())
		require.NoError(t, s.Close())
	}
}

func TestOpensWithoutALockFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), strings.Repeat("n", 240)) // leaves no room for the suffix
	s := mustOpen(t, path)
	mustCreate(t, s)
	assert.Empty(t, lockFiles(t, path))
	assert.Empty(t, due(t, mustOpen(t, path), driver.Query{}))
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	path := tempPath(t)
	require.NoError(t, os.WriteFile(path+lockInfix+"notes", nil, 0o600))
	require.NoError(t, mustOpen(t, path).Close())
	assert.FileExists(t, path+lockInfix+"notes")
}
