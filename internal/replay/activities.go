package replay

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
)

const (
	// maxShown is the most activities that a task's state holds.
	maxShown = 100
	// A task parks only after waiting replayFactor times as long as it would take to replay, so
	// that its total cost grows with its work and not with the square of that.
	replayFactor = 20
)

// Activities knows what one attempt's handler is doing: which steps are in flight and which waits
// are under way. It parks the task when waiting is all there is.
type Activities struct {
	replay *Replay

	mu      sync.Mutex
	current []*activity
	// calls counts the goroutines that are inside a step or a wait, and stirred is when one last
	// came or went.
	calls   int
	stirred time.Time
	// written is what the task's state is known to show.
	written []*activity
}

// An activity is one under way.
type activity struct {
	task.Activity
	// stillWaits is set while its goroutine is blocked.
	stillWaits stillWaits
}

// Show says in the task's state that the attempt is doing something, until done is called.
func (as *Activities) Show(a task.Activity) (done func()) { return as.add(&activity{Activity: a}) }

// enter counts the calling goroutine as busy, until leave is called.
func (as *Activities) enter() (leave func()) {
	count := func(n int) {
		as.mu.Lock()
		defer as.mu.Unlock()
		as.calls, as.stirred = as.calls+n, time.Now()
	}
	count(1)
	return func() { count(-1) }
}

func (as *Activities) add(a *activity) (remove func()) {
	as.mu.Lock()
	defer as.mu.Unlock()
	as.current = append(as.current, a)
	return func() {
		as.mu.Lock()
		defer as.mu.Unlock()
		as.current = slices.DeleteFunc(as.current, func(other *activity) bool { return other == a })
	}
}

// Busy reports whether a step is in flight or being recorded, once all waits have returned.
func (as *Activities) Busy() bool {
	as.mu.Lock()
	defer as.mu.Unlock()
	return as.calls > 0
}

// idle blocks a wait until it is woken, its time is up or a context ends.
func (as *Activities) idle(ctx context.Context, a *activity, test stillWaits, woken async.Wakeup) {
	block := func(test stillWaits) {
		as.mu.Lock()
		defer as.mu.Unlock()
		a.stillWaits = test
	}
	block(test)
	defer block(nil)
	timeUp := time.NewTimer(as.replay.env.Repo.Until(a.Until))
	defer timeUp.Stop()
	for {
		var tryParking <-chan time.Time
		if as.replay.ParkAfter > 0 {
			tryParking = time.After(as.parkIfIdle())
		}
		select {
		case <-tryParking:
			continue
		case <-woken:
		case <-timeUp.C:
		case <-ctx.Done():
		case <-as.replay.ctx.Done():
		}
		return
	}
}

// parkIfIdle parks the task if every goroutine that we know of has long been blocked in a wait.
// It returns when to look again.
func (as *Activities) parkIfIdle() time.Duration {
	r := as.replay
	patience := max(r.ParkAfter, replayFactor*r.journal.replayTime())
	as.mu.Lock()
	defer as.mu.Unlock()
	if quiet := time.Since(as.stirred); quiet < patience {
		return patience - quiet
	}
	var tests []stillWaits
	for _, a := range as.current {
		if a.stillWaits != nil {
			tests = append(tests, a.stillWaits)
		}
	}
	if len(tests) == as.calls && r.Resumable && r.Lease.Held() && r.ctx.Err() == nil && !r.env.Life.Stopping() {
		closeStale, park := task.Answer(r.journal.staleQuestions(true)...), task.Park(describe(as.current), func(d *task.Draft) bool {
			return !slices.ContainsFunc(tests, func(test stillWaits) bool { return !test(d) })
		})
		r.Stop(task.ErrParked, func(d *task.Draft) error {
			_ = closeStale(d) // there are seldom any
			return park(d)
		})
	}
	return max(patience, min(time.Since(as.stirred), time.Second)) // a step is in flight, and may be for long
}

// describe returns the activities that end soonest.
func describe(current []*activity) (doing []task.Activity) {
	for _, a := range current {
		doing = append(doing, a.Activity)
	}
	never := time.Unix(1<<40, 0)
	slices.SortStableFunc(doing, func(a, b task.Activity) int {
		return task.Earliest(a.Until, never).Compare(task.Earliest(b.Until, never))
	})
	return doing[:min(len(doing), maxShown)]
}

// unwritten returns what the task's state should show, and whether it does not yet. A short step
// is not worth a write.
func (as *Activities) unwritten() (shown []*activity, changed bool) {
	now := as.replay.env.Repo.Now()
	as.mu.Lock()
	defer as.mu.Unlock()
	shown = slices.DeleteFunc(slices.Clone(as.current), func(a *activity) bool {
		return a.Kind == task.KindStep && now.Sub(a.Began) < time.Second/2
	})
	return shown, !slices.Equal(shown, as.written)
}

func (as *Activities) wrote(shown []*activity) {
	as.mu.Lock()
	defer as.mu.Unlock()
	as.written = shown
}
