package mcptasks

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/mark3labs/mcp-go/tracing"
)

// A run is one attempt at a call of a task tool, on a goroutine of its own. A
// first attempt starts as a plain call, and holds a task once it has detached.
type run struct {
	m      *Manager
	id     string
	owner  string
	tool   server.ServerTool
	policy policy
	client clientFacts
	// origin is the request that started a first attempt, and nil for a later one.
	origin  *origin
	session workerSession

	ctx    context.Context
	cancel context.CancelCauseFunc

	// epoch is that of the lease, and 0 until there is a task.
	epoch atomic.Int64
	// entered is set once the server has admitted the call, and open by LeaveOpen.
	entered, open atomic.Bool
	// leaving is set once the run has begun to give its task up, or to find out
	// who took it. released is closed when that is done.
	leaving  atomic.Bool
	released chan struct{}

	// turn is held while detaching or writing, which may take long.
	turn   chan struct{}
	serial int

	mu        sync.Mutex // guards the rest, and is never held for long
	deadline  time.Time  // of the run time, by this process's clock
	confirmed time.Time  // when the lease was last known to be fresh
	span      tracing.Span
	progress  mergedProgress
	memory    runMemory
}

func (m *Manager) newRun(parent context.Context, id, owner string, tool server.ServerTool, p policy) *run {
	r := &run{m: m, id: id, owner: owner, tool: tool, policy: p, released: make(chan struct{}), turn: make(chan struct{}, 1)}
	r.session.run = r
	ctx := m.server.WithContext(context.WithoutCancel(parent), &r.session)
	r.ctx, r.cancel = context.WithCancelCause(context.WithValue(ctx, callKey{}, r))
	return r
}

func (r *run) detached() bool { return r.epoch.Load() != 0 }

// hold notes that the run has got the lease on rec, having asked for it at a time.
func (r *run) hold(rec *Record, runTime time.Duration, asked time.Time) {
	r.mu.Lock()
	r.confirmed = asked
	r.deadline = after(asked.Add(-rec.UpdatedAt.Sub(rec.CreatedAt)), runTime)
	r.epoch.Store(rec.Epoch)
	r.flushProgressLocked()
	r.mu.Unlock()
	if r.movable() && r.m.accepting.Err() != nil { // Shutdown has already looked
		r.handOver()
	}
}

// pass takes a tools/call through the server, with all its checks, hooks and
// middleware. The id is random, so that no notifications/cancelled can name it.
func (r *run) pass(ctx context.Context, params json.RawMessage) mcp.JSONRPCMessage {
	return r.m.server.HandleMessage(ctx, requestMessage(rand.Text(), mcp.MethodToolsCall, params))
}

// execute is the body of the run's goroutine.
func (r *run) execute(attempt func() mcp.JSONRPCMessage) {
	var response mcp.JSONRPCMessage // stays nil if the handler panics or exits its goroutine
	defer func() { r.finish(response) }()
	defer r.m.recovered("a tool", "tool", r.tool.Tool.Name, "task", r.id)
	growStack()
	response = attempt()
}

// growStack gives a new goroutine the stack that mcp-go's frames will need, in one
// step and while there is nothing on it to move.
//
//go:noinline
func growStack() {
	var frame [10 << 10]byte
	runtime.KeepAlive(&frame)
}

// handle stands in for the tool's handler, inside all middleware.
func (r *run) handle(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	r.entered.Store(true)
	if r.origin != nil {
		if err := r.admit(ctx); err != nil {
			return nil, err
		}
		if r.origin.queue {
			return mcp.NewToolResultText("The task is queued."), nil
		}
	}
	// Handlers report progress only when given a token, and a task always has use for it.
	meta := *cmp.Or(req.Params.Meta, &mcp.Meta{})
	if req.Params.Meta = &meta; meta.ProgressToken == nil {
		meta.ProgressToken = r.id
	}
	for round := 0; ; round++ {
		result, err := r.tool.Handler(ctx, req)
		if err != nil || !result.NeedsInput() || r.staysPlain() {
			return result, err
		}
		if round == maxInputRounds {
			return nil, fmt.Errorf("%w: the tool asked for input in %d rounds", ErrLimit, maxInputRounds)
		}
		if len(result.InputRequests) == 0 && !sleep(ctx, backoff(round), nil) { // it only asks to be called later
			return nil, context.Cause(ctx)
		}
		req.Params.RequestState = result.RequestState
		if req.Params.InputResponses, err = r.ask(ctx, result.InputRequests); err != nil {
			return nil, err
		}
	}
}

const maxInputRounds = 100

