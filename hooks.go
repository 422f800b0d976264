package mcptasks

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// This file is where we attach to mcp-go, which has no way to add a method or to
// return a result of another shape. Every request goes through mcp-go's transport
// unchanged. Our initialization hook answers the ones about tasks: it leaves the
// reply in the outbox and stops mcp-go with a placeholder error, which the
// adapter replaces on its way out.

// attach installs the hooks. It runs after all server options have, because
// server.WithHooks overwrites.
func (m *Manager) attach() {
	hooks := m.server.GetHooks()
	if hooks == nil {
		hooks = &server.Hooks{}
	}
	m.discoverSelf()
	hooks.OnRequestInitialization = slices.Insert(slices.Clone(hooks.OnRequestInitialization), 0, m.intercept)
	hooks.AddAfterInitialize(m.advertiseLegacy)
	hooks.AddAfterDiscover(m.advertiseExtension)
	hooks.AddAfterListTools(m.describeTools)
	hooks.AddBeforeCallTool(beginShadowing)
	hooks.AddAfterCallTool(m.noteBuiltinTask)
	hooks.AddOnRegisterSession(m.streams.opened)
	hooks.AddOnUnregisterSession(m.streams.closed)
	server.WithHooks(hooks)(m.server)
}

// discoverSelf asks the server who it is, which it tells in no other way.
func (m *Manager) discoverSelf() {
	var probe server.Hooks
	probe.AddOnRequestInitialization(func(ctx context.Context, _, _ any) error {
		m.serverValues = ctx
		return nil
	})
	server.WithHooks(&probe)(m.server)

	var meta mcp.Meta
	meta.SetProtocolVersion(mcp.ProtocolVersion20260728)
	meta.SetClientCapabilities(mcp.ClientCapabilities{})
	message := requestMessage("mcptasks", mcp.MethodServerDiscover, encode(mcp.RequestParams{Meta: &meta}))
	var response struct {
		Result struct {
			Meta resultMeta `json:"_meta"`
		} `json:"result"`
	}
	if data, err := json.Marshal(m.server.HandleMessage(context.Background(), message)); err == nil {
		_ = json.Unmarshal(data, &response) // without it, results only lack the server's name
	}
	m.serverInfo = response.Result.Meta.ServerInfo
}

// exchangeOf returns how a request reached the server, or nil if not straight
// through one of m's adapters. Servers may share their hooks.
func (m *Manager) exchangeOf(ctx context.Context) *exchange {
	via, _ := ctx.Value(callKey{}).(*exchange)
	if via == nil || via.m != m || server.ServerFromContext(ctx) != m.server {
		return nil
	}
	return via
}

// intercept is the first initialization hook.
func (m *Manager) intercept(ctx context.Context, id, message any) error {
	via := m.exchangeOf(ctx)
	raw, _ := message.(json.RawMessage)
	if via == nil {
		return nil
	}
	m.firstRequest.Do(m.warnOfMissingTools)
	if via.arrived.Store(true); !m.mayConcernTasks(ctx, via, raw) {
		return nil
	}
	req := m.parseRequest(via, id, raw)
	ctx, release := m.streams.bind(ctx)
	defer release()
	reply, ours := m.route(ctx, req)
	if !ours {
		return nil
	}
	if isAnswer(req) {
		reply.parts = nil // the client sent a response, which gets none
		session := server.ClientSessionFromContext(ctx)
		via.answering.Store(&session)
	}
	return via.park(ctx, reply)
}

// route returns the reply to a request, unless mcp-go is to answer it.
func (m *Manager) route(ctx context.Context, req *request) (reply frame, ours bool) {
	defer m.recoveredAs(func() { reply, ours = errorFrame(req.id, errInternal), true }, "a request")
	switch req.Method {
	case mcp.MethodToolsCall:
		return m.callTool(ctx, req)
	case mcp.MethodSubscriptionsListen:
		return m.listen(ctx, req)
	}
	handler := m.handlerFor(req)
	if handler == nil || m.isBuiltinTask(ctx, req) {
		return frame{}, false
	}
	m.counters.requests.Add(1)
	ctx, done := m.observed(ctx, req)
	reply.code = mcp.INTERNAL_ERROR // stands if there is a panic
	defer func() { done(reply.code) }()
	return m.serve(ctx, req, handler), true
}

