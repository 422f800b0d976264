// Package clientlink follows tasks for a client of mcp-go, on servers of either era.
//
// mcp-go's client can neither read a handle nor send the extension's requests, so a link wraps its
// transport and does both beneath it. A [Client] submits calls through the link, a remoteTask makes
// the requests about one task, and a follower uses those until the task has ended. An advisedTask
// stands in for both behind a proxy that knows nothing of tasks.
package clientlink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A Client does the work of mcptasks.Client, which explains its methods.
type Client struct {
	MCP    *client.Client
	link   *link
	advice adviceBook
}

// New returns a client on a transport.
func New(t transport.Interface, opts ...client.ClientOption) *Client {
	l := newLink(t)
	return &Client{MCP: client.NewClient(l.transport(), opts...), link: l}
}

// A Task has those fields of mcptasks.Task that a server tells its client.
type Task struct {
	ID                   string
	Status               mcp.TaskStatus
	Message              string
	Progress, Total      float64
	CreatedAt, UpdatedAt time.Time
	TTL, PollInterval    time.Duration
	InputRequests        mcp.InputRequests
	Result               *mcp.CallToolResult
	Error                *mcp.JSONRPCErrorDetails
}

// A limitError is a server's refusal that also counts as [driver.ErrLimit].
type limitError struct{ error }

func (e limitError) Unwrap() []error { return []error{e.error, driver.ErrLimit} }

// CallTool submits a call and returns its task once that has ended.
func (c *Client) CallTool(ctx context.Context, req mcp.CallToolRequest) (Task, error) {
	ctx, o := takeOptions(ctx)
	state, err := c.submit(ctx, req, o)
	if err != nil || state.ID == "" {
		return state, err
	}
	id, o := state.ID, o.withHeaderOf(req)
	if t, advised := c.advised(id, o); advised {
		o.tell(state)
		state, err = t.follow(ctx)
	} else {
		state, err = follow(ctx, c.remote(id, o), state)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		_ = c.cancel(ctx, id, o) // the first error says more
	}
	return state, err
}

// Submit calls a tool, and returns its task without waiting for it.
func (c *Client) Submit(ctx context.Context, req mcp.CallToolRequest) (Task, error) {
	ctx, o := takeOptions(ctx)
	return c.submit(ctx, req, o)
}

func (c *Client) submit(ctx context.Context, req mcp.CallToolRequest, o Options) (Task, error) {
	if !c.started() {
		return Task{}, fmt.Errorf("mcptasks: %w", errNotStarted)
	}
	if req.Method != "" { // a gateway passes on what it received, and that says who its own client is
		req.Params.Meta, req.Params.Task = wire.WithoutProtocolKeys(req.Params.Meta), nil
	}
	asked, later := req.Params.Task, o.withHeaderOf(req)
	req.Params.Task = nil
	if !c.modern() {
		supported, err := c.takesLegacyTask(ctx, req.Params.Name, later.Header)
		if err != nil {
			return Task{}, err
		}
		if supported {
			req.Params.Task = cmp.Or(asked, &mcp.TaskParams{})
		}
	}
	call := &submission{declares: c.modern()}
	result, err := c.call(ctx, req, o, call)
	switch {
	case err != nil:
		if errors.Is(err, mcp.ErrMethodNotFound) { // perhaps the tool has changed
			c.link.tools.Store(nil)
		}
		return Task{}, err
	case call.handle != nil:
		return decodeTask(call.handle)
	case result.NeedsInput():
		return Task{Status: mcp.TaskStatusInputRequired, InputRequests: result.InputRequests, Result: result}, nil
	}
	if advice, _ := wire.ReadAdvice(result); advice.WaitTool != "" {
		t := &advisedTask{client: c, Options: later, Advice: advice}
		t.WaitTool = cmp.Or(t.findTool(ctx, t.WaitTool, req.Params.Name), t.WaitTool)
		if t.CancelTool != "" {
			t.CancelTool = strings.TrimSuffix(t.WaitTool, advice.WaitTool) + advice.CancelTool
		}
		return t.hear(result), nil
	}
	o.print(wire.TakeBlocks(result))
	return Task{Status: mcp.TaskStatusCompleted, Result: result}, nil
}

// call sends a tools/call through mcp-go's client and the link.
func (c *Client) call(ctx context.Context, req mcp.CallToolRequest, o Options, call *submission) (*mcp.CallToolResult, error) {
	if len(o.Header) > 0 {
		header := o.Header.Clone()
		if req.Method == "" {
			maps.Copy(header, req.Header)
		}
		req.Header, req.Method = header, ""
	}
	call.link, call.ask = c.link, o.Ask
	result, err := c.MCP.CallTool(context.WithValue(ctx, submissionKey{}, call), req)
	switch {
	case c.modern() && errors.Is(err, transport.ErrSessionTerminated): // mcp-go's word for any 404
		err = fmt.Errorf("%w: HTTP 404 for tool %q; it takes only 2025-11-25 tasks, or the server is not at this URL", mcp.ErrMethodNotFound, req.Params.Name)
	case err == nil || call.refusal == nil:
	case call.refusal.Code == wire.CodeRateLimited:
		err = limitError{err}
	case call.refusal.Code == mcp.MISSING_REQUIRED_CLIENT_CAPABILITY:
		err = AsError(call.refusal)
	}
	return result, err
}

