// Package runner runs handlers, and does all else that no request waits for.
//
// An [Attempt] is one run of a tool's handler. A first attempt is begun for a request, which it
// knows only as a [Caller], and may never become a task. A later one is begun by a claim on a task
// in the store. Either goes through mcp-go with all its middleware, gives the handler a
// [replay.Replay], and ends with one last write to its task.
//
// Each background job has a file and a goroutine, so that a store which stalls one holds up no other:
//
//	renewer    keeps this process's leases
//	sweeper    takes tasks from dead processes, and purges
//	alarms     wakes or fails a task when its time comes
//	granter    hands out the places of tools with a limit
//	survey     finds the tasks that no process can run, and those that this one now can
//	probation  brings back the suspects of a crash, to find the one that caused it
//	ender      runs end functions
//	orphans    cancels joinable tasks whose callers have not come back
//
// Every process does every job, and they may race, since each change is an edit that checks first.
package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/queue"
	"github.com/mcptasks/mcptasks/internal/replay"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A Config is what a [Runner] is made of.
type Config struct {
	Repo   *repo.Repo
	Bridge *bridge.Bridge
	Tools  *Tools
	Limits *task.Limits
	Lease  time.Duration
	// Workers is how many later attempts may run at once.
	Workers int
	// Private marks the default store, whose tasks nobody could ever take over.
	Private bool
	// Restore and Sentinels are those of mcptasks.WithSavedContext and WithSentinels.
	Restore   func(context.Context, []byte) (context.Context, error)
	Sentinels []error
}

// A Runner starts, tracks and stops one manager's attempts. It may be used concurrently.
type Runner struct {
	*replay.Env
	config Config
	// tick is the precision of time limits: a second by default.
	tick    time.Duration
	workers async.Semaphore
	budget  budget

	queue     *queue.Queue
	renewer   *renewer
	alarms    *alarms
	granter   *granter
	survey    *survey
	probation *probation
	ender     *ender

	mu       sync.RWMutex
	attempts map[string]*Attempt
	claims   map[string]*pendingClaim
}

// New returns a runner that hears its repository's news. Its jobs wait for Start.
func New(c Config) *Runner {
	r := &Runner{
		Env: &replay.Env{
			Repo: c.Repo, Life: c.Repo.Life, Monitor: c.Repo.Monitor,
			Limits: c.Limits, Term: &replay.LeaseTerm{Base: c.Lease}, Sentinels: c.Sentinels,
			Throttle: replay.NewThrottle(), Flusher: output.NewFlusher(c.Repo, int64(c.Limits.OutputBytes)),
		},
		config: c, tick: max(min(c.Lease, c.Limits.RunTime)/10, 5*time.Millisecond),
		workers: make(async.Semaphore, c.Workers), budget: budget{limit: c.Limits.RequestMemory},
		attempts: map[string]*Attempt{}, claims: map[string]*pendingClaim{},
	}
	r.renewer = &renewer{Runner: r, doubt: async.NewWakeup()}
	r.alarms = &alarms{Runner: r, woken: async.NewWakeup()}
	r.granter = &granter{Runner: r}
	r.survey = &survey{Runner: r, woken: async.NewWakeup()}
	r.probation = &probation{Runner: r, peers: map[int]int{}, woken: async.NewWakeup()}
	r.ender = &ender{Runner: r}
	r.Repo.Subscribe(r.changed, r.renewer.changed, r.alarms.changed, r.granter.changed, r.survey.changed, r.ender.changed)
	r.queue = queue.New(c.Repo, r.tick)
	return r
}

// Chores are the background jobs of packages that a program may or may not import. Each adds its
// own in init. Every runner calls it once for a function, which it then calls at each tick.
var Chores []func(*Runner) func()

// Start starts the background jobs, and returns a channel that is closed once this process knows the
// store's time, or has tried for a second. No wait should be timed before that.
func (r *Runner) Start() (ready <-chan struct{}) {
	done := make(chan struct{})
	r.Life.Loops.Go(func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(r.Life.Alive, time.Second)
		defer cancel()
		r.Repo.SetClock(ctx, 0)
		if !r.Repo.Durable() {
			r.survey.announce(ctx)
		}
		r.startJobs()
	})
	return done
}

func (r *Runner) startJobs() {
	r.keepRunning(r.Life.Alive, "watch for changes", r.Repo.Listen)
	if r.config.Workers > 0 {
		r.keepRunning(r.Life.Accepting, "dispatch tasks", r.dispatch)
	}
	sweeper := &sweeper{Runner: r}
	for _, job := range []func(){r.renewer.run, sweeper.run, r.alarms.run, r.survey.run, r.probation.run, r.ender.run, orphans{r}.run} {
		r.Life.Loops.Go(job)
	}
	for _, chore := range Chores {
		r.everyTick(chore(r))
	}
	r.everyTick(func() { r.Term.Measure(r.tick) })
	r.everyTick(func() { // so that no attempt needs a timer
		for _, a := range r.all() {
			a.tick()
		}
		r.config.Bridge.Expire()
	})
}

