package mcptasks

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// attemptEnv is what all of a manager's attempts share.
type attemptEnv struct {
	bridge    *bridge.Bridge
	repo      *repository
	watchers  *watchers
	monitor   *monitor
	life      *lifetime
	limits    *Limits
	term      *leaseTerm
	lane      *slowLane
	budget    *budget
	restore   func(context.Context, []byte) (context.Context, error)
	sentinels []error
}

// An attempt is one run of a task tool's handler, on a goroutine of its own. The
// runner starts it. Whatever stops it, it ends in end, once.
type attempt struct {
	*attemptEnv
	id, owner string
	tool      server.ServerTool
	policy    policy
	client    wire.Client
	// call is the request that started a first attempt, and nil for a later one.
	call *pendingCall

	ctx        context.Context
	cancel     context.CancelCauseFunc
	session    bridge.Session
	lease      lease
	replay     replay
	activities activities
	progress   progressWriter
	memory     charge
	// over is closed when the attempt has ended, just after forget is called.
	over   chan struct{}
	forget func(*attempt)

	mu       sync.Mutex // guards the rest, and is never held for long
	state    attemptState
	deadline time.Time // of the run time, by this process's clock
	// news is the latest of the task, kept for when the lease is not yet known.
	news    change
	parking transition
	endSpan func(last *Record)
	// overrun is set if the handler was given a deadline, which does not bind it.
	overrun *overrun
}

// An attemptState only ever rises.
type attemptState int

const (
	attemptAdmitting attemptState = iota // in the server's checks and middleware
	attemptAdmitted                      // past them, and perhaps to be joined, queued or refused
	attemptRunning                       // in the handler
	attemptLeftOpen                      // the handler has called LeaveOpen
	attemptEnding                        // giving the task up, or finding out who took it
)

// An ending is how an attempt with a task ends.
type ending struct {
	// write is the last write, or nil if the task is no longer the attempt's.
	write transition
	// seen is the task as it then was, if that is known.
	seen *Record
}

func newAttempt(ctx context.Context, env *attemptEnv, id, owner string, tool server.ServerTool, p policy) *attempt {
	a := &attempt{attemptEnv: env, id: id, owner: owner, tool: tool, policy: p, over: make(chan struct{})}
	a.ctx, a.cancel = context.WithCancelCause(a.session.Open(context.WithoutCancel(ctx), env.bridge, &a.tool.Tool, shadow{a}))
	a.lease = lease{repo: env.repo, id: id, term: env.term, rider: a.progress.unwritten, turn: async.NewTurn()}
	a.memory = charge{budget: env.budget, owner: owner}
	a.activities = activities{ctx: a.ctx, parkAfter: p.parkAfter, park: a.park}
	a.progress = progressWriter{ctx: a.ctx, owner: owner, lease: &a.lease, activities: &a.activities, env: env}
	a.replay = replay{
		ctx: a.ctx, env: env, limits: cmp.Or(p.limits, env.limits), lease: &a.lease, activities: &a.activities, progress: &a.progress,
		past:      past{ctx: a.ctx, repo: env.repo, id: id, reading: async.NewTurn()},
		resumable: p.resumable, owed: p.onEnd != nil,
	}
	if !p.promoted { // it holds for a plain call too
		a.deadline = after(time.Now(), a.replay.limits.RunTime)
	}
	return a
}

// advance raises the state, and reports whether it was lower.
func (a *attempt) advance(to attemptState) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	was := a.state
	a.state = max(was, to)
	return was < to
}

func (a *attempt) current() attemptState {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state
}

// run is the body of the attempt's goroutine.
func (a *attempt) run() {
	var response mcp.JSONRPCMessage // stays nil if the handler panics or exits its goroutine
	defer a.memory.release()
	defer func() { a.finish(response) }()
	defer a.monitor.recovered("a tool", "tool", a.tool.Tool.Name, "task", a.id)
	if a.call == nil {
		response = reentry{a}.run()
		return
	}
	a.client, a.session.Real = a.call.client, a.call.origin.session
	a.session.Introduce(a.client)
	response = shadow{a}.pass(a.ctx, a.call.params)
}

