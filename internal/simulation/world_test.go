package simulation

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/faulty"
	"github.com/mcptasks/mcptasks/internal/memstore"
)

// A world is one run of a plan: a store, the processes on it, and the faults that strike them.
type world struct {
	*plan
	story *story
	ctx   context.Context // ends with the run
	store mcptasks.Store
	// operator reads the store, and never has a fault.
	operator *mcptasks.Manager
	tasks    []*task
	actors   async.Group
	// striking counts the faults that are under way, and handlers those that run.
	striking, handlers atomic.Int32

	mu sync.Mutex
	// pending holds the faults that have yet to strike. Writes count from when there are any.
	pending []fault
	writes  int
	random  *rand.Rand
	all     []*process
	busy    *process // the last to enter a handler
	// stalled is when the store next answers anyone.
	stalled time.Time
}

// run runs a plan in a bubble. Given the tasks of another run, it has no faults.
func run(p *plan, story *story, models []*task) []*task {
	ctx, stop := context.WithCancel(context.Background())
	w := &world{plan: p, story: story, ctx: ctx, random: rand.New(rand.NewPCG(p.seed, 1))}
	w.store = pager{memstore.New(1<<30, func() time.Time { return time.Now().Add(p.Skew) }), p.PageBytes}
	w.operator = mcptasks.New(w.options(w.store)...)
	for i, program := range p.programs {
		of := func(say func(string, ...any)) func(string, ...any) {
			return func(format string, args ...any) { say("task %d: "+format, append([]any{i}, args...)...) }
		}
		t := &task{world: w, program: program, ledger: newLedger(of(story.notef), of(story.failf)), submitted: make(chan struct{}), changed: async.NewWakeup()}
		if models != nil {
			t.model = models[i]
		}
		w.tasks = append(w.tasks, t)
	}
	w.actors.Go(func() {
		_ = w.store.Watch(ctx, "", func(driver.Change) {
			for _, t := range w.tasks {
				t.changed.Raise()
			}
		})
	})

	for i := 0; i < p.Processes && (i == 0 || models == nil); i++ {
		w.start()
	}
	for _, t := range w.tasks {
		t.submit(w.anyProcess())
	}
	if models == nil {
		w.unleash()
	}
	for began := time.Now(); !w.settled() && time.Since(began) < 2*time.Hour; {
		time.Sleep(max(time.Second/2, time.Since(began)/10))
	}
	for _, t := range w.tasks {
		if t.id != "" {
			t.last, _ = w.operator.Inspect(ctx, t.id) // without it the task has no status, which fails
		}
	}

	stop()
	_ = w.actors.Wait(context.Background())
	for _, process := range w.all {
		process.kill()
	}
	time.Sleep(time.Minute) // a goroutine that is left then fails the test
	synctest.Wait()
	for _, t := range w.tasks {
		t.checkEnd()
	}
	w.checkEvents()
	return w.tasks
}

// A pager makes a short journal come in pages, as a long one does.
type pager struct {
	driver.Store
	most int
}

func (p pager) Journal(ctx context.Context, namespace, id string, skip, maxBytes int) ([][]byte, bool, error) {
	return p.Store.Journal(ctx, namespace, id, skip, min(maxBytes, p.most))
}

func (w *world) options(store mcptasks.Store) []mcptasks.Option {
	opts := []mcptasks.Option{
		mcptasks.WithStore(store), mcptasks.WithLogger(slog.New(slog.DiscardHandler)),
		mcptasks.WithOwner(func(context.Context) (string, error) { return "user", nil }),
		mcptasks.WithLimits(mcptasks.Limits{Attempts: len(w.faults) + len(w.programs)*len(w.EndFaults) + 2}),
	}
	if w.Encrypted {
		opts = append(opts, mcptasks.WithEncryption(make([]byte, 32)))
	}
	return opts
}

// settled reports whether all tasks have ended, and nothing more is to come of them.
func (w *world) settled() bool {
	return w.handlers.Load() == 0 && w.striking.Load() == 0 && !slices.ContainsFunc(w.tasks, func(t *task) bool {
		rec, err := w.store.Get(w.ctx, "", t.id)
		return err == nil && (rec.Phase != driver.PhaseEnded || !rec.DueAt.IsZero())
	})
}

func (w *world) start() {
	w.mu.Lock()
	p := newProcess(w, len(w.all))
	w.all = append(w.all, p)
	w.mu.Unlock()
	p.tasks.Start()
}

// anyProcess returns one that has not been told to stop, or nil.
func (w *world) anyProcess() *process {
	w.mu.Lock()
	defer w.mu.Unlock()
	up := slices.DeleteFunc(slices.Clone(w.all), func(p *process) bool { return p.leaving.Load() })
	if len(up) == 0 {
		return nil
	}
	return up[w.random.IntN(len(up))]
}

// insist does something through one process after another, until it has been done.
func (w *world) insist(what string, do func(*process) error) {
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		if p := w.anyProcess(); p != nil {
			err := do(p)
			w.story.notef("%s through %s: %v", what, p, err)
			if err == nil || errors.Is(err, mcptasks.ErrEnded) {
				return
			}
		}
		if !async.Sleep(w.ctx, pause, nil) {
			return
		}
	}
}

