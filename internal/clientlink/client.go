// Package clientlink follows tasks for a client of mcp-go, on servers of either era.
//
// That client can neither read a handle nor send the extension's requests, so a link wraps its
// transport and does both beneath it. A [Client] submits calls through the link, a remoteTask makes
// the requests about one task, and a follower uses those until the task has ended.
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
	MCP  *client.Client
	link *link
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

type statusKey struct{}

// WatchStatus returns a context with which CallTool and Wait tell f of each new state.
func WatchStatus(ctx context.Context, f func(Task)) context.Context {
	return context.WithValue(ctx, statusKey{}, f)
}

// takeWatcher returns the function given to [WatchStatus], and a context without it for the
// handlers that a call reaches, which may make calls of their own.
func takeWatcher(ctx context.Context) (context.Context, func(Task)) {
	f, _ := ctx.Value(statusKey{}).(func(Task))
	if f == nil {
		return ctx, func(Task) {}
	}
	return context.WithValue(ctx, statusKey{}, nil), f
}

// CallTool submits a call and returns its task once that has ended.
func (c *Client) CallTool(ctx context.Context, req mcp.CallToolRequest) (Task, error) {
	state, err := c.Submit(ctx, req)
	if err != nil || state.ID == "" {
		return state, err
	}
	remote := c.remote(state.ID, callerHeader(req))
	if state, err = follow(ctx, remote, state); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		_ = remote.cancel(ctx) // the first error says more
	}
	return state, err
}

// Wait returns a task once it has ended.
func (c *Client) Wait(ctx context.Context, id string) (Task, error) {
	remote := c.remote(id, nil)
	state, err := remote.pollPatiently(ctx)
	if err != nil {
		return state, err
	}
	return follow(ctx, remote, state)
}

// Submit calls a tool, and returns its task without waiting for it.
func (c *Client) Submit(ctx context.Context, req mcp.CallToolRequest) (Task, error) {
	if !c.started() {
		return Task{}, fmt.Errorf("mcptasks: %w", errNotStarted)
	}
	ctx, _ = takeWatcher(ctx)
	asked := req.Params.Task
	req.Params.Task = nil
	if !c.modern() {
		supported, err := c.takesLegacyTask(ctx, req.Params.Name, callerHeader(req))
		if err != nil {
			return Task{}, err
		}
		if supported {
			req.Params.Task = cmp.Or(asked, &mcp.TaskParams{})
		}
	}
	call := &submission{link: c.link, modern: c.modern()}
	result, err := c.MCP.CallTool(context.WithValue(ctx, submissionKey{}, call), req)
	switch {
	case err != nil && call.limited:
		return Task{}, limitError{err}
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
	return Task{Status: mcp.TaskStatusCompleted, Result: result}, nil
}

// Get returns the state of a task.
func (c *Client) Get(ctx context.Context, id string) (Task, error) {
	remote := c.remote(id, nil)
	state, err := remote.poll(ctx)
	if err != nil || c.modern() || !state.Status.IsTerminal() || state.Status == mcp.TaskStatusCancelled {
		return state, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout) // the task has ended, so there is nothing to wait for
	defer cancel()
	return remote.legacyOutcome(ctx)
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
	return c.remote(id, nil).update(ctx, responses)
}

// Cancel asks the server to cancel a task.
func (c *Client) Cancel(ctx context.Context, id string) error { return c.remote(id, nil).cancel(ctx) }

func (c *Client) started() bool { return c.link.handler.Load() != nil && c.MCP.IsInitialized() }
func (c *Client) modern() bool  { return mcp.IsModernProtocol(c.MCP.ProtocolVersion()) }

func (c *Client) remote(id string, header http.Header) remoteTask {
	return remoteTask{link: c.link, id: id, header: header, started: c.started(), modern: c.modern(), session: c.link.session.current.Load()}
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

// callerHeader returns the headers of a call that may say whose its task is.
// Those that repeat the call's arguments are left out.
func callerHeader(req mcp.CallToolRequest) http.Header {
	if req.Method != "" { // a request that a server received, whose headers mcp-go does not pass on
		return nil
	}
	header := req.Header.Clone()
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		return strings.HasPrefix(http.CanonicalHeaderKey(name), mcp.HeaderParamPrefix)
	})
	return header
}
