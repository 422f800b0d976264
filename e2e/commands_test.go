package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

var buildRunTests = sync.OnceValues(func() (string, error) { return harness.Build("cmd/runtests") })

// A workshop is a site with a directory for commands to work in, and one for their files.
type workshop struct {
	site
	work, files string
}

func newWorkshop(t testing.TB) workshop {
	harness.Slow(t)
	return workshop{newSite(t), t.TempDir(), filepath.Join(t.TempDir(), "command files")}
}

// prelude lets a script wait for a file, for as long as its test lasts.
const prelude = `await() { until [ -e "$1" ] || [ ! -e starts ]; do sleep 0.02; done; }; echo $$ >> starts; `

func (w workshop) script(text string) string {
	return fmt.Sprintf("cd '%s'; %s%s", w.work, prelude, text)
}

func (w workshop) write(name, content string) {
	require.NoError(w, os.WriteFile(filepath.Join(w.work, name), []byte(content), 0o700))
}

func (w workshop) untilFile(name string) {
	w.Helper()
	w.until("there is "+name, func() bool { return w.read(filepath.Join(w.work, name)) != nil })
}

func (w workshop) starts() []string {
	return strings.Fields(string(w.read(filepath.Join(w.work, "starts"))))
}

func (w workshop) untilEnded() {
	w.Helper()
	pid, err := strconv.Atoi(w.starts()[0])
	require.NoError(w, err)
	w.until("the command has ended", func() bool { return syscall.Kill(-pid, 0) != nil })
}

func (w workshop) untilNoFiles() {
	w.Helper()
	w.until("the files have gone", func() bool {
		entries, err := os.ReadDir(w.files)
		return err == nil && len(entries) == 0
	})
}

// admin returns a manager on the site's file that runs nothing, and the ID of the one task there.
func (w workshop) admin() (tasks *mcptasks.Manager, id string) {
	tasks = mcptasks.New(mcptasks.WithStore(openSQLite(w, w.db)))
	for task, err := range tasks.List(w.context(), mcptasks.Filter{}) {
		require.NoError(w, err)
		require.Empty(w, id)
		id = task.ID
	}
	return tasks, id
}

// outcome waits for the one task to complete, and returns its text and its output.
func (w workshop) outcome() (text, output string) {
	w.Helper()
	tasks, id := w.admin()
	var task mcptasks.Task
	w.until("the task has ended", func() bool {
		task, _ = tasks.Get(w.Context(), id)
		return task.Status.IsTerminal()
	})
	require.NotNil(w, task.Result, task.Message)
	part, err := tasks.ReadOutput(w.context(), id, 0)
	require.NoError(w, err)
	return mcp.GetTextFromContent(task.Result.Content[0]), part.Text
}

func TestRunTestsAcrossAKillAtEachStage(t *testing.T) {
	// The stand-in for go runs a stage's own line first, and waits in mid-output for the file "on".
	const fakeGo = "#!/bin/sh\n" + prelude + `echo "$*"; . ./first; seq 2000; touch midway; await on; seq 2001 4000 >&2; touch done; exit 1`
	want := []byte("test ./...\n")
	for i := 1; i <= 4000; i++ {
		want = fmt.Appendln(want, i)
	}
	killGroup := func(w workshop, server *harness.Process) {
		w.untilFile("midway")
		require.NoError(w, syscall.Kill(-server.PID(), syscall.SIGKILL))
	}
	for name, stage := range map[string]struct {
		die, first string
		// kill is for a server that does not die by itself.
		kill func(workshop, *harness.Process)
		// ends is when the command may end: "at once", "while down", or else after the restart.
		ends string
	}{
		"before its place is noted":      {die: "before note"},
		"just before the start":          {die: "after note"},
		"just after the start":           {first: `kill -KILL -$(cat server)`},
		"before output is stored":        {die: "before output"},
		"just after output is stored":    {die: "after output"},
		"in mid-output, the server only": {kill: func(w workshop, p *harness.Process) { w.untilFile("midway"); p.Kill() }},
		"in mid-output, its group":       {kill: killGroup},
		"and down at the exit":           {kill: killGroup, ends: "while down"},
		"before the step is recorded":    {die: "before step", ends: "at once"},
		"after the step is recorded":     {die: "after step", ends: "at once"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			binary, err := buildRunTests()
			require.NoError(t, err)
			start := func(die string) *harness.Process {
				return harness.Start(t, binary, "-db", w.db, "-files", w.files, "-path", w.work, "-die", die)
			}
			w.write("go", fakeGo)
			w.write("first", stage.first)
			if stage.ends == "at once" {
				w.write("on", "")
			}
			first := start(stage.die)
			w.write("server", strconv.Itoa(first.PID()))
			_, _ = harness.NewClient(first.URL).Call(w.context(), "run_tests", harness.Args{"dir": w.work}) // it may die before it answers
			if stage.kill != nil {
				stage.kill(w, first)
			}
			select {
			case <-first.Exited():
			case <-w.context().Done():
				t.Fatal("the server never came to that stage")
			}
			if stage.ends == "while down" {
				w.write("on", "")
				w.untilEnded()
			}

			start("")
			if stage.ends == "" {
				tasks, id := w.admin()
				w.until("the first half is stored", func() bool {
					part, _ := tasks.ReadOutput(t.Context(), id, 0)
					return strings.HasSuffix(part.Text, "\n2000\n")
				})
				w.write("on", "")
			}
			text, output := w.outcome()
			assert.Equal(t, "exit status 1\n"+string(want[len(want)-4096:]), text)
			assert.Equal(t, string(want), output)
			assert.Len(t, w.starts(), 1)
			w.untilNoFiles()
		})
	}
}

