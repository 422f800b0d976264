package mcptasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/exact"
)

// Sleep waits for d. The time to wake is recorded under name, so no restart resets
// it, and a sleep that is over is not repeated. A loop may use one name for each
// of its sleeps. Sleep fails with the cause if ctx ends.
func Sleep(ctx context.Context, name string, d time.Duration) error {
	if err := checkName("mcptasks: a sleep's name", name); err != nil {
		return err
	}
	return sleep(ctx, kindSleep, name, d, nil)
}

func sleep(ctx context.Context, kind, name string, d time.Duration, note func(until time.Time) string) error {
	a := attemptOf(ctx)
	if a == nil {
		async.Sleep(ctx, d, nil)
		return context.Cause(ctx)
	}
	w := &wait{replay: &a.replay, note: note}
	if kind == kindRetry {
		w.begun = func() { a.monitor.measure(Measurement{Kind: "retry", Tool: a.tool.Tool.Name}) }
	}
	_, err := w.run(ctx, kind, name, d)
	return err
}

// Await waits for a signal that [Manager.Signal] sends to this task under name, and
// returns its value. The call becomes a task first. A signal that came early has
// been kept, and several of one name are returned in order, each once.
//
// After timeout, which may be [Unlimited], it fails with [ErrNoSignal], and if ctx
// ends with the cause; with 0 it takes only a signal that has come already. A later
// attempt gets the same signal or the same error. Outside a task tool no signal can
// come, so it only waits.
func Await[T any](ctx context.Context, name string, timeout time.Duration) (T, error) {
	var value T
	if err := checkName("mcptasks: a signal's name", name); err != nil {
		return value, err
	}
	a := attemptOf(ctx)
	if a == nil {
		async.Sleep(ctx, timeout, nil)
		return value, cmp.Or(context.Cause(ctx), noSignal(name))
	}
	if err := a.detach(ctx); err != nil {
		return value, cmp.Or(context.Cause(a.ctx), err)
	}
	data, err := (&wait{replay: &a.replay}).run(ctx, kindSignal, name, timeout)
	if err != nil {
		return value, err
	}
	if err := exact.Decode(data, &value); err != nil {
		return value, fmt.Errorf("mcptasks: the value of signal %q does not fit %T: %w", name, value, err)
	}
	return value, nil
}

func noSignal(name string) error { return fmt.Errorf("signal %q: %w", name, ErrNoSignal) }

// A wait is a handler's goroutine waiting for a time, a signal or answers. All are
// one thing: a beginning in the journal that fixes the time limit, a block during
// which the task may park, and an end in the journal that later attempts repeat.
type wait struct {
	*replay
	savedWait
	// note, which may be nil, makes the status message that stands meanwhile.
	note func(until time.Time) string
	// begun, which may be nil, is called when the wait first begins, and not in a replay.
	begun func()
	shown activity
}

// A lookout looks for what a wait is for. While that has not come, it returns a test
// of whether a later state of the task still lacks it.
type lookout func() (stillWaits func(*draft) bool, err error)

var errTimeUp = errors.New("the wait's time is up")

// run is the whole of a sleep, a back-off or a wait for a signal.
func (w *wait) run(ctx context.Context, kind, name string, d time.Duration) (_ json.RawMessage, err error) {
	defer w.enter(ctx)(&err)
	id := w.identify(w.place(ctx, kind, name))
	e, err := w.past.take("end "+id, "wait "+id)
	fresh := e == nil
	w.savedWait = w.newWait(ctx, id, kind, name, d)
	if !fresh && e.Wait != nil {
		w.savedWait = *e.Wait
		e, err = w.past.take("end " + id)
	}
	if err != nil {
		return nil, err
	}
	if e != nil {
		return e.End.result()
	}

	end := savedEnd{ID: id, Kind: kind, Name: name, Began: w.Began}
	var look lookout
	if kind == kindSignal {
		look = func() (func(*draft) bool, error) { return w.lookForSignal(&end) }
	}
	begin := func() error {
		if !fresh || w.ctx.Err() != nil {
			return context.Cause(w.ctx)
		}
		if w.begun != nil {
			w.begun()
		}
		return w.record(&entry{Wait: &w.savedWait}, w.limits.JournalBytes)
	}
	err = w.block(ctx, begin, look)
	switch {
	case errors.Is(err, errTimeUp) && kind == kindSignal:
		return nil, w.fail(end, noSignal(name))
	case err != nil && !errors.Is(err, errTimeUp):
		return nil, w.fail(end, err)
	}
	end.At = time.Now()
	if err := w.record(&entry{End: &end}, w.limits.JournalBytes+failureBytes); err != nil {
		return nil, err
	}
	return end.Value, nil
}

func (w *wait) lookForSignal(end *savedEnd) (func(*draft) bool, error) {
	if err := w.past.refresh(); err != nil {
		return nil, err
	}
	signal, counted := w.past.takeSignal(w.Name, earliest(w.Until, w.GiveUp))
	if signal != nil {
		end.Signal, end.Value = signal.ID, signal.Value
		return nil, nil
	}
	return func(d *draft) bool {
		unchanged := d.Signals == counted
		d.Signals = max(d.Signals, counted) // the first release drops the count
		return unchanged
	}, nil
}

// block shows the wait, has begin record it, and returns nil once look, which may be
// nil, has found what it is for. Otherwise it returns errTimeUp, or why ctx ended.
func (w *wait) block(ctx context.Context, begin func() error, look lookout) error {
	w.shown.Activity = Activity{Kind: w.Kind, Name: w.Name, Began: w.Began, Until: earliest(w.Until, w.GiveUp)}
	if w.note != nil {
		w.shown.note = w.note(w.Until)
	}
	defer w.activities.add(&w.shown)()
	var woken async.Wakeup
	if look != nil {
		watcher := w.env.watchers.add(w.lease.id)
		defer w.env.watchers.remove(watcher)
		woken = watcher.woken
	}
	if err := begin(); err != nil {
		return err
	}

	for {
		stillWaits := func(*draft) bool { return true }
		if look != nil {
			var err error
			if stillWaits, err = look(); stillWaits == nil {
				return err
			}
		}
		now := time.Now()
		switch {
		case w.ctx.Err() != nil, ctx.Err() != nil:
			return cmp.Or(context.Cause(w.ctx), context.Cause(ctx))
		case reached(w.GiveUp, now):
			async.Sleep(ctx, time.Millisecond, nil) // in the first attempt ctx ends now too, and may have a cause
			return cmp.Or(context.Cause(ctx), context.DeadlineExceeded)
		case reached(w.Until, now):
			return errTimeUp
		}
		w.activities.idle(ctx, &w.shown, stillWaits, woken)
	}
}
