// Package pacer lets a test in fake time run a command, which takes real time.
//
// A goroutine that waited for a process would stop fake time, and one that only slept would let days
// pass in a moment. So under package mcptaskstest, package commands waits through a [Pacer], which
// makes fake time keep step with real time while a command runs.
package pacer

import (
	"context"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
)

const (
	step = 2 * time.Millisecond
	// headStart is how much of a skip a command really gets, so that a short one ends within it.
	headStart = time.Second
)

// A Pacer belongs to one run of a test, and may be used concurrently.
type Pacer struct {
	ticks <-chan time.Time

	mu                  sync.Mutex
	skipFrom, skipUntil time.Time
	cleanups            []func()
}

// New must be called outside the bubble, where time is real.
func New() *Pacer { return &Pacer{ticks: time.Tick(step)} }

type key struct{}

// In returns a context in which [From] finds p.
func (p *Pacer) In(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, p) }

// From returns nil outside a test.
func From(ctx context.Context) *Pacer {
	p, _ := ctx.Value(key{}).(*Pacer)
	return p
}

// Cleanup adds a function for Finish to call.
func (p *Pacer) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

// Finish ends the commands that the test has left running. Its managers must have stopped.
func (p *Pacer) Finish() {
	p.mu.Lock()
	cleanups := p.cleanups
	p.mu.Unlock()
	for _, f := range cleanups {
		f()
	}
}

// Skip lets d pass in fake time, without waiting that long for any command.
func (p *Pacer) Skip(d time.Duration) {
	p.mu.Lock()
	p.skipFrom, p.skipUntil = time.Now(), time.Now().Add(d)
	p.mu.Unlock()
	time.Sleep(d)
}

// Pause comes between two looks at a command that has been followed since a time. Once ctx has
// ended only real time passes, so the test stands still until the command has ended too.
func (p *Pacer) Pause(ctx context.Context, since time.Time) {
	<-p.ticks
	p.mu.Lock()
	d := step
	if min(time.Since(since), time.Since(p.skipFrom)) >= headStart {
		d = max(time.Until(p.skipUntil), step)
	}
	p.mu.Unlock()
	async.Sleep(ctx, d, nil)
}
