// Package bridge connects the engine to mcp-go's server and transports. Most of it exists because
// mcp-go lets a program neither add methods nor return results of its own shape.
//
// A server option can see requests but answer them only with an error.
// So every request goes through mcp-go's transport unchanged, and our
// initialization hook gives those about tasks to a [Handler]. The hook leaves the
// reply in the outbox, and stops mcp-go with a placeholder error. The adapter
// around the transport swaps that for the reply on its way out.
//
// There is an adapter for each transport, in http.go, sse.go, stdio.go and inprocess.go. Each gives
// its requests a [Conn], by which the engine can send to the client while a request waits. A call of
// a task tool goes through mcp-go a second time, with a [Session] that hands it to an [Attempt].
package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A Handler is what we would register with mcp-go if we could. It is called
// concurrently, on the goroutines of requests.
type Handler interface {
	// Serve returns the reply to a tasks/* request, to a subscription, or to a call
	// that asks for a task or names a task tool. It may leave any of them to mcp-go.
	Serve(ctx context.Context, req *Request) (reply wire.Frame, ours bool)
	// ServePoll is Serve for a tasks/get that has not passed through mcp-go. It
	// gives no reply but a success.
	ServePoll(ctx context.Context, req *Request) (reply wire.Frame, ok bool)
	// IsTaskTool reports whether a call of a tool may become a task.
	IsTaskTool(tool *mcp.Tool) bool
	// Lists reports whether a caller's tasks can be told from those of others.
	Lists(ctx context.Context, conn *Conn) bool
	// NamesTask reports whether a call of a fallback tool's name is about a task of the caller's.
	NamesTask(ctx context.Context, conn *Conn, req *mcp.CallToolRequest) bool
	// Outdated reports whether a task has left a status that a notification tells of.
	Outdated(taskID, status string) bool
	// MetWithoutTasks is told of each tool that is listed to a client without tasks.
	MetWithoutTasks(tool *mcp.Tool)
	// FirstRequest is called once, when the server's tools should all be there.
	FirstRequest()
}

// A Bridge joins one [Handler] to one mcp-go server. The manager makes it, and the
// adapters and the hooks that it installs share it. Its fields are set before the
// first request, and those that change later guard themselves.
type Bridge struct {
	Server  *server.MCPServer
	Handler Handler
	// Fallback is nil if there are no tools for callers without tasks.
	Fallback *FallbackTools
	// Info is the server's identity, as its results carry it.
	Info json.RawMessage

	logger *slog.Logger
	// answerBytes bounds what is read to see whether a message is an answer.
	answerBytes int
	// values answers [server.ServerFromContext] outside a request.
	values  context.Context
	outbox  outbox
	streams sseStreams
	// builtin is set once mcp-go has made a task of its own.
	builtin atomic.Bool

	firstRequest, noAdapter, wrongAdapter sync.Once
}

// ErrWrongServer refuses an adapter for a server that is not the bridge's.
var ErrWrongServer = errors.New("mcptasks: this adapter is for a server that was not built with its manager; " +
	"pass mcptasks.WithTasks(tasks) to that server's server.NewMCPServer")

// New returns a bridge that has no server yet.
func New(logger *slog.Logger, answerBytes int) *Bridge {
	return &Bridge{logger: logger, answerBytes: answerBytes, outbox: newOutbox()}
}

// Bind is the part of attaching that a server option can do.
func (b *Bridge) Bind(s *server.MCPServer) {
	b.Server = s
	s.Use(b.markPlainCalls)
}