// AsError is details.AsError, whose text for a missing capability says neither which nor what to do.
func AsError(details *mcp.JSONRPCErrorDetails) error {
	if details.Code != mcp.MISSING_REQUIRED_CLIENT_CAPABILITY {
		return details.AsError()
	}
	return fmt.Errorf("%s; give the client a handler for such questions, or in a gateway call with mcptasks.Relay(ctx)%.0w",
		details.Message, details.AsError())
}

// Wait returns a task once it has ended.
func (c *Client) Wait(ctx context.Context, id string) (Task, error) {
	ctx, o := takeOptions(ctx)
	return about(ctx, c, id, o, func(t *advisedTask) (Task, error) { return t.follow(ctx) }, func(remote remoteTask) (Task, error) {
		state, err := remote.pollPatiently(ctx)
		if err != nil {
			return state, err
		}
		return follow(ctx, remote, state)
	})
}

// Get returns the state of a task.
func (c *Client) Get(ctx context.Context, id string) (Task, error) {
	ctx, o := takeOptions(ctx)
	return about(ctx, c, id, o, func(t *advisedTask) (Task, error) { return t.look(ctx, 0) }, func(remote remoteTask) (Task, error) {
		state, err := remote.poll(ctx)
		if err != nil || c.modern() || !state.Status.IsTerminal() || state.Status == mcp.TaskStatusCancelled {
			return state, err
		}
		ctx, cancel := context.WithTimeout(ctx, requestTimeout) // the task has ended, so there is nothing to wait for
		defer cancel()
		return remote.legacyOutcome(ctx)
	})
}

// Update answers a task's questions.
func (c *Client) Update(ctx context.Context, id string, responses mcp.InputResponses) error {
	if c.started() && !c.modern() {
		return task.Wrap(id, fmt.Errorf("%w: protocol %s has no tasks/update; Wait answers a task's questions",
			errors.ErrUnsupported, c.MCP.ProtocolVersion()))
	}
	if responses == nil {
		responses = mcp.InputResponses{}
	}
	ctx, o := takeOptions(ctx)
	return c.remote(id, o).update(ctx, responses)
}

// Cancel asks the server to cancel a task.
func (c *Client) Cancel(ctx context.Context, id string) error {
	ctx, o := takeOptions(ctx)
	return c.cancel(ctx, id, o)
}

func (c *Client) cancel(ctx context.Context, id string, o Options) error {
	_, err := about(ctx, c, id, o, func(t *advisedTask) (Task, error) { return Task{}, t.cancel(ctx) },
		func(remote remoteTask) (Task, error) { return Task{}, remote.cancel(ctx) })
	return err
}

// about does something with a task, by whichever way leads to it.
func about(ctx context.Context, c *Client, id string, o Options,
	byAdvice func(*advisedTask) (Task, error), byProtocol func(remoteTask) (Task, error)) (Task, error) {
	if t, advised := c.advised(id, o); advised {
		return byAdvice(t)
	}
	state, err := byProtocol(c.remote(id, o))
	if errors.Is(err, mcp.ErrMethodNotFound) && state.ID == "" {
		if t, offered := c.guessAdvice(ctx, id, o); offered {
			return byAdvice(t)
		}
	}
	return state, err
}

func (c *Client) started() bool { return c.link.handler.Load() != nil && c.MCP.IsInitialized() }
func (c *Client) modern() bool  { return mcp.IsModernProtocol(c.MCP.ProtocolVersion()) }

func (c *Client) remote(id string, o Options) remoteTask {
	return remoteTask{link: c.link, id: id, Options: o, started: c.started(), modern: c.modern(), session: c.link.session.current.Load()}
}

// takesLegacyTask reports whether a 2025-11-25 server lets a tool be called as a task.
func (c *Client) takesLegacyTask(ctx context.Context, name string, header http.Header) (bool, error) {
	if !wire.TakesToolTasks(c.MCP.GetServerCapabilities().Tasks) {
		return false, nil
	}
	if known := c.link.tools.Load(); known != nil {
		if supported, listed := (*known)[name]; listed {
			return supported, nil
		}
	}
	list, err := c.MCP.ListTools(ctx, mcp.ListToolsRequest{Header: header})
	if err != nil {
		return false, fmt.Errorf("mcptasks: find out whether tool %q supports tasks: %w", name, err)
	}
	known := make(map[string]bool, len(list.Tools))
	for i := range list.Tools {
		support := bridge.TaskSupport(&list.Tools[i])
		known[list.Tools[i].Name] = support == mcp.TaskSupportOptional || support == mcp.TaskSupportRequired
	}
	c.link.tools.Store(&known)
	return known[name], nil
}