// renewalPeriod is how often a lease is renewed.
func (r *Runner) renewalPeriod() time.Duration { return r.Term.Base * 3 / 10 }

// pollPause is the pause between two looks at something in this process that gives no notice.
func (r *Runner) pollPause(looks int) time.Duration {
	return async.Pause(time.Millisecond, min(50*time.Millisecond, r.tick), looks)
}

func (r *Runner) everyTick(f func()) {
	r.Life.Loops.Go(func() {
		for async.Sleep(r.Life.Alive, r.tick, nil) {
			f()
		}
	})
}

// keepRunning calls f again whenever it returns, until ctx ends.
func (r *Runner) keepRunning(ctx context.Context, action string, f func(context.Context) error) {
	r.Life.Loops.Go(func() {
		for failures := 0; ctx.Err() == nil; failures++ {
			began := time.Now()
			_ = r.Repo.LogAndMask(ctx, action, f(ctx)) // logs it
			if time.Since(began) > time.Minute {
				failures = 0
			}
			async.Sleep(ctx, async.Backoff(failures), nil)
		}
	})
}

// Begin starts the first attempt at a call.
func (r *Runner) Begin(ctx context.Context, call Call) *Attempt {
	a := r.newAttempt(ctx, uuid.NewString(), call)
	if call.DuringShutdown { // it cannot become a task, so the request outlasts it
		go a.run()
		return a
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attempts[a.ID] = a
	r.Life.Handlers.Go(a.run)
	return a
}

func (r *Runner) forget(a *Attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attempts[a.ID] == a {
		delete(r.attempts, a.ID)
	}
	if a.Caller == nil {
		r.workers.Release()
	}
}

// Attempt returns this process's attempt at a task, or nil.
func (r *Runner) Attempt(id string) *Attempt {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.attempts[id]
}

func (r *Runner) all() []*Attempt {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.attempts))
}

// Holding returns the attempts that have a task.
func (r *Runner) Holding() []*Attempt {
	return slices.DeleteFunc(r.all(), func(a *Attempt) bool { return !a.lease.Held() })
}

// Keeps reports whether a task runs here, and would stay here through a shutdown.
func (r *Runner) Keeps(id string) bool {
	a := r.Attempt(id)
	return a != nil && !a.movable()
}

func (r *Runner) changed(n repo.News) {
	r.mu.Lock()
	if claim := r.claims[n.ID]; claim != nil && n.Version > claim.news.Version {
		claim.news = n
	}
	a := r.attempts[n.ID]
	r.mu.Unlock()
	if a != nil {
		a.changed(n)
	}
}

// Drain hands resumable tasks over at once, and lets the others finish until ctx ends.
func (r *Runner) Drain(ctx context.Context) error {
	_, bounded := ctx.Deadline()
	defer context.AfterFunc(ctx, r.Life.Hurry)()
	staying := r.handOver((*Attempt).movable)
	if !bounded && ctx.Err() == nil && len(staying) > 0 {
		r.Monitor.Logger.Info("mcptasks: Shutdown is waiting for running tasks; to bound that, give its context a deadline")
	}
	// Alone on a memory store, tasks finish if they can. But another manager may yet come to a
	// store that the user made, so they are left for that rather than fail or be awaited for ever.
	leavable := func(a *Attempt) bool { return a.Replay.Resumable && a.lease.Held() && !r.config.Private }
	for began := time.Now(); slices.ContainsFunc(staying, leavable) && async.Sleep(ctx, 20*time.Millisecond, nil); {
		staying = r.handOver(func(a *Attempt) bool {
			return a.movable() || leavable(a) && !bounded && time.Since(began) >= r.Term.Base
		})
	}
	err := r.Life.Idle(ctx)
	if err == nil {
		return nil
	}
	late := r.handOver(leavable)
	for _, a := range late {
		a.stop(task.ErrShutdown, task.HandOver)
	}
	idle := async.Briefly(r.Life.Idle)
	switch {
	case len(late) > 0:
		return fmt.Errorf("mcptasks: Shutdown ran out of time, and stopped %d running calls: %w", len(late), err)
	case !idle:
		return fmt.Errorf("mcptasks: Shutdown ran out of time before everything was stored and every handler had returned: %w", err)
	}
	return nil // only hand-overs were left
}

// handOver hands over the attempts that may go, and returns the rest.
func (r *Runner) handOver(mayGo func(*Attempt) bool) (staying []*Attempt) {
	for _, a := range r.all() {
		if mayGo(a) {
			a.handOver()
		} else {
			staying = append(staying, a)
		}
	}
	return staying
}