// runUserHooks runs the initialization hooks that mcp-go will skip once ours has
// stopped it. Servers authorize requests there.
func (m *Manager) runUserHooks(ctx context.Context, req *request) error {
	hooks := m.server.GetHooks().OnRequestInitialization
	if len(hooks) == 1 {
		return nil
	}
	ctx = context.WithValue(ctx, callKey{}, &plainCall{}) // ours lets this pass
	for _, hook := range hooks {
		if err := hook(ctx, req.id, req.message); err != nil {
			return &rpcError{details: mcp.JSONRPCErrorDetails{Code: mcp.INVALID_REQUEST, Message: err.Error()}}
		}
	}
	return nil
}

// markPlainCalls is middleware that lets the helpers work in a plain call, and
// that notices a missing adapter.
func (m *Manager) markPlainCalls(next server.ToolHandlerFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		switch ctx.Value(callKey{}).(type) {
		case *run:
			return next(ctx, req)
		case nil:
			m.noAdapter.Do(func() {
				m.logger.Error("mcptasks: a call came through no adapter, so it cannot become a task; serve with " +
					"tasks.Handler(server.NewStreamableHTTPServer(s)), tasks.ServeStdio(s) or tasks.InProcess(s)")
			})
		}
		return next(context.WithValue(ctx, callKey{}, &plainCall{via: m.exchangeOf(ctx), meta: req.Params.Meta}), req)
	}
}

func (m *Manager) advertiseExtension(ctx context.Context, _ any, _ *mcp.DiscoverRequest, result *mcp.DiscoverResult) {
	if m.exchangeOf(ctx) == nil {
		return
	}
	result.Capabilities.Tasks = nil
	result.Capabilities.Extensions = withExtension(result.Capabilities.Extensions)
}

func withExtension(extensions map[string]any) map[string]any {
	extensions = maps.Clone(extensions)
	put[any](&extensions, extensionID, struct{}{})
	return extensions
}

func (m *Manager) advertiseLegacy(ctx context.Context, _ any, _ *mcp.InitializeRequest, result *mcp.InitializeResult) {
	via := m.exchangeOf(ctx)
	if via == nil || result.ProtocolVersion != mcp.ProtocolVersion20251125 {
		return
	}
	result.Capabilities.Tasks = mcp.NewTasksCapability()
	if m.owner == nil && defaultOwner(ctx, via) == "" {
		result.Capabilities.Tasks.List = nil
	}
}

// describeTools shows each tool's task support in the terms of the client's era.
func (m *Manager) describeTools(ctx context.Context, _ any, _ *mcp.ListToolsRequest, result *mcp.ListToolsResult) {
	if server.ServerFromContext(ctx) != m.server {
		return
	}
	adapted, info := m.exchangeOf(ctx) != nil, server.RequestProtocolInfoFromContext(ctx)
	if m.fallback > 0 && (!adapted || declaresExtension(info.ClientCapabilities)) {
		result.Tools = slices.DeleteFunc(result.Tools, func(tool mcp.Tool) bool { return m.isFallbackTool(tool.Name) })
	}
	for i := 0; adapted && i < len(result.Tools); i++ {
		tool := &result.Tools[i]
		if info.Modern {
			tool.Execution = nil
		} else if _, ok := m.policyOf(tool); ok && taskSupport(tool) != mcp.TaskSupportRequired {
			tool.Execution = &mcp.ToolExecution{TaskSupport: mcp.TaskSupportOptional}
		}
	}
}

// findTool looks a tool up as mcp-go does. It does not see those of AddTaskTool,
// which are left to mcp-go and its own store.
func (m *Manager) findTool(ctx context.Context, name string) (tool *server.ServerTool, ofSession bool) {
	if session, ok := server.ClientSessionFromContext(ctx).(server.SessionWithTools); ok {
		if own, ok := session.GetSessionTools()[name]; ok {
			return &server.ServerTool{Tool: own.Tool, Handler: own.Handler}, true
		}
	}
	return m.server.GetTool(name), false
}

func (m *Manager) noteBuiltinTask(ctx context.Context, _ any, _ *mcp.CallToolRequest, result any) {
	if _, ok := result.(*mcp.CreateTaskResult); ok && m.exchangeOf(ctx) != nil && !m.builtinTasks.Swap(true) {
		m.logger.Warn("mcptasks: a tool of AddTaskTool keeps mcp-go's own tasks, without this module's ownership, " +
			"limits or store; register it with tasks.Tool instead, and until then keep server.WithTaskCapabilities")
	}
}

// isBuiltinTask reports whether a request may be about a task of mcp-go's.
func (m *Manager) isBuiltinTask(ctx context.Context, req *request) bool {
	id, err := req.taskID()
	if !m.builtinTasks.Load() || err != nil || req.meta.modern || isAnswer(req) {
		return false
	}
	_, err = m.owned(ctx, req.via, id)
	return errors.Is(err, ErrNotFound)
}
