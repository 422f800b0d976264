package mcptasks

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/clientlink"
	"github.com/mcptasks/mcptasks/internal/runner"
)

// A Client is an mcp-go client that follows tasks of protocol 2026-07-28 or 2025-11-25, and also
// works with servers that have none. Start and Initialize it as usual. A task's questions go to
// the elicitation, sampling and roots handlers that it was built with.
type Client struct {
	*client.Client
	tasks *clientlink.Client
}

// NewClient is like [client.NewClient]. Keep t if you need it:
// GetTransport returns a wrapper, which [client.GetEndpoint] does not accept.
func NewClient(t transport.Interface, opts ...client.ClientOption) *Client {
	tasks := clientlink.New(t, opts...)
	return &Client{Client: tasks.MCP, tasks: tasks}
}

// CallTool calls a tool and returns its result, whether or not the server makes
// a task of the call. It is [Client.Submit] and then [Client.Wait], except that it
// cancels a task that it gives up on, as when ctx ends, and that its requests
// about the task carry req.Header too.
func (c *Client) CallTool(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return resultOf(c.tasks.CallTool(ctx, req))
}

// Submit calls a tool and returns its task without waiting for it. If the server
// makes no task, the one returned has no ID, is completed, and has the result. With
// [client.WithManualInputRoundTrips] it may instead be input_required: call again
// with the answers and the RequestState of its Result.
//
// The error wraps [ErrLimit] if the server is at a limit, or limits the caller's rate.
func (c *Client) Submit(ctx context.Context, req mcp.CallToolRequest) (Task, error) {
	t, err := c.tasks.Submit(ctx, req)
	return received(t), err
}

// Wait follows a task to its end and returns its result, which may be a tool
// error. It answers the task's questions, prefers the server's notifications to
// polling, and retries passing faults for five minutes, in a new session if the
// server has forgotten the old. If ctx ends the task goes on.
//
// The error is a [*TaskError] if the task failed or was cancelled, and wraps [ErrNotFound] if the
// server does not know it. A new client can wait for a saved ID only if the server sees it as the
// same owner, and by default a new session is a new owner.
func (c *Client) Wait(ctx context.Context, id string) (*mcp.CallToolResult, error) {
	return resultOf(c.tasks.Wait(ctx, id))
}

// Get returns the state of a task, or an error that wraps [ErrNotFound]. In both protocol versions
// a tool error is a completed task whose result has IsError.
func (c *Client) Get(ctx context.Context, id string) (Task, error) {
	t, err := c.tasks.Get(ctx, id)
	return received(t), err
}

// Update answers some or all of a task's InputRequests. A 2025-11-25 server
// shows none, and takes answers only during [Client.Wait].
func (c *Client) Update(ctx context.Context, id string, responses mcp.InputResponses) error {
	return c.tasks.Update(ctx, id, responses)
}

// Cancel asks the server to cancel a task. It is no error if that has ended.
func (c *Client) Cancel(ctx context.Context, id string) error { return c.tasks.Cancel(ctx, id) }

// WatchStatus returns a context with which [Client.CallTool] and [Client.Wait]
// call f each time they learn something new of the task. The first call has its
// ID, which is worth saving. They call f on the goroutine that called them.
func WatchStatus(ctx context.Context, f func(Task)) context.Context {
	return clientlink.WithOptions(ctx, func(o *clientlink.Options) {
		o.Status = nil
		if f != nil {
			o.Status = func(t clientlink.Task) { f(received(t)) }
		}
	})
}

// WatchOutput returns a context with which [Client.CallTool] and [Client.Wait] write the task's
// [Output] to w as it comes, from its beginning. They have written all of it when they return a
// result, and ignore w's errors. If some is no longer kept, a line in brackets says how much.
func WatchOutput(ctx context.Context, w io.Writer) context.Context {
	return clientlink.WithOptions(ctx, func(o *clientlink.Options) { o.Output = w })
}

// SendHeaders returns a context with which a [Client]'s methods for tasks add some HTTP headers to
// each of their requests, such as those that name a gateway's user.
func SendHeaders(ctx context.Context, header http.Header) context.Context {
	return clientlink.WithOptions(ctx, func(o *clientlink.Options) {
		o.Header = http.Header{}
		for name, values := range header {
			o.Header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
		}
	})
}

// Relay is for a tool that calls another server. It returns a context with which a [Client] makes
// that task's progress and output the tool's own, and puts its questions to the tool's caller:
//
//	return upstream.CallTool(mcptasks.Relay(ctx), req)
//
// The context must be that of a task tool. A 2025-11-25 server asks only what the client declared
// in Initialize, so for one of those declare the capabilities there.
func Relay(ctx context.Context) context.Context {
	relaying := WatchOutput(WatchStatus(ctx, func(t Task) {
		if !t.Status.IsTerminal() && (t.Progress != 0 || t.Total != 0 || t.Message != "") {
			Progress(ctx, t.Progress, t.Total, t.Message)
		}
	}), Output(ctx))
	a := runner.From(ctx)
	if a == nil {
		return relaying
	}
	relaying = client.WithRequestClientCapabilities(relaying, a.Client.Askable())
	return clientlink.WithOptions(relaying, func(o *clientlink.Options) { o.Ask = bridge.AttemptOf(ctx).Ask })
}

// A TaskError is the error for a task that failed or was cancelled. It wraps
// [ErrCancelled], or the error that mcp-go has for the task's JSON-RPC error.
type TaskError struct {
	Task Task
}

func (e *TaskError) Error() string {
	return fmt.Sprintf("mcptasks: task %q: %v", e.Task.ID, e.Unwrap())
}

func (e *TaskError) Unwrap() error {
	if e.Task.Error != nil {
		return clientlink.AsError(e.Task.Error)
	}
	return ErrCancelled
}

func received(t clientlink.Task) Task {
	return Task{
		ID: t.ID, Status: t.Status, Message: t.Message, Progress: t.Progress, Total: t.Total, CreatedAt: t.CreatedAt, UpdatedAt: t.UpdatedAt,
		TTL: t.TTL, PollInterval: t.PollInterval, InputRequests: t.InputRequests, Result: t.Result, Error: t.Error,
	}
}

// resultOf returns what the call of an ended task comes to.
func resultOf(t clientlink.Task, err error) (*mcp.CallToolResult, error) {
	switch {
	case err != nil:
		return nil, err
	case t.Result != nil:
		return t.Result, nil
	case t.Status == mcp.TaskStatusCompleted:
		return nil, fmt.Errorf("%w: it is completed and has no result", clientlink.ErrMalformed)
	case t.Status == mcp.TaskStatusFailed && t.Error == nil:
		t.Error = &mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: t.Message}
	}
	return nil, &TaskError{received(t)}
}
