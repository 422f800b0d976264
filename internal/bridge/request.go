package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// A Request is a message that may concern tasks, on its way to the [Handler]. It
// belongs to the goroutine that serves it.
type Request struct {
	Method mcp.MCPMethod `json:"method"`
	Params wire.Params   `json:"params"`

	ID      any               `json:"-"` // as mcp-go decoded it
	Meta    *wire.RequestMeta `json:"-"`
	Conn    *Conn             `json:"-"`
	message json.RawMessage
	// direct is set while a poll is tried without mcp-go.
	direct bool
	// replied, which may be nil, is called when the reply has been written.
	replied func()
}

// parseRequest returns nil for a message that does not concern tasks.
func parseRequest(ctx context.Context, conn *Conn, id any, message json.RawMessage) *Request {
	// mcp-go refuses a body that these headers belie, so they spare most requests a decoding.
	if method := mcp.MCPMethod(conn.Header.Get(mcp.HeaderMethod)); method != "" && conn.modern() && OnStreamableHTTP(ctx) {
		name, _ := mcp.DecodeHeaderValue(conn.Header.Get(mcp.HeaderName))
		if !concernsTasks(ctx, conn.Bridge, method, name) {
			return nil
		}
	}
	req := &Request{ID: id, Conn: conn, message: message}
	_ = json.Unmarshal(message, req) // mcp-go has found it valid; params that is no object stays empty
	if req.Params.Task == nil && !concernsTasks(ctx, conn.Bridge, req.Method, wire.Text(req.Params.Name)) {
		return nil
	}
	req.Meta = wire.DecodeMeta(req.Params.Meta)
	return req
}

func concernsTasks(ctx context.Context, b *Bridge, method mcp.MCPMethod, name string) bool {
	if method != mcp.MethodToolsCall {
		return method == mcp.MethodSubscriptionsListen || strings.HasPrefix(string(method), "tasks/")
	}
	tool, _ := b.FindTool(ctx, name)
	return tool != nil && b.Handler.IsTaskTool(&tool.Tool)
}

// IsAnswer reports whether the request stands for a 2025-11-25 client's response
// to a question; see [wire.AnswerAsUpdate].
func (r *Request) IsAnswer() bool {
	id, _ := r.ID.(string)
	return r.Method == wire.MethodTasksUpdate && !r.Meta.Modern && strings.HasPrefix(id, wire.IDPrefix)
}

// MayBeBuiltin reports whether the request may be left to mcp-go's own tasks.
func (r *Request) MayBeBuiltin() bool {
	return r.Conn.Bridge.builtin.Load() && !r.Meta.Modern && !r.IsAnswer()
}

// TaskID returns params.taskId.
func (r *Request) TaskID() (string, error) {
	id := wire.Text(r.Params.TaskID)
	if id == "" || len(id) > wire.MaxNameBytes {
		return "", wire.InvalidParams("taskId must be a string of 1 to %d bytes", wire.MaxNameBytes)
	}
	return id, nil
}

// Target is TaskID for a tasks/* request, with the checks that its era adds.
func (r *Request) Target() (string, error) {
	if r.Meta.Modern && !r.Meta.Declares {
		return "", wire.ErrExtensionRequired
	}
	id, err := r.TaskID()
	if err != nil || !r.routed() {
		return id, err
	}
	if name, ok := mcp.DecodeHeaderValue(r.Conn.Header.Get(mcp.HeaderName)); !ok || name != id {
		return "", wire.Errorf(mcp.HEADER_MISMATCH, "header mismatch: %s must equal params.taskId", mcp.HeaderName)
	}
	return id, nil
}

// routed reports whether the request must repeat parts of its body in headers.
func (r *Request) routed() bool {
	return r.Meta.Modern && r.Conn.Header.Get(mcp.HeaderProtocolVersion) != ""
}

// InnerParams returns the params without task, which would make mcp-go use a
// task of its own.
func (r *Request) InnerParams() json.RawMessage {
	var whole struct {
		Params json.RawMessage `json:"params"`
	}
	var members map[string]json.RawMessage
	_ = json.Unmarshal(r.message, &whole) // it has been decoded once
	if r.Params.Task == nil || json.Unmarshal(whole.Params, &members) != nil {
		return whole.Params
	}
	delete(members, "task")
	return wire.Encode(members)
}

