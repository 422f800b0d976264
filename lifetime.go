package mcptasks

import (
	"cmp"
	"context"

	"github.com/mcptasks/mcptasks/internal/async"
)

// A lifetime is the two stages of a manager's shutdown, and the owner of all its
// goroutines, so that Shutdown can wait for each.
type lifetime struct {
	// accepting ends when Shutdown begins, and alive when it is nearly done.
	accepting, alive   context.Context
	stopAccepting, die context.CancelFunc
	// patient ends when the process is about to be killed, and Shutdown must not wait.
	patient context.Context
	hurry   context.CancelFunc
	// handlers run users' tools, writes finish what those leave behind, and loops
	// run for as long as the manager does.
	handlers, writes, loops async.Group
}

func newLifetime() *lifetime {
	l := &lifetime{}
	l.alive, l.die = context.WithCancel(context.Background())
	l.accepting, l.stopAccepting = context.WithCancel(l.alive)
	l.patient, l.hurry = context.WithCancel(context.Background())
	return l
}

func (l *lifetime) stopping() bool { return l.accepting.Err() != nil }

// idle waits until no handler runs and nothing is left to write.
func (l *lifetime) idle(ctx context.Context) error {
	return cmp.Or(l.handlers.Wait(ctx), l.writes.Wait(ctx))
}

// stop ends what is left, and waits a moment to see it go.
func (l *lifetime) stop() {
	l.die()
	async.Briefly(func(ctx context.Context) error { return cmp.Or(l.loops.Wait(ctx), l.idle(ctx)) })
}
