package mcptasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcptasks/mcptasks/internal/exact"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A replay makes a handler learn again whatever it learned in earlier attempts, and
// records what it learns anew. Steps and waits all go through it, from any of the
// handler's goroutines.
type replay struct {
	ctx        context.Context // the attempt's
	env        *attemptEnv
	limits     *Limits
	lease      *lease
	past       past
	activities *activities
	progress   *progressWriter
	// resumable is whether there can be a later attempt, and owed whether the tool
	// has an end function.
	resumable, owed bool
	// misfit is set once a step's value has not fitted its type.
	misfit atomic.Pointer[error]

	mu sync.Mutex
	// counts holds how often the handler has come to each place.
	counts map[string]int
	// steps holds, by name, those that are in flight or have succeeded.
	steps map[string]*stepUse
	// deadline is that of the handler's own context, which each attempt gets anew.
	deadline time.Time
}

// A scope is one try of a step, as the steps and waits inside it see it.
type scope struct {
	replay *replay
	parent *scope
	id     string
	// The replay's lock guards these. inner holds the steps that succeeded inside
	// an outermost scope, and misled marks one in which a step or a wait failed as
	// the attempt was stopped.
	failed, misled bool
	inner          []*stepUse
}

type scopeKey struct{}

// A stepUse is one step's claim on its name.
type stepUse struct {
	in *scope
	// value is kept while a step around this one may yet fail and be tried again.
	value json.RawMessage
}

func (r *replay) scopeOf(ctx context.Context) *scope {
	if s, ok := ctx.Value(scopeKey{}).(*scope); ok && s.replay == r {
		return s
	}
	return nil
}

// place names where in the handler something is: inside which try of which step, of
// what kind, and under what name.
func (r *replay) place(ctx context.Context, kind, name string) string {
	var in string
	if s := r.scopeOf(ctx); s != nil {
		in = s.id
	}
	return digest(in, kind, name)
}

// identify names one visit to a place, the same in each attempt. Since visits are
// counted within a scope, a step that is replayed, and so not entered, shifts nothing.
func (r *replay) identify(place string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	put(&r.counts, place, r.counts[place]+1)
	return place + strconv.Itoa(r.counts[place])
}

// enter begins a step or a wait, and returns what to call with its error at its end.
func (r *replay) enter(ctx context.Context) (leave func(*error)) {
	idle := r.activities.enter()
	return func(err *error) {
		defer idle()
		if s := r.scopeOf(ctx); s != nil && *err != nil && r.leaving() {
			r.mu.Lock()
			defer r.mu.Unlock()
			s.misled = true
		}
	}
}

// leaving reports whether the attempt has been stopped, and another is to follow it.
func (r *replay) leaving() bool { return r.resumable && errors.Is(context.Cause(r.ctx), ErrShutdown) }

// step returns what an earlier attempt recorded of a step, or runs and records it.
func (r *replay) step(ctx context.Context, name string, do func(context.Context) ([]byte, error)) (value json.RawMessage, err error) {
	defer r.enter(ctx)(&err)
	s := &scope{replay: r, parent: r.scopeOf(ctx)}
	if value, err = r.reserve(name, s.parent); value != nil || err != nil {
		return value, Permanent(err)
	}
	defer func() { r.release(name, s, value) }()
	s.id = r.identify(r.place(ctx, kindStep, name))
	switch e, err := r.past.take("end "+s.id, "step "+name); {
	case err != nil:
		return nil, err
	case e != nil && e.End != nil:
		return e.End.result()
	case e != nil:
		return e.Step.Value, nil
	}

	began := time.Now()
	data, err := r.perform(ctx, s, name, do)
	if err == nil {
		err = r.keep(&savedStep{Name: name, Value: data, Began: began, At: time.Now()})
	}
	if err != nil {
		return nil, r.fail(savedEnd{ID: s.id, Kind: kindStep, Name: name, Began: began}, err)
	}
	return data, nil
}

// reserve claims a step's name. It returns a value if the step has succeeded inside
// another that then failed, and is now being tried again.
func (r *replay) reserve(name string, in *scope) (json.RawMessage, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use := r.steps[name]
	if use == nil {
		if len(r.steps) == maxSteps {
			return nil, fmt.Errorf("%w: %d steps in one task", ErrLimit, maxSteps)
		}
		put(&r.steps, name, &stepUse{in: in})
		return nil, nil
	}
	for s := use.in; s != nil && use.value != nil; s = s.parent {
		if s.failed {
			use.in = in
			return use.value, nil
		}
	}
	return nil, fmt.Errorf("mcptasks: step %q is used twice in one call; give each step a name of its own, "+
		"such as one that holds the loop's index", name)
}

// release frees the name of a step that failed, and keeps a value as long as it may be needed.
func (r *replay) release(name string, s *scope, value json.RawMessage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	outermost := s
	for outermost.parent != nil {
		outermost = outermost.parent
	}
	switch {
	case value == nil:
		s.failed = true
		delete(r.steps, name)
	case outermost != s:
		r.steps[name].value = value
		outermost.inner = append(outermost.inner, r.steps[name])
	default:
		for _, use := range s.inner {
			use.value = nil
		}
	}
}