// Client returns what the request, or else its session, says of the client.
func (r *Request) Client(ctx context.Context) wire.Client {
	if r.Meta.Modern {
		return wire.Client{Version: r.Meta.Version, Capabilities: r.Meta.Capabilities, Tasks: r.Meta.Declares}
	}
	client := sessionClient(ctx)
	client.Tasks = wire.Present(r.Params.Task) && (client.Version == "" || client.Version >= mcp.ProtocolVersion20251125)
	return client
}

// ClientName returns the name that the client gave, if this process knows it.
func (r *Request) ClientName(ctx context.Context) string {
	if r.Meta.Modern {
		return cmp.Or(r.Meta.Info, &mcp.Implementation{}).Name
	}
	return sessionClient(ctx).Info.Name
}

// ClientOf is like [Request.Client] inside a tool's handler.
func ClientOf(ctx context.Context) wire.Client {
	if info := server.RequestProtocolInfoFromContext(ctx); info != nil && info.Modern {
		return wire.Client{Version: info.ProtocolVersion, Info: *cmp.Or(info.ClientInfo, &mcp.Implementation{}), Capabilities: info.ClientCapabilities}
	}
	return sessionClient(ctx)
}

func sessionClient(ctx context.Context) wire.Client {
	session, ok := server.ClientSessionFromContext(ctx).(server.SessionWithClientInfo)
	if !ok || !shookHands(session) {
		return wire.Client{}
	}
	capabilities := session.GetClientCapabilities()
	return wire.Client{Version: server.RequestProtocolVersion(ctx), Info: session.GetClientInfo(), Capabilities: &capabilities}
}

// shookHands reports whether this process saw the session's initialize request.
func shookHands(session server.ClientSession) bool {
	versioned, ok := session.(server.SessionWithProtocolVersion)
	return ok && versioned.ProtocolVersion() != ""
}

// Admit does what mcp-go would do next with a request that it will see no more of.
// It runs the server's own initialization hooks, where servers authorize requests,
// and makes the checks of 2026-07-28.
func (r *Request) Admit(ctx context.Context) error {
	if hooks := r.Conn.Bridge.Server.GetHooks().OnRequestInitialization; len(hooks) > 1 {
		for _, hook := range hooks {
			if err := hook(Outside(ctx), r.ID, r.message); err != nil {
				return &wire.Error{Details: mcp.JSONRPCErrorDetails{Code: mcp.INVALID_REQUEST, Message: err.Error()}}
			}
		}
	}
	switch {
	case !r.Meta.Modern:
		return nil
	case r.Meta.Capabilities == nil:
		return wire.InvalidParams("missing or invalid _meta field %s", mcp.MetaKeyClientCapabilities)
	case !mcp.IsValidProtocolVersion(r.Meta.Version):
		unsupported := mcp.UnsupportedProtocolVersionError{
			Version: r.Meta.Version, Supported: server.SupportedProtocolVersionsFromContext(ctx),
		}
		return &wire.Error{Details: unsupported.JSONRPCError().Error}
	case !r.routed():
		return nil
	}
	name := func() (string, bool) { return wire.Text(r.Params.Name), true }
	if err := mcp.ValidateStandardHeadersFunc(r.Conn.Header.Get, r.Meta.Version, r.Method, name); err != nil {
		return wire.Errorf(mcp.HEADER_MISMATCH, "%v", err)
	}
	return nil
}

// Check returns the reply of then, for a call that the server's initialization hooks,
// header checks, rate limit and filters let through, and otherwise the server's
// refusal. It has mcp-go stop the call for lack of a task, before any middleware.
func (r *Request) Check(ctx context.Context, tool *server.ServerTool, then func() wire.Frame) wire.Frame {
	session := &Session{Real: server.ClientSessionFromContext(ctx), execution: &mcp.ToolExecution{TaskSupport: mcp.TaskSupportRequired}}
	inner := session.Open(ctx, r.Conn.Bridge, &tool.Tool, nil)
	session.Introduce(r.Client(ctx))
	if response := session.Pass(inner, r.InnerParams()); !session.passedChecks(response) {
		return wire.Relabel(r.ID, response)
	}
	reply := then()
	r.newAudit(ctx).End(reply) // mcp-go has told the hooks of the request
	return reply
}

// Refuse refuses a call only once the server's own checks have let it through, so
// that a refusal does not reveal a tool that a filter hides.
func (r *Request) Refuse(ctx context.Context, tool *server.ServerTool, refusal *wire.Error) wire.Frame {
	return r.Check(ctx, tool, func() wire.Frame { return refusal.Frame(r.ID) })
}
