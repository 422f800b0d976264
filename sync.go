package mcptasks

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// A group counts goroutines. Unlike a [sync.WaitGroup], it may grow from zero
// while someone waits, and the wait can be given up.
type group struct {
	mu   sync.Mutex
	n    int
	idle chan struct{} // made by a waiter; closed when n reaches zero
}

func (g *group) spawn(f func()) {
	g.enter()
	go func() {
		defer g.leave()
		f()
	}()
}

func (g *group) enter() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.n++
}

func (g *group) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.n--; g.n == 0 && g.idle != nil {
		close(g.idle)
		g.idle = nil
	}
}

// wait returns nil once the group is empty, or the error of ctx.
func (g *group) wait(ctx context.Context) error {
	g.mu.Lock()
	if g.n == 0 {
		g.mu.Unlock()
		return nil
	}
	if g.idle == nil {
		g.idle = make(chan struct{})
	}
	idle := g.idle
	g.mu.Unlock()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A wakeup wakes one receiver. Those raised while it is busy merge into one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (s wakeup) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep waits for d or for early, which may be nil. It reports false if ctx ended.
func sleep(ctx context.Context, d time.Duration, early <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-early:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// backoff returns the pause after a number of failures in a row, from 0: about
// 50 ms, doubling to about 3 s, and spread so that callers do not return together.
func backoff(failures int) time.Duration {
	d := 50 * time.Millisecond << min(failures, 6)
	return d*3/4 + rand.N(d/2)
}

// endingWith returns a context derived from ctx that also ends when other does.
func endingWith(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}
