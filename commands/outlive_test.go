//go:build unix

package commands_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/commands"
)

// These tests stop managers and cut them off. Package e2e kills whole servers.

func TestAShutdownLeavesTheCommandToTheNextServer(t *testing.T) {
	w := newWorld(t)
	first := w.begin(w.running(`echo one; await down; echo two; touch printed; await up; echo three; exit 4`))
	w.untilPrinted("one")
	first.stop()
	w.touch("down")
	w.untilFile("printed")
	w.replica()
	w.untilPrinted("two")
	w.touch("up")
	assert.Equal(t, "exit status 4", w.outcome())
	assert.Equal(t, "one\ntwo\nthree\n", w.printed())
	assert.Len(t, w.starts(), 1)
	assert.Empty(t, filesOf(w.id))
}

func TestAProgramThatHasGoneIsStillTakenUp(t *testing.T) {
	w := newWorld(t)
	first := w.begin(w.running(`touch ready; await end; exit 4`))
	w.untilFile("ready")
	first.stop()
	w.handler = saying(func(ctx context.Context) (commands.Status, error) {
		return commands.Run(ctx, "job", exec.Command("removed-by-a-deploy"))
	})
	w.replica()
	w.touch("end")
	assert.Equal(t, "exit status 4", w.outcome())
}

func TestTwoAttemptsThatOverlapShareOneCommand(t *testing.T) {
	w := newWorld(t)
	first := w.begin(w.running(`echo one; await cut; echo two; await end; echo three`))
	w.untilPrinted("one")
	first.store.Cut(true)
	w.touch("cut")
	w.replica()
	w.untilPrinted("two")
	first.store.Cut(false)
	w.until("the first has let go", func() bool { return first.Stats().Running == 0 })
	w.touch("end")
	assert.Equal(t, "exit status 0", w.outcome())
	assert.Equal(t, "one\ntwo\nthree\n", w.printed())
	assert.Len(t, w.starts(), 1)
}

// A gate is an input that holds an attempt just before it starts its command.
type gate struct{ reached, open chan struct{} }

func (g gate) Read([]byte) (int, error) {
	g.reached <- struct{}{}
	<-g.open
	return 0, io.EOF
}

func TestTwoAttemptsThatRaceToStartMakeOneCopy(t *testing.T) {
	w, g := newWorld(t), gate{make(chan struct{}), make(chan struct{})}
	first := w.begin(saying(func(ctx context.Context) (commands.Status, error) {
		cmd := w.sh(`echo once; sleep 0.5`)
		cmd.Stdin = g
		return commands.Run(ctx, "job", cmd)
	}))
	<-g.reached
	first.store.Cut(true)
	w.replica()
	<-g.reached
	close(g.open)
	assert.Equal(t, "exit status 0", w.outcome())
	assert.Equal(t, "once\n", w.printed())
	assert.Len(t, w.starts(), 1)
}

func TestAnUnknownOutcomeIsAnErrorAndNoSecondCopy(t *testing.T) {
	t.Parallel()
	for want, mishap := range map[string]func(*world) error{
		"supervisor was killed": func(w *world) error { return syscall.Kill(w.starts()[0], syscall.SIGKILL) },
		"have been removed":     func(w *world) error { return os.RemoveAll(filesOf(w.id)) },
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			first := w.begin(saying(func(ctx context.Context) (commands.Status, error) {
				return mcptasks.Retry(ctx, "tries", mcptasks.Backoff{First: time.Millisecond}, func(ctx context.Context) (commands.Status, error) {
					status, err := commands.Run(ctx, "job", w.sh(`stay sleep 20; touch ready; wait`))
					if errors.Is(err, commands.ErrUnknownOutcome) && mcptasks.TryNumber(ctx) < 3 {
						err = errors.New("an error that has lost its mark")
					}
					return status, fmt.Errorf("try %d: %w", mcptasks.TryNumber(ctx), err)
				})
			}))
			w.untilFile("ready")
			first.stop()
			require.NoError(t, mishap(w))
			w.replica()
			assert.Regexp(t, "^try 3: .*outcome cannot be known: .*"+want, w.outcome())
			assert.Len(t, w.starts(), 1)
			assert.Empty(t, filesOf(w.id))
			w.untilAllHaveEnded()
		})
	}
}

func TestTheCommandDiesWithItsSupervisor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can do that")
	}
	w := newWorld(t)
	w.begin(w.running(`stay sleep 300; echo ready; wait`))
	w.untilPrinted("ready")
	require.NoError(t, syscall.Kill(w.starts()[0], syscall.SIGKILL))
	assert.Contains(t, w.outcome(), commands.ErrUnknownOutcome.Error())
	w.untilAllHaveEnded()
}

func TestARerunStartsTheCommandAnew(t *testing.T) {
	w := newWorld(t)
	w.begin(w.running(`[ -e ready ] && exit 5; touch ready; await never`))
	w.untilFile("ready")
	require.NoError(t, os.RemoveAll(filesOf(w.id)))
	assert.Contains(t, w.outcome(), commands.ErrUnknownOutcome.Error())
	var err error
	w.id, err = w.admin.Rerun(t.Context(), w.id)
	require.NoError(t, err)
	assert.Equal(t, "exit status 5", w.outcome())
}

