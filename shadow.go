package mcptasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A shadow is an attempt as mcp-go and the handler meet it. It stands in for the
// tool's handler, and takes the questions and notifications that the real one sends.
// It is the [bridge.Attempt], and so is called from any of the handler's goroutines.
type shadow struct{ *attempt }

func attemptOf(ctx context.Context) *attempt {
	s, _ := bridge.AttemptOf(ctx).(shadow)
	return s.attempt
}

const maxInputRounds = 100

// Handle stands in for the tool's handler, inside all middleware.
func (a shadow) Handle(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if _, bounded := ctx.Deadline(); bounded && !a.policy.promoted {
		return a.handleWithoutDeadline(ctx, req)
	}
	return a.handle(ctx, req)
}

func (a shadow) handle(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	a.advance(attemptAdmitted)
	a.replay.enterHandler(ctx)
	if a.call == nil {
		_ = a.memory.raise(a.session.Weight(true), true) // it refuses nothing
	} else {
		overdue := a.call.admit(ctx, req, &a.tool.Tool)
		if overdue || a.call.plan.atOnce {
			switch err := a.detach(ctx); {
			case errors.Is(err, errJoined):
				return mcp.NewToolResultText("The call has joined an earlier one."), nil // for middleware
			case err != nil && a.call.plan.atOnce: // otherwise as in promote
				return nil, err
			}
		}
		if a.call.plan.queue {
			return mcp.NewToolResultText("The task is queued."), nil
		}
	}
	a.advance(attemptRunning)
	// Handlers report progress only when given a token, and a task always has use for it.
	meta := *cmp.Or(req.Params.Meta, &mcp.Meta{})
	req.Params.Meta = &meta
	if meta.ProgressToken == nil {
		meta.ProgressToken = a.id
	}
	for round := 0; ; round++ {
		result, err := a.tool.Handler(ctx, req)
		if err != nil || !result.NeedsInput() || a.staysPlain() {
			return result, err
		}
		if round == maxInputRounds {
			return nil, fmt.Errorf("%w: the tool asked for input in %d rounds", ErrLimit, maxInputRounds)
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

// staysPlain reports whether an input-required result can go back on the original
// request, and if so keeps the call from becoming a task. An older client cannot
// take one, so it is asked through a task.
func (a shadow) staysPlain() bool { return a.client.Modern() && a.lease.waive() }

// ask puts questions to the client through the task, and waits for all answers.
func (a shadow) ask(ctx context.Context, requests mcp.InputRequests) (mcp.InputResponses, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	encoded, err := encodeQuestions(requests, a.client.Capabilities)
	if err != nil {
		return nil, undeclared(err, requests, a.client)
	}
	return ask(ctx, &a.replay, requests, encoded, func() error { return a.detach(ctx) })
}

// Ask is ask for one question.
func (a shadow) Ask(ctx context.Context, key string, request mcp.InputRequest) (mcp.InputResponse, error) {
	responses, err := a.ask(ctx, mcp.InputRequests{key: request})
	return responses[key], err
}

// Notify takes a notification that the handler sent through mcp-go.
func (a shadow) Notify(n mcp.JSONRPCNotification) {
	defer a.monitor.recovered("encoding a notification", "task", a.id)
	if n.Method != wire.MethodProgress {
		a.forward(n)
		return
	}
	var p wire.ProgressParams
	if data, err := json.Marshal(n.Params); err == nil && json.Unmarshal(data, &p) == nil {
		a.report(p.Progress, p.Total, p.Message)
	}
}

func (a shadow) report(done, total float64, message string) {
	a.progress.set(a.limits.newProgress(done, total, message), a.replay.past.ahead)
	if a.call != nil {
		a.call.meter.Report(done, total, message, func(p wire.ProgressParams) {
			a.forward(bridge.ProgressNotification(p.Token, p.Progress, p.Total, p.Message))
		})
	}
}

func (a shadow) forward(n mcp.JSONRPCNotification) {
	if a.call != nil && (a.current() < attemptEnding || a.call.origin.isWaiting()) {
		a.call.origin.forward(a.id, n)
	}
}
