// Package async holds the few tools for goroutines that the module's parts share. Each
// lets fake time pass in tests while somebody waits for it.
package async

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// A Group counts goroutines. Unlike a [sync.WaitGroup], it may grow from zero while
// someone waits, and the wait can be given up.
type Group struct {
	mu   sync.Mutex
	n    int
	idle chan struct{} // closed when n falls to zero
}

// Go runs f on a goroutine of the group.
func (g *Group) Go(f func()) {
	g.Enter()
	go func() {
		defer g.Leave()
		f()
	}()
}

// Enter counts the calling goroutine until it calls Leave.
func (g *Group) Enter() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.n++; g.n == 1 {
		g.idle = make(chan struct{})
	}
}

// Leave undoes Enter.
func (g *Group) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.n--; g.n == 0 {
		close(g.idle)
	}
}

// Wait returns nil once the Group is empty, or the error of ctx.
func (g *Group) Wait(ctx context.Context) error {
	g.mu.Lock()
	n, idle := g.n, g.idle
	g.mu.Unlock()
	if n == 0 {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A Wakeup wakes one receiver. Those raised while it is busy merge into one.
type Wakeup chan struct{}

// NewWakeup returns a Wakeup that has not been raised.
func NewWakeup() Wakeup { return make(Wakeup, 1) }

// Raise never blocks, and does nothing on a nil Wakeup.
func (s Wakeup) Raise() { Semaphore(s).TryTake() }

// A Semaphore lets in as many goroutines at once as its capacity.
type Semaphore chan struct{}

// NewLock returns a Semaphore for one. It is for a lock that may be held for long, such as
// across a call of the store.
func NewLock() Semaphore { return make(Semaphore, 1) }

// Take waits until there is room.
func (s Semaphore) Take() { s <- struct{}{} }

// TakeUnless is like Take, but reports false if ctx ends first.
func (s Semaphore) TakeUnless(ctx context.Context) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// TakeWithin is like TakeUnless, and also gives up after d.
func (s Semaphore) TakeWithin(ctx context.Context, d time.Duration) bool {
	if s.TryTake() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	return s.TakeUnless(ctx)
}

// TryTake is like Take, but reports false unless there is room now.
func (s Semaphore) TryTake() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

// Release undoes a Take.
func (s Semaphore) Release() { <-s }

// Each calls f for all items, at most n at once, and returns when those calls have. It
// starts no more once ctx has ended.
func Each[T any](ctx context.Context, items []T, n int, f func(T)) {
	var calls sync.WaitGroup
	defer calls.Wait()
	running := make(Semaphore, n)
	for _, item := range items {
		if !running.TakeUnless(ctx) {
			return
		}
		calls.Go(func() {
			defer running.Release()
			f(item)
		})
	}
}

// Sleep waits for d or for early, which may be nil. It reports false if ctx ended.
func Sleep(ctx context.Context, d time.Duration, early <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-early:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Pause returns first, doubled some times, and then up to a quarter longer at random so that
// callers do not return together. It is never more than longest.
func Pause(first, longest time.Duration, doublings int) time.Duration {
	for first = min(first, longest); doublings > 0 && first < longest; doublings-- {
		first *= 2
	}
	return min(first+rand.N(first/4+1), longest)
}

// Backoff is the usual Pause after a number of failures in a row, counted from 0. It goes
// from about 50 ms to about 3 s.
func Backoff(failures int) time.Duration {
	return Pause(45*time.Millisecond, 4*time.Second, min(failures, 6))
}

// EndingWith returns a context derived from ctx that also ends when other does.
func EndingWith(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}

// Briefly gives wait a second, and reports whether that was enough. It is for goroutines
// that have been told to end, so any that is left ignores its context.
func Briefly(wait func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return wait(ctx) == nil
}

// Aside calls f on another goroutine and waits for it. A stack hardly ever shrinks, so
// this keeps one deep call from enlarging that of a goroutine that will live long.
func Aside(f func()) {
	var call sync.WaitGroup
	call.Go(f)
	call.Wait()
}
