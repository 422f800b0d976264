// Package replay is all that a handler does through its task: steps, waits, questions,
// progress and output. It makes a later attempt learn again whatever an earlier one learned.
//
// Nothing is shown to a handler before it is in the task's journal, and nothing that is in the
// journal is worked out again. A step that succeeded is found there by its name. Everything else
// is found by its site, which is the try of the step around it with its own kind and name, and by
// how often the handler has come to that site. So a replayed step, which is not entered, shifts nothing.
//
// A sleep, a pause between tries, a signal and a question are all one thing, a wait: a beginning in
// the journal that fixes its time limit, a block during which the task may park, and an ending in
// the journal. A new kind of wait goes in waits.go, whose type wait says how.
//
// Every write goes through the attempt's [Lease], which fences it.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/exact"
	"github.com/mcptasks/mcptasks/internal/exactjson"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/monitor"
	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An Env is what all of a manager's replays share.
type Env struct {
	Repo      *repo.Repo
	Life      *async.Lifetime
	Monitor   *monitor.Monitor
	Limits    *task.Limits
	Term      *LeaseTerm
	Throttle  *Throttle
	Flusher   *output.Flusher
	Sentinels []error
}

// A Config is what a replay must know of its attempt.
type Config struct {
	ID, Owner, Tool string
	// Resumable is whether there can be a later attempt, and Owed whether there is an end function.
	Resumable, Owed bool
	InputWait       time.Duration
	// ParkAfter is zero if the task never parks.
	ParkAfter time.Duration
	// Stop ends the handler's context with a cause, and the attempt with a last write.
	Stop func(cause error, last task.Transition)
}

// A Replay belongs to one attempt, and is used from any of its handler's goroutines. Outside
// a task tool it is nil, and then its Step, Sleep and Await work in place and record nothing.
type Replay struct {
	Config
	Lease      Lease
	Activities Activities
	Progress   Progress
	Printer    Printer

	env     *Env
	ctx     context.Context // the attempt's
	journal journal
	// handling is the context of the handler while that runs, and misfit the error of a recorded value
	// that has not fitted its type.
	handling atomic.Pointer[context.Context]
	misfit   atomic.Pointer[error]

	mu sync.Mutex
	// visits holds how often the handler has come to each site.
	visits map[string]int
	// steps holds, by name, those that are in flight or have succeeded.
	steps map[string]*stepUse
	// panics holds those of steps that have yet to be recorded, and keeping is held while they are.
	panics  []*task.Entry
	keeping async.Semaphore
}

// New returns the replay of an attempt whose context is ctx.
func New(ctx context.Context, env *Env, c Config) *Replay {
	r := &Replay{Config: c, env: env, ctx: ctx, keeping: async.NewLock()}
	r.Lease = Lease{env: env, id: c.ID, display: &r.Progress, writing: async.NewLock()}
	r.journal = journal{ctx: ctx, repo: env.Repo, id: c.ID, reading: async.NewLock()}
	r.Activities.replay, r.Progress.replay, r.Printer.replay = r, r, r
	return r
}

// Resume makes this the replay of a later attempt at t, which it has just claimed.
func (r *Replay) Resume(t *task.Task) {
	r.journal.inherit(t)
	r.Progress.reached, r.Owed = &task.Progress{Done: t.Progress}, t.Owed
}

// BecameTask notes that a first attempt has become a task at a time.
func (r *Replay) BecameTask(at time.Time) {
	r.journal.wrote(&task.Entry{Attempt: &task.Attempt{Process: r.env.Repo.Process, At: at}}, 0)
}

// Call returns the stored call of a later attempt.
func (r *Replay) Call() (*task.StoredCall, error) {
	e, err := r.journal.take(task.CallKey)
	if err != nil || e == nil {
		return nil, cmp.Or(err, errors.New("its call was not stored"))
	}
	return e.Call, nil
}

// EnterHandler notes the context that the handler is given, until leave is called.
func (r *Replay) EnterHandler(ctx context.Context) (leave func()) {
	r.handling.Store(&ctx)
	return func() { r.handling.Store(nil) }
}

// givenDeadline is that of the context which the handler was given. Each attempt gets it anew.
func (r *Replay) givenDeadline() (deadline time.Time) {
	if ctx := r.handling.Load(); ctx != nil {
		deadline, _ = (*ctx).Deadline()
	}
	return deadline
}

// Misfit returns the error of a recorded value that did not fit its type, if there was one.
func (r *Replay) Misfit() error {
	if err := r.misfit.Load(); err != nil {
		return *err
	}
	return nil
}

// History returns the entry that a success keeps in place of its journal.
func (r *Replay) History() []byte { return r.journal.summary() }