// detach stores the task, unless that has been done, and lets the request go.
// Its error tells the client the right code if a handler returns it.
func (a *attempt) detach(ctx context.Context) error {
	return a.lease.createOnce(func(journal [][]byte) error {
		if a.ctx.Err() != nil && !a.life.stopping() { // admission refuses for a shutdown
			return errCallOver
		}
		asked := time.Now()
		rec, err := a.create(ctx, journal)
		if errors.Is(err, errJoined) {
			return err
		}
		if err != nil {
			a.monitor.refused.Add(1)
			return server.NewHandlerError(forClient(err))
		}
		a.startSpan(ctx)
		a.replay.past.wrote(&entry{Attempt: &savedAttempt{Process: a.term.process, At: rec.CreatedAt}})
		a.hold(rec, a.replay.limits.RunTime, asked)
		if rec.Phase == PhaseQueued {
			a.end(ending{seen: rec})
		}
		a.call.become(rec)
		return nil
	})
}

// create stores the task, if this process has memory for its request.
func (a *attempt) create(ctx context.Context, journal [][]byte) (*Record, error) {
	full := a.memory.raise(a.session.Weight(a.policy.join != nil), false)
	rec, err := &Record{ID: a.id, Tool: a.tool.Tool.Name}, error(wire.ErrInternal)
	a.progress.take().writeTo(rec)
	async.Aside(func() { *rec, err = a.call.admission.create(ctx, a.call, a.policy, *rec, journal, full) })
	if err != nil {
		a.memory.release()
	}
	return rec, err
}

// promote detaches a call that has run for long enough. If the task cannot be
// created, the call simply carries on.
func (a *attempt) promote() {
	if admitted := a.call.expire(); admitted != nil {
		_ = a.detach(admitted)
	}
}

// abandon cancels a call whose client has gone, if there is no task.
func (a *attempt) abandon() {
	if a.lease.waive() {
		a.cancel(ErrCancelled)
	}
}

// hold notes that the attempt has got the lease on rec, having asked for it at a time.
func (a *attempt) hold(rec *Record, runTime time.Duration, asked time.Time) {
	a.mu.Lock()
	a.deadline = after(asked.Add(-rec.UpdatedAt.Sub(rec.CreatedAt)), runTime)
	a.lease.renewed(asked)
	a.lease.epoch.Store(rec.Epoch)
	news := a.news
	a.mu.Unlock()
	a.checkLease(news) // which may have come between the commit and its reply
	a.progress.flushSoon()
	if a.movable() && a.life.stopping() { // Shutdown has already looked
		a.handOver()
	}
}

// movable reports whether another process could take the task over.
func (a *attempt) movable() bool { return a.policy.resumable && a.lease.held() && !a.repo.alone() }

func (a *attempt) startSpan(ctx context.Context) context.Context {
	ctx, end := a.monitor.attemptSpan(ctx, a.id, a.tool.Tool.Name)
	a.mu.Lock()
	defer a.mu.Unlock()
	if end != nil && a.state == attemptEnding {
		end(&Record{})
	} else {
		a.endSpan = end
	}
	return ctx
}

// tick does what needs no exact time, so that no task has a timer.
func (a *attempt) tick(now time.Time) {
	a.mu.Lock()
	late := reached(a.deadline, now)
	a.mu.Unlock()
	if late {
		a.stop(ErrTimedOut, 0)
	}
	a.session.Collect()
	a.progress.flushSoon()
}

// changed takes news of the task.
func (a *attempt) changed(c change) {
	a.mu.Lock()
	stale := c.Version < a.news.Version
	if !stale && !a.lease.held() && (c.record != nil || c.Version > a.news.Version) {
		a.news = c
	} else if !stale {
		a.news = change{Stamp: c.Stamp}
	}
	a.mu.Unlock()
	if c.record != nil && a.call != nil && !stale {
		a.call.origin.announce(c.record)
	}
	a.checkLease(c)
}

// checkLease ends an attempt whose task has been ended or taken by another.
func (a *attempt) checkLease(c change) {
	if a.lease.held() && c.Epoch > a.lease.epoch.Load() {
		a.lose(c.record)
	}
}

