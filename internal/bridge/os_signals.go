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

// watchSignals calls stopServing at the first signal, and hurries Shutdown at the next or after
// signalGrace. A signal that follows the end of the input counts as the second. It returns with serving
// or with Shutdown, whichever is later, since hosts send a second signal in between.
func watchSignals(serving context.Context, stopServing context.CancelFunc, life *async.Lifetime, caught <-chan os.Signal) {
	var graceOver <-chan time.Time
	select {
	case <-caught:
		stopServing()
		graceOver = time.After(signalGrace)
	case <-serving.Done():
	}
	if async.Sleep(life.Accepting, signalGrace, nil) { // the program carries on, and gets its signals back
		return
	}
	select {
	case <-caught:
	case <-graceOver:
	case <-life.Alive.Done():
	}
	life.Hurry()
	<-life.Alive.Done()
}

// UntilSignal calls serve with a context that SIGTERM or SIGINT ends. After one, it does not wait long for serve.
func UntilSignal(life *async.Lifetime, serve func(context.Context) error) error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	caught, pipes := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGTERM, syscall.SIGINT)
	signal.Notify(pipes, syscall.SIGPIPE) // or a write to a host that has gone would end the process
	go func() {
		defer signal.Stop(caught)
		defer signal.Stop(pipes)
		watchSignals(ctx, stop, life, caught)
	}()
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