// perform runs a step that no attempt has finished.
func (r *replay) perform(ctx context.Context, s *scope, name string, do func(context.Context) ([]byte, error)) (data []byte, err error) {
	if err := r.mayBegin(ctx); err != nil {
		return nil, err
	}
	defer r.activities.add(&activity{Activity: Activity{Kind: kindStep, Name: name, Began: time.Now()}})()
	ctx, endSpan := r.env.monitor.stepSpan(context.WithValue(ctx, scopeKey{}, s), r.lease.id, name)
	defer func() { endSpan(err) }()
	if data, err = do(ctx); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.misled { // its value may rest on an error that the next attempt will not see
		return nil, context.Cause(r.ctx)
	}
	return data, Permanent(r.limits.checkValue(fmt.Sprintf("value of step %q", name), data, nil))
}

// mayBegin keeps a step from starting in a task that is no longer this attempt's.
func (r *replay) mayBegin(ctx context.Context) error {
	if err := r.lease.confirm(r.ctx); err != nil {
		return err
	}
	// Whatever context it is given, since the next attempt will come to it too.
	if cause := context.Cause(r.ctx); cause != nil && (r.leaving() || ctx.Done() != nil) {
		return cause
	}
	return context.Cause(ctx)
}

// keep records a step's value. If the task has ended meanwhile, its end function
// must still learn of it.
func (r *replay) keep(step *savedStep) error {
	err := r.record(&entry{Step: step}, r.limits.JournalBytes)
	if err != nil && r.owed && !errors.Is(err, ErrLimit) {
		_, _ = retry(r.env.life.alive, func() (Record, error) { return r.keepLate(step) }) // nobody is left to tell
	}
	if errors.Is(err, ErrLimit) {
		return Permanent(err)
	}
	return err
}

// keepLate adds a step to the journal of a task that has ended, unless a write whose
// reply was lost or another attempt has done so: the handler may have used that value.
func (r *replay) keepLate(step *savedStep) (Record, error) {
	r.lease.turn.Take() // or parallel steps would make each other search again
	defer r.lease.turn.Pass()
	repo, ctx, id := r.env.repo, r.env.life.alive, r.lease.id
	late := wire.Encode(entry{Step: step})
	for searched := int64(0); ; {
		rec, err := repo.amend(ctx, id, addLateStep(late, searched))
		if !errors.Is(err, errUnsearched) {
			return rec, err
		}
		searched = rec.Version
		if err := repo.readJournal(ctx, id, func(e *entry) error {
			if e.Step != nil && e.Step.Name == step.Name {
				return errUnchanged
			}
			return nil
		}); err != nil {
			return Record{}, err
		}
	}
}

// failureBytes is the room that a full journal still has, to say what failed.
const failureBytes = 1 << 20

// fail records an error before the handler may learn of it, unless the attempt was
// stopped: the next will then find out for itself.
func (r *replay) fail(end savedEnd, err error) error {
	if r.ctx.Err() != nil {
		return err
	}
	end.Error, end.At = r.recordable(err), time.Now()
	if refused := r.record(&entry{End: &end}, r.limits.JournalBytes+failureBytes); refused != nil {
		return Permanent(errors.Join(refused, err))
	}
	return err
}

// recordable returns what stands for err in later attempts.
func (r *replay) recordable(err error) *exact.Error {
	recorded := exact.Record(err, r.env.sentinels...)
	if claimant := recorded.Claimant(); claimant != "" && r.resumable && r.env.sentinels == nil {
		r.env.monitor.warnOnce("mcptasks: a step failed with a " + claimant + ", whose Is method a later attempt cannot call; " +
			"if the handler compares it with sentinels of another type, name them with mcptasks.WithSentinels")
	}
	return recorded
}

func (r *replay) record(e *entry, limit int) error {
	further := e.Wait == nil
	if err := r.lease.record(r.ctx, wire.Encode(e), further, limit); err != nil {
		return err
	}
	r.past.wrote(e)
	if further && !r.past.ahead() {
		r.progress.overtake()
	}
	return nil
}

// enterHandler notes the context that the handler is given.
func (r *replay) enterHandler(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deadline, _ = ctx.Deadline()
}

// newWait describes a wait that begins now. A deadline that the handler has put on
// its context is part of it, since a later attempt would start that clock again.
func (r *replay) newWait(ctx context.Context, id, kind, name string, d time.Duration) savedWait {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	w := savedWait{ID: id, Kind: kind, Name: name, Began: now, Until: after(now, max(d, 0))}
	if deadline, ok := ctx.Deadline(); ok && !deadline.Equal(r.deadline) && !reached(w.Until, deadline) {
		w.GiveUp = deadline
	}
	return w
}
