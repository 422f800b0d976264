package bridge

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// An Attempt is the run of a handler that a [Session] stands before.
type Attempt interface {
	// Handle stands in for the tool's handler, inside all middleware.
	Handle(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error)
	// Ask takes a question that the handler put through mcp-go.
	Ask(ctx context.Context, key string, request mcp.InputRequest) (mcp.InputResponse, error)
	// Notify takes a notification that the handler sent through mcp-go.
	Notify(n mcp.JSONRPCNotification)
}

// A Session stands in for the client's own while a call passes through mcp-go. It
// offers a copy of the tool, so that an [Attempt] runs inside all middleware, and it brings
// mcp-go's ways of asking and reporting to that attempt, so that handlers need no
// change. The handler's goroutines may use it concurrently.
type Session struct {
	// mcp-go lets only an in-process session ask a 2026-07-28 client anything.
	server.InProcessSession
	// Real is the client's own session, which a later attempt does not have.
	Real server.ClientSession

	bridge  *Bridge
	tool    *mcp.Tool
	attempt Attempt // nil if the call is only to be checked
	// execution is what the copy of the tool declares; see GetSessionTools.
	execution *mcp.ToolExecution
	// standingIn is set once mcp-go has checked the call's headers, which it does
	// from a cache for its own tools and the slow way for a session's.
	standingIn atomic.Bool
	// found is set once mcp-go has admitted the call, and looked the copy up.
	found atomic.Bool
	// size is that of the params, and weight what the call takes up in memory.
	size   int
	weight atomic.Int64
	// request is the call as mcp-go decoded it, which that keeps in any case.
	request *mcp.CallToolRequest
	inbox   inbox
	alias
}

var (
	_ server.SessionWithTools       = (*Session)(nil)
	_ server.SessionWithElicitation = (*Session)(nil)
	_ server.SessionWithSampling    = (*Session)(nil)
	_ server.SessionWithRoots       = (*Session)(nil)

	_ server.SessionWithResources         = (*Session)(nil)
	_ server.SessionWithResourceTemplates = (*Session)(nil)
)

// Open returns the context in which a call of tool reaches attempt.
func (s *Session) Open(ctx context.Context, b *Bridge, tool *mcp.Tool, attempt Attempt) context.Context {
	s.bridge, s.tool, s.attempt, s.inbox.closing = b, tool, attempt, make(chan struct{})
	return context.WithValue(b.Server.WithContext(ctx, s), scopeKey{}, s)
}

// AttemptOf returns the attempt that ctx belongs to, or nil.
func AttemptOf(ctx context.Context) Attempt {
	if s, ok := ctx.Value(scopeKey{}).(*Session); ok {
		return s.attempt
	}
	return nil
}

// Introduce says who the client is. For a 2026-07-28 call mcp-go says so again from _meta.
func (s *Session) Introduce(client wire.Client) {
	s.Initialize()
	if client.Modern() {
		return
	}
	s.SetProtocolVersion(client.Version)
	s.SetClientInfo(client.Info)
	if client.Capabilities != nil {
		s.SetClientCapabilities(*client.Capabilities)
	}
}

// Pass takes a tools/call through the server, with all its checks, hooks and
// middleware.
func (s *Session) Pass(ctx context.Context, params json.RawMessage) mcp.JSONRPCMessage {
	s.size = len(params)
	return s.pass(ctx, s.bridge.Server, callID(ctx), mcp.MethodToolsCall, params)
}

// PassAgain repeats the first call of Pass, whose params need not have been kept.
func (s *Session) PassAgain(ctx context.Context) mcp.JSONRPCMessage {
	return s.pass(ctx, s.bridge.Server, callID(ctx), mcp.MethodToolsCall, wire.Encode(s.request.Params))
}

// passedChecks reports whether response is the one with which mcp-go stops a call
// that was only to be checked, having found nothing else against it.
func (s *Session) passedChecks(response mcp.JSONRPCMessage) bool {
	return s.execution != nil && s.found.Load() && wire.ErrorIn(response).Code == mcp.METHOD_NOT_FOUND
}

// SessionID is that of the client's own session.
func (s *Session) SessionID() string { return s.sessionID(s.Real) }

// GetLogLevel is that of the client's own session.
func (s *Session) GetLogLevel() mcp.LoggingLevel {
	if session, ok := s.Real.(server.SessionWithLogging); ok {
		return session.GetLogLevel()
	}
	return mcp.LoggingLevelError
}