// finish delivers the server's response: to the waiting request, or to the task.
func (r *run) finish(response mcp.JSONRPCMessage) {
	cause := context.Cause(r.ctx)
	r.cancel(ErrEnded)
	r.session.close()
	if r.answerOrigin(response) {
		r.m.runs.remove(r)
		return
	}
	_, succeeded := response.(mcp.JSONRPCResponse)
	switch {
	case cause != nil: // whatever the handler made of being stopped
		r.leaveFor(cause)
	case succeeded && r.origin != nil && r.origin.queue:
		r.leave(giveUp)
	case succeeded && r.open.Load():
		r.leave(r.withProgress(leaveOpen))
	default:
		r.leave(end(r.m.responseOutcome(response)))
	}
}

// stop ends the handler's context, and gives the task up without waiting for a
// handler that may not be listening.
func (r *run) stop(cause error) {
	r.cancel(cause)
	if r.detached() && !r.leaving.Load() {
		r.m.chores.spawn(func() { r.leaveFor(cause) })
	}
}

// handOverGrace lets a step that finishes just as it is stopped be recorded.
const handOverGrace = 300 * time.Millisecond

// handOver passes a resumable task to another process.
func (r *run) handOver() {
	r.cancel(ErrShutdown)
	r.m.chores.spawn(func() {
		sleep(r.m.alive, handOverGrace, r.released)
		r.leaveFor(ErrShutdown)
	})
}

func (r *run) leaveFor(cause error) {
	switch {
	case errors.Is(cause, ErrTimedOut):
		r.leave(timeOut)
	case errors.Is(cause, ErrCancelled):
		r.leave(end(cancellation("client")))
	default:
		r.leave(giveUp)
	}
}

// leave makes the run's last write, unless another has begun. It keeps trying
// while the store is down, with the lease still renewed.
func (r *run) leave(t transition) {
	if r.leaving.Swap(true) {
		return
	}
	rec, err := r.write(r.m.alive, t)
	if errors.Is(err, ErrLimit) {
		rec, _ = r.write(r.m.alive, end(failure(clip(err.Error(), maxErrorBytes))))
	}
	r.release(&rec)
}

func (r *run) release(last *Record) {
	r.m.runs.remove(r)
	close(r.released)
	r.endSpan(last)
}

// write applies a transition under the lease. It retries a failing store until
// ctx ends. If the task is no longer this run's, the error is the reason.
func (r *run) write(ctx context.Context, t transition) (Record, error) {
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	r.serial++
	t = fenced(r.epoch.Load(), r.serial, t)
	rec, err := retry(ctx, func() (Record, error) { return r.m.change(r.m.alive, r.id, t) })
	switch {
	case errors.Is(err, errUnchanged):
		return rec, nil
	case errors.Is(err, errFenced), errors.Is(err, ErrEnded), errors.Is(err, ErrNotFound):
		r.cancel(lossCause(&rec))
		r.lose()
		return rec, context.Cause(r.ctx)
	case errors.Is(err, errStore) && ctx.Err() != nil:
		return rec, context.Cause(ctx)
	}
	return rec, err
}

func (r *run) overtakenBy(stamp Stamp) bool { return r.detached() && stamp.Epoch > r.epoch.Load() }

// observe acts on a newer state of the run's task.
func (r *run) observe(rec *Record) {
	if r.overtakenBy(rec.Stamp()) {
		r.cancel(lossCause(rec))
	}
	r.origin.announce(rec)
}

// lose stops a run whose task has been ended or taken by someone else.
func (r *run) lose() {
	if r.leaving.Swap(true) {
		return
	}
	r.m.chores.spawn(func() {
		// Only the record says whether it was a cancel, which a handler must know.
		rec, err := retry(r.m.alive, func() (Record, error) { return r.m.load(r.m.alive, r.id) })
		r.cancel(lossCause(&rec))
		if err == nil {
			r.origin.announce(&rec)
		}
		r.release(&rec)
	})
}

func lossCause(rec *Record) error {
	switch {
	case rec.Status == mcp.TaskStatusCancelled:
		return ErrCancelled
	case rec.Phase == PhaseEnded:
		return ErrEnded
	}
	return ErrShutdown
}

// runSet holds this process's runs by task ID.
type runSet struct {
	mu   sync.RWMutex
	byID map[string]*run
}

func (s *runSet) add(r *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID = map[string]*run{}
	}
	s.byID[r.id] = r
}

func (s *runSet) remove(r *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID[r.id] == r {
		delete(s.byID, r.id)
	}
}

func (s *runSet) get(id string) *run {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byID[id]
}

func (s *runSet) all() []*run {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.byID))
}