// unleash lets the faults come.
func (w *world) unleash() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range w.faults {
		if f.Write > 0 {
			w.pending = append(w.pending, f)
			continue
		}
		w.actors.Go(func() {
			if async.Sleep(w.ctx, f.At, nil) {
				w.mu.Lock()
				victim := w.busy
				w.mu.Unlock()
				if victim == nil || victim.leaving.Load() {
					victim = w.anyProcess()
				}
				if victim != nil {
					_ = w.strike(w.ctx, f, victim, func() error { return nil })
				}
			}
		})
	}
}

// write is the fault of each Update.
func (w *world) write(ctx context.Context, p *process, call func() error) error {
	w.mu.Lock()
	if len(w.pending) > 0 {
		w.writes++
	}
	i := slices.IndexFunc(w.pending, func(f fault) bool { return f.Write <= w.writes })
	if i < 0 {
		w.mu.Unlock()
		return call()
	}
	f := w.pending[i]
	w.pending = slices.Delete(w.pending, i, i+1)
	w.mu.Unlock()
	return w.strike(ctx, f, p, call)
}

// strike inflicts a fault on a process, around a call of its store.
func (w *world) strike(ctx context.Context, f fault, p *process, call func() error) error {
	w.story.notef("fault in %s: %s, %v", p, f.Kind, f.Lasts)
	if f.Kind != outage && f.Kind != cancelATask {
		p.troubled.Store(true)
	}
	later := func(d time.Duration, do func()) {
		w.striking.Add(1)
		w.actors.Go(func() {
			defer w.striking.Add(-1)
			if async.Sleep(w.ctx, d, nil) {
				do()
			}
		})
	}
	replace := func() {
		if !p.leaving.Swap(true) {
			later(min(f.Lasts, 2*time.Second), w.start)
		}
	}
	switch f.Kind {
	case crashAfter:
		_ = call() // nobody is left to hear of it
		fallthrough
	case crash:
		replace()
		p.kill()
		return faulty.ErrInjected
	case handOver:
		replace()
		later(0, func() { p.shutDown(5 * time.Second) })
	case cutOff:
		p.cable.Cut(true)
		later(f.Lasts, func() { p.cable.Cut(false) })
		return faulty.ErrInjected
	case deafen:
		p.cable.Deafen(true)
		later(f.Lasts, func() { p.cable.Deafen(false) })
	case stall, outage:
		w.mu.Lock()
		*map[faultKind]*time.Time{stall: &p.stalled, outage: &w.stalled}[f.Kind] = time.Now().Add(f.Lasts)
		w.mu.Unlock()
		return p.reach(ctx, call)
	case loseReply:
		return faulty.LosesReply(ctx, call)
	case replyLate:
		return faulty.RepliesLate(f.Lasts)(ctx, call)
	case arriveLate:
		return faulty.ArrivesLate(f.Lasts)(ctx, call)
	case cancelATask: // between a commit and its reply
		err := call()
		later(0, w.tasks[f.Write%len(w.tasks)].cancel)
		async.Sleep(ctx, min(f.Lasts, time.Second/2), nil)
		return err
	}
	return call()
}

// checkPlaces is told of each attempt. A task has its place from its first start until it ends or
// parks, whatever happens to its processes. An attempt in one that has had trouble may be stale.
func (w *world) checkPlaces(a *attempt) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if a.latest = nil; a.process.troubled.Load() || w.Places == 0 {
		return
	}
	a.latest = a
	holders := 0
	for _, t := range w.tasks {
		if t.latest == nil || errors.Is(context.Cause(t.latest.ctx), mcptasks.ErrParked) {
			continue
		}
		rec, err := w.store.Get(w.ctx, "", mcptasks.TaskID(t.latest.ctx))
		mayHaveParked := w.ParkAfter > 0 && rec.Phase != driver.PhaseHeld && t.latest.ctx.Err() != nil
		if own, _ := w.store.Get(w.ctx, "", mcptasks.TaskID(a.ctx)); err == nil && rec.Tool == own.Tool && rec.Phase != driver.PhaseEnded && !mayHaveParked {
			holders++
		}
	}
	if holders > w.Places {
		w.story.failf("%d tasks have begun and neither ended nor parked, under a limit of %d", holders, w.Places)
	}
}

// checkEvents checks that each process told its hook of each task's turns in order.
func (w *world) checkEvents() {
	created := map[string]int{}
	for _, p := range w.all {
		last := map[string]mcptasks.Event{}
		for _, e := range p.events {
			before, seen := last[e.Task.ID]
			if e.Kind == mcptasks.EventCreated {
				created[e.Task.ID]++
			}
			if seen && (e.Kind == mcptasks.EventCreated || before.Kind == mcptasks.EventEnded || e.Task.UpdatedAt.Before(before.Task.UpdatedAt)) {
				w.story.failf("%s had the event %s after %s", p, e.Kind, before.Kind)
			}
			last[e.Task.ID] = e
		}
	}
	for i, t := range w.tasks {
		if t.id != "" && created[t.id] != 1 {
			w.story.failf("task %d was created %d times", i, created[t.id])
		}
	}
}
