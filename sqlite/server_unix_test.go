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
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

const serverEnv = "MCPTASKS_TEST_SERVER"

// TestServerProcess is the other process of startServer. It takes a command from
// each line of its input, and answers with a line.
func TestServerProcess(t *testing.T) {
	path := os.Getenv(serverEnv)
	if path == "" {
		t.Skip("other tests run this one")
	}
	var s *Store
	in := bufio.NewScanner(os.Stdin)
	readAndPause := func() error {
		readFiles(path + "*")
		fmt.Println("ok")
		in.Scan()
		return nil
	}
	for in.Scan() {
		var answer any = "ok"
		var err error
		switch command, argument, _ := strings.Cut(in.Text(), " "); command {
		case "open":
			s, err = Open(t.Context(), path)
		case "close":
			err = s.Close()
		case "complete":
			answer, err = complete(t, s)
		case "erase":
			err = s.Erase(t.Context(), "", []string{argument})
		case "keep-busy":
			keepBusy(t, s)
		case "read":
			readFiles(path + argument)
		case "keep-reading":
			go func() {
				for t.Context().Err() == nil {
					readFiles(path + argument)
				}
			}()
		case "query":
			err = execute(t, path, argument).Close()
		case "connect":
			execute(t, path, "SELECT count(*) FROM tasks")
		case "read-in-mid-chore": // The chore goes on at the next line.
			err = s.writer.between(t.Context(), "chore", func() error { return s.writer.conn.guard.InTurn(readAndPause) })
		case "read-in-mid-write": // The write goes on at the next line.
			_, err = s.Update(t.Context(), "", argument, func(*driver.Edit) error { return readAndPause() })
		default:
			t.Fatal("unknown command", command)
		}
		if err != nil {
			answer = fmt.Sprintf("error: %q", err)
		}
		fmt.Println(answer)
	}
}

// readFiles does what a tool does that looks at the start of some files.
func readFiles(pattern string) {
	names, _ := filepath.Glob(pattern)
	for _, name := range names {
		if f, err := os.Open(name); err == nil {
			_, _ = f.Read(make([]byte, 4096))
			f.Close()
		}
	}
}

// keepBusy has several callers write, watch and read without a pause.
func keepBusy(t *testing.T, s *Store) {
	go func() { _ = s.Watch(t.Context(), "", func(driver.Change) {}) }() // it ends with the process
	for range 4 {
		go func() {
			for t.Context().Err() == nil {
				_, err := complete(t, s)
				if err == nil {
					_, err = s.Find(t.Context(), driver.Query{NewestFirst: true, Limit: 50})
				}
				if err != nil {
					fmt.Printf("error: %q\n", err) // it spoils the next answer
				}
			}
		}()
	}
}

// complete takes a task to its end, and returns its ID.
func complete(t *testing.T, s *Store) (string, error) {
	rec, err := s.Create(t.Context(), newRecord(), nil, roomy)
	if err != nil {
		return "", err
	}
	_, err = s.Update(t.Context(), "", rec.ID, func(e *driver.Edit) error {
		e.Record.Phase, e.Record.Status, e.Record.Outcome = driver.PhaseEnded, mcp.TaskStatusCompleted, make([]byte, 20<<10)
		return nil
	})
	return rec.ID, err
}

func needSharing(t *testing.T) {
	if !guard.ProcessesShare {
		t.Skip("processes cannot share a file on this system")
	}
}

// A server is another process with a store.
type server struct {
	t   *testing.T
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Reader
}

func startServer(t *testing.T, path string) *server {
	cmd := exec.Command(os.Args[0], "-test.run=^TestServerProcess$")
	cmd.Env, cmd.Stderr = append(os.Environ(), serverEnv+"="+path), os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	s := &server{t: t, cmd: cmd, in: in, out: bufio.NewReader(out)}
	t.Cleanup(s.kill)
	s.must("open")
	return s
}

func (s *server) kill() { _, _ = s.cmd.Process.Kill(), s.cmd.Wait() }

func (s *server) ask(command string) string {
	fmt.Fprintln(s.in, command)
	line, err := s.out.ReadString('\n')
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.TrimSpace(line)
}

func (s *server) must(command string) {
	s.t.Helper()
	require.Equal(s.t, "ok", s.ask(command), command)
}

// complete returns the IDs of n tasks whose completion was acknowledged.
func (s *server) complete(n int) (ids []string) {
	s.t.Helper()
	for range n {
		id := s.ask("complete")
		if !assert.NotContains(s.t, id, "error") {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

// assertCompleted opens the file as the next server would.
func assertCompleted(t *testing.T, path string, ids []string) {
	t.Helper()
	s, lost := mustOpen(t, path), 0
	for _, id := range ids {
		if rec, err := s.Get(t.Context(), "", id); err != nil || rec.Status != mcp.TaskStatusCompleted {
			lost++
		}
	}
	assert.Zero(t, lost, "%d of %d completed tasks are lost", lost, len(ids))
	assertIntact(t, s)
}

// backUp makes the documented backup, and returns its path.
func backUp(t *testing.T, path string) string {
	t.Helper()
	needSharing(t)
	backup, db := tempPath(t), execute(t, path, "")
	_, err := db.Exec("VACUUM INTO ?", backup)
	require.NoError(t, err)
	require.NoError(t, db.Close())

	// On leaving, an older SQLite such as Debian 12's removes the log if it can lock
	// the database. The driver's also looks at the -shm file, except in this mode.
	db = execute(t, path, "PRAGMA busy_timeout = 0; PRAGMA locking_mode = EXCLUSIVE")
	if _, err := db.Exec("SELECT count(*) FROM tasks"); !hasCode(err, codeBusy) {
		require.NoError(t, err)
	}
	require.NoError(t, db.Close())
	return backup
}

// backUpWithShell is like backUp, but runs the very command of the manual.
func backUpWithShell(t *testing.T, path string) string {
	t.Helper()
	needSharing(t)
	if _, err := exec.LookPath("sqlite3"); err != nil {
		t.Skip("there is no sqlite3 on PATH")
	}
	cmd := exec.Command("sqlite3", path, "VACUUM INTO 'backup.db'")
	cmd.Dir = t.TempDir()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return filepath.Join(cmd.Dir, "backup.db")
}