// Tick does what needs no exact time, so that no task has a timer for it.
func (r *Replay) Tick() {
	r.Progress.flushSoon()
	if stale := r.journal.staleQuestions(false); stale != nil {
		r.env.Life.Writes.Go(func() { _, _ = r.Lease.Write(r.ctx, task.Answer(stale...)) }) // fails only when the attempt is over
	}
}

// A scope is one try of a step, as the steps and waits inside it see it.
type scope struct {
	replay *Replay
	parent *scope
	id     string

	// misled marks a try in which a step or a wait failed only
	// because the attempt was stopped.
	misled atomic.Bool

	// The replay's lock guards the rest.
	failed bool
	// inner holds the steps that succeeded inside an outermost scope.
	inner []*stepUse
}

type scopeKey struct{}

func (r *Replay) scopeOf(ctx context.Context) *scope {
	if s, ok := ctx.Value(scopeKey{}).(*scope); ok && s.replay == r {
		return s
	}
	return nil
}

// site names where in the handler something is.
func (r *Replay) site(ctx context.Context, kind task.ActivityKind, name string) string {
	var in string
	if s := r.scopeOf(ctx); s != nil {
		in = s.id
	}
	return task.Digest(in, string(kind), name)
}

// visit names the next visit to a site, the same in each attempt, and counts some as made.
func (r *Replay) visit(site string, made int) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.visits[site]
	lazymap.Put(&r.visits, site, n+made)
	return site + strconv.Itoa(n+1)
}

// enter begins a step or a wait, and returns what to call with its error at its end.
func (r *Replay) enter(ctx context.Context) (leave func(*error)) {
	idle := r.Activities.enter()
	return func(err *error) {
		defer idle()
		if s := r.scopeOf(ctx); s != nil && *err != nil && r.leaving() {
			s.misled.Store(true)
		}
	}
}

// leaving reports whether the attempt has been stopped, and another is to follow it.
func (r *Replay) leaving() bool {
	return r.Resumable && errors.Is(context.Cause(r.ctx), task.ErrShutdown)
}

// endingRoom is what a full journal still has room for, to say how a step or a wait ended.
const endingRoom = 1 << 20

// record adds an entry to the journal.
func (r *Replay) record(e *task.Entry) error {
	r.beforeRecording()
	return r.append(e)
}

func (r *Replay) append(e *task.Entry) error {
	further, limit := e.Wait == nil, r.env.Limits.JournalBytes
	if e.End != nil || e.Verdict != nil {
		limit += endingRoom
	}
	data := wire.Encode(e)
	if err := r.Lease.record(r.ctx, data, further, limit); err != nil {
		return err
	}
	r.journal.wrote(e, len(data))
	if further && !r.journal.ahead() {
		r.Progress.overtake()
	}
	return nil
}

// beforeRecording stores what must come before the next entry: a panic that the handler has got
// past, and the output that a replay will not print again.
func (r *Replay) beforeRecording() {
	r.KeepPanics()
	if r.Resumable {
		r.Printer.Flush(r.ctx)
	}
}

// fail records an error, and returns it as every attempt will see it. If the attempt has been
// stopped it records nothing, and the next will find out for itself.
func (r *Replay) fail(end task.Ending, err error) error {
	if r.ctx.Err() != nil {
		return err
	}
	end.Error, end.At = exact.Record(err, r.env.Sentinels...), r.env.Repo.Now()
	if refused := r.record(&task.Entry{End: &end}); refused != nil {
		return exact.Permanent(errors.Join(refused, err))
	}
	return r.failureOf(&end, err)
}

// failureOf returns the error that a handler gets for a recorded ending. In the attempt that met
// it, original is the error itself.
func (r *Replay) failureOf(end *task.Ending, original error) error {
	switch {
	case original != nil && !r.Resumable:
		return original
	case end.Kind != task.KindStep:
		return end.Error
	}
	return &failure{replay: r, id: end.ID, step: end.Name, recorded: end.Error, original: original}
}

// Decide returns the error of something that mcptasks does for a handler and may refuse, such as
// making its call a task. A refusal is recorded, since a later attempt would not meet it.
func (r *Replay) Decide(ctx context.Context, name string, do func() error) error {
	id := r.visit(r.site(ctx, task.KindRefusal, name), 1)
	if e := r.journal.takeEarly(task.EndKey(id)); e != nil {
		return e.End.Error
	}
	if err := do(); err != nil {
		return r.fail(task.Ending{ID: id, Kind: task.KindRefusal, Name: name}, err)
	}
	return nil
}

// Decode gives a recorded value to the handler.
func (r *Replay) Decode(data []byte, into any, kind task.ActivityKind, name string) error {
	err := exactjson.Decode(data, into)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("mcptasks: the value of %s %q does not fit %v: %w", kind, name, reflect.TypeOf(into).Elem(), err)
	if r != nil && kind == task.KindStep {
		r.misfit.Store(&err)
	}
	return exact.Permanent(err)
}
