package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A Lease is an attempt's right to write to its task. It makes the writes one at a time and
// fences them by epoch, so that a process that wakes late changes nothing.
//
// A first attempt starts without a task. Its lease is then either granted, when the task is
// created, or waived, when the call is to stay a plain one.
type Lease struct {
	env     *Env
	id      string
	display *Progress

	// epoch is that at which the task is held, and 0 until there is one.
	epoch atomic.Int64
	// confirmed is when the lease was last known to be fresh.
	confirmed atomic.Pointer[time.Time]
	// lost is set once the task is known to have been ended or taken by another.
	lost atomic.Bool

	// writing is held across each write, and guards the rest.
	writing async.Semaphore
	serial  int
	waived  bool
	// early holds the journal entries from before there was a task.
	early [][]byte
	// counted is the journal's size as the task's state last had it, and uncounted what has been
	// appended since. stateMatters is set while an entry must change the state too.
	counted, uncounted int
	stateMatters       bool
}

// maxUncounted is how far a task's state may lag behind the size of its journal.
const maxUncounted = 32 << 10

// ErrCallOver means that a call has stayed a plain one.
var ErrCallOver = fmt.Errorf("the call is over and cannot become a task: %w", task.ErrEnded)

// Epoch is that at which the task is held, or 0.
func (l *Lease) Epoch() int64 { return l.epoch.Load() }

// Held reports whether the lease has been granted.
func (l *Lease) Held() bool { return l.Epoch() != 0 }

// Grant notes that the attempt holds t, having asked for it at a time. No write can be under way.
func (l *Lease) Grant(t *task.Task, asked time.Time) {
	l.saw(t)
	l.Renewed(asked)
	l.epoch.Store(t.Epoch)
}

func (l *Lease) saw(t *task.Task) {
	l.counted, l.uncounted, l.stateMatters = t.JournalBytes, 0, t.Crashes > 0 || !t.Resumable && !t.HasSteps
}

// Renewed notes that the store renewed the lease, when asked at a time.
func (l *Lease) Renewed(asked time.Time) { l.confirmed.Store(&asked) }

// Lose notes that the task is no longer the attempt's.
func (l *Lease) Lose() { l.lost.Store(true) }

// CreateOnce has create make the task, with the entries recorded so far, unless there is one.
func (l *Lease) CreateOnce(create func(journal [][]byte) error) error {
	if l.Held() {
		return nil
	}
	l.writing.Take()
	defer l.writing.Release()
	switch {
	case l.Held():
		return nil
	case l.waived:
		return ErrCallOver
	}
	if err := create(l.early); err != nil {
		return err
	}
	l.early = nil
	return nil
}

// Waive rules out a task, and returns the entries recorded so far. It reports false if there is a task already.
func (l *Lease) Waive() (journal [][]byte, waived bool) {
	if l.Held() {
		return nil, false
	}
	l.writing.Take()
	defer l.writing.Release()
	l.waived = !l.Held()
	return l.early, l.waived
}

// Write applies a transition under the lease. It retries a failing store until ctx ends. If the
// task is no longer the attempt's, the error is the reason.
func (l *Lease) Write(ctx context.Context, t task.Transition) (*task.Task, error) {
	l.writing.Take()
	defer l.writing.Release()
	return l.write(ctx, t)
}

func (l *Lease) write(ctx context.Context, t task.Transition) (*task.Task, error) {
	try := l.next(t)
	latest, err := repo.Retry(ctx, try)
	switch {
	case errors.Is(err, task.ErrUnchanged):
		return latest, nil
	case task.IsAny(err, driver.ErrNotHeld, task.ErrEnded, driver.ErrNotFound):
		return latest, cmp.Or(context.Cause(ctx), LossCause(latest, err))
	case errors.Is(err, task.ErrUnavailable) && ctx.Err() != nil:
		return latest, context.Cause(ctx)
	}
	return latest, err
}

// touch tries once to write what there is to show. If another write is under way, that or the next will do.
func (l *Lease) touch() error {
	if !l.writing.TryTake() {
		return nil
	}
	defer l.writing.Release()
	_, err := l.next(func(*task.Draft) error { return nil })()
	return err
}

// next makes t the lease's next write, with whatever there is to show, and returns a try at it.
func (l *Lease) next(t task.Transition) func() (*task.Task, error) {
	l.serial++
	show, shown := l.display.unwritten()
	appended := l.uncounted
	fenced := task.Fenced(l.Epoch(), l.serial, func(d *task.Draft) error {
		d.JournalBytes += appended
		if show != nil {
			show(d)
		}
		err := t(d)
		d.Quiet = d.Quiet && show == nil
		return err
	})
	return func() (*task.Task, error) {
		latest, err := l.env.Repo.Update(l.env.Life.Alive, l.id, fenced)
		if err == nil || errors.Is(err, task.ErrUnchanged) && latest.Serial == l.serial {
			l.saw(latest)
			shown()
		}
		return latest, err
	}
}

// record adds an entry to the journal, or keeps it for the task that the call may become. Most
// entries leave the task's record alone.
func (l *Lease) record(ctx context.Context, entry []byte, further bool, limit int) error {
	l.writing.Take()
	defer l.writing.Release()
	if l.counted+l.uncounted+len(entry) > limit {
		return task.JournalFull(limit)
	}
	if !l.Held() {
		l.early, l.uncounted = append(l.early, entry), l.uncounted+len(entry)
		return nil
	}
	if show, _ := l.display.unwritten(); show == nil && !l.stateMatters && l.uncounted+len(entry) <= maxUncounted {
		_, err := repo.Retry(ctx, func() (bool, error) { return true, l.env.Repo.Append(l.env.Life.Alive, l.id, l.Epoch(), entry) })
		if err == nil {
			l.uncounted += len(entry)
			return nil
		}
		if errors.Is(err, task.ErrUnavailable) {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	_, err := l.write(ctx, task.AddEntry(entry, further, limit)) // which also finds out why an append was refused
	return err
}

// confirm keeps a process that was paused or cut off from starting a step of a task that has
// meanwhile gone to another. The context is the attempt's.
func (l *Lease) confirm(ctx context.Context) error {
	switch {
	case l.lost.Load():
		<-ctx.Done() // with the cause, as soon as that is known
	case l.Held() && time.Since(*l.confirmed.Load()) >= l.env.Term.Base:
		asked := time.Now()
		if _, err := l.Write(ctx, task.Extend(l.env.Term.Length())); err != nil {
			return err
		}
		l.Renewed(asked)
	}
	return nil
}

// LossCause is what a handler is told when a look at its task finds t, which may be nil, or an error.
func LossCause(t *task.Task, err error) error {
	switch {
	case errors.Is(err, driver.ErrNotFound), t != nil && t.Stage == driver.StageCancelled: // to delete is to cancel
		return task.ErrCancelled
	case t != nil && t.Ended():
		return task.ErrEnded
	}
	return task.ErrShutdown
}
