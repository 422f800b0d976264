// Package commands runs a program as a step of a task:
//
//	status, err := commands.Run(ctx, "tests", exec.Command("go", "test", "./..."))
//
// What the program prints becomes the task's [mcptasks.Output], and a cancel or a timeout ends it
// with all that it started.
//
// In a [mcptasks.Resumable] tool on Unix, with a SQLite or PostgreSQL store, the command starts
// once and outlives the server. A supervisor process keeps its output in unencrypted files, from
// which the next attempt on that machine goes on. The supervisor is the server's own binary, run
// again; it never reaches main, or the init of any package that imports os. In other tools, and
// always on Windows, the command is the server's child.
package commands

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/runner"
)

const (
	// defaultGrace is the time between the gentle end of a command and that by force.
	defaultGrace = 5 * time.Second
	// maxInputBytes bounds a Stdin that is not a file.
	maxInputBytes = 16 << 20
)

// ErrUnknownOutcome means that a command may have started, and that there is no telling how far it
// came: the machine has restarted, the task has moved to another, or the command's supervisor or its
// files have gone. The task starts no second copy under that name, even in a [mcptasks.Retry].
var ErrUnknownOutcome = errors.New("the command may have run, and its outcome cannot be known")

// Run runs cmd as a [mcptasks.Step] under name, and returns how it ended. An exit status other
// than 0 is no error. Run returns an error if the command could not start, if ctx ended, or with
// [ErrUnknownOutcome]. If ctx ended, the error wraps its cause. With an error the Code is -1.
//
// The command gets SIGTERM when ctx or its task ends, and SIGKILL after cmd.WaitDelay, by default
// 5 s. So does all that it started, and Run returns once they have gone. When the server only gives
// a resumable task up, as at a shutdown, Run returns [mcptasks.ErrShutdown] and the command runs on.
// What a command leaves running when it exits is ended a second later, unless it is a daemon.
//
// Run uses the Path, Args, Env, Dir, Stdin and WaitDelay of cmd, and does not change it. A Stdin
// that is not a regular file is read to its end first, and may have at most 16 MiB. Standard
// output and standard error both go to the task's output. Run refuses Stdout, Stderr, ExtraFiles,
// SysProcAttr on Unix, and a command from [exec.CommandContext].
func Run(ctx context.Context, name string, cmd *exec.Cmd) (Status, error) {
	var t *try
	run := func(ctx context.Context) (_ Status, err error) {
		if err := check(cmd); err != nil {
			return Status{}, mcptasks.Permanent(err)
		}
		a := runner.From(ctx)
		if a == nil || !a.Replay.Resumable {
			return runChild(ctx, cmd)
		}
		if t, err = beginTry(ctx, a, name); err != nil {
			return Status{}, err
		}
		if t.place == "" && a.Context().Err() != nil && !t.leaving(nil) { // it cleans up after a task that has ended
			return runChild(ctx, cmd)
		}
		return t.run(ctx, cmd)
	}
	status, err := mcptasks.Step(ctx, name, func(ctx context.Context) (Status, error) {
		status, err := run(ctx)
		if err != nil {
			err = fmt.Errorf("command %q: %w", name, err)
		}
		return status, err
	})
	if t != nil && t.place != "" && !t.leaving(err) {
		t.removeFiles()
	}
	if err != nil {
		return Status{Code: -1}, err
	}
	return status, nil
}

var chosenDir atomic.Pointer[string]

// SetDir chooses the directory in which this process keeps the files of commands that outlive it.
// Call it before the server starts. The default, or "", is mcptasks in [os.UserCacheDir], or else
// [os.TempDir]. The directory is made if need be, and each command has a private one inside it.
func SetDir(dir string) { chosenDir.Store(&dir) }

// check refuses the same in every kind of tool, so that making one resumable breaks nothing.
func check(cmd *exec.Cmd) error {
	switch {
	case cmd == nil:
		return errors.New("it is nil; make one with exec.Command")
	case cmd.Process != nil:
		return errors.New("it has already been started")
	case cmd.Cancel != nil:
		return errors.New("it has a context or a Cancel of its own; make it with exec.Command, and give the context to Run")
	case cmd.Stdout != nil, cmd.Stderr != nil:
		return errors.New("leave Stdout and Stderr nil: both go to the task's output")
	case cmd.Stdin == os.Stdin:
		return errors.New("it cannot have the server's own Stdin, which may carry the protocol")
	case len(cmd.ExtraFiles) > 0:
		return errors.New("ExtraFiles cannot be passed on; give it their paths")
	case cmd.WaitDelay < 0:
		return fmt.Errorf("its WaitDelay is negative: %v", cmd.WaitDelay)
	case slices.ContainsFunc(slices.Concat([]string{cmd.Path, cmd.Dir}, cmd.Args, cmd.Env), hasNUL):
		return errors.New("its path, directory, arguments or environment hold a NUL byte")
	}
	return checkForSystem(cmd)
}

func hasNUL(s string) bool { return strings.Contains(s, "\x00") }

// ready returns a copy of cmd that can be started now, with a Stdin that never blocks. It is apart
// from check since what it finds is no reason to give up a command that is running already.
func ready(ctx context.Context, cmd *exec.Cmd) (*exec.Cmd, error) {
	if err := cmp.Or(context.Cause(ctx), cmd.Err); err != nil {
		return nil, err
	}
	if _, err := os.Stat(cmd.Dir); cmd.Dir != "" && err != nil { // starting it would blame the program
		return nil, fmt.Errorf("its directory: %w", err)
	}
	c := &exec.Cmd{Path: cmd.Path, Args: cmd.Args, Env: cmd.Environ(), Dir: cmd.Dir, SysProcAttr: cmd.SysProcAttr}
	c.WaitDelay = cmp.Or(cmd.WaitDelay, defaultGrace)
	if len(c.Args) == 0 {
		c.Args = []string{c.Path}
	}
	var err error
	c.Stdin, err = input(ctx, cmd.Stdin)
	return c, err
}

// input reads all of r now, so that no command takes the server's death for the end of its input.
func input(ctx context.Context, r io.Reader) (io.Reader, error) {
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, nil
		}
	} else if r == nil {
		return nil, nil
	}
	var data bytes.Buffer
	read := make(chan error, 1)
	go func() { // nothing can interrupt a reader, so this may be left behind
		_, err := data.ReadFrom(io.LimitReader(r, maxInputBytes+1))
		read <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-read:
		if err != nil {
			return nil, fmt.Errorf("reading its Stdin: %w", err)
		}
	}
	if data.Len() > maxInputBytes {
		return nil, mcptasks.Permanent(fmt.Errorf("%w: %d bytes of Stdin; give it a file", mcptasks.ErrLimit, maxInputBytes))
	}
	return &data, nil
}