// Attach installs the hooks. It must run after all server options have, because
// server.WithHooks overwrites.
func (b *Bridge) Attach() {
	hooks := b.Server.GetHooks()
	if hooks == nil {
		hooks = &server.Hooks{}
	}
	b.discoverSelf()
	hooks.OnRequestInitialization = slices.Insert(slices.Clone(hooks.OnRequestInitialization), 0, b.intercept)
	hooks.OnError = withoutChecks(hooks.OnError)
	hooks.AddAfterInitialize(advertiser{b}.legacy)
	hooks.AddAfterDiscover(advertiser{b}.extension)
	hooks.AddAfterListTools(advertiser{b}.tools)
	hooks.AddAfterReadResource(keepOutputFromCaches)
	hooks.AddBeforeCallTool(beginStandingIn)
	hooks.AddAfterCallTool(b.noteBuiltinTask)
	hooks.AddOnRegisterSession(b.streams.opened)
	hooks.AddOnUnregisterSession(b.streams.closed)
	if b.Fallback != nil {
		hooks.AddBeforeListTools(b.Fallback.beforeList)
		hooks.AddBeforeCallTool(b.Fallback.beforeCall)
		b.varyToolList()
		b.Fallback.provide(context.Background()) // before any client is told that the list has changed, which some take for an error
	}
	server.WithHooks(hooks)(b.Server)
}

// discoverSelf asks the server who it is, which it tells in no other way.
func (b *Bridge) discoverSelf() {
	var result struct {
		Meta wire.ResultMeta `json:"_meta"`
	}
	b.probe(mcp.MethodServerDiscover, &result) // without it, results only lack the server's name
	b.Info = result.Meta.ServerInfo
}

// probe puts a request to the server behind the back of its hooks, so it must not
// run while the server is handling another. On any failure result is left alone.
func (b *Bridge) probe(method mcp.MCPMethod, result any) {
	defer func() { _ = recover() }() // a filter of the user's may count on a real request
	defer server.WithHooks(b.Server.GetHooks())(b.Server)
	var hooks server.Hooks
	hooks.AddOnRequestInitialization(func(ctx context.Context, _, _ any) error {
		b.values = ctx
		return nil
	})
	server.WithHooks(&hooks)(b.Server)

	var meta mcp.Meta
	meta.SetProtocolVersion(mcp.ProtocolVersion20260728)
	meta.SetClientCapabilities(mcp.ClientCapabilities{})
	request := wire.Call("mcptasks", method, wire.Encode(mcp.RequestParams{Meta: &meta}))
	ctx := b.Server.WithContext(context.Background(), &server.InProcessSession{})
	if response, ok := b.Server.HandleMessage(ctx, request.Bytes()).(mcp.JSONRPCResponse); ok {
		_ = wire.Recode(response.Result, result)
	}
}

// connOf returns how a request reached the server, or nil if not straight through
// one of b's adapters. Servers may share their hooks.
func (b *Bridge) connOf(ctx context.Context) *Conn {
	conn, _ := ctx.Value(scopeKey{}).(*Conn)
	if conn == nil || conn.Bridge != b || server.ServerFromContext(ctx) != b.Server {
		return nil
	}
	return conn
}

// intercept is the first initialization hook.
func (b *Bridge) intercept(ctx context.Context, id, message any) error {
	conn := b.connOf(ctx)
	if conn == nil {
		if standIn, ok := server.ClientSessionFromContext(ctx).(interface{ filed() }); ok {
			standIn.filed()
		}
		return nil
	}
	b.firstRequest.Do(b.Handler.FirstRequest)
	if conn.Transport == ViaStdio {
		if reply, taken := takeDetour(ctx, conn, id); taken {
			return conn.deposit(ctx, reply.Frame, reply.then)
		}
	}
	conn.arrived.Store(true)
	raw, _ := message.(json.RawMessage)
	req := parseRequest(ctx, conn, id, raw)
	if req == nil {
		return nil
	}
	if req.Method == mcp.MethodToolsCall {
		ctx = context.WithValue(ctx, callIDKey{}, id)
	}
	if stream := b.streams.contextOf(ctx); stream != nil {
		var release context.CancelFunc
		ctx, release = async.EndingWith(ctx, stream)
		defer release()
	}
	reply, ours := b.Handler.Serve(ctx, req)
	if !ours {
		return nil
	}
	if req.IsAnswer() {
		reply = wire.Frame{Code: reply.Code} // the client sent a response, which gets none
		session := server.ClientSessionFromContext(ctx)
		conn.answering.Store(&session)
	}
	return conn.deposit(ctx, reply, req.replied)
}

