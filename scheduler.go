package mcptasks

import (
	"context"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
)

// A scheduler is the manager's work in the background. Each job is a part of its
// own, with a goroutine, so that a store that stalls on one does not hold up the others.
type scheduler struct {
	env    *attemptEnv
	runner *runner
	// tick is the precision of time limits: a second by default.
	tick    time.Duration
	renewer *renewer
	sweeper *sweeper
	ender   *ender
	// dispatcher is the store's own, or else queue. It is nil if there are no workers.
	dispatcher Dispatcher
	queue      *queue
}

func newScheduler(runner *runner) *scheduler {
	env := runner.env
	s := &scheduler{env: env, runner: runner, tick: max(min(env.term.base, env.limits.RunTime)/10, 5*time.Millisecond)}
	s.renewer = &renewer{runner: runner, repo: env.repo, term: env.term, life: env.life, doubt: async.NewWakeup()}
	s.sweeper = &sweeper{
		runner: runner, repo: env.repo, monitor: env.monitor, life: env.life, lease: env.term.base, tick: s.tick, attempts: env.limits.Attempts,
	}
	s.ender = &ender{env: env, tools: runner.tools, woken: async.NewWakeup(), places: make(chan struct{}, maxEndFunctions)}
	s.queue = &queue{repo: env.repo, tick: s.tick, woken: async.NewWakeup()}
	if cap(runner.workers) > 0 {
		s.dispatcher = s.queue
		if own, ok := env.repo.given.(Dispatcher); ok {
			s.dispatcher = own
		}
	}
	return s
}

func (s *scheduler) changed(c change) {
	s.renewer.changed(c)
	s.ender.changed(c)
	s.queue.changed(c)
}

func (s *scheduler) start() {
	life := s.env.life
	s.keepRunning(life.alive, "watch for changes", s.env.repo.watch)
	if s.dispatcher != nil {
		s.keepRunning(life.accepting, "dispatch tasks", s.dispatch)
	}
	life.loops.Go(s.renewer.run)
	life.loops.Go(s.sweeper.run)
	life.loops.Go(s.ender.run)
	life.loops.Go(orphans{s.runner.tools, s.env.repo}.run)
	s.everyTick(func() { s.env.term.measure(s.tick) })
	s.everyTick(func() { // no task has a timer
		for _, a := range s.runner.all() {
			a.tick(time.Now())
		}
		s.env.bridge.Expire()
	})
}

func (s *scheduler) everyTick(f func()) {
	s.env.life.loops.Go(func() {
		for async.Sleep(s.env.life.alive, s.tick, nil) {
			f()
		}
	})
}

// keepRunning calls f again whenever it returns, until ctx ends.
func (s *scheduler) keepRunning(ctx context.Context, action string, f func(context.Context) error) {
	s.env.life.loops.Go(func() {
		for failures := 0; ctx.Err() == nil; failures++ {
			began := time.Now()
			_ = s.env.repo.storeError(ctx, action, f(ctx)) // logs it
			if time.Since(began) > time.Minute {
				failures = 0
			}
			async.Sleep(ctx, async.Backoff(failures), nil)
		}
	})
}

func (s *scheduler) dispatch(ctx context.Context) error {
	return s.dispatcher.Dispatch(ctx, Worker{
		Namespace: s.env.repo.namespace, Concurrency: cap(s.runner.workers), Lease: s.env.term.base, Run: s.runner.resume,
		Tools: func() map[string]Quota { return s.runner.tools.places(s.env.bridge.Server, s.tick) },
	})
}
