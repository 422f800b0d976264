package async

import (
	"cmp"
	"context"
)

// A Lifetime is the stages of a manager's shutdown. It counts the goroutines that outlast
// a request, so that Shutdown can wait for them.
type Lifetime struct {
	// Accepting ends when Shutdown begins, and Alive when it is nearly done.
	Accepting, Alive context.Context
	// Patient ends when Shutdown must wait no longer: at its deadline, or because the process is about to be killed.
	Patient context.Context
	// StopAccepting and Hurry end Accepting and Patient.
	StopAccepting, Hurry, die context.CancelFunc

	// Handlers run users' tools, Writes finish what those leave behind, and Loops run for as
	// long as the manager does.
	Handlers, Writes, Loops Group
}

// NewLifetime returns one that has just begun.
func NewLifetime() *Lifetime {
	l := &Lifetime{}
	l.Alive, l.die = context.WithCancel(context.Background())
	l.Accepting, l.StopAccepting = context.WithCancel(l.Alive)
	l.Patient, l.Hurry = context.WithCancel(context.Background())
	return l
}

// Stopping reports whether Shutdown has begun.
func (l *Lifetime) Stopping() bool { return l.Accepting.Err() != nil }

// Idle waits until no handler runs and nothing is left to write.
func (l *Lifetime) Idle(ctx context.Context) error {
	return cmp.Or(l.Handlers.Wait(ctx), l.Writes.Wait(ctx))
}

// Stop ends what is left, and waits a moment to see it go.
func (l *Lifetime) Stop() {
	l.Hurry()
	l.die()
	Briefly(func(ctx context.Context) error { return cmp.Or(l.Loops.Wait(ctx), l.Idle(ctx)) })
}
