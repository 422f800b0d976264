//go:build unix

package commands_test

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/commands"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// home is shared by all tests, each with a store of its own, as servers share the default.
var home string

func TestMain(m *testing.M) {
	parent, err := os.MkdirTemp("", "commands")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(parent)
	home = filepath.Join(parent, "a path with spaces")
	commands.SetDir(home)
	m.Run()
}

// A scratch is a directory in which a test and its scripts leave files for each other.
type scratch struct {
	*testing.T
	dir string
}

func newScratch(t *testing.T) scratch { return scratch{t, t.TempDir()} }

// sh returns a script that notes its start. It may call "await FILE", and "stay COMMAND" to run
// something in the background and note its PID.
func (s scratch) sh(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", `await() { until [ -e "$1" ] || [ ! -e starts ]; do sleep 0.02; done; }
		stay() { "$@" & echo $! >> pids; }
		echo $$ >> pids; echo $PPID >> starts; `+script)
	cmd.Dir = s.dir
	return cmd
}

func (s scratch) touch(name string) {
	require.NoError(s, os.WriteFile(filepath.Join(s.dir, name), nil, 0o600))
}

func (s scratch) has(name string) bool {
	_, err := os.Stat(filepath.Join(s.dir, name))
	return err == nil
}

func (s scratch) numbers(name string) (all []int) {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	for field := range strings.FieldsSeq(string(data)) {
		n, err := strconv.Atoi(field)
		require.NoError(s, err)
		all = append(all, n)
	}
	return all
}

// starts returns the parent of each copy of the script that has started.
func (s scratch) starts() []int { return s.numbers("starts") }

// living returns the noted processes that have not ended.
func (s scratch) living() (pids []int) {
	for _, pid := range s.numbers("pids") {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (s scratch) until(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		require.True(s, time.Now().Before(deadline), "still waiting until %s", what)
	}
}

func (s scratch) untilFile(name string) {
	s.Helper()
	s.until("there is "+name, func() bool { return s.has(name) })
}

func (s scratch) untilAllHaveEnded() {
	s.Helper()
	s.until("the processes have ended", func() bool { return s.living() == nil })
}

// A world is a store that stands for a database, and the replicas of a server with one tool.
type world struct {
	scratch
	store    mcptasks.Store
	handler  server.ToolHandlerFunc
	opts     []mcptasks.Option
	toolOpts []mcptasks.ToolOption
	// admin runs nothing, and so has no janitor.
	admin *mcptasks.Manager
	id    string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{scratch: newScratch(t), store: mcptasks.NewMemoryStore(1 << 30), toolOpts: []mcptasks.ToolOption{mcptasks.Resumable()}}
	w.admin = mcptasks.New(mcptasks.WithStore(w.store))
	return w
}

// saying makes a handler whose result is a status, or the text of an error.
func saying(run func(context.Context) (commands.Status, error)) server.ToolHandlerFunc {
	return func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		status, err := run(ctx)
		if err != nil {
			return mcp.NewToolResultError(err.Error()), nil
		}
		return mcp.NewToolResultText(status.String()), nil
	}
}

func (s scratch) running(script string) server.ToolHandlerFunc {
	return saying(func(ctx context.Context) (commands.Status, error) { return commands.Run(ctx, "job", s.sh(script)) })
}

type replica struct {
	*mcptasks.Manager
	server *server.MCPServer
	store  *faulty.Store
}

func (w *world) replica() replica {
	r := replica{store: faulty.Wrap(w.store)}
	r.Manager = mcptasks.New(append(w.opts[:len(w.opts):len(w.opts)], mcptasks.WithStore(r.store),
		mcptasks.WithLease(time.Second), mcptasks.WithLogger(slog.New(slog.DiscardHandler)))...)
	r.server = server.NewMCPServer("test", "1", mcptasks.WithTasks(r.Manager))
	r.server.AddTools(r.Tool(mcp.NewTool("tool"), w.handler, w.toolOpts...))
	r.Start()
	w.Cleanup(r.stop)
	return r
}

func (r replica) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	r.store.Cut(false)
	r.Shutdown(ctx)
}

// begin calls a handler on a new replica.
func (w *world) begin(handler server.ToolHandlerFunc) replica {
	w.handler = handler
	r := w.replica()
	c := mcptasks.NewClient(r.InProcess(r.server), client.WithProtocolVersion("2026-07-28"))
	require.NoError(w, c.Start(w.Context()))
	defer c.Close()
	_, err := c.Initialize(w.Context(), mcp.InitializeRequest{})
	require.NoError(w, err)
	task, err := c.Submit(w.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "tool"}})
	require.NoError(w, err)
	w.id = task.ID
	return r
}

// outcome waits for the task's end, and returns the text of its result or else its status.
func (w *world) outcome() (text string) {
	w.Helper()
	w.until("the task has ended", func() bool {
		task, err := w.admin.Get(w.Context(), w.id)
		require.NoError(w, err)
		if text = cmp.Or(task.Message, string(task.Status)); task.Result != nil {
			text = mcp.GetTextFromContent(task.Result.Content[0])
		}
		return task.Status.IsTerminal()
	})
	return text
}

func (w *world) output() (text string, dropped int64) {
	for from := int64(0); ; {
		part, err := w.admin.ReadOutput(w.Context(), w.id, from)
		require.NoError(w, err)
		if part.Next <= from {
			return text, dropped
		}
		text, dropped, from = text+part.Text, dropped+part.Dropped, part.Next
	}
}

func (w *world) printed() string {
	text, _ := w.output()
	return text
}

func (w *world) untilPrinted(text string) {
	w.Helper()
	w.until("it has printed "+text, func() bool { return strings.Contains(w.printed(), text) })
}

// filesOf returns the directory of a task's command, or "".
func filesOf(id string) string {
	labels, _ := filepath.Glob(filepath.Join(home, "*", "task"))
	for _, label := range labels {
		if data, _ := os.ReadFile(label); strings.Contains(string(data), id) {
			return filepath.Dir(label)
		}
	}
	return ""
}

func (w *world) untilNoFiles() {
	w.Helper()
	w.until("the files have gone", func() bool { return filesOf(w.id) == "" })
}

// eachWay runs a test with a command that outlives the server, and with one that is its child.
func eachWay(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	t.Run("supervised", func(t *testing.T) { test(t, newWorld(t)) })
	t.Run("child", func(t *testing.T) {
		w := newWorld(t)
		w.toolOpts = nil
		test(t, w)
	})
}

type outcome struct {
	commands.Status
	err error
}

// run returns what Run does in a task.
func (w *world) run(cmd *exec.Cmd) (commands.Status, error) {
	got := <-w.watch(func(ctx context.Context) (commands.Status, error) { return commands.Run(ctx, "job", cmd) })
	w.outcome()
	return got.Status, got.err
}

// watch begins a task, and passes on what its function returns.
func (w *world) watch(run func(context.Context) (commands.Status, error)) <-chan outcome {
	returned := make(chan outcome, 1)
	w.begin(saying(func(ctx context.Context) (commands.Status, error) {
		status, err := run(ctx)
		returned <- outcome{status, err}
		return status, err
	}))
	return returned
}