// FindTool looks a tool up as mcp-go does. It does not see those of AddTaskTool,
// which are left to mcp-go and its own store.
func (b *Bridge) FindTool(ctx context.Context, name string) (tool *server.ServerTool, ofSession bool) {
	if session, ok := server.ClientSessionFromContext(ctx).(server.SessionWithTools); ok {
		if own, ok := session.GetSessionTools()[name]; ok {
			return &server.ServerTool{Tool: own.Tool, Handler: own.Handler}, true
		}
	}
	return b.Server.GetTool(name), false
}

// TaskTools returns the names of the server's task tools and of those of a request's session, sorted.
func (b *Bridge) TaskTools(ctx context.Context) (names []string) {
	if b.Server == nil {
		return nil
	}
	tools := b.Server.ListTools()
	if session, ok := server.ClientSessionFromContext(ctx).(server.SessionWithTools); ok {
		for name, tool := range session.GetSessionTools() {
			lazymap.Put(&tools, name, &tool)
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(tools)), func(name string) bool { return !b.Handler.IsTaskTool(&tools[name].Tool) })
}

func (b *Bridge) noteBuiltinTask(ctx context.Context, _ any, _ *mcp.CallToolRequest, result any) {
	if _, ok := result.(*mcp.CreateTaskResult); ok && b.connOf(ctx) != nil && b.builtin.CompareAndSwap(false, true) {
		b.logger.Warn("mcptasks: a tool of AddTaskTool keeps mcp-go's own tasks, without this module's ownership, " +
			"limits or store; register it with tasks.Tool instead, and until then keep server.WithTaskCapabilities")
	}
}

// Expire forgets the replies that nobody has come for. It is called at each tick.
func (b *Bridge) Expire() { b.outbox.expire() }

// scopeKey finds, in a context, the innermost of a *Conn, a *PlainCall and a *Session.
type scopeKey struct{}

// A PlainCall is a tools/call that mcp-go runs by itself.
type PlainCall struct {
	Conn *Conn // nil without an adapter
	Meta *mcp.Meta
}

// PlainCallOf returns the plain call that ctx belongs to, or nil.
func PlainCallOf(ctx context.Context) *PlainCall {
	call, _ := ctx.Value(scopeKey{}).(*PlainCall)
	return call
}

// ConnOf returns how the request behind ctx came, or nil if by no adapter.
func ConnOf(ctx context.Context) *Conn {
	if call := PlainCallOf(ctx); call != nil {
		return call.Conn
	}
	conn, _ := ctx.Value(scopeKey{}).(*Conn)
	return conn
}

// Outside returns a context that belongs to no attempt, and whose requests our own
// hook lets pass.
func Outside(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, &PlainCall{})
}

// markPlainCalls is middleware that lets a handler's helpers work in a plain call,
// and that notices a missing adapter.
func (b *Bridge) markPlainCalls(next server.ToolHandlerFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		switch ctx.Value(scopeKey{}).(type) {
		case *Session:
			return next(ctx, req)
		case nil:
			b.noAdapter.Do(func() {
				b.logger.Error("mcptasks: a call came through no adapter, so it cannot become a task; serve with " +
					"tasks.Handler(server.NewStreamableHTTPServer(s)), tasks.ServeStdio(s) or tasks.InProcess(s)")
			})
		}
		conn := b.connOf(ctx)
		if conn != nil {
			defer conn.Waiting()()
		}
		// Without the fallback, a promoted tool blocks here. We do not see its progress, so we repeat none.
		if conn != nil && b.Fallback == nil && b.Handler.IsTaskTool(&mcp.Tool{Name: req.Params.Name}) {
			defer conn.KeepAlive(ctx, nil)()
		}
		return next(context.WithValue(ctx, scopeKey{}, &PlainCall{Conn: conn, Meta: req.Params.Meta}), req)
	}
}
