//go:build unix

package commands_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/commands"
)

func TestOutputAndStatusComeBack(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world) {
		status, err := w.run(w.sh(`echo out; echo err >&2; echo again > /dev/stderr; exit 3`))
		require.NoError(t, err)
		assert.Equal(t, commands.Status{Code: 3, Tail: "out\nerr\nagain\n"}, status)
		assert.Equal(t, "exit status 3", w.outcome())
		assert.Equal(t, status.Tail, w.printed())
		assert.Empty(t, filesOf(w.id))
	})
}

func TestASignalIsAStatus(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world) {
		status, err := w.run(w.sh(`kill -KILL 0`)) // its whole group
		require.NoError(t, err)
		assert.Equal(t, commands.Status{Code: -1, Signal: "killed"}, status)
		assert.Equal(t, "signal: killed", status.String())
	})
}

func TestTheTailIsValidText(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world) {
		cmd := exec.Command("cat")
		cmd.Stdin = strings.NewReader(strings.Repeat("€", 100_000) + "\xff!")
		status, err := w.run(cmd)
		require.NoError(t, err)
		assert.Equal(t, strings.Repeat("€", 4094/3)+"\uFFFD!", status.Tail)
	})
}

func TestTheCommandGetsJustWhatItWasGiven(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world) {
		script := "#!/bin/sh\nprintf '[%s]' \"$@\" \"$ONLY\" \"$HOME$MCPTASKS_SUPERVISOR\"; ls; cat\n" +
			"for fd in 3 4 5 6 7 8 9; do (: <&$fd) 2>/dev/null && echo $fd is open; done; exit 0"
		syscall.ForkLock.RLock() // or another test's fork might hold it open for writing
		require.NoError(t, os.WriteFile(filepath.Join(w.dir, "my tool"), []byte(script), 0o700))
		syscall.ForkLock.RUnlock()
		cmd := exec.Command("./my tool", "$(touch x); `y`", "", "a\nb \xff", "*")
		cmd.Dir, cmd.Env, cmd.Stdin = w.dir, []string{"ONLY=first", "ONLY=a b", "PATH=" + os.Getenv("PATH")}, strings.NewReader("input")
		status, err := w.run(cmd)
		require.NoError(t, err)
		assert.Equal(t, "[$(touch x); `y`][][a\nb \uFFFD][*][a b][]my tool\ninput", status.Tail)
		assert.Nil(t, cmd.Process, "Run leaves it as it was")
	})
}

func TestAFileAsStdinHasNoLimit(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world) {
		file, err := os.Create(filepath.Join(w.dir, "input"))
		require.NoError(t, err)
		defer file.Close()
		require.NoError(t, file.Truncate(20_000_000))
		cmd := exec.Command("wc", "-c")
		cmd.Stdin = file
		status, err := w.run(cmd)
		require.NoError(t, err)
		assert.Equal(t, "20000000", strings.TrimSpace(status.Tail))
	})
}

func TestACommandThatCannotStartIsAnError(t *testing.T) {
	t.Parallel()
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		cmd  *exec.Cmd
		want error
	}{
		"not on the path": {exec.Command("no-such-program"), exec.ErrNotFound},
		"missing":         {exec.Command("/no/such/program"), fs.ErrNotExist},
		"not a program":   {exec.Command(os.DevNull), fs.ErrPermission},
		"no directory":    {&exec.Cmd{Path: "/bin/sh", Dir: "/no/such/directory"}, fs.ErrNotExist},
		"broken input":    {&exec.Cmd{Path: "/bin/sh", Stdin: iotest.ErrReader(broken)}, broken},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, w *world) {
				status, err := w.run(c.cmd)
				assert.ErrorIs(t, err, c.want)
				assert.ErrorContains(t, err, `command "job": `)
				assert.ErrorContains(t, err, c.cmd.Dir)
				assert.Equal(t, -1, status.Code)
				assert.Empty(t, filesOf(w.id))
			})
		})
	}
}

func TestWhatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	for want, cmd := range map[string]*exec.Cmd{
		"it is nil":               nil,
		"give the context to Run": exec.CommandContext(t.Context(), "true"),
		"already been started":    {Path: "/bin/sh", Process: &os.Process{}},
		"leave Stdout":            {Path: "/bin/sh", Stdout: io.Discard},
		"Stderr nil":              {Path: "/bin/sh", Stderr: io.Discard},
		"the server's own Stdin":  {Path: "/bin/sh", Stdin: os.Stdin},
		"ExtraFiles":              {Path: "/bin/sh", ExtraFiles: []*os.File{os.Stdin}},
		"SysProcAttr":             {Path: "/bin/sh", SysProcAttr: &syscall.SysProcAttr{Setpgid: true}},
		"WaitDelay is negative":   {Path: "/bin/sh", WaitDelay: -1},
		"NUL":                     {Path: "/bin/sh", Args: []string{"sh", "a\x00b"}},
		"16777216 bytes of Stdin": {Path: "/bin/sh", Stdin: strings.NewReader(strings.Repeat("x", 16<<20+1))},
	} {
		tries := 0
		_, err := mcptasks.Retry(t.Context(), "outer", mcptasks.Backoff{}, func(ctx context.Context) (commands.Status, error) {
			tries++
			return commands.Run(ctx, "job", cmd)
		})
		assert.ErrorContains(t, err, want)
		assert.Equal(t, 1, tries, want)
	}
}

