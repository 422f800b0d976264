package mcptasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// callKey finds, in a context, the innermost of an *exchange, a *plainCall and a *run.
type callKey struct{}

// A plainCall is a tools/call that mcp-go runs by itself.
type plainCall struct {
	via  *exchange // nil without an adapter
	meta *mcp.Meta
}

func runOf(ctx context.Context) *run {
	r, _ := ctx.Value(callKey{}).(*run)
	return r
}

var errNotTaskTool = errors.New("mcptasks: this call cannot become a task; register its tool with Manager.Tool, " +
	"and serve it through an adapter such as Manager.Handler")

// TaskID returns the ID that the call has as a task, or will have if it becomes
// one. It is the same in every attempt, so with a step's name it makes an
// idempotency key. Outside a task tool it is empty.
func TaskID(ctx context.Context) string {
	if r := runOf(ctx); r != nil {
		return r.id
	}
	return ""
}

// Owner returns the name that [WithOwner] gave the caller of a tool. Unlike the
// values of the original request, it is there in every attempt.
func Owner(ctx context.Context) string {
	var owner string
	switch call := ctx.Value(callKey{}).(type) {
	case *run:
		owner = call.owner
	case *plainCall:
		if call.via != nil {
			ctx = context.WithValue(ctx, callKey{}, call.via) // as the owner function sees any request
			owner, _ = call.via.m.identify(ctx, call.via)
		}
	}
	return ownerName(owner)
}

// CallerSupportsTasks reports whether the caller of a task tool can take a task
// handle. One that cannot is waiting on its request, and may time out.
func CallerSupportsTasks(ctx context.Context) bool {
	r := runOf(ctx)
	return r != nil && r.client.Tasks
}

// Progress reports how far the call has come; total is 0 if unknown. The message
// becomes the task's status message. A caller that waits on its request gets a
// progress notification, if it asked for them. Reports that come faster than ten
// a second are merged before they are stored.
func Progress(ctx context.Context, done, total float64, message string) {
	switch call := ctx.Value(callKey{}).(type) {
	case *run:
		call.reportProgress(done, total, message)
	case *plainCall:
		if call.meta != nil && call.meta.ProgressToken != nil {
			fields := progressFields(call.meta.ProgressToken, done, total, message)
			_ = server.ServerFromContext(ctx).SendNotificationToClient(ctx, methodProgress, fields) // best effort
		}
	}
}

// Elicit asks the user a question and waits for the answer, which has been
// checked against the requested schema. The call becomes a task first. The key
// names the question: a resumed task gets the answer already given under it.
//
// It fails with [ErrUnsupported] if the client cannot be asked, with
// [ErrNoAnswer] after too long, and with the cause if the task is stopped. For
// sampling and roots, use the server's RequestSampling and RequestRoots.
func Elicit(ctx context.Context, key string, params mcp.ElicitationParams) (*mcp.ElicitationResult, error) {
	if r := runOf(ctx); r != nil {
		response, err := r.askOne(ctx, key, mcp.NewElicitationInputRequest(params))
		return response.Elicitation, err
	}
	s := server.ServerFromContext(ctx)
	if s == nil {
		return nil, fmt.Errorf("%w elicitation: there is no client", ErrUnsupported)
	}
	return s.RequestElicitation(ctx, mcp.ElicitationRequest{Params: params})
}

// Detach makes the call a task now, if it is not one yet. When it returns nil,
// [TaskID] can be given to another system, and the [Manager]'s methods find the
// task. A caller without tasks keeps waiting and notices nothing. Outside a task
// tool Detach does nothing.
func Detach(ctx context.Context) error {
	if r := runOf(ctx); r != nil {
		return r.detach(ctx)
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
	r := runOf(ctx)
	if r == nil {
		return nil, errNotTaskTool
	}
	if err := r.detach(ctx); err != nil {
		return nil, err
	}
	r.open.Store(true)
	return mcp.NewToolResultText("The task is open."), nil // for middleware; no client sees it
}

// Step calls do and records its value under name, which must be unique within
// the call. If an earlier attempt at the task recorded a value, Step returns that
// instead. An error is not recorded. A step that a crash interrupts runs again.
//
// The value always passes through JSON, so that it is the same in each attempt.
// Unexported fields do not survive that.
func Step[T any](ctx context.Context, name string, do func(context.Context) (T, error)) (T, error) {
	var value T
	if err := checkName("mcptasks: a step's name", name); err != nil {
		return value, err
	}
	encoded := func() ([]byte, error) {
		value, err := do(ctx)
		if err != nil {
			return nil, err
		}
		data, err := json.Marshal(value)
		if err != nil {
			return nil, fmt.Errorf("mcptasks: the value of step %q cannot be encoded as JSON: %w", name, err)
		}
		return data, nil
	}

	var data []byte
	var err error
	if r := runOf(ctx); r != nil {
		data, err = r.step(ctx, name, encoded)
	} else {
		data, err = encoded()
	}
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("mcptasks: the value of step %q does not fit %T: %w", name, value, err)
	}
	return value, nil
}
