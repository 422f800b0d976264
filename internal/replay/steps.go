package replay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mark3labs/mcp-go/tracing"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/exact"
	"github.com/mcptasks/mcptasks/internal/exactjson"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A StepFunc does the work of a step, and returns its value.
type StepFunc func(context.Context) (any, error)

// A stepUse is one step's claim on its name.
type stepUse struct {
	in *scope
	// value is kept while a step around this one may yet fail and be tried again.
	value json.RawMessage
}

// Step returns the JSON that an earlier attempt recorded of a step, or runs and records it. If it
// fails, again is what retry said of its error at the time.
func (r *Replay) Step(ctx context.Context, name string, do StepFunc, retry func(error) bool) (value json.RawMessage, again bool, err error) {
	if r == nil {
		value, _, err = encodeStep(ctx, name, do)
		return value, err != nil && retry(err), err
	}
	defer r.enter(ctx)(&err)
	s := &scope{replay: r, parent: r.scopeOf(ctx)}
	if value, err = r.reserve(name, s.parent); value != nil || err != nil {
		return value, false, exact.Permanent(err)
	}
	defer func() { r.release(name, s, value) }()
	s.id = r.visit(r.site(ctx, task.KindStep, name), 1)

	switch e, err := r.journal.take(task.EndKey(s.id), task.StepKey(name)); {
	case err != nil:
		return nil, false, err
	case e != nil && e.End != nil:
		err = r.failureOf(e.End, nil)
		if e.End.Panic != "" {
			panicAgain(e.End, err)
		}
		return nil, r.wasTriedAgain(ctx, e.End, retry), err
	case e != nil:
		return e.Step.Value, false, nil
	}

	end := task.Ending{ID: s.id, Kind: task.KindStep, Name: name, Began: r.env.Repo.Now(), Next: task.NextStop}
	if r.Resumable {
		defer r.recordPanic(end)
	}
	defer func() {
		if buffer := r.Printer.Buffer(); buffer != nil && r.ctx.Err() == nil { // so the step has been recorded
			buffer.Forget(s.id)
		}
	}()
	data, err := r.perform(ctx, s, name, do)
	if err == nil {
		err = r.keep(&task.Step{Name: name, Value: data, Began: end.Began, At: r.env.Repo.Now()})
	}
	if err == nil {
		return data, false, nil
	}
	if again = retry(err); again {
		end.Next = task.NextRetry
	}
	return nil, again, r.fail(end, err)
}

// wasTriedAgain reports what an earlier attempt decided after a failure. An entry of the second
// format does not say, but what follows it does.
func (r *Replay) wasTriedAgain(ctx context.Context, end *task.Ending, retry func(error) bool) bool {
	if end.Next != "" {
		return end.Next == task.NextRetry
	}
	pause, _ := r.journal.peek(task.WaitKey(r.visit(r.site(ctx, task.KindRetry, end.Name), 0)))
	return pause != nil || !r.journal.ahead() && retry(end.Error)
}

// panicTime is how long a process must outlive a step's panic for that to be recorded unprompted.
const panicTime = 50 * time.Millisecond

// recordPanic, when deferred, passes a step's panic on as a later attempt will. It is recorded only
// once the handler has got past it. A panic that nobody recovers ends the process, and the step
// must then run again like any that was in flight, or it would end the next process too.
func (r *Replay) recordPanic(end task.Ending) {
	value := recover()
	if value == nil {
		return
	}
	err, isError := value.(error)
	end.Panic = task.PanicError
	if !isError {
		end.Panic, err = task.PanicText, errors.New(fmt.Sprint(value))
	}
	if r.ctx.Err() == nil {
		end.Error, end.At = exact.Record(err, r.env.Sentinels...), r.env.Repo.Now()
		r.mu.Lock()
		r.panics = append(r.panics, &task.Entry{End: &end})
		r.mu.Unlock()
		time.AfterFunc(panicTime, r.KeepPanics)
		err = r.failureOf(&end, err)
	}
	panicAgain(&end, err)
}

// KeepPanics returns once the panics that steps have had so far are recorded.
func (r *Replay) KeepPanics() {
	r.keeping.Take()
	defer r.keeping.Release()
	r.mu.Lock()
	panics := r.panics
	r.panics = nil
	r.mu.Unlock()
	for _, e := range panics {
		r.Printer.Flush(r.ctx)
		_ = r.append(e) // fails only when the attempt is over
	}
}

