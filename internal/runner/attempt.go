package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/mark3labs/mcp-go/tracing"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/replay"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An Attempt is one run of a task tool's handler, on a goroutine of its own. Whatever stops it,
// one that has a task goes through its method end, once. Its methods may be called concurrently.
type Attempt struct {
	// ID is that of the task, and Tool the name that it is stored under.
	ID, Owner, Tool string
	// Replay is all that the handler does through its task.
	Replay *replay.Replay
	// Caller is nil in a later attempt.
	Caller Caller
	Client wire.Client
	// Finished is set once the handler has returned, if its response is to end the task.
	Finished atomic.Bool

	runner  *Runner
	lease   *replay.Lease
	tool    server.ServerTool
	policy  Policy
	params  json.RawMessage // of a first attempt, until it runs
	ctx     context.Context
	cancel  context.CancelCauseFunc
	session bridge.Session
	memory  charge
	// followsAnother is set if an earlier attempt did.
	followsAnother bool
	// over is closed when the attempt has let go of its task.
	over chan struct{}

	mu    sync.Mutex // guards the rest, and is never held for long
	state attemptState
	// returned is set once the handler has.
	returned bool
	deadline time.Time
	// news is the latest of the task, kept for when the lease is not yet known.
	news repo.News
	// stopped is the last write that goes with the cause of ctx. instead is the one for a
	// response that stands for no result.
	stopped, instead task.Transition
	span             tracing.Span
	// overrun is set if the handler was given a deadline, which does not bind it.
	overrun *overrun
}

// An attemptState only ever rises.
type attemptState int

const (
	attemptAdmitting attemptState = iota // in the server's checks and middleware
	attemptAdmitted                      // past them, and perhaps to be joined, queued or refused
	attemptRunning                       // in the handler
	attemptEnding                        // giving the task up, or finding out who took it
)

func (r *Runner) newAttempt(ctx context.Context, id string, c Call) *Attempt {
	p := c.Policy
	a := &Attempt{
		ID: id, Owner: c.Owner, Tool: cmp.Or(c.StoredName, c.Tool.Tool.Name), Caller: c.Caller, Client: c.Client,
		runner: r, tool: c.Tool, policy: p, params: c.Params, over: make(chan struct{}),
	}
	a.ctx, a.cancel = context.WithCancelCause(a.session.Open(context.WithoutCancel(ctx), r.config.Bridge, &a.tool.Tool, standIn{a}))
	a.session.Real, a.memory = c.Session, charge{budget: &r.budget, owner: c.Owner}
	a.Replay = replay.New(a.ctx, r.Env, replay.Config{
		ID: id, Owner: c.Owner, Tool: a.Tool, Resumable: p.Resumable, Owed: p.OnEnd != nil,
		InputWait: p.InputWait, ParkAfter: p.ParkAfter, Stop: a.stop,
	})
	a.lease = &a.Replay.Lease
	if !p.Promoted { // it holds for a plain call too
		a.deadline = task.After(r.Repo.Now(), p.RunTime)
	}
	return a
}

// From returns the attempt that a handler's context belongs to, or nil.
func From(ctx context.Context) *Attempt {
	s, _ := bridge.AttemptOf(ctx).(standIn)
	return s.Attempt
}

// Context returns the attempt's own, which ends whatever its handler has made of it.
func (a *Attempt) Context() context.Context { return a.ctx }

// Deadline returns when the task's run time is over, by the store's clock. Zero is never.
func (a *Attempt) Deadline() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.deadline
}

// Runner returns the one that runs the attempt.
func (a *Attempt) Runner() *Runner { return a.runner }

// advance raises the state, and reports whether it was lower.
func (a *Attempt) advance(to attemptState) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	was := a.state
	a.state = max(was, to)
	return was < to
}

func (a *Attempt) current() attemptState {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state
}

// run is the body of the attempt's goroutine.
func (a *Attempt) run() {
	var response mcp.JSONRPCMessage // stays nil if the handler panics or exits its goroutine
	defer a.memory.release()
	defer func() { a.finish(response) }()
	defer a.runner.Monitor.Recover("a tool", "tool", a.Tool, "task", a.ID)
	if a.Caller == nil {
		response = reentry{a}.run()
		return
	}
	params := a.params
	a.params = nil
	a.session.Introduce(a.Client)
	response = standIn{a}.pass(a.ctx, params)
}

// BecomeTask has the caller store the task, unless there is one, and lets the request go.
func (a *Attempt) BecomeTask(ctx context.Context) error {
	return a.lease.CreateOnce(func(journal [][]byte) (err error) {
		if a.ctx.Err() != nil && !a.runner.Life.Stopping() { // in a shutdown the caller has a better reason
			return replay.ErrCallOver
		}
		asked, p := time.Now(), a.Replay.Progress.Take()
		full := a.memory.raise(a.session.Weight(a.policy.Joins), false)
		t := &task.Task{Record: driver.Record{ID: a.ID, Tool: a.Tool, Progress: p.Done, Total: p.Total, Message: p.Message}}
		async.Aside(func() { t, err = a.Caller.Create(ctx, *t, journal, full) })
		if err != nil {
			a.memory.release()
			return err
		}
		a.startSpan(ctx)
		a.Replay.BecameTask(t.CreatedAt)
		a.hold(t, asked)
		if t.Phase != driver.PhaseHeld {
			a.end(nil, t)
		}
		a.Caller.Became(t)
		return nil
	})
}

