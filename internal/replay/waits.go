package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/monitor"
	"github.com/mcptasks/mcptasks/internal/task"
)

// Sleep waits for d, or until the time that an earlier attempt recorded.
func (r *Replay) Sleep(ctx context.Context, name string, d time.Duration) error {
	return r.sleep(ctx, &wait{Replay: r}, task.KindSleep, name, d)
}

// Pause is Sleep before another try of a step. It is given the number of that try, and of all.
func (r *Replay) Pause(ctx context.Context, step string, d time.Duration, try, tries int) error {
	return r.sleep(ctx, &wait{Replay: r, note: func(until time.Time) string {
		return fmt.Sprintf("retrying %q at %s (try %d of %d)", step, until.UTC().Format(time.RFC3339), try, max(try, tries))
	}}, task.KindRetry, step, d)
}

func (r *Replay) sleep(ctx context.Context, w *wait, kind task.ActivityKind, name string, d time.Duration) error {
	if r == nil {
		async.Sleep(ctx, d, nil)
		return context.Cause(ctx)
	}
	_, err := w.run(ctx, kind, name, d, nil, nil)
	return err
}

// Await returns the JSON of the next signal of a name, or the error that fits has for it.
func (r *Replay) Await(ctx context.Context, name string, timeout time.Duration, fits func(json.RawMessage) error) (json.RawMessage, error) {
	late := fmt.Errorf("signal %q: %w", name, task.ErrNoSignal)
	if r == nil {
		async.Sleep(ctx, timeout, nil)
		return nil, cmp.Or(context.Cause(ctx), late)
	}
	w := &wait{Replay: r}
	return w.run(ctx, task.KindSignal, name, timeout, late, func() (stillWaits, error) {
		if err := r.journal.refresh(); err != nil {
			return nil, err
		}
		signal, counted := r.journal.takeSignal(name, task.Earliest(w.Until, w.GiveUp))
		if signal != nil {
			err := fits(signal.Value)
			w.ending.Signal = signal.ID
			if err == nil {
				w.ending.Value = signal.Value
			}
			return nil, err
		}
		return func(d *task.Draft) bool {
			unchanged := d.Signals == counted
			d.Signals = max(d.Signals, counted) // a state that was last written in the first format has lost the count
			return unchanged
		}, nil
	})
}

// A wait is one goroutine of a handler that waits for a time, a signal or answers. A new kind needs:
//
//   - a task.ActivityKind, and its constant in the root's task.go;
//   - a method like Await, which calls run with a check, and a function for it in the root's steps.go;
//   - words for it in Draft.stage of package task, in describe of package admin, and in the dashboard.
//
// A wait is woken only by a change to its own task. So if another process is to end it, it also needs:
//
//   - a field in task.Entry, with its cases in Entry.Key, History.Add, journal.learn and journal.add,
//     and in package admin's rerun.go;
//   - a transition like task.Deliver, which adds the entry and wakes a parked task, and counts it in
//     the task's state, so that a stillWaits can see one that comes while the task parks.
type wait struct {
	*Replay
	task.Wait
	ending task.Ending
	// note, which may be nil, makes what the status message says meanwhile.
	note func(until time.Time) string
}

// A check looks for what a wait is for, and returns nil once that has come.
type check func() (stillWaits, error)

// A stillWaits tells whether a later state of the task still lacks what a check looked for.
type stillWaits func(*task.Draft) bool

var errTimeUp = errors.New("the wait's time is up")

// run is the whole of a wait. If its time is up first, it returns late, which may be nil.
func (w *wait) run(ctx context.Context, kind task.ActivityKind, name string, d time.Duration, late error, look check) (_ json.RawMessage, err error) {
	defer w.enter(ctx)(&err)
	id := w.visit(w.site(ctx, kind, name), 1)
	e, err := w.journal.take(task.EndKey(id), task.WaitKey(id))
	fresh := e == nil
	w.Wait = w.newWait(ctx, id, kind, name, d)
	if !fresh && e.Wait != nil {
		w.Wait = *e.Wait
		e, err = w.journal.take(task.EndKey(id))
	}
	switch {
	case err != nil:
		return nil, err
	case e != nil && e.End.Error != nil:
		return nil, e.End.Error
	case e != nil:
		return e.End.Value, nil
	}

	w.ending = task.Ending{ID: id, Kind: kind, Name: name, Began: w.Began}
	err = w.block(ctx, look, func() error {
		if !fresh || w.ctx.Err() != nil {
			return context.Cause(w.ctx)
		}
		if kind == task.KindRetry {
			w.env.Monitor.Measure(monitor.Measurement{Kind: monitor.Retry, Tool: w.Tool})
		}
		return w.record(&task.Entry{Wait: &w.Wait})
	})
	if errors.Is(err, errTimeUp) {
		err = late
	}
	if err != nil {
		return nil, w.fail(w.ending, err)
	}
	w.ending.At = w.env.Repo.Now()
	if err := w.record(&task.Entry{End: &w.ending}); err != nil {
		return nil, err
	}
	return w.ending.Value, nil
}

// newWait describes a wait that begins now. A deadline that the handler has put on its context
// is part of it, since a later attempt would start that clock again.
func (r *Replay) newWait(ctx context.Context, id string, kind task.ActivityKind, name string, d time.Duration) task.Wait {
	now := r.env.Repo.Now()
	w := task.Wait{ID: id, Kind: kind, Name: name, Began: now, Until: task.After(now, max(d, 0))}
	if deadline, ok := ctx.Deadline(); ok && !deadline.Equal(r.givenDeadline()) {
		if giveUp := now.Add(time.Until(deadline)); !task.Reached(w.Until, giveUp) {
			w.GiveUp = giveUp
		}
	}
	return w
}

// block shows the wait, has begin record it, and returns nil once look, which may be nil, has
// found what it is for. Otherwise it returns errTimeUp, or why ctx ended.
func (w *wait) block(ctx context.Context, look check, begin func() error) error {
	shown := &activity{Activity: task.Activity{Kind: w.Kind, Name: w.Name, Began: w.Began, Until: task.Earliest(w.Until, w.GiveUp)}}
	if w.note != nil {
		shown.Note = w.note(w.Until)
	}
	defer w.Activities.add(shown)()
	var woken async.Wakeup
	if look == nil {
		look = func() (stillWaits, error) { return func(*task.Draft) bool { return true }, nil }
	} else {
		watcher := w.env.Repo.Watch(w.Config.ID)
		defer watcher.Close()
		woken = watcher.Woken
	}
	if err := begin(); err != nil {
		return err
	}
	for {
		now := w.env.Repo.Now() // before the look, so that all that came in time is seen
		test, err := look()
		switch {
		case test == nil:
			return err
		case w.ctx.Err() != nil, ctx.Err() != nil:
			return cmp.Or(context.Cause(w.ctx), context.Cause(ctx))
		case task.Reached(w.GiveUp, now):
			async.Sleep(ctx, time.Millisecond, nil) // in the first attempt ctx ends now too, and may have a cause
			return cmp.Or(context.Cause(ctx), context.DeadlineExceeded)
		case task.Reached(w.Until, now):
			return errTimeUp
		}
		w.Activities.idle(ctx, shown, test, woken)
	}
}