// beginStandingIn is a hook that runs before each tools/call.
func beginStandingIn(ctx context.Context, _ any, req *mcp.CallToolRequest) {
	if s, ok := ctx.Value(scopeKey{}).(*Session); ok && !s.standingIn.Swap(true) {
		s.request = req
		s.weight.Store(int64(s.size + weigh(req)))
	}
}

// Weight is about how much memory the call takes up, once mcp-go has decoded it. That
// has a copy of the params, and kept says whether the caller of Pass keeps its own.
func (s *Session) Weight(kept bool) int {
	if kept {
		return int(s.weight.Load()) + s.size
	}
	return int(s.weight.Load())
}

// GetSessionTools puts a copy in place of the tool. The copy declares no task support, so that
// mcp-go treats the call as a plain one, and its handler is the attempt's.
func (s *Session) GetSessionTools() map[string]server.ServerTool {
	var tools map[string]server.ServerTool
	if session, ok := s.Real.(server.SessionWithTools); ok {
		tools = session.GetSessionTools()
	}
	if !s.standingIn.Load() {
		return tools
	}
	s.found.Store(true)
	standIn := server.ServerTool{Tool: *s.tool}
	standIn.Tool.Execution = s.execution
	if s.attempt != nil {
		standIn.Handler = s.attempt.Handle
	}
	all := make(map[string]server.ServerTool, len(tools)+1)
	maps.Copy(all, tools)
	all[s.tool.Name] = standIn
	return all
}

// SetSessionTools passes the tools on to the client's own session, without the copy.
func (s *Session) SetSessionTools(tools map[string]server.ServerTool) {
	session, ok := s.Real.(server.SessionWithTools)
	if !ok {
		return
	}
	name := s.tool.Name
	if _, kept := tools[name]; kept {
		tools = maps.Clone(tools)
		delete(tools, name)
		if own, ok := session.GetSessionTools()[name]; ok {
			tools[name] = own
		}
	}
	session.SetSessionTools(tools)
}

// GetSessionResources are those of the client's own session.
func (s *Session) GetSessionResources() map[string]server.ServerResource {
	if session, ok := s.Real.(server.SessionWithResources); ok {
		return session.GetSessionResources()
	}
	return map[string]server.ServerResource{}
}

// SetSessionResources passes them on to the client's own session.
func (s *Session) SetSessionResources(resources map[string]server.ServerResource) {
	if session, ok := s.Real.(server.SessionWithResources); ok {
		session.SetSessionResources(resources)
	}
}

// GetSessionResourceTemplates are those of the client's own session.
func (s *Session) GetSessionResourceTemplates() map[string]server.ServerResourceTemplate {
	if session, ok := s.Real.(server.SessionWithResourceTemplates); ok {
		return session.GetSessionResourceTemplates()
	}
	return map[string]server.ServerResourceTemplate{}
}

// SetSessionResourceTemplates passes them on to the client's own session.
func (s *Session) SetSessionResourceTemplates(templates map[string]server.ServerResourceTemplate) {
	if session, ok := s.Real.(server.SessionWithResourceTemplates); ok {
		session.SetSessionResourceTemplates(templates)
	}
}

// RequestElicitation asks through the attempt.
func (s *Session) RequestElicitation(ctx context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	response, err := s.ask(ctx, mcp.NewElicitationInputRequest(req.Params))
	return response.Elicitation, err
}

// RequestSampling asks through the attempt.
func (s *Session) RequestSampling(ctx context.Context, req mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	response, err := s.ask(ctx, mcp.NewSamplingInputRequest(req.CreateMessageParams))
	return response.Sampling, err
}

// ListRoots asks through the attempt.
func (s *Session) ListRoots(ctx context.Context, _ mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	response, err := s.ask(ctx, mcp.NewRootsInputRequest())
	return response.Roots, err
}

// ask names a question after its content, so that a later attempt gets an
// answer only for the very question that was answered.
func (s *Session) ask(ctx context.Context, request mcp.InputRequest) (mcp.InputResponse, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return mcp.InputResponse{}, err
	}
	sum := sha256.Sum256(data)
	return s.attempt.Ask(ctx, fmt.Sprintf("%s-%x", path.Dir(string(request.Method)), sum[:8]), request)
}

// NotificationChannel leads to the attempt.
func (s *Session) NotificationChannel() chan<- mcp.JSONRPCNotification {
	return s.inbox.channel(s.attempt)
}

// Close passes on the last notifications of an attempt whose handler has returned.
func (s *Session) Close() { s.inbox.close() }
