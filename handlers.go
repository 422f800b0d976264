package mcptasks

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/serve"
	"github.com/mcptasks/mcptasks/internal/task"
)

// This file is what a tool's handler can do with its task. Steps and waits are in steps.go.

// Progress reports how far the call has come; total is 0 if unknown. The message
// becomes the task's status message. A caller that waits on its request gets a
// progress notification, if it asked for them. Reports that come faster than ten
// a second are merged before they are stored, and those made after a cancel
// or a shutdown are ignored.
func Progress(ctx context.Context, done, total float64, message string) {
	if a := runner.From(ctx); a != nil {
		a.Progress(done, total, message)
	} else if call := bridge.PlainCallOf(ctx); call != nil && call.Meta != nil && call.Meta.ProgressToken != nil {
		n := bridge.ProgressNotification(call.Meta.ProgressToken, done, total, message)
		_ = server.ServerFromContext(ctx).SendNotificationToClient(ctx, n.Method, n.Params.AdditionalFields) // best effort
	}
}

// Output returns the writer of the task's output, such as for a command's Stdout. A model without
// tasks is shown what is new each time it waits. A client gets it through [WatchOutput], and the
// server's own code through [Manager.ReadOutput]. Outside a task tool it is [io.Discard].
//
// A write takes any bytes, never fails, never waits for the store, and may come from any goroutine.
// It is stored within a second, and kept as long as the task, however that ends; see
// [Limits].OutputBytes. A replay does not repeat what an earlier attempt wrote.
func Output(ctx context.Context) io.Writer {
	if a := runner.From(ctx); a != nil {
		return a.Replay.Printer.Writer(ctx)
	}
	return io.Discard
}

// Elicit asks the user a question and waits for the answer, which has been
// checked against the requested schema. The call becomes a task first. The key
// names the question. A later attempt gets the same answer or error if it asks the
// same question at the same place, and asks anew if the question has changed.
//
// It fails with [ErrUnsupported] if the client cannot be asked, with
// [ErrNoAnswer] after too long, and with the cause if the task is stopped. For
// sampling and roots, use the server's RequestSampling and RequestRoots.
func Elicit(ctx context.Context, key string, params mcp.ElicitationParams) (*mcp.ElicitationResult, error) {
	if a := bridge.AttemptOf(ctx); a != nil {
		response, err := a.Ask(ctx, key, mcp.NewElicitationInputRequest(params))
		return response.Elicitation, err
	}
	s := server.ServerFromContext(ctx)
	if s == nil {
		return nil, fmt.Errorf("%w elicitation: there is no client", ErrUnsupported)
	}
	return s.RequestElicitation(ctx, mcp.ElicitationRequest{Params: params})
}

// TaskID returns the ID that the call has as a task, or will have if it becomes
// one. It is the same in every attempt, so with a step's name it makes an
// idempotency key. Outside a task tool it is empty.
func TaskID(ctx context.Context) string {
	if a := runner.From(ctx); a != nil {
		return a.ID
	}
	if ended := runner.EndedTask(ctx); ended != nil {
		return ended.ID
	}
	return ""
}

// Owner returns the name of a tool's caller, as in [Task]. Unlike the values of the
// original request, it is there in every attempt. It is empty if nothing tells the caller
// from others.
func Owner(ctx context.Context) string {
	owner, _, _ := serve.CallerOf(ctx)
	return task.OwnerName(owner)
}

// CallerSupportsTasks reports whether the caller of a task tool can take a task
// handle. One that cannot is waiting on its request, and may time out.
func CallerSupportsTasks(ctx context.Context) bool {
	a := runner.From(ctx)
	return a != nil && a.Client.Tasks
}

// Detach makes the call a task now, if it is not one yet. When it returns nil, [TaskID] can be
// given to another system, and the [Manager]'s methods find the task. A caller without tasks goes
// on waiting as before. Outside a task tool Detach does nothing.
func Detach(ctx context.Context) error {
	if a := runner.From(ctx); a != nil {
		return a.Detach(ctx)
	}
	return nil
}

// LeaveOpen is what a handler returns to leave its task unfinished, holding no
// goroutine:
//
//	return mcptasks.LeaveOpen(ctx)
//
// Any process on the same store later settles the task with [Manager.Complete] or
// [Manager.Fail]. If none does within the run time, it fails.
func LeaveOpen(ctx context.Context) (*mcp.CallToolResult, error) {
	a := runner.From(ctx)
	if a == nil {
		return nil, errors.New("mcptasks: this call cannot become a task; register its tool with Manager.Tool, " +
			"and serve it through an adapter such as Manager.Handler")
	}
	if err := a.Detach(ctx); err != nil {
		return nil, err
	}
	a.EndWith(task.LeaveOpen)
	return mcp.NewToolResultText("The task is open."), nil // for middleware; no client sees it
}