func (w workshop) shell(flags ...string) (*harness.Process, *harness.Client) {
	server := harness.Fixture(w, append(w.flags("-shell", w.files, "-lease", "1s"), flags...)...)
	return server, harness.NewClient(server.URL)
}

func TestACommandOutlivesAStdioServerAndItsPipes(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	server := exec.Command(harness.FixturePath(t), w.flags("-stdio", "-shell", w.files, "-lease", "1s")...)
	server.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var printed strings.Builder
	server.Stdout, server.Stderr = &printed, &printed
	input, err := server.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Process.Kill() })
	_, err = fmt.Fprintf(input, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","clientInfo":{"name":"test"}}}
		{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"shell","task":{},"arguments":{"command":%q}}}`+"\n",
		w.script(`cat; echo one; touch ready; await on; echo two; exit 9`))
	require.NoError(t, err)
	w.untilFile("ready")
	require.NoError(t, syscall.Kill(-server.Process.Pid, syscall.SIGKILL))
	require.Error(t, server.Wait()) // which would not return if the command held the pipes

	w.write("on", "")
	w.shell()
	text, output := w.outcome()
	assert.Equal(t, "exit status 9", text)
	assert.Equal(t, "one\ntwo\n", output)
}

func TestACancelWhileTheServerIsDeadEndsTheCommand(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	server, client := w.shell()
	w.call(client, "shell", harness.Args{"command": w.script(`sleep 300 & touch ready; wait`)})
	w.untilFile("ready")
	server.Kill()
	tasks, id := w.admin()
	require.NoError(t, tasks.Cancel(context.Background(), id))
	w.shell()
	w.untilEnded()
	w.untilNoFiles()
}

func TestACommandEndsWithAServerOnTheMemoryStore(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	server, client := w.shell("-store", "memory")
	w.call(client, "shell", harness.Args{"command": w.script(`sleep 300 & touch ready; wait`)})
	w.untilFile("ready")
	server.Kill()
	w.untilEnded()
	w.untilNoFiles()
}

func TestCommandsStartAfterADeployHasReplacedTheBinary(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	binary := filepath.Join(w.work, "server")
	require.NoError(t, exec.Command("cp", harness.FixturePath(t), binary).Run())
	client := harness.NewClient(harness.Start(t, binary, w.flags("-shell", w.files)...).URL)
	require.NoError(t, os.Remove(binary))
	w.write("server", "#!/bin/sh\nexit 1")
	id := w.call(client, "shell", harness.Args{"command": "exit 3"})
	if runtime.GOOS == "linux" {
		assert.Equal(t, "exit status 3", w.await(client, id, "completed").Result.Text())
	} else {
		assert.Contains(t, w.await(client, id, "failed").StatusMessage, "restart the server")
	}
}

func TestChatterPrintsItsLines(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	_, client := w.start()
	w.call(client, "chatter", harness.Args{"lines": 3, "seconds": 0.01})
	text, output := w.outcome()
	assert.Equal(t, "3 lines", text)
	assert.Equal(t, "line 1\nline 2\nline 3\n", output)
}
