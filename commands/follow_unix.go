//go:build unix

package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/mcptasks/mcptasks/commands/internal/supervisor"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/pacer"
)

const (
	// lookInterval is the longest between two looks at a command that prints nothing.
	lookInterval = 100 * time.Millisecond
	// readBytes is the most output that one look takes.
	readBytes = 256 << 10
)

// run starts the command unless an attempt has, and follows it to its end.
func (t *try) run(ctx context.Context, cmd *exec.Cmd) (Status, error) {
	if t.place == "" {
		if err := t.makePlace(ctx); err != nil {
			return Status{}, err
		}
	}
	// Nothing could come of the command once its task has ended, whatever ctx is made of.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.Context(), func() { cancel(context.Cause(t.Context())) })()

	f := &follower{try: t, files: files(t.place), began: time.Now(), pacer: pacer.From(ctx)}
	defer func() { _ = f.state.Close() }() // it may be nil
	if f.pacer != nil {
		f.pacer.Cleanup(func() { f.files.removeAndWait(func() { f.pacer.Pause(ctx, f.began) }) })
	}
	outcome, err := f.follow(ctx, cmd)
	if err != nil {
		return Status{}, err
	}
	return f.conclude(ctx, cmd, outcome)
}

// makePlace gives the command a new directory. One that an attempt made and did not get to note is
// never used, so two machines cannot both take the start to be theirs.
func (t *try) makePlace(ctx context.Context) error {
	if err := t.Detach(ctx); err != nil {
		return err
	}
	made, err := newFiles()
	if err != nil {
		return fmt.Errorf("it has no place for its files; choose one with commands.SetDir: %w", err)
	}
	r := t.Runner()
	if err := enrol(ctx, r.Repo, made, label{Task: t.ID, RunTime: r.Repo.Until(t.Deadline())}); err != nil {
		made.remove()
		return err
	}
	return t.notePlace(string(made))
}

func (t *try) removeFiles() { discard(t.Runner().Repo, files(t.place)) }

// A follower takes a command's output and outcome from its files.
type follower struct {
	*try
	files files
	began time.Time
	// pacer is nil outside a test in fake time.
	pacer *pacer.Pacer

	// state stays open, so that the supervisor's end is seen even after its files have been removed.
	state  *os.File
	buffer []byte
	// stopping is set once the supervisor has been asked to end the command.
	stopping bool
}

// follow returns the final outcome, once all the output before it has been taken.
func (f *follower) follow(ctx context.Context, cmd *exec.Cmd) (supervisor.Outcome, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, lookInterval) {
		if cause := context.Cause(ctx); cause != nil && !f.stopping {
			if f.leaving(cause) {
				return supervisor.Outcome{}, cmp.Or(context.Cause(f.Context()), cause)
			}
			f.files.stop()
			f.stopping, pause = true, time.Millisecond
		}
		if f.leaving(nil) {
			return supervisor.Outcome{}, context.Cause(f.Context())
		}
		outcome, moved, err := f.look(ctx)
		switch {
		case err != nil && f.stopping:
			return outcome, context.Cause(ctx)
		case err != nil: // such as too many open files, which is no reason to give the command up
			f.Runner().Monitor.WarnOnce("a command's files cannot be read; it keeps trying", "error", err)
		case outcome.Stage == supervisor.Unclaimed:
			if err := f.start(ctx, cmd); err != nil {
				return outcome, err
			}
			continue
		case moved:
			pause = time.Millisecond / 2
			if f.pacer == nil { // or a flood would keep a test from going on
				continue
			}
		case outcome.Stage != supervisor.Running:
			return outcome, nil
		}
		f.pause(ctx, pause)
	}
}

func (f *follower) pause(ctx context.Context, d time.Duration) {
	switch {
	case f.pacer != nil:
		f.pacer.Pause(ctx, f.began)
	case f.stopping:
		time.Sleep(d)
	default:
		async.Sleep(ctx, d, nil)
	}
}

// look reads the state and then some output, in that order so that none can follow a final outcome.
func (f *follower) look(ctx context.Context) (outcome supervisor.Outcome, moved bool, err error) {
	if f.state == nil {
		if f.state, err = f.files.openState(); isGone(err) {
			return supervisor.Outcome{Stage: supervisor.Abandoned}, false, nil
		} else if err != nil {
			return outcome, false, err
		}
	}
	if outcome, err = look(f.state); err != nil || f.Context().Err() != nil { // an ended task takes no output
		return outcome, false, err
	}
	taken := f.relay.Taken()
	start, data, err := f.files.read(taken, f.relay.Limit(), &f.buffer)
	if len(data) == 0 {
		return outcome, false, err
	}
	if start > taken {
		f.relay.Skip(start - taken)
	}
	if f.stopping {
		ctx = f.Context()
	}
	f.relay.Add(ctx, data)
	return outcome, true, nil
}

// start returns nil if the start has been claimed by a supervisor, of this attempt or of another.
func (f *follower) start(ctx context.Context, cmd *exec.Cmd) error {
	r := f.Runner()
	spec := supervisor.Spec{
		Files: string(f.files), Keep: max(f.relay.Limit(), 16*tailBytes), Tethered: !r.Repo.Durable() || f.pacer != nil,
		RunTime: r.Repo.Until(f.Deadline()), Timeout: r.Repo.Until(time.Time{}),
	}
	if deadline, ok := ctx.Deadline(); ok {
		spec.Timeout = time.Until(deadline)
	}
	err := launch(ctx, cmd, spec)
	if outcome, _ := look(f.state); outcome.Stage != supervisor.Unclaimed {
		return nil
	}
	if f.leaving(err) {
		return err
	}
	// A supervisor of an earlier attempt may still be on its way, and must not start what is about to be called a failure.
	state, refused := supervisor.Claim(spec.Files)
	if errors.Is(refused, supervisor.ErrClaimed) {
		return nil
	} else if refused == nil {
		state.End(supervisor.Outcome{Stage: supervisor.Unstarted})
	}
	return err
}

// conclude turns a final outcome into what Run returns.
func (f *follower) conclude(ctx context.Context, cmd *exec.Cmd, outcome supervisor.Outcome) (Status, error) {
	switch outcome.Stage {
	case supervisor.Exited:
		return statusOf(syscall.WaitStatus(outcome.Number), f.files.tail()), nil
	case supervisor.Unstarted:
		if outcome.Number == 0 {
			return Status{}, errors.New("it could not be started")
		}
		return Status{}, &fs.PathError{Op: "fork/exec", Path: cmd.Path, Err: syscall.Errno(outcome.Number)}
	case supervisor.Stopped:
		return Status{}, cmp.Or(context.Cause(ctx), context.Canceled)
	case supervisor.TimedOut:
		return Status{}, cmp.Or(context.Cause(ctx), context.DeadlineExceeded)
	case supervisor.Expired:
		<-ctx.Done() // the task is about to be failed, and that must be its outcome
		return Status{}, context.Cause(ctx)
	}
	if cause := context.Cause(f.Context()); cause != nil { // a janitor may have been first
		return Status{}, cause
	}
	if outcome.Stage == supervisor.Abandoned {
		return Status{}, f.lose("its files are on another machine, or have been removed")
	}
	return Status{}, f.lose("its supervisor was killed, or the machine restarted")
}
