package mcptasks

import (
	"context"
	"errors"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/bridge"
)

var errNotTaskTool = errors.New("mcptasks: this call cannot become a task; register its tool with Manager.Tool, " +
	"and serve it through an adapter such as Manager.Handler")

// TaskID returns the ID that the call has as a task, or will have if it becomes
// one. It is the same in every attempt, so with a step's name it makes an
// idempotency key. Outside a task tool it is empty.
func TaskID(ctx context.Context) string {
	if a := attemptOf(ctx); a != nil {
		return a.id
	}
	if ended, ok := ctx.Value(endedKey{}).(*Record); ok {
		return ended.ID
	}
	return ""
}

// Owner returns the name of a tool's caller, as in [Task]. Unlike the values of the
// original request, it is there in every attempt. It is empty if nothing tells the caller
// from others.
func Owner(ctx context.Context) string {
	owner, _, _ := callerOf(ctx)
	return ownerName(owner)
}

// callerOf returns the owner behind a handler's context, and its connection if it has one.
func callerOf(ctx context.Context) (owner string, conn *bridge.Conn, err error) {
	if a := attemptOf(ctx); a != nil && a.call != nil {
		return a.owner, a.call.conn, a.call.unidentified
	} else if a != nil {
		return a.owner, nil, nil
	}
	if ended, ok := ctx.Value(endedKey{}).(*Record); ok {
		return ended.Owner, nil, nil
	}
	if conn = bridge.ConnOf(ctx); conn == nil {
		return "", nil, errUnidentified
	}
	owner, err = conn.Bridge.Handler.(*methods).access.identify(conn.In(ctx), conn) // as the owner function sees any request
	return owner, conn, err
}

// CallerSupportsTasks reports whether the caller of a task tool can take a task
// handle. One that cannot is waiting on its request, and may time out.
func CallerSupportsTasks(ctx context.Context) bool {
	a := attemptOf(ctx)
	return a != nil && a.client.Tasks
}

// Detach makes the call a task now, if it is not one yet. When it returns nil,
// [TaskID] can be given to another system, and the [Manager]'s methods find the
// task. A caller without tasks keeps waiting and notices nothing. Outside a task
// tool Detach does nothing.
func Detach(ctx context.Context) error {
	if a := attemptOf(ctx); a != nil {
		return a.detach(ctx)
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
	a := attemptOf(ctx)
	if a == nil {
		return nil, errNotTaskTool
	}
	if err := a.detach(ctx); err != nil {
		return nil, err
	}
	a.advance(attemptLeftOpen)
	return mcp.NewToolResultText("The task is open."), nil // for middleware; no client sees it
}
