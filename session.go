package mcptasks

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// A workerSession is the session that a run's handler sees. It turns mcp-go's own
// ways of asking and reporting into task state, so that handlers need no change.
type workerSession struct {
	// mcp-go lets only an in-process session ask a 2026-07-28 client anything.
	server.InProcessSession
	run *run
	// execution is what the shadow of the tool declares; see GetSessionTools.
	execution *mcp.ToolExecution
	// shadowing is set once mcp-go has checked the call's headers, which it does
	// from a cache for its own tools and the slow way for a session's.
	shadowing atomic.Bool

	mu       sync.Mutex
	inbox    chan mcp.JSONRPCNotification
	expected int // notifications that the pump has yet to take
	closed   bool
	pumps    sync.WaitGroup
}

var (
	_ server.SessionWithTools       = (*workerSession)(nil)
	_ server.SessionWithElicitation = (*workerSession)(nil)
	_ server.SessionWithSampling    = (*workerSession)(nil)
	_ server.SessionWithRoots       = (*workerSession)(nil)
)

// introduce tells the run and its session who the client is. For a 2026-07-28
// call mcp-go tells the session again from _meta.
func (r *run) introduce(client clientFacts) {
	r.client = client
	r.session.Initialize()
	if mcp.IsModernProtocol(client.Version) {
		return
	}
	r.session.SetProtocolVersion(client.Version)
	r.session.SetClientInfo(client.Info)
	if client.Capabilities != nil {
		r.session.SetClientCapabilities(*client.Capabilities)
	}
}

// real returns the client's own session, which a later attempt does not have.
func (s *workerSession) real() server.ClientSession {
	if s.run.origin == nil {
		return nil
	}
	return s.run.origin.session
}

func (s *workerSession) SessionID() string {
	if session := s.real(); session != nil {
		return session.SessionID()
	}
	return ""
}

func (s *workerSession) GetLogLevel() mcp.LoggingLevel {
	if session, ok := s.real().(server.SessionWithLogging); ok {
		return session.GetLogLevel()
	}
	return mcp.LoggingLevelError
}

// beginShadowing is a hook that runs before each tools/call.
func beginShadowing(ctx context.Context, _ any, _ *mcp.CallToolRequest) {
	if r := runOf(ctx); r != nil {
		r.session.shadowing.Store(true)
	}
}

// GetSessionTools shadows the tool. The shadow declares no task support, so that
// mcp-go treats the call as a plain one, and its handler is the run's.
func (s *workerSession) GetSessionTools() map[string]server.ServerTool {
	var tools map[string]server.ServerTool
	if session, ok := s.real().(server.SessionWithTools); ok {
		tools = session.GetSessionTools()
	}
	if !s.shadowing.Load() {
		return tools
	}
	tools = maps.Clone(tools)
	shadow := server.ServerTool{Tool: s.run.tool.Tool, Handler: s.run.handle}
	shadow.Tool.Execution = s.execution
	put(&tools, shadow.Tool.Name, shadow)
	return tools
}

// SetSessionTools passes the tools on to the client's own session, without the shadow.
func (s *workerSession) SetSessionTools(tools map[string]server.ServerTool) {
	session, ok := s.real().(server.SessionWithTools)
	if !ok {
		return
	}
	name := s.run.tool.Tool.Name
	if _, kept := tools[name]; kept {
		tools = maps.Clone(tools)
		delete(tools, name)
		if own, ok := session.GetSessionTools()[name]; ok {
			tools[name] = own
		}
	}
	session.SetSessionTools(tools)
}

func (s *workerSession) RequestElicitation(ctx context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	response, err := s.ask(ctx, mcp.NewElicitationInputRequest(req.Params))
	return response.Elicitation, err
}

func (s *workerSession) RequestSampling(ctx context.Context, req mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	response, err := s.ask(ctx, mcp.NewSamplingInputRequest(req.CreateMessageParams))
	return response.Sampling, err
}

func (s *workerSession) ListRoots(ctx context.Context, _ mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	response, err := s.ask(ctx, mcp.NewRootsInputRequest())
	return response.Roots, err
}

// ask names a question after its content, so that a later attempt gets an
// answer only for the very question that was answered.
func (s *workerSession) ask(ctx context.Context, request mcp.InputRequest) (mcp.InputResponse, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return mcp.InputResponse{}, err
	}
	sum := sha256.Sum256(data)
	return s.run.askOne(ctx, fmt.Sprintf("%s-%x", path.Dir(string(request.Method)), sum[:8]), request)
}

func (r *run) askOne(ctx context.Context, key string, request mcp.InputRequest) (mcp.InputResponse, error) {
	responses, err := r.ask(ctx, mcp.InputRequests{key: request})
	return responses[key], err
}

// inboxSize is that of mcp-go's own sessions.
const inboxSize = 100

// NotificationChannel is called by mcp-go before each notification. A goroutine
// reads the channel only while one is expected, so that a quiet task has none.
func (s *workerSession) NotificationChannel() chan<- mcp.JSONRPCNotification {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inbox == nil {
		s.inbox = make(chan mcp.JSONRPCNotification, inboxSize)
	}
	s.expect(1)
	return s.inbox
}

// collect picks up what a handler sent on a channel that it had kept.
func (s *workerSession) collect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expected == 0 {
		s.expect(len(s.inbox))
	}
}

func (s *workerSession) expect(n int) {
	if s.expected == 0 && n > 0 && !s.closed {
		s.pumps.Go(s.pump)
	}
	s.expected += n
}

func (s *workerSession) pump() {
	for more := true; more; {
		select {
		case n := <-s.inbox:
			s.run.notified(n)
		case <-s.run.ctx.Done():
			return
		}
		s.mu.Lock()
		s.expected--
		more = s.expected > 0
		s.mu.Unlock()
	}
}

// close passes on the last notifications of a run whose context has ended.
func (s *workerSession) close() {
	s.mu.Lock()
	s.closed = true
	inbox := s.inbox
	s.mu.Unlock()
	s.pumps.Wait()
	for range len(inbox) {
		s.run.notified(<-inbox)
	}
}
