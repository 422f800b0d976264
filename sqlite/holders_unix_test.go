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

	"github.com/mcptasks/mcptasks"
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
	claimed.Phase = mcptasks.PhaseQueued
	mustWrite(t, s, claimed)
	claimed.Phase = mcptasks.PhaseHeld
	mustWrite(t, s, claimed)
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
func due(t *testing.T, s *Store, q mcptasks.Query) (ids []string) {
	t.Helper()
	for q.Due, q.Limit = true, 2; ; {
		page, err := s.List(t.Context(), q)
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
	path, all := filepath.Join(t.TempDir(), "my tasks [*] é.db"), mcptasks.Query{}
	process, kill, ids := startHolder(t, path)
	s := mustOpen(t, path)
	mustCreate(t, mustOpen(t, path))
	openFirstRelease(t, path).create(newRecord())
	mustCreate(t, s)
	assert.Empty(t, due(t, s, all), "every holder is alive")
	require.NoError(t, process.Signal(syscall.SIGSTOP))
	assert.Empty(t, due(t, s, all), "a frozen process is not dead")

	// Writes by others, such as answers, leave a lease with its holder.
	mustWrite(t, s, mustGet(t, s, ids[0]))
	openFirstRelease(t, path).update(mustGet(t, s, ids[1]))
	lapsed := mustGet(t, s, ids[2])
	lapsed.DueAt = now()
	mustWrite(t, s, lapsed)

	kill()
	locker := execute(t, path, "BEGIN IMMEDIATE")
	restarted := mustOpen(t, path)
	for _, s := range []*Store{s, restarted} {
		assert.Equal(t, ids, due(t, s, all), "looking must not need the write lock")
	}
	require.NoError(t, locker.Close())
	page, err := s.List(t.Context(), mcptasks.Query{Due: true, Limit: 9})
	require.NoError(t, err)
	for _, rec := range page {
		assert.Equal(t, rec.CreatedAt, rec.DueAt)
	}
	assert.Equal(t, ids, due(t, s, mcptasks.Query{Owner: lapsed.Owner, Phases: []mcptasks.Phase{mcptasks.PhaseHeld}}))
	for _, q := range []mcptasks.Query{{Owner: "bo"}, {Namespace: "other"}, {Phases: []mcptasks.Phase{mcptasks.PhaseOpen}}} {
		assert.Empty(t, due(t, s, q), "%+v", q)
	}

	for _, id := range ids[:2] {
		_, err := restarted.Update(t.Context(), "", id, func(e *mcptasks.Edit) error {
			assert.Equal(t, e.Record.CreatedAt, e.Record.DueAt, "an edit must see the death too")
			e.Record.Epoch, e.Record.DueAt = e.Record.Epoch+1, e.Now.Add(time.Hour)
			return nil
		})
		require.NoError(t, err)
	}
	lapsed.Epoch, lapsed.DueAt = lapsed.Epoch+1, now().Add(time.Hour)
	openFirstRelease(t, path).update(lapsed)
	assert.Empty(t, due(t, s, all), "a new lease has a new holder, of either release")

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
	assert.Empty(t, due(t, mustOpen(t, backup), mcptasks.Query{}))

	require.NoError(t, os.Remove(filepath.Join(filepath.Dir(path), lockFiles(t, path)[0].Name())))
	assert.Empty(t, due(t, mustOpen(t, path), mcptasks.Query{}))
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
	assert.Empty(t, due(t, mustOpen(t, path), mcptasks.Query{}))
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	path := tempPath(t)
	require.NoError(t, os.WriteFile(path+lockInfix+"notes", nil, 0o600))
	require.NoError(t, mustOpen(t, path).Close())
	assert.FileExists(t, path+lockInfix+"notes")
}