func TestInputThatNeverEndsGivesWayToTheContext(t *testing.T) {
	t.Parallel()
	input, unused := io.Pipe()
	defer unused.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := commands.Run(ctx, "job", &exec.Cmd{Path: "/bin/sh", Stdin: input})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

// aTree is a script with a child, a grandchild whose parent has gone, and on Linux a daemon. The
// script notes SIGTERM, and the child ignores it.
func aTree() string {
	script := `trap ': > asked; exit' TERM
		stay sh -c 'trap "" TERM; touch stubborn; exec sleep 300'; await stubborn; (stay sleep 300); `
	if runtime.GOOS == "linux" {
		script += `stay setsid sh -c 'trap "" TERM; touch daemon; exec sleep 300'; await daemon; `
	}
	return script + `echo ready; touch ready; wait`
}

func TestTheEndOfATaskEndsTheWholeTree(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end  func(*world) error
		want error
	}{
		"cancel": {func(w *world) error { return w.admin.Cancel(w.Context(), w.id) }, mcptasks.ErrCancelled},
		"delete": {func(w *world) error { return w.admin.Delete(w.Context(), w.id) }, mcptasks.ErrCancelled},
		"fail":   {func(w *world) error { return w.admin.Fail(w.Context(), w.id, io.EOF) }, mcptasks.ErrEnded},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, w *world) {
				cmd := w.sh(aTree())
				cmd.WaitDelay = time.Second
				returned := w.watch(func(ctx context.Context) (commands.Status, error) { return commands.Run(ctx, "job", cmd) })
				w.untilFile("ready")
				require.NoError(t, c.end(w))
				assert.ErrorIs(t, (<-returned).err, c.want)
				assert.Empty(t, w.living())
				assert.True(t, w.has("asked"), "SIGTERM comes first")
				assert.Empty(t, filesOf(w.id))
			})
		})
	}
}

func TestAHandlerCanEndACommandAndGoOn(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world) {
		ends := make(chan context.CancelCauseFunc, 1)
		returned := w.watch(func(ctx context.Context) (commands.Status, error) {
			ctx, cancel := context.WithCancelCause(ctx)
			ends <- cancel
			return commands.Run(ctx, "job", w.sh(`trap 'echo last words; exit' TERM; stay sleep 300; touch ready; wait`))
		})
		w.untilFile("ready")
		(<-ends)(mcptasks.ErrShutdown) // as the error of a call to another server may be
		assert.ErrorIs(t, (<-returned).err, mcptasks.ErrShutdown)
		assert.Empty(t, w.living())
		w.outcome()
		assert.Equal(t, "last words\n", w.printed())
		w.untilNoFiles()
	})
}

func TestATimeoutOfATryEndsItBeforeTheNext(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world) {
		backoff := mcptasks.Backoff{First: time.Millisecond, Timeout: time.Second, Tries: 30}
		w.begin(saying(func(ctx context.Context) (commands.Status, error) {
			return mcptasks.Retry(ctx, "tries", backoff, func(ctx context.Context) (commands.Status, error) {
				status, err := commands.Run(ctx, "job", w.sh(`[ -e tried ] && exit 7; touch tried; exec sleep 300`))
				assert.True(t, err == nil || errors.Is(err, context.DeadlineExceeded), err)
				assert.Empty(t, w.living())
				return status, err
			})
		}))
		assert.Equal(t, "exit status 7", w.outcome())
	})
}

func TestOutsideATaskTheTreeEndsWithTheContext(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		s.untilFile("ready")
	}()
	cmd := s.sh(aTree())
	cmd.WaitDelay = 100 * time.Millisecond
	_, err := commands.Run(ctx, "job", cmd)
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []int{os.Getpid()}, s.starts())
	assert.Empty(t, s.living())
}

func TestACommandCanCleanUpAfterACancel(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world) {
		returned := w.watch(func(ctx context.Context) (commands.Status, error) {
			<-ctx.Done()
			_, _ = commands.Run(context.WithoutCancel(ctx), "undo", w.sh(`sleep 0.3; touch undone`))
			return commands.Run(ctx, "late", w.sh(`touch late`))
		})
		require.NoError(t, w.admin.Cancel(t.Context(), w.id))
		assert.ErrorIs(t, (<-returned).err, mcptasks.ErrCancelled)
		assert.True(t, w.has("undone"))
		assert.False(t, w.has("late"))
	})
}

func TestWhatACommandLeavesBehindIsEnded(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world) {
		status, err := w.run(w.sh(`stay sleep 300; echo done`)) // it holds the pipe
		require.NoError(t, err)
		assert.Equal(t, commands.Status{Tail: "done\n"}, status)
		assert.Empty(t, w.living())
	})
}

func TestADaemonIsLeftAlone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs the program setsid")
	}
	eachWay(t, func(t *testing.T, w *world) {
		status, err := w.run(w.sh(`stay setsid sh -c 'touch daemon; exec sleep 300'; await daemon; echo done`))
		require.NoError(t, err)
		assert.Equal(t, commands.Status{Tail: "done\n"}, status)
		require.Len(t, w.living(), 1)
		assert.NoError(t, syscall.Kill(w.living()[0], syscall.SIGKILL))
	})
}

// The supervisor is this binary, so an init that ran before its own would run once for each command.
func TestTheSupervisorComesBeforePackageOS(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(os.Args[0], "-test.run=^$")
	cmd.Env = append(os.Environ(), "GODEBUG=inittrace=1")
	trace, err := cmd.CombinedOutput()
	require.NoError(t, err)
	before, after, found := strings.Cut(string(trace), "/commands/internal/supervisor @")
	require.True(t, found, "%s", trace)
	assert.NotContains(t, before, "init os @")
	assert.Contains(t, after, "init os @")
}