func panicAgain(end *task.Ending, err error) {
	if end.Panic == task.PanicText {
		panic(err.Error())
	}
	panic(err)
}

// reserve claims a step's name. It returns a value if the step has succeeded inside another that
// then failed, and is now being tried again.
func (r *Replay) reserve(name string, in *scope) (json.RawMessage, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use := r.steps[name]
	if use == nil {
		if len(r.steps) == task.MaxSteps {
			return nil, fmt.Errorf("%w: %d steps in one task", driver.ErrLimit, task.MaxSteps)
		}
		lazymap.Put(&r.steps, name, &stepUse{in: in})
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
func (r *Replay) release(name string, s *scope, value json.RawMessage) {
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
func (r *Replay) perform(ctx context.Context, s *scope, name string, do StepFunc) (json.RawMessage, error) {
	if err := r.mayBegin(ctx); err != nil {
		return nil, err
	}
	defer r.Activities.Show(task.Activity{Kind: task.KindStep, Name: name, Began: r.env.Repo.Now()})()
	ctx, span := r.env.Monitor.Span(context.WithValue(ctx, scopeKey{}, s), "step."+name, tracing.SpanKindInternal,
		tracing.String("mcp.task.id", r.ID), tracing.String("mcp.task.step", name))
	defer span.End()
	r.Printer.performing.Add(1)
	defer r.Printer.performing.Add(-1)
	data, unseen, err := encodeStep(ctx, name, do)
	if err != nil {
		span.SetAttributes(tracing.String("error.type", fmt.Sprintf("%T", err)))
		span.SetStatus(tracing.StatusError, "step failed")
		return nil, err
	}
	if unseen != "" {
		r.env.Monitor.WarnOnce("a step's value loses the unexported field " + unseen + `; export it, or tag it json:"-"`)
	}
	if s.misled.Load() { // its value may rest on an error that the next attempt will not see
		return nil, context.Cause(r.ctx)
	}
	return data, exact.Permanent(r.env.Limits.CheckValue(fmt.Sprintf("value of step %q", name), data, nil))
}

// encodeStep calls do, and returns the JSON of its value as [exactjson.Encode] does.
func encodeStep(ctx context.Context, name string, do StepFunc) (data []byte, unseen string, err error) {
	value, err := do(ctx)
	if err != nil {
		return nil, "", err
	}
	if data, unseen, err = exactjson.Encode(value); err != nil {
		err = exact.Permanent(fmt.Errorf("mcptasks: the value of step %q cannot be encoded as JSON: %w", name, err))
	}
	return data, unseen, err
}

// Note records a value under a key that has none, for a step that must not simply begin again
// after a crash. It fails if the task is no longer this attempt's.
func (r *Replay) Note(key, value string) error {
	return r.record(&task.Entry{Note: &task.Note{Key: key, Value: value}})
}

// Noted returns the value that any attempt has given a key, or "".
func (r *Replay) Noted(key string) (string, error) {
	e, err := r.journal.peek(task.NoteKey(key))
	if e == nil {
		return "", err
	}
	return e.Note.Value, nil
}

// mayBegin keeps a step from starting in a task that is no longer this attempt's.
func (r *Replay) mayBegin(ctx context.Context) error {
	r.KeepPanics()
	if err := r.Lease.confirm(r.ctx); err != nil {
		return err
	}
	// A context that never ends lets a step clean up after a cancel. It must not run in a
	// hand-over, though, since the next attempt will come to it too.
	if cause := context.Cause(r.ctx); cause != nil && (r.leaving() || ctx.Done() != nil) {
		return cause
	}
	return context.Cause(ctx)
}

// keep records a step's value. If the task has ended meanwhile, its end function must still learn of it.
func (r *Replay) keep(step *task.Step) error {
	err := r.record(&task.Entry{Step: step})
	if errors.Is(err, driver.ErrLimit) {
		return exact.Permanent(err)
	}
	if err != nil && r.Owed {
		_, _ = r.env.Repo.UpdatePatiently(r.env.Life.Alive, r.ID, task.AddLateStep(wire.Encode(task.Entry{Step: step}))) // nobody is left to tell
	}
	return err
}
