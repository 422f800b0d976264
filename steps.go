package mcptasks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/exact"
	"github.com/mcptasks/mcptasks/internal/replay"
	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/task"
)

// This file is what a handler records, so that a later attempt at its task learns the same.

// replayOf returns nil outside a task tool.
func replayOf(ctx context.Context) *replay.Replay {
	if a := runner.From(ctx); a != nil {
		return a.Replay
	}
	return nil
}

// Step calls do and records what comes of it under name, which must be unique within the call. If
// an earlier attempt at the task got that far, Step returns the same value or the same error
// without calling do. A step that a crash interrupts runs again, so make it safe to repeat; see
// [TaskID]. One that failed may be tried again under its name; see also [Retry].
//
// Give the context that do gets to any step or wait inside it: that is how a later
// attempt knows them from those outside.
//
// The value always passes through JSON, so that it is the same in each attempt. In
// an any, a number that a float64 cannot hold is a [json.Number]. A string that is
// not valid UTF-8 is an error. Unexported fields are lost, which is logged.
//
// In a [Resumable] tool, the error is the recorded one in every attempt. It has the same text, and
// [errors.Is] gives the same answers; do not compare it with ==. [errors.As] finds each type of
// its chain with its exported fields. Where that is not enough for the type's methods or for an
// interface, the task fails and says so. A panic is recorded too, and raised again in each
// attempt. Its value is the recorded error if it was an error, and otherwise its text.
func Step[T any](ctx context.Context, name string, do func(context.Context) (T, error)) (T, error) {
	return tryStep(ctx, name, Backoff{Tries: 1}, func(ctx context.Context, _ int) (T, error) { return do(ctx) })
}

// A Backoff says how [Retry] tries a step. A field left zero takes its default.
type Backoff struct {
	// Tries is the most in all. Default 5.
	Tries int
	// First is the pause after the first failure, and Max the longest. Each pause
	// is twice the last, and up to a quarter longer at random. Default 1 s and 5 min.
	First, Max time.Duration
	// Timeout ends the context of each try. Default none.
	Timeout time.Duration
}

// Retry is a [Step] that is tried again when it fails, until it succeeds, its
// error is [Permanent], or b allows no more. It returns the last error. Tries and
// pauses are recorded, so a restart adds no try and shortens no pause, and during a
// pause the task's status message says what will be tried and when.
//
// Each decision to try again or to give up is recorded too, so a change to b applies only to the
// tries that are still to come.
func Retry[T any](ctx context.Context, name string, b Backoff, do func(context.Context) (T, error)) (value T, err error) {
	if b.Tries < 0 || b.First < 0 || b.Max < 0 || b.Timeout < 0 {
		return value, fmt.Errorf("mcptasks: the Backoff of step %q has a negative field: %+v", name, b)
	}
	return tryStep(ctx, name, b, func(ctx context.Context, try int) (T, error) {
		if b.Timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, b.Timeout)
			defer cancel()
		}
		return do(context.WithValue(ctx, tryKey{}, try))
	})
}

// tryStep is both Step and Retry, since an earlier release may have run a step as the other.
func tryStep[T any](ctx context.Context, name string, b Backoff, do func(context.Context, int) (T, error)) (value T, err error) {
	if err := task.CheckName("mcptasks: a step's name", name); err != nil {
		return value, Permanent(err)
	}
	r, tries, first := replayOf(ctx), cmp.Or(b.Tries, 5), cmp.Or(b.First, time.Second)
	longest := min(cmp.Or(b.Max, max(5*time.Minute, first)), task.MaxDuration)
	for try := 1; ; try++ {
		data, again, err := r.Step(ctx, name, func(ctx context.Context) (any, error) { return do(ctx, try) },
			func(err error) bool { return try < tries && !exact.HintIn(err).Permanent })
		if err == nil {
			err = r.Decode(data, &value, task.KindStep, name)
		}
		if !again {
			return value, err
		}
		pause := cmp.Or(exact.HintIn(err).Delay, async.Pause(first, longest, try-1))
		if stopped := r.Pause(ctx, name, pause, try+1, tries); stopped != nil {
			return value, stopped
		}
	}
}

type tryKey struct{}

// TryNumber returns which try of a [Retry] ctx belongs to, from 1, counted across
// restarts. Outside one it returns 1.
func TryNumber(ctx context.Context) int {
	try, _ := ctx.Value(tryKey{}).(int)
	return max(try, 1)
}

// Permanent marks an error as not worth another try: by [Retry], of an end function,
// or of the restore function of [WithSavedContext]. It returns nil for nil.
func Permanent(err error) error { return exact.Permanent(err) }

// RetryAfter marks an error with the pause to make before the next try, such as one that a service
// asked for. [Backoff].Max does not shorten it. It returns nil for nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &exact.Hint{Err: err, Delay: max(d, time.Nanosecond)}
}

// Sleep waits for d. The time to wake is recorded under name, so no restart resets it, and a sleep
// that is over is not repeated. Unlike a step's name, the same name may be used again, as in a
// loop. The sleep counts towards [Limits].RunTime, and fails with [context.Cause] if ctx ends.
func Sleep(ctx context.Context, name string, d time.Duration) error {
	if err := task.CheckName("mcptasks: a sleep's name", name); err != nil {
		return err
	}
	return replayOf(ctx).Sleep(ctx, name, d)
}

// Await waits for a signal that [Manager.Signal] sends to this task under name, and
// returns its value. The call becomes a task first. A signal that came early has
// been kept, and several of one name are returned in order, each once.
//
// It fails with [ErrNoSignal] after timeout, and with [context.Cause] if ctx ends. With a timeout
// of 0 it takes only a signal that has come already. Even with [Unlimited], the task fails at
// [Limits].RunTime, by default 24 h. A later attempt gets the same signal or the same error.
// Outside a task tool no signal can come, so it only waits.
func Await[T any](ctx context.Context, name string, timeout time.Duration) (value T, err error) {
	if err := task.CheckName("mcptasks: a signal's name", name); err != nil {
		return value, err
	}
	if err := Detach(ctx); err != nil {
		return value, err
	}
	r := replayOf(ctx)
	data, err := r.Await(ctx, name, timeout, func(data json.RawMessage) error { return r.Decode(data, new(T), task.KindSignal, name) })
	if err == nil {
		err = r.Decode(data, &value, task.KindSignal, name)
	}
	return value, err
}