// Detach is BecomeTask for the handler, which a later attempt must tell the same.
func (a *Attempt) Detach(ctx context.Context) error {
	return a.Replay.Decide(ctx, "detach", func() error {
		if err := a.BecomeTask(ctx); err != nil {
			return cmp.Or(context.Cause(a.ctx), err)
		}
		return nil
	})
}

// Progress takes a report for the task, and for the request if that is still there.
func (a *Attempt) Progress(done, total float64, message string) {
	// Once it is told to stop, a handler's steps return at once, so a loop over them would seem to finish.
	// But what one sent through mcp-go arrives a little late, perhaps after it has returned.
	if a.ctx.Err() != nil && !errors.Is(context.Cause(a.ctx), task.ErrEnded) {
		return
	}
	a.Replay.Progress.Report(done, total, message)
	if a.Caller != nil {
		a.Caller.Progress(a.ID, done, total, message, a.current() == attemptEnding)
	}
}

// EndWith says that the handler's response stands for no result, and what to write instead.
func (a *Attempt) EndWith(last task.Transition) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.instead = last
}

// CancelPlainCall cancels a call whose client has gone, if there is no task.
func (a *Attempt) CancelPlainCall() {
	if _, waived := a.lease.Waive(); waived {
		a.stop(task.ErrCancelled, task.End(task.Cancellation("client")))
	}
}

// hold notes that the attempt has got the lease on t, having asked for it at a time.
func (a *Attempt) hold(t *task.Task, asked time.Time) {
	a.mu.Lock()
	a.lease.Grant(t, asked)
	news := a.news
	a.deadline, a.news.Task = t.Deadline(), nil
	a.mu.Unlock()
	a.checkLease(news) // which may have come between the commit and its reply
	a.Replay.Tick()
	if buffer := a.Replay.Printer.Buffer(); buffer != nil {
		buffer.Begin()
	}
	if a.runner.Life.Stopping() && a.movable() { // Shutdown has already looked
		a.handOver()
	}
}

// movable reports whether another process could take the task over.
func (a *Attempt) movable() bool {
	return a.Replay.Resumable && a.lease.Held() && !a.runner.Repo.TasksDieHere()
}

func (a *Attempt) startSpan(ctx context.Context) context.Context {
	ctx, span := a.runner.Monitor.Span(ctx, "task."+a.Tool, tracing.SpanKindInternal,
		tracing.String("mcp.task.id", a.ID), tracing.String("mcp.tool.name", a.Tool),
		tracing.String("mcp.method.name", string(mcp.MethodToolsCall)), tracing.String("gen_ai.tool.name", a.Tool))
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.state == attemptEnding {
		span.End()
	} else {
		a.span = span
	}
	return ctx
}

func (a *Attempt) endSpan(last *task.Task) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.span == nil {
		return
	}
	a.span.SetAttributes(tracing.String("mcp.task.status", string(last.Status)))
	if last.Ended() && !last.Succeeded() {
		a.span.SetAttributes(tracing.String("error.type", string(last.Stage)))
	}
	if last.Status == mcp.TaskStatusFailed {
		a.span.SetStatus(tracing.StatusError, "task failed")
	}
	a.span.End()
}

// tick does what needs no exact time.
func (a *Attempt) tick() {
	if task.Reached(a.Deadline(), a.runner.Repo.Now()) {
		a.stop(task.ErrTimedOut, task.TimeOut)
	}
	a.Replay.Tick()
}

// changed takes news of the task.
func (a *Attempt) changed(n repo.News) {
	a.mu.Lock()
	fresh := n.Version >= a.news.Version
	if fresh && a.lease.Held() {
		a.news = repo.News{Change: n.Change}
	} else if fresh && (n.Task != nil || n.Version > a.news.Version) {
		a.news = n
	}
	a.mu.Unlock()
	if fresh && n.Task != nil && a.Caller != nil {
		a.Caller.Changed(n.Task)
	}
	a.checkLease(n)
}

// checkLease ends an attempt whose task has been ended or taken by another.
func (a *Attempt) checkLease(n repo.News) {
	if a.lease.Held() && n.Epoch > a.lease.Epoch() {
		a.lose(n.Task)
	}
}

// observe returns once the attempt is over, or has outlived the crashes of its task, which clears that.
func (a *Attempt) observe(s task.Suspicion) {
	outlived := time.NewTimer(s.TrialTime(a.runner.Term.Base))
	defer outlived.Stop()
	select {
	case <-a.over:
	case <-outlived.C:
		_, _ = a.lease.Write(a.ctx, task.ClearSuspicion) // fails only when the attempt is over
	}
}
