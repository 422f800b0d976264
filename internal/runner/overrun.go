package runner

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An overrun is a run of a handler that middleware has given a deadline. Such a deadline
// is meant for requests, and the handler goes on past it.
type overrun struct {
	deadline time.Time
	// done is closed once the rest is set.
	done   chan struct{}
	result *mcp.CallToolResult
	err    error
	// returned and late, which the attempt's lock guards, say whether the handler has, and after the deadline.
	returned, late bool
}

// handleWithoutDeadline is handle in a context that ends only if ctx is cancelled in time,
// or the attempt is.
func (a standIn) handleWithoutDeadline(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	a.mu.Lock()
	if o := a.overrun; o != nil && (!o.returned || o.late) { // middleware tries again, or pass does
		a.mu.Unlock()
		<-o.done
		return o.result, o.err
	}
	o := &overrun{done: make(chan struct{}), err: wire.ErrInternal} // the error stands if there is a panic
	o.deadline, _ = ctx.Deadline()
	a.overrun = o
	a.mu.Unlock()
	defer close(o.done)

	free, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(a.ctx, func() { cancel(context.Cause(a.ctx)) })()
	defer context.AfterFunc(ctx, func() {
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			cancel(context.Cause(ctx))
		}
	})()
	o.result, o.err = a.handle(free, req)
	a.mu.Lock()
	defer a.mu.Unlock()
	o.returned, o.late = true, task.Reached(o.deadline, time.Now())
	return o.result, o.err
}

// pass takes the call through the server. Middleware that watches its own deadline may
// answer with an error although the handler goes on to its result. Then the call passes
// again with that result at hand, so that all other middleware still sees it.
func (a standIn) pass(ctx context.Context, params json.RawMessage) mcp.JSONRPCMessage {
	response := a.session.Pass(ctx, params)
	a.mu.Lock()
	o := a.overrun
	a.mu.Unlock()
	if o == nil || !task.Reached(o.deadline, time.Now()) || !isFailure(response) {
		return response
	}
	<-o.done
	if !o.late || a.ctx.Err() != nil || passedOn(response, o) {
		return response
	}
	for failures := 0; ; failures++ {
		response = a.session.PassAgain(ctx)
		if wire.ErrorIn(response).Code != wire.CodeRateLimited || o.err != nil || !async.Sleep(a.ctx, async.Backoff(failures), nil) {
			return response
		}
	}
}

func isFailure(response mcp.JSONRPCMessage) bool {
	_, succeeded := response.(mcp.JSONRPCResponse)
	return !succeeded || wire.IsToolError(response)
}

// passedOn reports whether a failure is the handler's own.
func passedOn(response mcp.JSONRPCMessage, o *overrun) bool {
	if success, ok := response.(mcp.JSONRPCResponse); ok {
		return success.Result == o.result
	}
	return o.err != nil && strings.Contains(wire.ErrorIn(response).Message, o.err.Error())
}
