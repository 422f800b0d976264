package runner

import (
	"cmp"
	"context"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const maxInputRounds = 100

// A standIn is an attempt as mcp-go meets it. It takes the place of the tool's handler, and gets the
// questions and notifications that the real one sends. It is the [bridge.Attempt].
type standIn struct{ *Attempt }

// Handle is called inside all middleware.
func (a standIn) Handle(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if _, bounded := ctx.Deadline(); bounded && !a.policy.Promoted {
		return a.handleWithoutDeadline(ctx, req)
	}
	return a.handle(ctx, req)
}

func (a standIn) handle(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	a.advance(attemptAdmitted)
	defer a.Replay.EnterHandler(ctx)()
	if a.Caller == nil {
		_ = a.memory.raise(a.session.Weight(true), true) // it refuses nothing
	} else if result, err := a.Caller.Admitted(ctx, a.Attempt, req); result != nil || err != nil {
		return result, err
	}
	a.advance(attemptRunning)

	// Handlers report progress only when given a token, and a task always has use for it.
	meta := *cmp.Or(req.Params.Meta, &mcp.Meta{})
	req.Params.Meta = &meta
	if meta.ProgressToken == nil {
		meta.ProgressToken = task.Digest("progress", a.ID) // a gateway passes it on, and the ID may be a secret
	}
	for round := 0; ; round++ {
		result, err := a.tool.Handler(ctx, req)
		final := err != nil || !result.NeedsInput()
		if buffer := a.Replay.Printer.Buffer(); final && buffer != nil && a.Caller != nil {
			a.Caller.Returned(a.Attempt, buffer.Size())
		}
		if final || a.staysPlain() {
			return result, err
		}
		if round == maxInputRounds {
			return nil, fmt.Errorf("%w: the tool asked for input in %d rounds", driver.ErrLimit, maxInputRounds)
		}
		if len(result.InputRequests) == 0 && !async.Sleep(ctx, async.Backoff(round), nil) { // it only asks to be called later
			return nil, context.Cause(ctx)
		}
		req.Params.RequestState = result.RequestState
		if req.Params.InputResponses, err = a.ask(ctx, result.InputRequests); err != nil {
			return nil, err
		}
	}
}

// staysPlain reports whether an input-required result can go back on the original request, and if so
// keeps the call from becoming a task. An older client cannot take one, so it is asked through a task.
func (a standIn) staysPlain() (plain bool) {
	if a.Client.Modern() {
		_, plain = a.lease.Waive()
	}
	return plain
}

func (a standIn) ask(ctx context.Context, requests mcp.InputRequests) (mcp.InputResponses, error) {
	return a.Replay.Ask(ctx, requests, a.Client, func() error { return a.BecomeTask(ctx) })
}

// Ask puts one question to the client through the task.
func (a standIn) Ask(ctx context.Context, key string, request mcp.InputRequest) (mcp.InputResponse, error) {
	responses, err := a.ask(ctx, mcp.InputRequests{key: request})
	return responses[key], err
}

// Notify takes a notification that the handler sent through mcp-go.
func (a standIn) Notify(n mcp.JSONRPCNotification) {
	defer a.runner.Monitor.Recover("encoding a notification", "task", a.ID)
	if n.Method == wire.MethodProgress {
		var p wire.ProgressParams
		if wire.Recode(n.Params, &p) == nil {
			a.Progress(p.Progress, p.Total, p.Message)
		}
	} else if a.Caller != nil {
		a.Caller.Notify(a.ID, n, a.current() == attemptEnding)
	}
}
