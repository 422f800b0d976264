package mcptasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/mcptasks/mcptasks/internal/exact"
)

// Step calls do and records what comes of it under name, which must be unique
// within the call. If an earlier attempt at the task got that far, Step returns the
// same value or the same error without calling do. A step that a crash interrupts
// runs again. One that failed may be tried again under its name; see also [Retry].
//
// Give the context that do gets to any step or wait inside it: that is how a later
// attempt knows them from those outside.
//
// The value always passes through JSON, so that it is the same in each attempt. In
// an any, a number that a float64 cannot hold is a [json.Number]. A string that is
// not valid UTF-8 is an error. Unexported fields are lost, which is logged.
//
// A replayed error has the same text, and answers [errors.Is] and [errors.As] by
// the types, texts and exported fields of its chain; see also [WithSentinels]. Do not
// compare it with ==.
func Step[T any](ctx context.Context, name string, do func(context.Context) (T, error)) (T, error) {
	var value T
	if err := checkName("mcptasks: a step's name", name); err != nil {
		return value, Permanent(err)
	}
	a := attemptOf(ctx)
	encoded := func(ctx context.Context) ([]byte, error) {
		value, err := do(ctx)
		if err != nil {
			return nil, err
		}
		data, unseen, err := exact.Encode(value)
		if err != nil {
			return nil, Permanent(fmt.Errorf("mcptasks: the value of step %q cannot be encoded as JSON: %w", name, err))
		}
		if unseen != "" && a != nil {
			a.monitor.warnOnce("mcptasks: a step's value loses the unexported field " + unseen + `; export it, or tag it json:"-"`)
		}
		return data, nil
	}

	var data []byte
	var err error
	if a != nil {
		data, err = a.replay.step(ctx, name, encoded)
	} else {
		data, err = encoded(ctx)
	}
	if err != nil {
		return value, err
	}
	if err := exact.Decode(data, &value); err != nil {
		err = fmt.Errorf("mcptasks: the value of step %q does not fit %T: %w", name, value, err)
		if a != nil {
			a.replay.misfit.Store(&err)
		}
		return value, Permanent(err)
	}
	return value, nil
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

func (b Backoff) pause(failures int) time.Duration {
	longest := min(cmp.Or(b.Max, max(5*time.Minute, b.First)), maxDuration)
	pause := min(cmp.Or(b.First, time.Second), longest)
	for ; failures > 1 && pause < longest; failures-- {
		pause *= 2
	}
	return min(pause+rand.N(pause/4+1), longest)
}

// Retry is a [Step] that is tried again when it fails, until it succeeds, its
// error is [Permanent], or b allows no more. It returns the last error. Tries and
// pauses are recorded, so a restart adds no try and shortens no pause, and during a
// pause the task's status message says what will be tried and when.
func Retry[T any](ctx context.Context, name string, b Backoff, do func(context.Context) (T, error)) (value T, err error) {
	if b.Tries < 0 || b.First < 0 || b.Max < 0 || b.Timeout < 0 {
		return value, fmt.Errorf("mcptasks: the Backoff of step %q has a negative field: %+v", name, b)
	}
	tries := cmp.Or(b.Tries, 5)
	for try := 1; ; try++ {
		value, err = Step(context.WithValue(ctx, tryKey{}, try), name, func(ctx context.Context) (T, error) {
			if b.Timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, b.Timeout)
				defer cancel()
			}
			return do(ctx)
		})
		hint := hintIn(err)
		if err == nil || hint.Permanent || try == tries {
			return value, err
		}
		note := func(until time.Time) string {
			return fmt.Sprintf("retrying %q at %s (try %d of %d)", name, until.UTC().Format(time.RFC3339), try+1, tries)
		}
		if stopped := sleep(ctx, kindRetry, name, cmp.Or(hint.Delay, b.pause(try)), note); stopped != nil {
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
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &retryHint{Err: err, Permanent: true}
}

// RetryAfter marks an error with the pause to make before the next try, such as one
// that a service asked for. It returns nil for nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &retryHint{Err: err, Delay: max(d, time.Nanosecond)}
}

// A retryHint is an error that says whether and when to try again. Its fields are
// exported so that they are replayed.
type retryHint struct {
	Err       error         `json:"-"`
	Permanent bool          `json:"permanent,omitempty"`
	Delay     time.Duration `json:"delay,omitempty"`
}

func (a *retryHint) Error() string { return a.Err.Error() }
func (a *retryHint) Unwrap() error { return a.Err }

func hintIn(err error) retryHint {
	found := &retryHint{}
	errors.As(err, &found)
	return *found
}