// lose is for a task that is no longer the attempt's. If seen is nil, the handler
// starts no step until the record has said why.
func (a *attempt) lose(seen *Record) {
	if seen != nil {
		a.cancel(lossCause(seen, nil))
	}
	a.lease.lost.Store(true)
	a.endSoon(ending{seen: seen}, 0)
}

// stop ends the handler's context, and after grace gives the task up without
// waiting for a handler that may not be listening.
func (a *attempt) stop(cause error, grace time.Duration) {
	a.cancel(cause)
	if a.lease.held() {
		a.endSoon(a.endingFor(cause), grace)
	}
}

// park stops a handler that only waits, unless that would lose it.
func (a *attempt) park(t transition) {
	if !a.policy.resumable || !a.lease.held() || a.ctx.Err() != nil || a.life.stopping() {
		return
	}
	a.mu.Lock()
	a.parking = t
	a.mu.Unlock()
	a.stop(ErrParked, 0)
}

// handOver passes a resumable task to another process. The grace lets a step that
// finishes just as it is stopped be recorded.
func (a *attempt) handOver() { a.stop(ErrShutdown, 300*time.Millisecond) }

// finish delivers the server's response: to the waiting request, or to the task.
func (a *attempt) finish(response mcp.JSONRPCMessage) {
	cause := context.Cause(a.ctx)
	a.cancel(ErrEnded)
	a.session.Close()
	if a.lease.waive() {
		if a.policy.onEnd != nil && a.current() >= attemptRunning && !wire.NeedsInput(response) {
			endInPlace(a, cause, response)
		}
		a.call.answer(response)
		a.forget(a)
		return
	}
	_, succeeded := response.(mcp.JSONRPCResponse)
	switch {
	case cause != nil: // whatever the handler made of being stopped
		a.end(a.endingFor(cause))
	case succeeded && a.call != nil && a.call.plan.queue:
		a.end(ending{write: giveUp})
	case succeeded && a.current() == attemptLeftOpen:
		a.end(ending{write: leaveOpen})
	default:
		o := a.outcome(response)
		if o.succeeded() {
			o.history = a.replay.past.summary()
		}
		a.end(ending{write: end(o)})
	}
}

func (a *attempt) outcome(response mcp.JSONRPCMessage) (o outcome) {
	defer a.monitor.recoveredAs(func() { o = failure(wire.ErrInternal.Error()) }, "encoding a result")
	return a.limits.responseOutcome(response)
}

// endingFor is the ending of an attempt whose handler was stopped.
func (a *attempt) endingFor(cause error) ending {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case errors.Is(cause, ErrParked):
		return ending{write: a.parking}
	case errors.Is(cause, ErrTimedOut):
		return ending{write: timeOut}
	case errors.Is(cause, ErrCancelled):
		return ending{write: end(cancellation("client"))}
	}
	return ending{write: giveUp}
}

// endSoon is end for a caller that must not block.
func (a *attempt) endSoon(e ending, after time.Duration) {
	if a.current() == attemptEnding {
		return
	}
	a.life.writes.Go(func() {
		if after > 0 {
			async.Sleep(a.life.alive, after, a.over)
		}
		a.end(e)
	})
}

// end is the one way out of an attempt that has a task. The first call wins. It
// keeps trying while the store is down, with the lease still renewed.
func (a *attempt) end(e ending) {
	if !a.advance(attemptEnding) {
		return
	}
	var last Record
	var err error
	switch {
	case e.write != nil:
		if last, err = a.lease.write(a.life.alive, e.write); errors.Is(err, ErrLimit) {
			last, _ = a.lease.write(a.life.alive, end(failure(wire.Clip(err.Error(), wire.MaxErrorBytes))))
		}
	case e.seen != nil:
		last = *e.seen
	default: // only the record says whether it was a cancel, which a handler must know
		last, err = retry(a.life.alive, func() (Record, error) { return a.repo.load(a.life.alive, a.id) })
		a.cancel(lossCause(&last, err))
		if err == nil && a.call != nil {
			a.call.origin.announce(&last)
		}
	}
	a.forget(a)
	close(a.over)
	if last.Phase == PhaseEnded && last.Marks.Owed {
		a.life.writes.Go(func() { holdOffEndFunction(a.attemptEnv, a.id, a.activities.busy) })
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.endSpan != nil {
		a.endSpan(&last)
	}
}