func TestAnEndWhileTheServerWasDownIsCarriedOut(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*world) error{
		"cancel":   func(w *world) error { return w.admin.Cancel(w.Context(), w.id) },
		"delete":   func(w *world) error { return w.admin.Delete(w.Context(), w.id) },
		"complete": func(w *world) error { return w.admin.Complete(w.Context(), w.id, mcp.NewToolResultText("by hand")) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			first := w.begin(saying(func(ctx context.Context) (commands.Status, error) {
				cmd := w.sh(aTree())
				cmd.WaitDelay = time.Second
				return commands.Run(ctx, "job", cmd)
			}))
			w.untilFile("ready")
			first.stop()
			require.NoError(t, end(w))
			assert.NotEmpty(t, w.living())
			w.replica()
			w.untilAllHaveEnded()
			assert.True(t, w.has("asked"), "SIGTERM comes first")
			w.untilNoFiles()
		})
	}
}

func TestAServerOnAnotherStoreLeavesTheCommandAlone(t *testing.T) {
	w := newWorld(t)
	first := w.begin(w.running(`touch ready; await end; exit 6`))
	w.untilFile("ready")
	first.stop()

	// Files that a dead server left are anybody's after a time, which shows that a janitor has been round.
	stranger := world{scratch: w.scratch, store: mcptasks.NewMemoryStore(1 << 20), handler: w.handler}
	stranger.replica()
	for _, label := range []string{"", `{"task": "4b8d3a52-0c0e-4f0e-9d55-1f2a3b4c5d6e", "runTime": 60000000000}`} {
		left, err := os.MkdirTemp(home, "mcptasks-command-")
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(left, "task"), []byte(label), 0o600))
		require.NoError(t, os.Chtimes(left, time.Time{}, time.Now().Add(-2*time.Hour)))
		w.until("they have gone", func() bool { _, err := os.Stat(left); return err != nil })
	}

	w.replica()
	w.touch("end")
	assert.Equal(t, "exit status 6", w.outcome())
}

func TestTimeLimitsHoldWithNoServer(t *testing.T) {
	t.Parallel()
	const limit, script = 3 * time.Second, `stay sleep 300; touch ready; wait`
	for want, begin := range map[string]func(*world) replica{
		"run time": func(w *world) replica {
			w.opts = []mcptasks.Option{mcptasks.WithLimits(mcptasks.Limits{RunTime: limit})}
			return w.begin(w.running(script))
		},
		"deadline exceeded": func(w *world) replica {
			return w.begin(saying(func(ctx context.Context) (commands.Status, error) {
				ctx, cancel := context.WithTimeout(ctx, limit)
				defer cancel()
				return commands.Run(ctx, "job", w.sh(script))
			}))
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			first := begin(w)
			w.untilFile("ready")
			first.stop()
			w.untilAllHaveEnded()
			w.replica()
			assert.Contains(t, w.outcome(), want)
			assert.Len(t, w.starts(), 1)
			w.untilNoFiles()
		})
	}
}

func TestFilesArePrivateAndBounded(t *testing.T) {
	const limit, secret = 100_000, "hunter2"
	w := newWorld(t)
	w.opts = []mcptasks.Option{mcptasks.WithLimits(mcptasks.Limits{OutputBytes: limit})}
	first := w.begin(saying(func(ctx context.Context) (commands.Status, error) {
		cmd := w.sh(`echo ready; await down; seq 1000000; touch printed; await up # ` + secret)
		cmd.Env, cmd.Stdin = append(os.Environ(), "TOKEN="+secret), strings.NewReader(secret)
		return commands.Run(ctx, "job", cmd)
	}))
	w.untilPrinted("ready")
	first.stop()
	w.touch("down")
	w.untilFile("printed")
	w.touch("up")
	w.until("the supervisor has ended", func() bool {
		state, _ := os.ReadFile(filepath.Join(filesOf(w.id), "state"))
		return strings.Contains(string(state), "exited")
	})

	size := 0
	require.NoError(t, filepath.Walk(filesOf(w.id), func(path string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		data, _ := os.ReadFile(path)
		size += len(data)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
		assert.NotContains(t, string(data), secret)
		return nil
	}))
	assert.Less(t, size, limit*5/4+1000)

	w.replica()
	assert.Equal(t, "exit status 0", w.outcome())
	all := []byte("ready\n")
	for i := 1; i <= 1_000_000; i++ {
		all = fmt.Appendln(all, i)
	}
	text, dropped := w.output()
	assert.GreaterOrEqual(t, len(text), limit)
	assert.True(t, text == string(all[dropped:]), "the newest is kept, and readers are told how much is not")
}

func TestACallBecomesATaskBeforeItsCommandStarts(t *testing.T) {
	w := newWorld(t)
	w.toolOpts = append(w.toolOpts, mcptasks.After(time.Hour))
	w.begin(w.running(`await end`)) // it returns with a handle
	w.touch("end")
	assert.Equal(t, "exit status 0", w.outcome())
}
