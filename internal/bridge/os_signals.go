package bridge

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
)

// signalGrace is how long running tasks get after a stdio server's first signal.
// Hosts kill it two seconds after that, and its tasks must be recorded by then.
const signalGrace = 1500 * time.Millisecond

// stdioSignals catches a stdio server's signals from the start of UntilSignal
// to the end of the manager's Shutdown, since hosts send a second one in between.
type stdioSignals struct {
	life   *async.Lifetime
	caught chan os.Signal
	// pipes takes SIGPIPE, with which a write to a host that has gone would end the process.
	pipes chan os.Signal
}

func catchSignals(life *async.Lifetime) stdioSignals {
	s := stdioSignals{life: life, caught: make(chan os.Signal, 2), pipes: make(chan os.Signal, 1)}
	signal.Notify(s.caught, syscall.SIGTERM, syscall.SIGINT)
	signal.Notify(s.pipes, syscall.SIGPIPE)
	return s
}

// watch calls stopServing at the first signal, and hurries Shutdown at the next or after
// signalGrace. A signal that follows the end of the input counts as the second.
func (s stdioSignals) watch(serving context.Context, stopServing context.CancelFunc) {
	defer signal.Stop(s.caught)
	defer signal.Stop(s.pipes)
	var graceOver <-chan time.Time
	select {
	case <-s.caught:
		stopServing()
		graceOver = time.After(signalGrace)
	case <-serving.Done():
	}
	select {
	case <-s.life.Accepting.Done():
	case <-time.After(signalGrace): // the program carries on, and gets its signals back
		return
	}
	select {
	case <-s.caught:
	case <-graceOver:
	case <-s.life.Alive.Done():
	}
	s.life.Hurry()
	<-s.life.Alive.Done()
}

// UntilSignal calls serve with a context that SIGTERM or SIGINT ends. After one, it does not wait long for serve.
func UntilSignal(life *async.Lifetime, serve func(context.Context) error) error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go catchSignals(life).watch(ctx, stop) // ends with serving or with Shutdown, whichever is later
	served := make(chan error, 1)
	go func() { served <- serve(ctx) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-served:
		return err
	case <-time.After(signalGrace / 3): // a handler that ignores its context must not cost the others their hand-over
		return ctx.Err()
	}
}
