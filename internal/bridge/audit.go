package bridge

import (
	"context"
	"encoding/json"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// An Audit tells the server's hooks of one request that mcp-go does not dispatch,
// with the types that mcp-go would give them. A nil Audit has nobody to tell.
type Audit struct {
	direct bool
	// begin calls the hooks that come before a reply, and end those that follow it.
	begin func()
	end   func(reply wire.Frame)
}

// Audit tells the hooks that the request is about to be served.
func (r *Request) Audit(ctx context.Context) *Audit {
	a := r.newAudit(ctx)
	if a != nil && !r.direct {
		a.begin()
	}
	return a
}

func (r *Request) newAudit(ctx context.Context) *Audit {
	h, header := r.Conn.Bridge.Server.GetHooks(), r.Conn.Header
	switch r.Method {
	case mcp.MethodTasksGet:
		return typed(ctx, r, h.OnBeforeGetTask, h.OnAfterGetTask, mcp.GetTaskRequest{Header: header}, decoded[mcp.GetTaskResult])
	case mcp.MethodTasksList:
		return typed(ctx, r, h.OnBeforeListTasks, h.OnAfterListTasks, mcp.ListTasksRequest{Header: header}, decoded[mcp.ListTasksResult])
	case mcp.MethodTasksResult:
		return typed(ctx, r, h.OnBeforeTaskResult, h.OnAfterTaskResult, mcp.TaskResultRequest{Header: header}, taskResult)
	case mcp.MethodTasksCancel:
		return typed(ctx, r, h.OnBeforeCancelTask, h.OnAfterCancelTask, mcp.CancelTaskRequest{Header: header}, decoded[mcp.CancelTaskResult])
	case mcp.MethodSubscriptionsListen:
		return typed(ctx, r, h.OnBeforeSubscriptionsListen, h.OnAfterSubscriptionsListen,
			mcp.SubscriptionsListenRequest{Header: header}, decoded[mcp.SubscriptionsListenResult])
	case mcp.MethodToolsCall:
		return typed(ctx, r, h.OnBeforeCallTool, h.OnAfterCallTool, mcp.CallToolRequest{Header: header},
			func(data json.RawMessage) any { return decoded[mcp.CallToolResult](data) })
	}
	if r.IsAnswer() { // the client sent a response, and hooks see none
		return nil
	}
	return typed[func(context.Context, any, *mcp.JSONRPCRequest), func(context.Context, any, *mcp.JSONRPCRequest, *mcp.EmptyResult)](
		ctx, r, nil, nil, mcp.JSONRPCRequest{}, decoded[mcp.EmptyResult]) // mcp-go has no types for tasks/update
}

// typed returns the audit for one method, unless no hook would hear of it.
func typed[B ~func(context.Context, any, *Req), A ~func(context.Context, any, *Req, Res), Req, Res any](
	ctx context.Context, r *Request, before []B, after []A, message Req, decode func(json.RawMessage) Res,
) *Audit {
	hooks, meta := r.Conn.Bridge.Server.GetHooks(), r.Meta
	if len(before)+len(after)+len(hooks.OnBeforeAny)+len(hooks.OnSuccess)+len(hooks.OnError) == 0 {
		return nil
	}
	_ = json.Unmarshal(r.message, &message) // the reply says what is amiss
	ctx = server.WithRequestProtocolInfo(Outside(ctx), &server.RequestProtocolInfo{
		Modern: meta.Modern, ProtocolVersion: meta.Version, ClientInfo: meta.Info, ClientCapabilities: meta.Capabilities,
	})
	begin := func() {
		for _, hook := range hooks.OnBeforeAny {
			hook(ctx, r.ID, r.Method, &message)
		}
		for _, hook := range before {
			hook(ctx, r.ID, &message)
		}
	}
	return &Audit{r.direct, begin, func(reply wire.Frame) {
		response := decoded[struct {
			Result json.RawMessage          `json:"result"`
			Error  *mcp.JSONRPCErrorDetails `json:"error"`
		}](reply.Bytes())
		if response.Error != nil {
			for _, hook := range hooks.OnError {
				hook(ctx, r.ID, r.Method, &message, &wire.Error{Details: *response.Error})
			}
			return
		}
		result := decode(response.Result)
		for _, hook := range hooks.OnSuccess {
			hook(ctx, r.ID, r.Method, &message, result)
		}
		for _, hook := range after {
			hook(ctx, r.ID, &message, result)
		}
	}}
}

func decoded[T any](data json.RawMessage) *T {
	value := new(T)
	_ = json.Unmarshal(data, value) // what mcp-go's type has no place for is left out
	return value
}

// taskResult goes by way of a type that can decode content.
func taskResult(data json.RawMessage) *mcp.TaskResultResult {
	r := decoded[mcp.CallToolResult](data)
	return &mcp.TaskResultResult{Result: r.Result, Content: r.Content, StructuredContent: r.StructuredContent, IsError: r.IsError}
}

// End tells the hooks of the reply. A direct poll that fails is served again on the
// normal path, so hooks hear nothing of one until it has succeeded.
func (a *Audit) End(reply wire.Frame) {
	if a == nil || a.direct && reply.Code != 0 {
		return
	}
	if a.direct {
		a.begin()
	}
	a.end(reply)
}

// withoutChecks returns hooks that do not hear of the error with which mcp-go stops
// a call that was only to be checked; see [Request.Check].
func withoutChecks(hooks []server.OnErrorHookFunc) (wrapped []server.OnErrorHookFunc) {
	for _, hook := range hooks {
		wrapped = append(wrapped, func(ctx context.Context, id any, method mcp.MCPMethod, message any, err error) {
			s, _ := ctx.Value(scopeKey{}).(*Session)
			failed, ok := err.(interface{ ToJSONRPCError() mcp.JSONRPCError })
			if s == nil || !ok || !s.passedChecks(failed.ToJSONRPCError()) {
				hook(ctx, id, method, message, err)
			}
		})
	}
	return wrapped
}
